"""The figures of docs/reference/poisoning.md, on real data."""

import numpy as np
import pytest

from benchmarks.studies.poisoning import defences as study


def test_the_attack_ruins_ridge_on_house_prices_and_trim_survives(data_dir):
    seed, train, validation, test = next(study.splits("poison_house"))
    poison = study.make_poison("gradient", 0.2, seed, train, validation)
    clean = study.error_after(study.DEFENCES["none"], train, None, test)
    assert clean < 0.005
    assert study.error_after(study.DEFENCES["none"], train, poison, test) > 0.18
    assert study.error_after(study.DEFENCES["trim"], train, poison, test) < 1.25 * clean


@pytest.mark.slow
@pytest.mark.parametrize("attack", ["none", "random_flip", "gradient"])
def test_trim_stays_within_one_percent(data_dir, attack):
    ratios = study.error_ratios(study.POOLED, attack, ["trim"])["trim"]
    assert np.median(ratios) <= 1.01
    assert np.quantile(ratios, 0.9) <= 1.25
