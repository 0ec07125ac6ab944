import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import fitkit
from fitkit.engine.assessment import assess
from fitkit.inference.options import InferenceOptions

X = np.linspace(1, 10, 20)
KINK = 0.5 * np.maximum(X - 5, 0) + 0.1 * X


def test_a_profile_p_value_is_the_f_test_of_the_fit_without_that_term(shared_data):
    x, y = pd.read_csv(shared_data("field") / "lettuce.csv").to_numpy().T
    fit = fitkit.fit("(d + f*x)/(1 + (x/e0)^b)", x, y)
    without = optimize.least_squares(
        lambda p: p[0] / (1 + (x / p[1]) ** p[2]) - y, [1, 30, 1], bounds=(0, 99)
    )
    expected = stats.f.sf((2 * without.cost / fit.rss - 1) * fit.dof, 1, fit.dof)
    assert fit.p_values["f"] == pytest.approx(expected, rel=1e-3)
    assert all(fit.p_values[name] < 0.05 and low > 0 for name, (low, _) in fit.interval().items())


@pytest.mark.filterwarnings("ignore:The Identity link")
def test_p_values_of_counts_are_likelihood_ratio_tests():
    counts = np.random.default_rng(1).poisson(2 + 0.3 * X)
    fit = fitkit.fit("linear", X, counts, noise="poisson")
    family = sm.families.Poisson(sm.families.links.Identity())
    for name, rest in zip(fit.params, (X, np.ones(20))):
        rise = sm.GLM(counts, rest, family).fit().deviance - fit.cost
        assert fit.p_values[name] == pytest.approx(stats.chi2.sf(rise, 1), rel=0.02)


@pytest.mark.parametrize("method", ["auto", "wald", "profile", "bootstrap"])
@pytest.mark.parametrize(
    ("model", "mean", "options"),
    [
        ("a*exp(-k*x) + c", 3 * np.exp(-0.4 * X) + 0.2, {}),
        ("polynomial", 0.02 * X**2, {"degree": 2, "loss": "huber"}),
        ("linear", 0.05 * X, {"loss": "absolute"}),
        ("piecewise", KINK, {"segments": 2}),
    ],
)
def test_an_interval_at_one_minus_p_just_reaches_zero(model, mean, options, method):
    fit = fitkit.fit(model, X, mean + np.random.default_rng(4).normal(0, 0.25, 20), **options)

    def record(level):
        return assess(fit, InferenceOptions(interval=method, level=level, resamples=100), ranked=False)

    p_values = record(0.95)["p_values"]
    assert p_values.keys() == fit.t_values.keys()
    assert any(0.02 < p < 0.8 for p in p_values.values())
    for name, p in p_values.items():
        for factor in (0.85, 1.15) if 0.02 < p < 0.8 else ():
            found = record(1 - factor * p)
            low, high = found["intervals"][name]
            assert ((low or -np.inf) < 0 < (high or np.inf)) == (factor < 1)
            assert (found["p_values"][name] > factor * p) == (factor < 1)


@pytest.mark.parametrize("seed", range(10))
def test_p_values_agree_with_the_intervals_of_a_poorly_determined_curve(seed):
    fit = fitkit.fit(
        "dose_response", X, 2 / (1 + (X / 4) ** 2) + np.random.default_rng(seed).normal(0, 0.15, 20)
    )
    limits = fit.interval()
    assert fit.p_values
    for name, p in fit.p_values.items():
        assert (p < 0.05) == (not limits[name][0] <= 0 <= limits[name][1])
