"""Several starts, correct digits, and the tables of problems by solvers."""

import numpy as np
import pytest

import fitkit
from fitkit.plots.profiles import draw_profiles

WAVE = {"model": "a*sin(w*x)", "params": {"a": 2, "w": 3}, "x": {"from": 0, "to": 10}}


def run(**model):
    data = {"simulate": WAVE}
    models = [
        {"formula": "a*sin(w*x)", "label": "sine", "reference_params": {"a": 2.002, "w": 3}, **model},
        "linear",
    ]
    return fitkit.run(
        {"data": [data], "models": models, "solvers": ["levenberg_marquardt", "curve_fit"], "plots": []}
    )


def test_starts_are_judged_together_and_not_ranked_apart():
    finished = run(starts=[{"a": 1, "w": 1}, {"a": 1, "w": 2.9}])
    (group,) = finished.results["rankings"][0]["groups"]
    assert [one["model"] for one in group["models"]] == ["sine, start 2", "linear"]
    assert finished.best().params["w"] == pytest.approx(3)
    far, near, _ = finished.results["solvers"]["comparisons"]
    assert [(one["reached"], one["digits"]) for one in far["solvers"]] == [(False, 0.0)] * 2
    assert [(one["reached"], one["digits"]) for one in near["solvers"]] == [(True, 3.0)] * 2
    assert "Problems by solvers" in str(finished)


def test_starts_must_be_mappings():
    with pytest.raises(fitkit.FitError, match="list of mappings"):
        run(starts=[[1, 2]])


def test_a_profile_is_the_share_of_problems_within_each_factor():
    problems = [
        {"a": (1, 1), "b": (2, np.inf)},
        {"a": (1, 4), "b": (1, 1)},
        {"a": (np.inf, np.inf), "b": (1, 1)},
    ]
    cost, time = draw_profiles(problems).axes
    assert cost.lines[1].get_ydata() == pytest.approx([2 / 3, 1, 1])
    assert time.lines[0].get_xydata()[:2].ravel() == pytest.approx([1, 1 / 3, 4, 2 / 3])
