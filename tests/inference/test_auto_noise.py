import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fitkit
from tests.benchmarks.study_coverage import decay, growing, line, series

X = np.linspace(0, 10, 80)
DECAY = "a*exp(-k*x) + c"


def widths(fit, **options):
    return np.ptp(list(fit.interval(**options).values()), axis=1)


def allowed(fit):
    return set(fit.details.get("intervals_allow_for", ()))


def both(rng, mean):
    return mean * (1 + 0.1 * series(rng, len(mean), 0.7))


def test_plain_noise_nearly_always_gets_the_textbook():
    rng = np.random.default_rng(0)
    fits = [fitkit.fit("linear", X, line(X) + rng.normal(size=80)) for _ in range(400)]
    plain = [fit for fit in fits if not allowed(fit)]
    assert len(plain) >= 388
    assert plain[0].interval() == fitkit.fit("linear", X, plain[0].data.y, noise="normal").interval()


def test_only_intervals_change_and_the_result_says_so(tmp_path):
    y = both(np.random.default_rng(1), decay(X))
    fit, textbook = (fitkit.fit(DECAY, X, y, noise=noise) for noise in ("auto", "normal"))
    assert "analysis" not in vars(fit.estimate)
    assert fit.params == textbook.params and fit.stderr == textbook.stderr
    assert allowed(fit) == {"uneven_scatter", "correlation"} and not allowed(textbook)
    assert widths(fit)[0] > 2 * widths(textbook)[0]
    assert np.ptp(fit.invert(4.0)[0][1:3]) > 2 * np.ptp(textbook.invert(4.0)[0][1:3])
    assert "adjusted for uneven scatter" in str(fit) and "adjusted" not in str(textbook)
    assert not any("too small" in str(each) or "unreliable" in str(each) for each in fit.diagnose())
    fit.save(tmp_path / "fit.json")
    assert_allclose(widths(fitkit.load(tmp_path / "fit.json")), widths(fit), 1e-6)


@pytest.mark.parametrize("method", ["profile", "bootstrap"])
def test_every_method_makes_the_same_allowance(method):
    fit = fitkit.fit(DECAY, X, growing(np.random.default_rng(2), decay(X)))
    assert_allclose(widths(fit, method=method), widths(fit, method="wald"), 0.2)
    assert_allclose(*(np.ptp(fit.band([1, 9], method=each), axis=0) for each in (method, "wald")), 0.2)


@pytest.mark.parametrize("model", [DECAY, "polynomial", {"name": "piecewise", "segments": 2}])
def test_an_interval_at_one_minus_p_reaches_zero(model):
    fit = fitkit.fit(model, X, both(np.random.default_rng(1), decay(X)) - 0.9)
    assert allowed(fit) and fit.p_values.keys() == fit.t_values.keys()
    name = max(fit.p_values, key=fit.p_values.get)
    for factor in (0.5, 2):
        low, high = fit.interval(1 - min(factor * fit.p_values[name], 0.99))[name]
        assert (low < 0 < high) == (factor < 1)


def test_many_points_get_the_sandwich_of_statsmodels():
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 10, (30_000, 2))
    y = 1 + x @ [2, 1] + np.exp(0.3 * x[:, 1]) * rng.normal(size=len(x))
    peer = sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC3")
    assert_allclose(widths(fitkit.fit("linear", x, y)), np.ptp(peer.conf_int(), axis=1), 0.06)


@pytest.mark.parametrize("loss", ["huber", "cauchy", "absolute"])
def test_a_robust_loss_gets_the_errors_that_repeated_fits_show(loss):
    rng, x = np.random.default_rng(12), np.linspace(0, 10, 300)
    spikes = np.where(rng.random((150, 300)) < 0.05, 10, 1)
    for noise in ((0.1 + 0.03 * x**2) * rng.normal(size=(150, 300)), [series(rng, 300, 0.6) for _ in spikes]):
        fits = [
            fitkit.fit("linear", x, line(x) + y, loss=loss)
            for y in noise + (spikes - 1.0) * rng.choice([-1, 1], (150, 300))
        ]
        errors = np.median([[*fit.adjusted_stderr.values()] for fit in fits], axis=0)
        ratios = errors / np.std([[*fit.params.values()] for fit in fits], axis=0)
        assert ratios.min() > 0.75 and ratios.max() < 1.6


def test_a_long_series_gets_its_true_errors():
    x = np.linspace(0, 10, 20_000)
    fit = fitkit.fit("linear", x, line(x) + series(np.random.default_rng(4), len(x), 0.8))
    assert_allclose(widths(fit), 2 * 1.96 * np.array([*fit.stderr.values()]) * np.sqrt(1.8 / 0.2), 0.12)


def test_a_prediction_band_follows_the_scatter():
    x = np.linspace(0, 10, 2000)
    fit = fitkit.fit("linear", x, growing(np.random.default_rng(5), line(x)))
    places = np.array([0.5, 5, 9.5])
    assert_allclose(np.ptp(fit.band(places, kind="prediction"), axis=0), 0.392 * line(places), 0.1)


def test_groups_of_unlike_scatter_get_their_own_errors():
    group, spread = np.repeat(["a", "b", "c"], 200), np.repeat([1, 0.2, 3], 200)
    fit = fitkit.fit("linear", {"group": group}, spread * np.random.default_rng(6).normal(size=600))
    assert_allclose(widths(fit), 3.92 * np.sqrt(np.array([1, 1.04, 10]) / 200), 0.15)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([1e-9, 1e6]))
def test_neither_units_nor_the_order_of_replicates_matter(seed, unit):
    rng, x = np.random.default_rng(seed), np.repeat(np.arange(15.0), 3)
    y, order = growing(rng, line(x)) + np.repeat(rng.normal(size=15), 3), rng.permutation(45)
    fit = fitkit.fit("linear", x, y)
    assert allowed(fit) & {"correlation", "misfit"}
    assert_allclose(widths(fitkit.fit("linear", x[order], unit * y[order])), unit * widths(fit), 1e-4)


def test_overdispersed_counts_get_the_errors_of_quasi_likelihood():
    x = np.linspace(0, 2, 1500)
    y = 4 * np.random.default_rng(7).poisson(np.exp(1 + x))
    peer = sm.GLM(y, sm.add_constant(x), sm.families.Poisson()).fit(scale="X2")
    for options in ({"exposure": np.ones(1500)}, {"noise": "poisson", "link": "log"}):
        fit = fitkit.fit("linear", x, y, **options)
        assert fit.details["intervals_allow_for"]["overdispersion"] == pytest.approx(4, rel=0.1)
        assert_allclose(widths(fit), np.ptp(peer.conf_int(), axis=1), 0.08)
        assert_allclose(np.ptp(fit.band(1.5, kind="prediction")), 3.92 * 4 * np.exp(1.25), 0.12)


def test_proportions_can_be_overdispersed_but_single_trials_cannot():
    rng = np.random.default_rng(8)
    chances = 1 / (1 + np.exp(2 - 0.4 * X + rng.normal(size=80)))
    assert "overdispersion" in allowed(fitkit.fit("linear", X, rng.binomial(20, chances), trials=[20] * 80))
    for _ in range(20):
        assert not allowed(fitkit.fit("linear", X, rng.binomial(1, chances), noise="binomial"))


def test_the_breakpoint_test_tells_a_kink_from_such_noise():
    rng = np.random.default_rng(11)
    p_values = [fitkit.fit("linear", X, both(rng, line(X))).test_breakpoint().p_value for _ in range(25)]
    assert np.mean(np.array(p_values) < 0.05) <= 0.2
    bent = np.maximum(X - 6, 0) + rng.normal(0, 0.3, 80)
    auto, textbook = (
        fitkit.fit("linear", X, bent, noise=each).test_breakpoint() for each in ("auto", "normal")
    )
    assert auto == textbook and auto.p_value < 0.001


def test_the_size_of_a_given_sigma_is_trusted():
    y = line(X) + np.random.default_rng(9).normal(size=80)
    assert not allowed(fitkit.fit("linear", X, y, sigma=0.3))


def test_no_spikes_through_engels_households(shared_data):
    table = pd.read_csv(shared_data("field") / "engel.csv")
    fit = fitkit.fit("piecewise", table["income"], table["foodexp"])
    assert (np.diff(fit.predict(np.sort(table["income"]))) >= 0).all() and not fit.warnings


def test_a_sigma_that_is_the_root_of_y_does_not_pass_for_correlation():
    x, counts = np.linspace(0, 1, 200), np.random.default_rng(0).poisson(60, (30, 200))
    fits = [fitkit.fit("polynomial", x, y, sigma=y**0.5) for y in counts]
    assert sum("intervals_allow_for" in fit.details for fit in fits) <= 2


def test_a_misfit_of_few_replicated_doses_does_not_pass_for_an_endless_drift():
    x = np.repeat(np.geomspace(1e-3, 100, 11), 4)
    two_phases = 70 / (1 + (x / 0.03) ** 2) + 25 / (1 + x / 5)
    y = two_phases * (1 + 0.08 * np.random.default_rng(0).normal(size=44))
    fit = fitkit.fit("dose_response", x, y)
    assert "pattern" in [finding.kind for finding in fit.diagnose()]
    assert (widths(fit) < 2 * widths(fitkit.fit("dose_response", x, y, noise="normal"))).all()


def test_the_mean_of_a_long_series_has_its_long_run_error():
    from scipy.signal import lfilter

    count = 60_000
    y = lfilter([1], [1, -0.8], np.random.default_rng(1).normal(size=count))
    ((low, high),) = fitkit.fit("constant", np.arange(count), y).interval().values()
    assert (high - low) / 2 == pytest.approx(1.96 / (1 - 0.8) / count**0.5, rel=0.15)


def test_a_level_of_one_row_keeps_the_error_of_a_typical_point():
    rng = np.random.default_rng(0)
    x = {"g": ["a"] * 30 + ["b"] * 30 + ["c"]}
    y = np.r_[rng.normal(0, 0.01, 30), rng.normal(10, 2, 30), 0.0]
    fit = fitkit.fit("linear", x, y)
    assert fit.adjusted_stderr["g[b]"] != fit.stderr["g[b]"]
    assert fit.adjusted_stderr["g[c]"] == pytest.approx(fit.stderr["g[c]"], rel=0.1)


@pytest.mark.parametrize("loss", ["huber", "absolute"])
def test_a_robust_interval_is_never_far_narrower_than_the_textbooks_and_hc3(loss):
    rng, x = np.random.default_rng(1), np.repeat([5.0, 7, 10, 15], 11)
    y = np.exp(12 - x + rng.normal(0, 0.5, 44))
    fit, textbook = (fitkit.fit("linear", x, y, loss=loss, noise=noise) for noise in ("auto", "normal"))
    assert fit.adjusted_stderr["x"] > 0.7 * textbook.stderr["x"]


def test_a_median_of_whole_numbers_has_the_same_interval_in_any_order():
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(300, 3)), rng.choice([2.0, 3, 3, 4, 3, 5], 300)
    fits = [
        fitkit.fit("linear", x[rows], y[rows], loss="absolute")
        for rows in rng.permuted([range(300)] * 6, axis=1)
    ]
    widths = [np.ptp(fit.interval()["x1"]) for fit in fits]
    assert widths == pytest.approx([widths[0]] * 6) and widths[0] > 0.01


def test_exact_counts_under_a_link_can_be_printed():
    assert "converged" in str(fitkit.fit("linear", [0, 1, 2], [1, 2, 4], noise="poisson", link="log"))


def test_a_function_that_overflows_far_from_the_data_is_inverted():
    def decay(x, a, k):
        return np.array([a * math.exp(-k * float(one)) for one in x])

    x = np.linspace(0, 5, 20)
    (crossing,) = fitkit.fit(decay, x, np.random.default_rng(0).normal(3 * np.exp(-x), 0.01)).invert(1.0)
    assert crossing.low < np.log(3) < crossing.high
