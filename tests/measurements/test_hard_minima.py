"""Errors in x and censoring, where a descent from the least-squares fit is not enough."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import fitkit

SLOPES = np.tan(np.linspace(-np.pi / 2, np.pi / 2, 20_001)[1:-1])[:, None]


@pytest.mark.parametrize("model", ["linear", "b*(x - x0)", "b*x"])
@given(seed=st.integers(0, 10**6))
def test_a_line_has_the_lowest_of_yorks_chi_squares(model, seed):
    rng = np.random.default_rng(seed)
    true, sigma_x, sigma = rng.uniform(0, 8, 6), rng.uniform(0.5, 5, 6), rng.uniform(0.1, 2, 6)
    x, y = rng.normal(true, sigma_x), rng.normal(0.6 * true, sigma)
    weights, gaps = 1 / (sigma**2 + (SLOPES * sigma_x) ** 2), y - SLOPES * x
    if model != "b*x":
        gaps -= np.average(gaps, 1, weights, keepdims=True)
    least = (weights * gaps**2).sum(axis=1).min()
    assert fitkit.fit(model, x, y, sigma=sigma, sigma_x=sigma_x).rss < least * (1 + 1e-4)


@pytest.mark.parametrize("first", [0.0, -0.1])
@pytest.mark.parametrize(
    ("model", "curve", "truth"),
    [
        ("power_law", lambda x, a, b: a * x**b, (2, 0.5)),
        ("a*x^b", lambda x, a, b: a * x**b, (2, 1.5)),
        ("a*log(x) + b", lambda x, a, b: a * np.log(x) + b, (1, 0.5)),
        ("a*sqrt(x - b)", lambda x, a, b: a * np.sqrt(x - b), (2, 0)),
    ],
)
def test_an_x_may_be_read_just_outside_the_domain(model, curve, truth, first):
    rng, true = np.random.default_rng(1), np.linspace(0.02, 5, 25)
    x, y = np.r_[first, rng.normal(true[1:], 0.1)], rng.normal(curve(true, *truth), 0.05)

    def residuals(values):
        with np.errstate(all="ignore"):
            gaps = (curve(values[2:], *values[:2]) - y) / 0.05
        return np.r_[np.nan_to_num(gaps, nan=1e3), (values[2:] - x) / 0.1]

    peer = optimize.least_squares(residuals, np.r_[truth, true], x_scale="jac")
    fit = fitkit.fit(model, x, y, sigma=0.05, sigma_x=0.1)
    assert fit.status == "converged" and fit.rss < 2.002 * peer.cost
    assert [*fit.params.values()] == pytest.approx(truth, abs=0.1)


def test_one_far_outside_is_still_refused():
    with pytest.raises(fitkit.FitError, match="data row 1"):
        fitkit.fit("power_law", [-1, 1, 2, 3], [0, 1, 1.4, 1.7], sigma=0.05, sigma_x=0.1)


def test_limits_on_both_sides_determine_the_scatter():
    rng = np.random.default_rng(0)
    x, limits = rng.uniform(0, 10, 80), rng.uniform(0, 7, 80)
    sides = np.sign(rng.normal(1 + 0.4 * x) - limits)
    design = np.column_stack([sides, sides * x, -sides * limits])
    probit = optimize.minimize(lambda values: -special.log_ndtr(design @ values).sum(), np.ones(3)).x
    fit = fitkit.fit("linear", x, limits, censored=sides)
    assert [*fit.params.values(), fit.details["scale"]] == pytest.approx([*probit[:2], 1] / probit[2], 1e-3)


@pytest.mark.parametrize("below", [3.0, 2.0, 5.0])
def test_unless_they_are_all_alike_or_a_line_meets_them_all(below):
    sides = np.tile([-1, 1, 1, -1, 1], 4)
    with pytest.raises(fitkit.FitError, match="scatter cannot be estimated"):
        fitkit.fit("linear", np.arange(20.0), np.where(sides < 0, below, 3.0), censored=sides)
