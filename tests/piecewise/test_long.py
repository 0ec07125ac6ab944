"""Series with more segments than can each be tried."""

import numpy as np
import pytest
from scipy.signal import lfilter

import fitkit
from fitkit.inference.breakpoint_intervals import BreakpointProfiles
from tests.piecewise.problems import long_series
from tests.piecewise.test_pieces import least_rss_of_steps

pytestmark = pytest.mark.filterwarnings("ignore::fitkit.FitWarning")


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("noise", ["even", "growing", "correlated", "none"])
def test_auto_finds_the_count_whatever_the_noise(degree, noise):
    x, line, breaks = long_series(120, 60, degree)
    errors = np.random.default_rng(1).normal(size=len(x))
    errors = {
        "even": errors,
        "growing": errors * np.linspace(0.1, 1.5, len(x)),
        "correlated": lfilter([0.4], [1, -0.7], errors),
        "none": 0,
    }[noise]
    fit = fitkit.fit("piecewise", x, line + errors, degree=degree)
    assert fit.status == "converged"
    assert fit.details["segments"] == pytest.approx(120, abs=2 * (noise == "correlated"))
    assert np.abs(np.subtract.outer(breaks, fit.details["breakpoints"])).min(axis=1).max() < 12


def test_the_steps_that_auto_finds_are_the_best_of_their_count():
    x, line, _ = long_series(20, 15, 0)
    y = line + np.random.default_rng(0).normal(size=len(x))
    fit = fitkit.fit("piecewise", x, y, degree=0)
    assert fit.rss == pytest.approx(least_rss_of_steps(x, y, np.ones(len(x)), fit.details["segments"], 2))


@pytest.mark.parametrize("continuous", [True, False])
def test_a_long_line_has_the_fit_and_errors_of_the_full_search(continuous):
    x, line, _ = long_series(14, 40, int(continuous))
    y = line + np.random.default_rng(0).normal(0, 0.2, len(x))
    long = fitkit.fit("piecewise", x, y, continuous=continuous)
    full = fitkit.fit("piecewise", x, y, continuous=continuous, segments=14)
    assert long.rss == pytest.approx(full.rss, rel=1e-7)
    errors = [name for name in full.params if continuous or not name.startswith("jump")]
    assert [long.stderr[name] for name in errors] == pytest.approx(
        [full.stderr[name] for name in errors], rel=0.1
    )


def test_a_limit_below_the_count_draws_a_warning():
    x, line, _ = long_series(130, 10, 0)
    fit = fitkit.fit("piecewise", x, line, degree=0, max_segments=110)
    assert fit.details["segments"] == 110
    assert "largest tried" in fit.warnings[0]


def test_a_given_count_may_be_in_the_hundreds(tmp_path):
    x, line, _ = long_series(150, 20, 1)
    errors = np.random.default_rng(0).normal(0, 0.3, len(x))
    fit = fitkit.fit("piecewise", x, line + errors, segments=150)
    assert fit.status == "converged"
    assert fit.rss < errors @ errors
    assert len(str(fit).splitlines()) < 130
    fit.save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json").stderr == pytest.approx(dict(fit.stderr))
    with pytest.raises(fitkit.FitError, match="Over 100 segments cannot go with shape"):
        fitkit.fit("piecewise", x, line, segments=150, shape="increasing")


def test_intervals_by_window_agree_with_those_of_the_whole():
    x, line, _ = long_series(13, 30, 1)
    y = line + np.random.default_rng(0).normal(0, 0.5, len(x))
    fit = fitkit.fit("piecewise", x, y, sigma=0.5, segments=13, noise="normal")
    whole = BreakpointProfiles(fit.estimate, fit.refit, 0.95)
    expected = whole.limits()
    assert (np.abs(np.array(list(fit.interval().values())) - expected) < 0.03 * np.diff(expected)).all()
    assert np.array(fit.band(x)) == pytest.approx(np.array(whole.band(x[None], "confidence", None)), abs=0.05)
