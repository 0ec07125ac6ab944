"""The maximum loss and max_error, against linear programs and Chebyshev's results."""

from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import linprog

import fitkit

pytestmark = pytest.mark.filterwarnings("ignore::fitkit.FitWarning")


def least_error(design, y):
    ones = np.ones((len(y), 1))
    sides = np.block([[design, -ones], [-design, -ones]])
    return linprog(np.eye(sides.shape[1])[-1], sides, np.r_[y, -y], bounds=(None, None)).fun


def test_a_polynomial_reaches_chebyshevs_bound():
    x = np.cos(np.linspace(0, np.pi, 5001))
    fit = fitkit.fit("polynomial", x, x**4, degree=3, loss="maximum")
    assert fit.status == "converged"
    assert fit.cost == fit.details["max_error"] == pytest.approx(1 / 8, rel=1e-8)
    assert np.isnan(list(fit.stderr.values())).all()
    with pytest.raises(fitkit.FitError, match="loss: maximum"):
        fit.interval()


@pytest.mark.parametrize("solver", ["auto", "levenberg_marquardt", "linear_program"])
def test_the_errors_of_a_formula_alternate(solver):
    x = np.linspace(0, 2, 200)
    fit = fitkit.fit("a*exp(-k*x) + c", x, 1 / (1 + x), solver, loss="maximum")
    extremes = np.sign(fit.residuals[np.abs(fit.residuals) > fit.cost * (1 - 1e-6)])
    assert fit.status == "converged"
    assert np.count_nonzero(np.diff(extremes)) == 3
    assert "largest error" in str(fit)


@pytest.mark.parametrize("seed", range(6))
def test_no_breakpoints_on_a_grid_have_a_smaller_error(seed):
    rng = np.random.default_rng(seed)
    x, y = np.sort(rng.uniform(0, 1, 9)), rng.normal(size=9)
    fit = fitkit.fit("piecewise", x, y, segments=3, loss="maximum")
    places = np.r_[x[1:-1], (x[1:] + x[:-1]) / 2]
    tried = [fit.details["breakpoints"], *combinations(places, 2)]
    errors = [least_error(np.c_[x**0, x, np.maximum(x[:, None] - breaks, 0)], y) for breaks in tried]
    assert fit.status == "converged"
    assert np.abs(fit.residuals).max() == pytest.approx(min(errors), rel=1e-6)


@pytest.mark.parametrize("options", [{}, {"degree": 0}, {"continuous": False}])
@pytest.mark.parametrize("seed", range(5))
def test_max_error_takes_the_fewest_segments(options, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.permutation(300) + 1e4 * seed, rng.normal(size=300).cumsum()
    y = y[x.argsort().argsort()]
    fit = fitkit.fit("piecewise", x, y, max_error=2, **options)
    fewer = fitkit.fit("piecewise", x, y, segments=fit.details["segments"] - 1, loss="maximum", **options)
    assert fit.status == fewer.status == "converged"
    assert np.abs(fit.residuals).max() <= 2 < np.abs(fewer.residuals).max()


@pytest.mark.parametrize("options", [{}, {"degree": 0}, {"continuous": False}])
def test_max_error_holds_where_points_lie_exactly_on_it(options):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x, y = np.arange(40.0), rng.integers(-2, 3, 40).cumsum()
        fit = fitkit.fit("piecewise", x, y, max_error=1, **options)
        assert fit.status == "converged"
        assert np.abs(fit.residuals).max() <= 1 + 1e-11


def test_a_parabola_needs_the_segments_that_theory_gives():
    x = np.linspace(0, 1, 4001)
    fit = fitkit.fit("piecewise", x, x**2, max_error=1.01 / (8 * 20**2))
    assert fit.details["segments"] == 20
    assert np.abs(np.interp(x, *np.transpose(fit.details["knots"])) - x**2).max() <= 1.01 / (8 * 20**2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_error": 0.1}, "at least 0.5, as the points at x = 1"),
        ({"max_error": 1, "segments": 2}, "max_error sets the count"),
        ({"max_error": 1, "degree": 2}, "max_error cannot go with degree: 2"),
        ({"loss": "maximum"}, "Give segments or max_error"),
        ({"loss": "maximum", "segments": 2, "noise": "ar1"}, "cannot go with noise: ar1"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(fitkit.FitError, match=words):
        fitkit.fit("piecewise", [0, 1, 1, 2, 3, 4], [0, 1, 2, 3, 5, 4], **options)
