"""Intervals, bands and inverse predictions where a tangent, a pole or a user's function misleads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import interp1d

import fitkit

X = np.linspace(0, 10, 25)
NOISE = np.random.default_rng(3).normal(size=25)
DOSES = np.r_[0, np.geomspace(1e-9, 1e-4, 11)]


def response(ec50, hill=1):
    return 100 * DOSES**hill / (ec50**hill + DOSES**hill) + 2.5 * NOISE[:12]


@pytest.mark.parametrize("slope", [1e-4, 0.01, 0.05, -0.05, 0.1, 0.5])
def test_a_ratio_has_fiellers_interval_even_beside_its_pole(slope):
    level = NOISE - np.polyval(np.polyfit(X, NOISE, 1), X)
    fit = fitkit.fit("a*x + b", X, 2 + slope * X + level, derived={"root": "-b/a"})
    (crossing,) = fit.invert(0.0)
    assert_allclose(fit.interval()["root"], (crossing.low, crossing.high), 1e-3)


def test_a_width_has_no_negative_limit():
    fit = fitkit.fit("gaussian", X, 0.5 * np.exp(-((X - 5) ** 2) / 2) + 0.3 * np.cos(7 * X))
    low, high = fit.interval(0.999)["fwhm"]
    assert low == 0 and high > fit.params["fwhm"]


def test_a_derived_dose_is_positive_under_the_absolute_loss():
    y = response(3e-6) + 5 * NOISE[12:24]
    fit = fitkit.fit("dose_response", DOSES, y, loss="absolute", derived={"ec90": "ec50*9^(1/hill)"})
    low, high = fit.interval()["ec90"]
    assert fit.interval(method="wald")["ec90"][0] < 0 < low < fit.derived["ec90"] < high


def test_one_spare_point_gives_errors_under_the_absolute_loss():
    assert np.isfinite(fitkit.fit("linear", X[:3], NOISE[:3], loss="absolute").interval()["x"]).all()


def test_a_band_holds_a_wider_peak_that_fits_as_well():
    y = 3 * np.exp(-((X - 5) ** 2) / 2) + 0.3 * NOISE
    fit = fitkit.fit("gaussian", X, y)
    wider = fitkit.fit("gaussian", X, y, params={"fwhm": {"fixed": 0.99 * fit.interval()["fwhm"][1]}})
    assert fit.band(0.0, method="wald")[1] < wider.predict(0.0) < fit.band(0.0)[1]


def test_a_band_stays_open_where_a_line_of_counts_reaches_zero():
    fit = fitkit.fit("linear", X, np.r_[np.zeros(22), 1, 0, 3], noise="poisson")
    assert 0.5 < fit.band(0.0)[1] / fit.interval()["intercept"][1] <= 1.01


def test_an_inverse_dose_is_never_below_zero():
    fit = fitkit.fit("dose_response", DOSES, response(3e-7))
    assert fit.invert(fit.params["bottom"] + 1)[0].low == 0


def test_a_function_is_inverted_like_its_formula():
    def opaque(x, b, t, d, h):
        return b + (t - b) * np.ascontiguousarray(x) ** h / (d**h + np.asarray(x) ** h)

    options = {"solver": "levenberg_marquardt", "params": {"b": 0.1, "t": 100, "d": 1e-5, "h": 1}}
    own, formula = (
        fitkit.fit(model, DOSES, response(1e-5), **options) for model in (opaque, "b + (t-b)*x^h/(d^h + x^h)")
    )
    assert_allclose(own.band(0.0), formula.band(0.0), 1e-3)
    assert_allclose(own.invert(30)[0][:3], formula.invert(30)[0][:3], 1e-3)


def test_a_function_may_refuse_parameters_or_x_that_the_fit_does_not_need():
    table = interp1d(X, X)

    def picky(x, a, k):
        if k < 0:
            raise ValueError("k must be positive")
        return a * np.exp(-k * table(np.asarray(x)))

    y, options = 3 * np.exp(-0.2 * X) + 0.1 * NOISE, {"params": {"a": 3, "k": 0.2}}
    own, formula = (fitkit.fit(m, X, y, "levenberg_marquardt", **options) for m in (picky, "a*exp(-k*x)"))
    assert_allclose(own.invert(1)[0][:3], formula.invert(1)[0][:3], 1e-4)


def decay(x, a=3, k=0.2):
    return a * np.exp(-k * (np.asarray(x) - np.asarray(x)[0]))


def test_a_function_that_counts_from_its_first_x_is_given_all_of_a_long_series():
    x = np.linspace(0, 10, 30_000)
    y = decay(x) + np.random.default_rng(0).normal(0, 0.1, len(x))
    own, formula = (fitkit.fit(model, x, y, "levenberg_marquardt") for model in (decay, "a*exp(-k*x)"))
    assert_allclose(own.band(x, method="wald"), formula.band(x, method="wald"), 1e-5)
    assert own.diagnose() == []
