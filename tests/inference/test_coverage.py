"""A quick version of tests/benchmarks/study_coverage.py, with limits that allow for so few runs."""

import numpy as np
import pytest

from tests.benchmarks import study_coverage as study


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("line", 300),
        ("weighted line", 300),
        ("decay", 100),
        ("counted decay", 100),
        ("dose response", 100),
        ("breakpoint", 100),
        ("breakpoint, noise 2.5", 80),
        ("breakpoint, ar1", 60),
    ],
)
def test_default_intervals_and_bands_cover(name, runs):
    scenario = study.SCENARIOS[name]
    shares = study.coverage(scenario, runs, seed=0)
    covered = [share for key, share in shares.items() if key in scenario.truth or key.startswith("band")]
    error = np.sqrt(0.95 * 0.05 / runs)
    assert min(covered) >= 0.95 - 3.5 * error
    assert abs(np.mean(covered) - 0.95) <= 2 * error
    if "2.5" not in name:
        assert shares["any diagnostic"] <= 0.03 + 2 * error


@pytest.mark.parametrize(
    "name",
    [
        "line of 60, growing",
        "decay of 60, correlated",
        "decay, growing and correlated",
        "decay, overdispersed",
    ],
)
def test_they_cover_under_noise_that_was_not_stated(name):
    scenario = study.SCENARIOS[name]
    shares = study.coverage(scenario, 80, seed=0)
    covered = [share for key, share in shares.items() if key in scenario.truth or key.startswith("band")]
    assert min(covered) >= 0.85 and 0.9 <= np.mean(covered) <= 0.99 and shares["prediction"] >= 0.9


def test_uneven_scatter_seldom_invents_a_shape():
    assert max(study.invented_shapes(25, seed=0).values()) <= 0.12


def test_the_breakpoint_test_keeps_its_level():
    assert all(0.01 <= share <= 0.1 for share in study.false_breakpoints(100, seed=0, cases=1).values())


def test_a_true_line_is_recommended():
    runs = 100
    assert study.recommended_lines(runs, seed=0)["a true line"] >= 0.93 - 2 * np.sqrt(0.93 * 0.07 / runs)
