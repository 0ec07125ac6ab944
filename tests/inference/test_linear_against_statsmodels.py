from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import fitkit

RNG = np.random.default_rng(1)
X = RNG.uniform(0, 10, (40, 2))
Y = 1 + X @ [0.5, -0.1] + RNG.normal(size=40)
WEIGHTS = RNG.uniform(0.2, 5, 40)
NEW = RNG.uniform(-2, 12, (5, 2))
DESIGN = sm.add_constant(X)
textbook = partial(fitkit.fit, noise="normal")


def values(named):
    return np.array(list(named.values()))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("level", [0.95, 0.5])
def test_errors_intervals_and_bands(weights, level):
    fit = textbook("linear", X, Y, weights=weights)
    peer = sm.WLS(Y, DESIGN, 1.0 if weights is None else weights).fit()
    assert_allclose(values(fit.stderr), peer.bse, 1e-10)
    assert_allclose(values(fit.t_values), peer.tvalues, 1e-10)
    assert_allclose(values(fit.p_values), peer.pvalues, 1e-9)
    assert_allclose(fit.covariance, peer.cov_params(), 1e-10)
    assert_allclose(fit.correlation, peer.cov_params() / np.outer(peer.bse, peer.bse), 1e-10)
    assert_allclose(fit.r_squared, peer.rsquared, 1e-10)
    assert_allclose([fit.aic, fit.bic], [peer.aic + 2, peer.bic + np.log(40)], 1e-10)  # the variance counts
    for method in ("auto", "wald", "profile"):
        assert_allclose(values(fit.interval(level, method)), peer.conf_int(1 - level), 1e-10)
    at_new, at_data = peer.get_prediction(sm.add_constant(NEW), weights=2.0), peer.get_prediction()
    assert_allclose(np.transpose(fit.band(NEW, level)), at_new.conf_int(alpha=1 - level), 1e-10)
    assert_allclose(
        np.transpose(fit.band(NEW, level, "prediction", weights=2)), at_new.conf_int(True, 1 - level), 1e-10
    )
    assert_allclose(np.transpose(fit.band(X, level, "prediction")), at_data.conf_int(True, 1 - level), 1e-10)


def test_known_sigma_is_not_rescaled_and_uses_normal_quantiles():
    fit = textbook("linear", X, Y, sigma=WEIGHTS**-0.5)
    peer = sm.WLS(Y, DESIGN, WEIGHTS).fit(cov_type="fixed scale", use_t=False)
    assert_allclose(values(fit.interval()), peer.conf_int(), 1e-10)
    assert_allclose(values(fit.p_values), peer.pvalues, 1e-9)


def test_polynomial_far_from_the_origin():
    x = X[:, 0]
    peer = sm.OLS(Y, np.vander(x, 4, increasing=True)).fit()
    assert_allclose(values(textbook("polynomial", x, Y, degree=3).interval()), peer.conf_int(), 1e-8)
    shifted = textbook("polynomial", x + 1e6, Y, degree=3)
    assert_allclose(np.transpose(shifted.band(x + 1e6)), peer.get_prediction().conf_int(), 1e-7)


def test_prediction_band_does_not_depend_on_the_unit_of_the_weights():
    one, other = (textbook("linear", X[:, 0], Y, weights=WEIGHTS * unit) for unit in (1, 1e6))
    assert_allclose(one.band([1, 5], kind="prediction"), other.band([1, 5], kind="prediction"), 1e-10)


def test_derived_errors_follow_the_delta_method():
    fit = textbook(
        "linear", X, Y, derived={"total": "x1 + 2*x2", "ratio": "intercept/x1", "twice": "2*total"}
    )
    peer = sm.OLS(Y, DESIGN).fit()
    a, b, _ = peer.params
    slopes = np.array([[0, 1, 2], [1 / b, -a / b**2, 0], [0, 2, 4]])
    assert_allclose(
        values(fit.derived_stderr), np.sqrt(np.diag(slopes @ peer.cov_params() @ slopes.T)), 1e-10
    )
    assert_allclose(fit.interval()["total"], peer.t_test([0, 1, 2]).conf_int()[0], 1e-8)


def test_a_line_inverts_to_fiellers_interval_and_so_does_a_ratio():
    x = X[:, 0]
    fit = textbook("linear", x, Y, derived={"at_three": "(3 - intercept)/x"})
    peer = sm.OLS(Y, sm.add_constant(x)).fit()
    (a, b), v = peer.params, peer.cov_params() * (np.ptp(peer.conf_int()[1]) / 2 / peer.bse[1]) ** 2
    fieller = np.sort(np.roots([b**2 - v[1, 1], 2 * ((a - 3) * b - v[0, 1]), (a - 3) ** 2 - v[0, 0]]))
    (crossing,) = fit.invert(3)
    assert_allclose(crossing[:3], [(3 - a) / b, *fieller], 1e-9)
    assert_allclose(fit.interval()["at_three"], fieller, 1e-3)
