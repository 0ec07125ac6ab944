import lmfit
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import fitkit

X = np.linspace(0, 10, 30)
NOISE = np.random.default_rng(6).normal(size=30)
DECAY = "a*exp(-k*x) + c"
Y = 5 * np.exp(-0.5 * X) + 1 + 0.4 * NOISE
KINKED = np.maximum(X - 5, 0) + 0.4 * NOISE
DOSES = np.r_[0, np.geomspace(0.01, 100, 11)]


def opaque(x, a, k, c):
    return a * np.exp(-k * np.ascontiguousarray(x)) + c


def lmfit_intervals(residuals, starts):
    minimizer = lmfit.Minimizer(lambda p: residuals(**p.valuesdict()), lmfit.create_params(**starts))
    found = lmfit.conf_interval(minimizer, minimizer.leastsq(), sigmas=[0.95])
    return {name: (ends[0][1], ends[2][1]) for name, ends in found.items()}


@pytest.mark.parametrize("model", [DECAY, opaque])
def test_profile_matches_lmfit(model):
    ours = fitkit.fit(model, X, Y).interval()
    for name, ends in lmfit_intervals(
        lambda a, k, c: opaque(X, a, k, c) - Y, {"a": 5, "k": 0.5, "c": 1}
    ).items():
        assert_allclose(ours[name], ends, 1e-4)


def test_a_derived_quantity_has_the_profile_that_it_would_have_as_a_parameter():
    ours = fitkit.fit(DECAY, X, Y, derived={"area": "a/k", "half": "log(2)/k"}).interval()
    area = lmfit_intervals(lambda area, k, c: opaque(X, area * k, k, c) - Y, {"area": 10, "k": 0.5, "c": 1})
    assert_allclose(ours["area"], area["area"], 1e-3)
    assert_allclose(ours["half"], np.log(2) / np.array(ours["k"][::-1]), 1e-12)


def test_derived_quantities_with_a_pole_a_turn_or_a_logarithm():
    derived = {"inverse": "1/x", "square": "x^2", "logarithm": "log(x)", "root": "sqrt(x)"}
    y = NOISE - np.polyval(np.polyfit(X, NOISE, 1), X) + 0.05 * X
    found = fitkit.fit("linear", X, y, derived=derived).interval()
    low, high = found["x"]
    assert low < 0 < 0.05 < high
    assert_allclose(found["inverse"], [1 / high, np.inf], 1e-3)
    assert_allclose(found["square"], [0, high**2], 1e-3, 1e-9)
    assert_allclose(found["logarithm"], [-np.inf, np.log(high)], 1e-3)
    assert_allclose(found["root"], [0, np.sqrt(high)], 1e-3, 1e-5)


def test_profile_of_counts_follows_the_likelihood():
    counts = np.random.default_rng(7).poisson(6 * np.exp(-0.6 * X))
    fit = fitkit.fit("a*exp(-k*x)", X, counts, noise="poisson")

    def likelihood(k):
        shape = np.exp(-k * X)
        return stats.poisson.logpmf(counts, shape * counts.sum() / shape.sum()).sum()

    drops = [2 * (likelihood(fit.params["k"]) - likelihood(end)) for end in fit.interval()["k"]]
    assert_allclose(drops, stats.chi2.ppf(0.95, 1), 1e-3)


def test_an_ec50_stays_positive_and_an_endless_interval_says_so():
    fit = fitkit.fit("dose_response", DOSES, 100 * DOSES / (DOSES + 100) + 2 * NOISE[:12])
    assert fit.interval(method="wald")["ec50"][0] < 0
    low, high = fit.interval()["ec50"]
    assert 0 < low < fit.params["ec50"]
    assert high == np.inf


def test_fixed_bounded_and_inseparable_parameters():
    assert fitkit.fit(DECAY, X, Y, params={"c": {"fixed": 1}}).interval()["c"] == (1, 1)
    bounded = fitkit.fit(DECAY, X, Y, params={"c": {"min": 1.5}})
    assert 1.5 == bounded.interval()["c"][0] < bounded.interval()["c"][1] < 2
    assert np.isnan(bounded.interval(method="wald")["c"]).all()
    assert "c" not in bounded.p_values
    assert np.ptp(bounded.band(10.0)) > 0.2  # c is on its bound, but is not known
    for method in ("wald", "profile", "bootstrap"):
        found = fitkit.fit("a*b*x + c", X, X + NOISE).interval(method=method)
        assert found["a"] == found["b"] == (-np.inf, np.inf)
        assert_allclose(found["c"], fitkit.fit("linear", X, X + NOISE).interval()["intercept"], atol=0.12)


def test_exact_fits_and_fits_without_spare_points():
    assert_allclose(fitkit.fit("a*exp(-k*x)", X, 2 * np.exp(-X)).interval()["k"], 1, 1e-10)
    assert not fitkit.fit("linear", X, 2 * X).p_values
    assert np.isnan(fitkit.fit("linear", [0, 1], [1, 3]).interval()["x"]).all()


@settings(max_examples=10)
@given(st.integers(-9, 9), st.integers(-9, 9))
def test_intervals_do_not_depend_on_units(x_power, y_power):
    along, up = 10.0**x_power, 10.0**y_power
    for model, y, units in (
        (DECAY, Y, {"a": up, "k": 1 / along}),
        ({"name": "piecewise", "segments": 2}, KINKED, {"break1": along, "slope2": up / along}),
    ):
        plain, scaled = fitkit.fit(model, X, y).interval(), fitkit.fit(model, X * along, y * up).interval()
        for name, unit in units.items():
            assert_allclose(np.array(scaled[name]) / unit, plain[name], 1e-5)


def test_a_breakpoint_and_its_slopes_against_brute_force():
    fit = fitkit.fit("piecewise", X, KINKED, segments=2)

    def rise(place, slope2=None):
        design = np.column_stack([X**0, np.minimum(X - place, 0), np.maximum(X - place, 0)])
        terms, target = (
            (design, KINKED) if slope2 is None else (design[:, :2], KINKED - slope2 * design[:, 2])
        )
        return (np.linalg.lstsq(terms, target)[1][0] / fit.rss - 1) * fit.dof / stats.f.ppf(0.95, 1, fit.dof)

    low, high = fit.interval()["break1"]
    assert 1 < rise(low) < 1.25  # a little beyond F, as the place was searched for
    assert rise(high) == pytest.approx(rise(low), rel=5e-3)
    assert all(rise(place) > 1 for place in np.linspace(0.4, 9.6, 200) if not low <= place <= high)
    for end in fit.interval()["slope2"]:
        assert min(rise(place, end) for place in np.linspace(3, 7, 200)) == pytest.approx(1.03, abs=0.1)


def test_a_breakpoint_with_two_valleys_covers_both():
    x = np.linspace(0, 10, 81)
    half = 0.1 * np.random.default_rng(8).normal(size=41)
    y = np.interp(x, [0, 2, 8, 10], [0, 2, 2, 4]) + np.r_[half[:40], 0, -half[39::-1]]
    low, high = fitkit.fit("piecewise", x, y, segments=2).interval()["break1"]
    assert low < 2 < 8 < high


def test_a_breakpoint_in_a_straight_line_has_no_limits():
    y = X + 0.1 * (-1) ** np.arange(30)
    assert fitkit.fit("piecewise", X, y, segments=2).interval()["break1"] == (-np.inf, np.inf)


def test_a_clear_jump_lies_somewhere_in_its_gap():
    fit = fitkit.fit("piecewise", X, 5.0 * (X > 5) + 0.1 * NOISE, segments=2, continuous=False)
    assert_allclose(fit.interval()["break1"], X[[14, 15]], atol=2e-3)
    low, high = fit.band(5.0)
    assert low < 0.2
    assert high > 4.8


def test_with_very_many_points_the_shortcut_agrees_with_the_profile():
    x = np.linspace(0, 10, 50_000)
    fit = fitkit.fit(DECAY, x, opaque(x, 5, 0.5, 1) + 0.2 * np.random.default_rng(9).normal(size=len(x)))
    assert fit.uncertainty.method_for(0.95, "auto") == "wald"
    for name, ends in fit.interval(method="profile").items():
        assert_allclose(fit.interval()[name], ends, atol=0.02 * fit.stderr[name])


@pytest.mark.parametrize(
    "options", [{}, {"sigma": 0.4}, {"loss": "huber"}, {"noise": "ar1"}, {"noise": "proportional"}]
)
def test_bootstrap_is_seeded_and_near_the_profile(options):
    fit = fitkit.fit(DECAY, X, 2 + 5 * np.exp(-0.5 * X) + 0.2 * NOISE, **options)
    first = fit.interval(method="bootstrap", resamples=300)
    assert first == fitkit.fit(DECAY, X, fit.data.y, **options).interval(method="bootstrap", resamples=300)
    assert first != fit.interval(method="bootstrap", resamples=300, seed=1)
    for name, ends in fit.interval().items():
        assert_allclose(first[name], ends, atol=0.25 * np.ptp(ends))
    assert_allclose(fit.band(X, method="bootstrap", resamples=300), fit.band(X), atol=0.15)


@pytest.mark.parametrize(
    "model",
    [DECAY, {"name": "polynomial", "degree": 3}, {"name": "piecewise", "segments": 3, "noise": "ar1"}],
)
def test_a_loaded_fit_has_the_same_bands_and_intervals(model, tmp_path):
    fit = fitkit.fit(model, X, Y)
    fit.save(tmp_path / "fit.json")
    loaded = fitkit.load(tmp_path / "fit.json")
    assert_array_equal(loaded.band(X, kind="prediction"), fit.band(X, kind="prediction"))
    assert_array_equal(loaded.band(X), fit.band(X))
    assert loaded.interval() == fit.interval()


def test_band_of_a_number_is_two_numbers_and_of_nan_is_nan():
    fit = fitkit.fit("piecewise", X, KINKED, segments=2)
    assert [type(end) for end in fit.band(2)] == [float, float]
    assert np.isnan(fit.band([np.nan, 1])).tolist() == [[True, False]] * 2
    assert fit.band([])[0].shape == (0,)


def test_every_crossing_is_found_with_its_interval():
    fit = fitkit.fit("a*sin(w*x)", X, 2 * np.sin(1.5 * X) + 0.1 * NOISE)
    a, w = fit.params.values()
    first = np.arcsin(1 / a)
    expected = np.sort(
        [(turn * 2 * np.pi + angle) / w for turn in range(3) for angle in (first, np.pi - first)]
    )
    found = fit.invert(1)
    assert_allclose([crossing.x for crossing in found], expected[expected < 10], 1e-10)
    for crossing in found:
        assert crossing.low < crossing.x < crossing.high
        assert_allclose(
            np.abs(np.array(fit.band([crossing.low, crossing.high])) - 1).min(axis=0), 0, atol=1e-9
        )
    assert len(fit.invert(a * (1 - 1e-10))) == 6  # just below each summit
    assert len(fit.invert(1, within=(-10, 0))) == 4
    assert fit.invert(3) == []


def test_crossings_beyond_the_data_at_an_asymptote_and_at_a_pole():
    fit = fitkit.fit(DECAY, X, Y)
    (early,) = fit.invert(20)
    assert early.extrapolated
    assert early.x == pytest.approx(optimize.brentq(lambda x: fit.predict(x) - 20, -10, 0))
    assert fit.invert(fit.params["c"] + 0.05)[0].high == np.inf
    assert fit.invert(fit.params["c"]) == []
    pole = fitkit.fit("a/(x - 5)", X, 1 / (X - 5) + 0.01 * NOISE)
    assert [round(crossing.x) for crossing in pole.invert(1)] == [6]


def test_a_measured_y_gives_a_wider_interval_and_replicates_narrow_it():
    fit = fitkit.fit("linear", X, X + NOISE)
    found = [fit.invert(5), fit.invert(5, kind="prediction", weights=3), fit.invert(5, kind="prediction")]
    assert (np.diff([crossing.high - crossing.low for (crossing,) in found]) > 0).all()


def test_dates_come_back_as_dates():
    days = np.datetime64("2024-03-01") + np.arange(30)
    (crossing,) = fitkit.fit("linear", days, np.arange(30) + 0.01 * NOISE).invert(10.5)
    assert crossing.low < crossing.x < crossing.high
    assert crossing.x.astype("M8[D]") == np.datetime64("2024-03-11")


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda fit: fit.interval(95), "between 0 and 1"),
        (lambda fit: fit.interval(method="profil"), "Did you mean 'profile'"),
        (lambda fit: fit.interval(method="bootstrap", resamples=2), "resamples"),
        (lambda fit: fit.interval(method="bootstrap", seed=-1), "seed"),
        (lambda fit: fit.band(X, kind="predict"), "Did you mean 'prediction'"),
        (lambda fit: fit.band(X, kind="prediction", sigma=1), "give weights"),
        (lambda fit: fit.band(X, kind="prediction", weights=[1, 2]), "one for each x"),
        (lambda fit: fit.invert([1, 2]), "one finite number"),
        (lambda fit: fit.invert(1, within=(3, 2)), "the lower first"),
    ],
)
def test_bad_requests_are_refused(ask, words):
    with pytest.raises(fitkit.FitError, match=words):
        ask(fitkit.fit(DECAY, X, Y))


def test_a_tree_refuses_what_needs_parameters():
    tree = fitkit.fit("linear_tree", X, KINKED)
    asks = [
        tree.interval,
        tree.test_breakpoint,
        lambda: tree.band(X),
        lambda: tree.invert(1),
        lambda: tree.p_values,
    ]
    for ask in asks:
        with pytest.raises(fitkit.FitError, match="not described by parameters"):
            ask()
