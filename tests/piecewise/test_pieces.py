"""Steps and curved pieces, against exact dynamic programming and pwlf."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import fitkit

pytestmark = pytest.mark.filterwarnings("ignore::fitkit.FitWarning")


def least_rss_of_steps(x, y, weights, count, least):
    groups = [x == level for level in np.unique(x)]
    total, first, second = (np.cumsum([0, *((weights * y**p)[g].sum() for g in groups)]) for p in range(3))
    start, stop = np.ogrid[: len(total), : len(total)]
    with np.errstate(all="ignore"):
        cost = second[stop] - second[start] - (first[stop] - first[start]) ** 2 / (total[stop] - total[start])
    cost = np.where(stop - start >= least, cost, np.inf)
    best = cost[0]
    for _ in range(count - 1):
        best = (best[:, None] + cost).min(axis=0)
    return best[-1]


def curved(seed, n=80):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, n))
    return x, np.abs(np.sin(x / 1.3)) * 4 + rng.normal(0, 0.1, n)


@pytest.mark.parametrize("seed", range(30))
def test_steps_equal_an_exact_dynamic_programme(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 150).round(1 + seed % 3)
    y = (rng.normal(size=11)[x.astype(int)] * (seed % 4) + rng.normal(size=150)).round(seed % 5)
    weights = rng.uniform(0.1, 5, 150) ** (seed % 2)
    count, least = int(rng.integers(1, 16)), int(rng.integers(1, 5))
    fit = fitkit.fit("piecewise", x, y, weights=weights, degree=0, segments=count, min_points=least)
    assert fit.status == "converged"
    assert fit.rss == pytest.approx(least_rss_of_steps(x, y, weights, count, least), rel=1e-9)


def test_the_errors_of_levels_are_those_of_means():
    x = np.arange(60.0)
    y = 10 * (x >= 20) + np.random.default_rng(0).normal(size=60)
    fit = fitkit.fit("piecewise", x, y, degree=0)
    assert fit.params == pytest.approx({"level1": y[:20].mean(), "level2": y[20:].mean(), "break1": 19.5})
    assert fit.stderr["level2"] == pytest.approx(np.sqrt(fit.rss / 57 / 40))
    assert fit.interval()["break1"] == pytest.approx((19, 20), abs=0.02)


@pytest.mark.parametrize("degree", [2, 3])
def test_curved_pieces_fit_no_worse_than_pwlf(degree):
    pwlf = pytest.importorskip("pwlf")
    x, y = curved(degree)
    peer = pwlf.PiecewiseLinFit(x, y, degree=degree, seed=0)
    peer.fit(3)
    fit = fitkit.fit("piecewise", x, y, degree=degree, segments=3)
    assert fit.status == "converged"
    assert fit.rss <= peer.ssr * (1 + 1e-7)
    assert peer.fit_with_breaks([x[0], *fit.details["breakpoints"], x[-1]]) == pytest.approx(fit.rss)


@pytest.mark.parametrize("degree", [2, 3])
def test_errors_of_curved_pieces_follow_from_numerical_derivatives(degree):
    x, y = curved(1, 300)
    fit = fitkit.fit("piecewise", x, y, degree=degree, segments=3)
    curve, values = fit.estimate.curve, fit.estimate.values
    jacobian = approx_fprime(values, lambda each: curve.predict(x[None], each), 1e-8)
    assert pytest.approx(jacobian, abs=1e-4) == curve.jacobian(x[None], values, np.arange(len(values))).T
    errors = np.sqrt(np.linalg.inv(jacobian.T @ jacobian).diagonal() * fit.rss / fit.dof)
    assert list(fit.stderr.values()) == pytest.approx(errors, rel=0.02)


@pytest.mark.parametrize(
    "options", [{"degree": 0}, {"degree": 2}, {"degree": 3, "segments": 3, "continuous": False}]
)
def test_pieces_have_bands_and_survive_saving(options, tmp_path):
    x, y = curved(2)
    fit = fitkit.fit("piecewise", x, y, **options)
    low, high = fit.band(x)
    assert ((low < fit.predict(x)) & (fit.predict(x) < high)).all()
    fit.save(tmp_path / "fit.json")
    again = fitkit.load(tmp_path / "fit.json")
    assert again.predict(x) == pytest.approx(fit.predict(x))
    assert again.interval()["break1"] == pytest.approx(fit.interval()["break1"])
    assert "break1" in str(fit)


def test_given_breakpoints_take_any_loss():
    x, y = curved(3, 81)
    fit = fitkit.fit("piecewise", x, y, degree=0, breakpoints=[x[40]], loss="absolute")
    assert fit.params["level1"] == pytest.approx(np.median(y[:41]))


@pytest.mark.parametrize(
    ("options", "named"),
    [({"loss": "huber"}, "loss: huber"), ({"shape": "increasing"}, "shape"), ({"link": "log"}, "link: log")],
)
def test_what_pieces_cannot_honour_is_refused(options, named):
    with pytest.raises(fitkit.FitError, match=f"degree: 2 cannot go with {named}"):
        fitkit.fit("piecewise", *curved(0), degree=2, **options)
