"""Every route to a fit of several curves gives one answer."""

import pickle
import tracemalloc
from operator import methodcaller

import numpy as np
import pytest
from scipy import optimize, stats

import fitkit
from fitkit.core import elimination, problem
from fitkit.inference import nuisance
from tests.engine.routes import X, as_responses, by_name, cases, grouped, in_parts, of_views, shared

pytestmark = pytest.mark.filterwarnings("ignore::fitkit.FitWarning")
CASES = cases()
NUISANCE = ("dispersion", "scale", "lag1_correlation")


def assert_same(values, errors, expected, tolerance=1e-4):
    assert errors == pytest.approx(by_name(expected.stderr), rel=10 * tolerance, nan_ok=True)
    margins = tolerance * np.nan_to_num(errors) + 1e-12
    assert (np.abs(values - by_name(expected.params)) <= 10 * margins).all()


def assert_views_agree(fits, expected):
    assert set(fits.status) == {"converged"} == {expected.status}
    assert_same(of_views(fits, lambda fit: fit.params), of_views(fits, lambda fit: fit.stderr), expected)
    assert (fits[0].dof, fits.rss.sum()) == pytest.approx((expected.dof, expected.rss), rel=1e-4)
    for name in expected.details.keys() & NUISANCE:
        assert fits[-1].details[name] == pytest.approx(expected.details[name], rel=1e-3)


@pytest.mark.parametrize("name", CASES)
def test_the_routes_agree(name, tmp_path):
    case = CASES[name]
    expected, fits = grouped(case), shared(case)
    assert_views_agree(fits, expected)
    wholes = [fits.joint, in_parts(case)] + ([] if name == "covariance" else [as_responses(case)])
    for whole in wholes:
        assert whole.status == "converged"
        assert_same(by_name(whole.params), by_name(whole.stderr), expected)
        assert (whole.dof, whole.aic) == pytest.approx((expected.dof, expected.aic), rel=1e-4, nan_ok=True)
    for fit in (fits[0], fits[-1], *wholes[:2]):
        fit.save(tmp_path / "fit.json")
        for again in (fitkit.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
            limits = (list(one.interval(method="wald").values()) for one in (again, fit))
            np.testing.assert_allclose(*limits, rtol=1e-6)


@pytest.mark.parametrize("name", [name for name in CASES if name != "bound"])
def test_a_curves_intervals_are_those_of_the_whole(name):
    case = cases(2)[name]
    expected, fits = grouped(case), shared(case)
    for method in ("wald", "profile"):
        limits, own = (
            by_name(expected.interval(method=method)),
            of_views(fits, methodcaller("interval", method=method)),
        )
        if expected.estimate.sandwich is fits[0].estimate.sandwich is None:
            assert (np.abs(own - limits) <= 0.01 * np.diff(limits) + 1e-12).all()
    band = expected.band({"x": 1.0, "curve": 2}, method="profile")
    assert fits[1].band(1.0, method="profile") == pytest.approx(np.ravel(band), rel=0.01)
    resampled = fits[1].interval(method="bootstrap", resamples=40)["k"]
    assert 0.4 < np.ptp(resampled) / np.ptp(own[0]) < 2
    assert all(finding.message for finding in fits[0].diagnose()) and str(fits[0])


@pytest.mark.parametrize("name", [name for name in CASES if "absolute" not in name and name != "covariance"])
def test_elimination_gives_what_the_dense_problem_does(name, monkeypatch):
    expected = grouped(CASES[name])
    for module, limit in [
        (elimination, "_MOST_WALKED_WHOLE"),
        (elimination, "_MOST_DENSE_UNCOMPILED"),
        (nuisance, "MOST_DENSE"),
        (problem, "MOST_DENSE"),
    ]:
        monkeypatch.setattr(module, limit, 0)
    assert_views_agree(shared(CASES[name]), expected)
    whole = grouped(CASES[name])
    assert_same(by_name(whole.params), by_name(whole.stderr), expected)


def curves(values):
    return values[1:5, None] * np.exp(-values[0] * X) + values[5:9, None]


def test_shared_censored_points_are_tobits_likelihood():
    y, fits = CASES["censored"].y, shared(CASES["censored"])

    def minus_log_likelihood(values):
        noise = stats.norm(curves(values), values[9])
        return -np.where(y > 11, noise.logpdf(y), noise.logcdf(y)).sum()

    found = np.append(of_views(fits, lambda fit: fit.params), fits[0].details["scale"])
    best = optimize.minimize(minus_log_likelihood, found * 1.02)
    assert found == pytest.approx(best.x, rel=1e-4)


def test_a_shared_dispersion_is_that_of_all_the_counts():
    y, fits = CASES["negative binomial"].y, shared(CASES["negative binomial"])
    found = np.append(of_views(fits, lambda fit: fit.params), fits[0].details["dispersion"])

    def minus_log_likelihood(values):
        return -stats.nbinom.logpmf(y, 1 / values[9], 1 / (1 + values[9] * curves(values))).sum()

    best = optimize.minimize(lambda logs: minus_log_likelihood(np.exp(logs)), np.log(found * 1.02))
    assert found == pytest.approx(np.exp(best.x), rel=1e-3)


def test_shared_errors_in_x_are_orthogonal_distances():
    y, fits = CASES["sigma_x"].y, shared(CASES["sigma_x"])

    def residuals(values):
        shifts = values[9:].reshape(y.shape)
        fitted = values[1:5, None] * np.exp(-values[0] * (X + shifts)) + values[5:9, None]
        return np.append((fitted - y) / 2, 15 * shifts)

    found = of_views(fits, lambda fit: fit.params)
    best = optimize.least_squares(
        residuals, np.append(found * 1.02, np.zeros(y.size)), ftol=1e-14, xtol=1e-14
    )
    assert found == pytest.approx(best.x[:9], rel=1e-5)


@pytest.mark.parametrize("name", ["plain", "tie to shared", "shared prior", "huber"])
def test_memory_is_linear_in_the_curves(name):
    peaks = []
    for count in (8, 150, 600):
        case = cases(count)[name]
        tracemalloc.start()
        assert shared(case)[0].stderr["k"] > 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 5 * peaks[1]
