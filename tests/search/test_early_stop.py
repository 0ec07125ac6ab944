"""The test that what is left is noise, against simulated noise and known misfits."""

import numpy as np
import pytest
from scipy.signal import lfilter

import fitkit
from fitkit.core.early_stop import leaves_only_noise
from fitkit.plugin import Batch
from fitkit.plugin.numerics import Leftover, leftover
from tests.search.test_search import PEAK, WAVE, X, either_form, noise, simulate

TRUTH = {"a": 30, "m": 4, "s": 0.8, "c": 2}
CLEAN = simulate(PEAK, X, 0, **TRUTH)
SCATTER = {
    "even": lambda rng: CLEAN + rng.normal(size=len(X)),
    "growing": lambda rng: CLEAN * (1 + 0.03 * rng.normal(size=len(X))),
    "heavy": lambda rng: CLEAN + 0.3 * rng.standard_t(3, len(X)),
    "correlated": lambda rng: CLEAN + lfilter([0.3], [1, -0.7], rng.normal(size=len(X))),
}


def local(model, x, y, start, **options):
    return fitkit.fit(model, x, y, params=start, solver="levenberg_marquardt", **options).estimate


def searched(fit):
    return fit.details["search"]["starts"] > 1


@pytest.mark.parametrize("kind", SCATTER)
def test_noise_is_seldom_taken_for_structure(kind):
    rng = np.random.default_rng(0)
    fits = [local(PEAK, X, SCATTER[kind](rng), TRUTH) for _ in range(100)]
    found = [leftover(fit.problem, fit.free_values) for fit in fits]
    assert found.count(Leftover.STRUCTURE) <= 2
    assert found.count(Leftover.NOISE) <= 5 if kind == "correlated" else found.count(Leftover.NOISE) >= 95


@pytest.mark.parametrize("misfit", ["3*sin(2*x)", "12*exp(-((x - 8)/0.6)^2)", "0.1*(x - 5)^3"])
def test_a_misfit_is_structure(misfit):
    fit = local(PEAK, X, CLEAN + simulate(misfit, X, 0.4), TRUTH)
    assert leftover(fit.problem, fit.free_values) is Leftover.STRUCTURE


@either_form
@pytest.mark.parametrize(
    "options",
    [{}, {"loss": "huber"}, {"loss": "cauchy"}, {"loss": "absolute"}, {"noise": "poisson"}, {"noise": "ar1"}],
    ids=str,
)
def test_a_good_start_needs_no_search_under_any_objective(form, options):
    y = np.random.default_rng(0).poisson(CLEAN - 1.7)
    assert not searched(fitkit.fit(form(PEAK), X, y, params=TRUTH, **options))


def test_counts_that_are_mostly_zero_show_no_pattern():
    x = np.linspace(0, 10, 3000)
    y = np.random.default_rng(0).poisson(5 * np.exp(-x) + 0.1)
    assert not searched(
        fitkit.fit("a*exp(-k*x) + c", x, y, params={"a": 4, "k": 1, "c": 0.2}, noise="poisson")
    )


def test_replicates_may_come_in_any_order():
    x = np.repeat(X[::5], 8)
    y = simulate(PEAK, x, 1, **TRUTH)
    order = np.lexsort([y, x])
    assert not searched(fitkit.fit(PEAK, x[order], y[order], params=TRUTH))


@either_form
def test_a_term_that_fits_noise_is_searched_beyond_but_a_baseline_of_zero_is_not(form):
    y = CLEAN - 2 + noise(len(X))
    assert not searched(fitkit.fit(form(PEAK), X, y, params=TRUTH))
    idle = PEAK + " + b*exp(-(x - n)^2)"
    assert searched(fitkit.fit(form(idle), X, y, params=TRUTH | {"b": 0.3, "n": 8}))


def test_a_batch_of_images_is_judged_member_by_member():
    u, v = (grid.ravel() * 1.0 for grid in np.indices((9, 9)))
    spot, truth = "h*exp(-((u - u0)^2 + (v - v0)^2)/w^2)", {"h": 50, "u0": 4, "v0": 4, "w": 2}
    y = simulate(spot, {"u": u, "v": v}, 1, **truth)
    saddle = y + 0.4 * (u - 4) * (v - 4)  # along either predictor alone, this averages to 0
    fits = [local(spot, {"u": u, "v": v}, one, truth) for one in (y, saddle, y)]
    values = np.array([fit.values for fit in fits])
    batch = Batch.of_responses(fits[0].problem, np.array([y, saddle, y]), values)
    assert leaves_only_noise(batch).tolist() == [True, False, True]


def test_a_descent_keeps_the_signs_and_the_phase_of_its_start():
    y = simulate(WAVE, X, 0.1, a=2, w=3, p=1, c=0)
    fit = fitkit.fit(WAVE, X, y, params={"a": 0.1, "w": 3, "p": 1 + 3, "c": 0})
    assert fit.params["a"] == pytest.approx(2, rel=0.05)
    assert not searched(fit)
