"""The one chooser of sizes, under each of the noises."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

import fitkit
from fitkit.core.series import series_of
from fitkit.data.arrays import from_arrays
from fitkit.plugin import Candidate, Objective, choose_size
from fitkit.residuals.correlation import leaves_a_trend, serial_gain
from fitkit.residuals.noise_models import EVEN, NoiseModels
from tests.benchmarks.study_sizes import FEATURES, NOISES, draw, size_of

pytestmark = pytest.mark.filterwarnings("ignore::fitkit.FitWarning")
OPEN = Objective.named("squared", "auto")


def series(random, n, correlation):
    return lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], random.normal(size=n + 100))[100:]


def segments(x, y, **options):
    return fitkit.fit("piecewise", x, y, **options).details["segments"]


def polynomials(data):
    for degree in range(30):
        fitted = np.polynomial.Chebyshev.fit(data.x[0], data.y, degree, w=data.root_weights)
        yield Candidate({"degree": degree}, fitted(data.x[0]), degree + 1)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("feature", FEATURES)
def test_a_feature_is_found_and_noise_is_not(feature, noise):
    sizes = [tuple(size_of(feature, noise, height, 120, seed) for height in (0, 5)) for seed in range(5)]
    assert sizes.count(FEATURES[feature][2]) >= 4


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.sampled_from(["step", "kink", "peak"]), st.sampled_from(NOISES), st.floats(0, 4), st.integers(0, 99)
)
def test_the_size_is_the_one_with_the_best_printed_score(feature, noise, height, seed):
    (model, key, *_), (x, y, further) = FEATURES[feature], draw(feature, noise, height, 50, seed)
    details = fitkit.fit(model, x, y, **further).details
    best = min((row for row in details["scores"] if row["score"] is not None), key=lambda row: row["score"])
    assert best[key] == details[key]


def test_each_noise_is_named_only_where_it_is():
    x, random = np.linspace(0, 1, 300), np.random.default_rng(0)
    errors = random.normal(size=300)

    def found(noise, **further):
        data = from_arrays(x, 20 * (x - 0.3) ** 2 + noise, further.get("sigma"), None, "error")
        details = choose_size(data, OPEN, polynomials).details
        return details["degree"], details.get("scores_allow_for")

    assert found(errors) == found(errors, sigma=1.0) == (2, None)
    assert found(errors * np.exp(3 * x - 2)) == (2, ["uneven scatter"])
    assert found(series(random, 300, 0.7)) == (2, ["correlation"])
    assert found(errors, sigma=0.2) == (2, ["overdispersion"])
    assert found(errors + 50 * np.isin(np.arange(300), [0, 77])) == (2, ["spikes"])


def test_a_generator_is_left_once_more_terms_bring_nothing():
    x = np.linspace(0, 1, 100)
    data = from_arrays(x, 9 * x + np.random.default_rng(1).normal(size=100), None, None, "error")
    assert [row["degree"] for row in choose_size(data, OPEN, polynomials).details["scores"]] == [*range(6)]


def test_the_gain_from_correlation_is_that_of_the_normal_likelihood():
    residuals, lags = (
        series(np.random.default_rng(2), 80, 0.5),
        np.abs(np.subtract.outer(*[np.arange(80)] * 2)),
    )

    def deviance(rho):
        variance = residuals @ np.linalg.solve(rho**lags, residuals) / 80
        return -2 * stats.multivariate_normal(cov=variance * rho**lags).logpdf(residuals)

    data = from_arrays(np.arange(80), residuals, None, None, "error")
    expected = deviance(0.0) - min(map(deviance, np.linspace(0.3, 0.75, 46)))
    assert serial_gain(series_of(data), residuals, 0.0, False)[0] == pytest.approx(expected, abs=0.02)


def test_the_long_search_does_not_follow_correlated_noise():
    x = np.linspace(0, 1, 200)
    assert {segments(x, 3 * x + series(np.random.default_rng(seed), 200, 0.8)) for seed in range(12)} == {1}


def test_extra_scatter_in_large_counts_makes_no_joinpoint():
    random, years = np.random.default_rng(0), np.arange(40.0)
    cases = random.poisson(3e4 * np.exp(-0.02 * years) * random.normal(1, 0.03, 40))
    details = fitkit.fit("piecewise", years, cases, exposure=1e7).details
    assert (details["segments"], details["scores_allow_for"]) == (1, ["overdispersion"])


@pytest.mark.parametrize(("n", "height", "count"), [(300, 10, 4), (300, 200, 3), (1500, 15, 12)])
def test_spikes_are_named_and_get_no_step(n, height, count):
    random, x = np.random.default_rng(n + height), np.arange(n)
    y, spikes = (
        5.0 * (x > 0.4 * n) - 4 * (x > 0.7 * n) + random.normal(size=n),
        random.choice(n, count, False),
    )
    y[spikes] += height * random.choice([-1, 1], count)
    fit = fitkit.fit("piecewise", x, y, degree=0)
    assert fit.status == "converged"
    assert fit.details["breakpoints"] == pytest.approx([0.4 * n, 0.7 * n], abs=3)
    assert set(spikes + 1) <= set(fit.details["spikes"])
    assert any(f"spikes in data rows {fit.details['spikes'][0]}" in warning for warning in fit.warnings)


@pytest.mark.parametrize("loss", ["huber", "absolute", "cauchy"])
@pytest.mark.parametrize("height", [15, 1000])
def test_a_robust_loss_spends_no_segment_on_an_outlier(loss, height):
    x = np.linspace(0, 1, 60)
    y = np.interp(x, [0, 0.5, 1], [0, 10, 0]) + np.random.default_rng(3).normal(size=60)
    y[[1, 44, 59]] += height
    fit = fitkit.fit("piecewise", x, y, loss=loss)
    assert fit.details["breakpoints"] == pytest.approx([0.5], abs=0.08)


def test_repeated_rows_are_no_evidence():
    for seed in range(6):
        random = np.random.default_rng(seed)
        x, rows = random.uniform(size=40), np.repeat(np.arange(40), 4)
        assert segments(x[rows], (2 * x + random.normal(size=40))[rows]) == 1


@pytest.mark.parametrize("degree", [0, 1])
def test_a_smooth_rise_is_not_taken_for_noise(degree):
    x = np.linspace(0, 1, 19)
    y = np.exp(8 * x).round(2)
    assert fitkit.fit("piecewise", x, y, degree=degree).r_squared > 0.8


def test_a_fit_that_correlation_lets_drift_is_not_returned():
    x = np.arange(90.0)
    assert fitkit.fit("piecewise", x, x + series(np.random.default_rng(0), 90, 0.9), degree=0).r_squared > 0.9


@pytest.mark.parametrize("noise", ["auto", "poisson"])
def test_a_few_counts_among_zeros_make_one_peak(noise):
    x = np.arange(70.0)
    spectra = np.random.default_rng(0).poisson(0.06 + 10 * np.exp(-((x - 38) ** 2) / 40), (10, 70))
    counts = [fitkit.fit("peaks", x, y, noise=noise).details["count"] for y in spectra]
    assert min(counts) == 1 and counts.count(1) >= (9 if noise == "poisson" else 7)


@pytest.mark.parametrize(
    ("candidates", "criterion", "message"),
    [
        (polynomials, "cv", "bic, aic or aicc"),
        ([], "bic", "no candidate"),
        ([Candidate({}, np.zeros(3), 1)], "bic", "20 predicted values"),
        ([Candidate(0, np.zeros(20), 1)], "bic", "a mapping"),
    ],
)
def test_a_plugins_mistake_is_named(candidates, criterion, message):
    data = from_arrays(np.arange(20), np.arange(20) % 3, None, None, "error")
    with pytest.raises(fitkit.FitError, match=message):
        choose_size(data, OPEN, candidates, criterion)


def test_many_clear_steps_are_not_correlation():
    for seed in range(4):
        y = 3.0 * (np.arange(800) // 20 % 2) + np.random.default_rng(seed).normal(size=800)
        assert segments(np.arange(800), y, degree=0) == 40


@pytest.mark.parametrize("deviation", [0, 0.01, 0.3])
def test_only_the_wild_row_of_a_steep_line_is_a_spike(deviation):
    x = np.arange(50.0)
    for seed in range(4):
        y = 2 * x + np.random.default_rng(seed).normal(0, deviation, 50) + 30 * (x == 20)
        details = fitkit.fit("piecewise", x, y, loss="huber").details
        assert (
            details["segments"] == 1
            and {21} <= {*details["spikes"]} - {1, 50}
            and len(details["spikes"]) <= 2
        )


def test_a_trend_among_replicates_is_no_shared_error():
    x = np.repeat(np.linspace(0, 5, 12), 6)
    assert segments(x, np.exp(-x) + np.random.default_rng(0).normal(0, 0.05, 72), degree=0) > 1


def test_an_enormous_spike_does_not_straighten_a_spline():
    x = np.arange(80.0)
    y = np.sin(x / 12) + np.random.default_rng(0).normal(0, 0.1, 80) + 3000 * (x == 20)
    assert fitkit.fit("spline", x, y).predict(x) == pytest.approx(np.sin(x / 12), abs=0.2)


def test_a_smooth_misfit_of_few_points_is_no_uneven_scatter():
    swing = np.sin(np.arange(15) * 1.08)
    assert not leaves_a_trend(swing)
    assert leaves_a_trend(swing, parameters=3)


def test_a_stray_count_is_no_overdispersion():
    x = np.arange(50.0)
    counts = np.random.default_rng(0).poisson(6 * np.exp(-(((x - 24) / 4) ** 2) / 2))
    counts[45] = 1
    noises = NoiseModels(fitkit.fit("constant", x, counts).data, Objective.named("squared", "poisson"))
    noises.calibrate(6 * np.exp(-(((x - 24) / 4) ** 2) / 2) + 0.003, 3)
    assert noises.deviances(noises.residuals(np.full(50, counts.mean())), EVEN, 1)[0].value > 50
