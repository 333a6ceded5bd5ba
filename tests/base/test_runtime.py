import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import fastml
from fastml._base.estimator import Estimator, fit_method
from fastml._base.memory import memory_limit, require_memory
from fastml._base.runtime import thread_limit
from fastml._core import runtime
from tests.support import in_forked_child


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_n_jobs_only_narrows_and_only_this_thread():
    allowed = runtime.max_threads()
    with thread_limit(10_000):
        assert runtime.max_threads() == allowed
    with thread_limit(1), ThreadPoolExecutor(1) as pool:
        with thread_limit(-1):
            assert runtime.max_threads() == 1
        assert pool.submit(runtime.max_threads).result() == allowed
    assert runtime.max_threads() == allowed


def test_threadpoolctl_limits_the_kernels():
    with threadpoolctl.threadpool_limits(1, user_api="openmp"):
        assert runtime.max_threads() == 1


def test_a_forked_child_runs_kernels_on_one_thread():
    values = np.r_[np.zeros(2_000_000), np.nan]
    assert runtime.non_finite(values) == (True, False)
    found = in_forked_child(lambda: (runtime.max_threads(), runtime.non_finite(values)))
    assert found == (1, (True, False))


def test_the_environment_forces_an_instruction_set():
    code = "import fastml, sys; fastml.show_config(); assert 'numba' not in sys.modules"
    forced = run_python(code, FASTML_SIMD="baseline")
    assert forced.returncode == 0
    assert "Instruction set: baseline" in forced.stdout
    assert "FASTML_SIMD must be one of" in run_python(code, FASTML_SIMD="mmx").stderr


def test_show_config(capsys):
    fastml.show_config()
    assert f"Threads:         {runtime.max_threads()}\n" in capsys.readouterr().out


def test_an_interrupted_fit_leaves_the_earlier_model():
    class Model(Estimator):
        @fit_method
        def fit(self, value):
            self.value_ = value
            if value < 0:
                self.partial_ = True
                raise KeyboardInterrupt
            return self

    model = Model().fit(1)
    with pytest.raises(KeyboardInterrupt):
        model.fit(-1)
    assert vars(model) == {"value_": 1}


def test_a_job_past_the_memory_limit_is_refused_with_its_size():
    require_memory(memory_limit(), "This", "")
    with pytest.raises(MemoryError, match=r"The job needs 1,000,000\.0 GB.*Use less"):
        require_memory(1e15, "The job", "Use less.")
