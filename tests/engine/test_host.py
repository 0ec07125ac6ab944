"""fitkit shares a process with other code, on any version of Python."""

import builtins
import math
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import fitkit
from fitkit.experiment import tasks

X = np.linspace(1, 5, 30)
Y = 2 * np.sqrt(X - 0.99) + np.random.default_rng(0).normal(0, 0.01, 30)


@pytest.mark.parametrize(
    "words",
    [
        "math domain error",
        "expected a nonnegative input, got -1.0",
        "expected a positive input",
        "expected a finite input, got inf",
        "expected a number in range from -1 up to 1, got 2.0",
        "expected a number between -1 and 1, got 2.0",
        "expected argument value > -1, got -2.0",
        "expected argument value not less than 1, got 0.0",
        "expected a noninteger or positive integer, got 0.0",
    ],
)
def test_a_step_out_of_a_math_functions_domain_is_taken_back(words):
    refused = []

    def root(x, a=1.0, c=-5.0):
        if c > x.min():
            refused.append(c)
            raise ValueError(words)
        return np.array([a * math.sqrt(one - c) for one in x])

    assert fitkit.fit(root, X, Y).params["c"] == pytest.approx(0.99, abs=0.01) and refused


def test_fits_in_threads_leave_the_warning_filters_alone():
    seen = set()

    def root(x, a=1.0, c=0.0):
        seen.add(id(warnings.filters))
        return a * np.sqrt(np.ascontiguousarray(x) - c)

    def fit(_):
        return fitkit.fit(root, X, Y, solver="curve_fit").params["a"]

    fit(0)
    seen.clear()
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(fit, range(8))) == pytest.approx([2] * 8, abs=0.02)
    assert warnings.filters == before and seen == {id(warnings.filters)}


def test_a_run_patches_nothing_while_it_fits(monkeypatch):
    def state():
        hooks = builtins.__import__, list(sys.meta_path), sys.getprofile(), sys.gettrace()
        return *hooks, sys.getswitchinterval(), sys.stdout, id(warnings.filters)

    def fit_data(*arguments, usual=tasks.fit_data, **options):
        seen.append(state())
        return usual(*arguments, **options)

    seen, before, threads = [], state(), set(threading.enumerate())
    monkeypatch.setattr(tasks, "fit_data", fit_data)
    fitkit.run({"data": {"columns": {"x": list(X), "y": list(Y)}}, "models": ["linear", "a*x^b"]}, jobs=2)
    assert seen and all(during == before for during in seen) and set(threading.enumerate()) <= threads


def test_runs_that_overlap_keep_one_blas_thread_until_the_last_ends():
    def counts():
        return {one["num_threads"] for one in threadpoolctl.threadpool_info() if one["user_api"] == "blas"}

    with threadpoolctl.threadpool_limits(2, user_api="blas"):
        before, first, second = counts(), tasks.one_blas_thread(), tasks.one_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert counts() <= {1}
        assert counts() == before
