"""Checks that tests of every family share."""

import os
import pickle
import signal
import threading
import warnings

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from fastml._base.runtime import thread_limit
from fastml._core import runtime

# Only a hang takes this long.
HANG_SECONDS = 120


def assert_passes_estimator_checks(estimator, expected_failures=None):
    """Run ``check_estimator``. A check may be excused only if scikit-learn's class fails it too."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(estimator, expected_failed_checks=expected_failures, on_fail=None)
    failures = [
        f"{r['check_name']}: {r['exception']!r}" for r in results if r["status"] == "failed"
    ]
    assert not failures, "\n".join(failures)


def assert_same_bits_on_any_threads(compute):
    """``compute()`` returns arrays. Give it enough work to wake a second thread."""
    if runtime.max_threads() < 2:
        pytest.skip("needs two cores")
    with thread_limit(1):
        alone = compute()
    np.testing.assert_equal(compute(), alone)


def assert_interruptible(long_call, after=0.2):
    """Send Ctrl-C to a call that would otherwise run for very long, and expect it to stop."""
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            long_call()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def in_forked_child(compute):
    """The result of ``compute()`` in a forked child."""
    read_end, write_end = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(HANG_SECONDS)
            with os.fdopen(write_end, "wb") as pipe:
                pickle.dump(compute(), pipe)
        finally:
            os._exit(0)
    os.close(write_end)
    with os.fdopen(read_end, "rb") as pipe:
        payload = pipe.read()
    os.waitpid(child, 0)
    assert payload, "the child hung or failed"
    return pickle.loads(payload)
