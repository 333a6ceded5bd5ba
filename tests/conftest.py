import os

# Test processes share the cores, so their idle threads must sleep and not spin. The thread pools
# read these when they load.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

import hypothesis
import numpy as np
import pytest

from benchmarks import datasets
from fastml._base.runtime import simd_level
from fastml._core import runtime

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("quick")


def seed_numpy():
    """What has no random_state draws from NumPy's global state, alike in every run and order."""
    np.random.seed(int(os.environ.get("FASTML_TEST_SEED", "0")))  # noqa: NPY002


@pytest.hookimpl(tryfirst=True)
def pytest_collectstart():
    seed_numpy()


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup():
    seed_numpy()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call():
    seed_numpy()


@pytest.fixture(params=runtime.simd_levels())
def simd(request):
    """Run the test once on each instruction set that this CPU has."""
    with simd_level(request.param):
        yield request.param


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets."""
    if not datasets.DATA_DIR.is_dir():
        reason = f"no data sets in {datasets.DATA_DIR}; set FASTML_DATA to their folder"
        if os.environ.get("FASTML_REQUIRE_DATA"):
            pytest.fail(reason)
        pytest.skip(reason)
    return datasets.DATA_DIR


@pytest.fixture(scope="session")
def load_split(data_dir):
    return datasets.load_split


@pytest.fixture(autouse=True)
def threads_are_given_back():
    """A leaked limit would slow a user's later fits, and skip the tests that need two threads."""
    before = runtime.max_threads()
    yield
    assert runtime.max_threads() == before
