"""Model files whose layer sizes were changed: a few bytes that ask for any amount of work."""

import numpy as np
import pytest

import fastml
from fastml import neural_network as nn


def crafted(tmp_path, layers, shapes):
    """A regressor on one column, with these layers and weights of these shapes, via a file."""
    model = nn.NetworkRegressor([], max_iter=1, tol=None).fit([[0.0], [1.0]], [0.0, 1.0])
    model.layers_ = [*layers, nn.Dense(1)]
    model.weights_ = [tuple(map(np.zeros, each)) for each in [*shapes, [(1, 1), 1]]]
    fastml.save(model, tmp_path / "model")
    return fastml.load(tmp_path / "model")


WIDE = [(1, 3000), 3000]


@pytest.mark.parametrize(
    ("layers", "shapes", "n_rows"),
    [
        pytest.param([nn.Repeat(2**31 - 1)], [[]], 1, id="one example"),
        pytest.param([nn.Repeat(10**6)], [[]], 10**6, id="all outputs"),
        pytest.param([nn.Repeat(2 * 10**8), nn.Recurrent(1)], [[], [(2, 1), 1]], 4, id="a group"),
        pytest.param(
            [
                nn.Dense(3000),
                nn.Repeat(1),
                nn.Conv2D(1, 600),
                nn.MaxPool2D((1, 3000), stride=1),
                nn.Flatten(),
            ],
            [WIDE, [], [(600, 600, 1, 1), 1], [], []],
            1,
            id="patches",
        ),
    ],
)
def test_sizes_past_the_memory_are_refused(tmp_path, monkeypatch, layers, shapes, n_rows):
    model = crafted(tmp_path, layers, shapes)
    monkeypatch.setattr("fastml._base.memory.memory_limit", lambda: 4e9)
    with pytest.raises(MemoryError, match="Use smaller layers"):
        model.predict(np.zeros((n_rows, 1)))


def test_pooling_that_would_take_hours_is_refused(tmp_path):
    pools = [nn.MaxPool2D(1500, stride=1), nn.MaxPool2D(1501)]
    layers = [nn.Dense(3000), nn.Repeat(3000), *pools, nn.Flatten()]
    with pytest.raises(ValueError, match=r"Layer 2, MaxPool2D.*Raise the stride"):
        crafted(tmp_path, layers, [WIDE, [], [], [], []]).predict([[0.0]])


@pytest.mark.parametrize("size", [0, -1, 2**31, 2**62, 2.5])
@pytest.mark.parametrize("field", ["steps", "size", "stride"])
def test_impossible_sizes_are_refused(tmp_path, field, size):
    repeat, pool = nn.Repeat(1), nn.MaxPool2D(1)
    vars(repeat if field == "steps" else pool)[field] = size
    with pytest.raises(ValueError, match=field):
        crafted(tmp_path, [repeat, pool, nn.Flatten()], [[], [], []]).predict([[0.0]])
