import threading

import threadpoolctl

from fastml._base.blas import blas_threads_for, one_blas_thread
from tests.support import in_forked_child


def blas_threads():
    pools = threadpoolctl.threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def test_overlapping_callers_restore_the_limit_once_all_have_left():
    with threadpoolctl.threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        with blas_threads_for(10_000, 10_000):
            assert blas_threads() == before
        first, second = blas_threads_for(100, 100), blas_threads_for(200, 200)
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert blas_threads() <= {1}
        assert blas_threads() == before


def test_a_child_does_not_inherit_the_lock_from_another_thread():
    one_blas_thread._lock.acquire()
    threading.Timer(0.1, one_blas_thread._lock.release).start()
    assert not in_forked_child(one_blas_thread._lock.locked)
