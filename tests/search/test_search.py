"""What the search promises beyond a low cost. References are local fits started at the truth, or SciPy's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares
from scipy.signal import lfilter

import fitkit
from fitkit.formula import parse
from fitkit.plugin import Curve, FormulaCurve, Model
from tests.benchmarks.study_search import generate, reference_rss

X = np.linspace(0, 10, 101)
PEAK = "a*exp(-(x - m)^2/(2*s^2)) + c"
WAVE = "a*sin(w*x + p) + c"


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def simulate(formula, x, size, **truth):
    y = parse(formula).evaluate(truth | (x if isinstance(x, dict) else {"x": x}))
    return y + size * noise(len(y))


def opaque(formula):
    """The formula as a third party's model, which shows the search nothing but its values."""
    inner = FormulaCurve(formula, ["x"])

    class Hidden(Curve):
        names = inner.names

        def predict(self, x, values):
            return inner.predict(x, values)

    class ThirdParty(Model):
        name = "third_party"

        def curve(self, data):
            return Hidden()

    return ThirdParty


either_form = pytest.mark.parametrize("form", [str, opaque])


def assert_recovers(fit, rel=0.05, **truth):
    assert fit.status == "converged"
    assert {name: fit.params[name] for name in truth} == pytest.approx(truth, rel=rel)


@settings(max_examples=12)
@given(st.integers(-9, 9), st.integers(-9, 9), st.sampled_from([0, 50, -3000]), st.integers(0, 99))
def test_the_answer_depends_on_neither_units_nor_offset_nor_row_order_nor_seed(x_power, y_power, shift, seed):
    formula = "a*exp(-(x - m)^2/(2*s^2)) + b/(1 + exp(-k*(x - h))) + c"
    y = simulate(formula, X, 0.05, a=3, m=7, s=0.4, b=2, k=2, h=3, c=1)
    plain = fitkit.fit(formula, X, y).params
    rows, dx, dy = np.random.default_rng(seed).permutation(len(X)), 10.0**x_power, 10.0**y_power
    moved = fitkit.fit(formula, (X[rows] + shift) * dx, y[rows] * dy, seed=seed).params
    back = {name: moved[name] / dy for name in "abc"} | {name: moved[name] / dx - shift for name in "mh"}
    assert back | {"s": moved["s"] / dx, "k": moved["k"] * dx} == pytest.approx(dict(plain), rel=1e-6)


def test_the_same_seed_gives_the_same_bits_and_reports_its_repeats():
    y = simulate(WAVE, X, 0.3, a=2, w=9, p=1, c=0)
    first, second = (fitkit.fit(WAVE, X, y, seed=4) for _ in range(2))
    assert dict(first.params) == dict(second.params)
    assert 2 < first.details["search"]["times_found"] <= first.details["search"]["starts"]


@either_form
@pytest.mark.parametrize("seed", range(3))
def test_signs_and_phases_are_the_natural_ones(form, seed):
    y = simulate(WAVE, X, 0.1, a=-2, w=-20, p=9, c=1)
    assert_recovers(fitkit.fit(form(WAVE), X, y, seed=seed), a=2, w=20, p=2 * np.pi - 9, c=1)


@either_form
def test_like_parts_are_in_order_with_positive_widths(form):
    formula = "a/(1 + ((x - m)/s)^2) + b/(1 + ((x - n)/t)^2)"
    y = simulate(formula, X, 0.02, a=1, m=7, s=-0.5, b=3, n=2, t=-1)
    assert_recovers(fitkit.fit(form(formula), X, y), a=3, m=2, s=1, b=1, n=7, t=0.5)


def test_unlike_peaks_each_find_their_own_feature():
    formula = "a/(1 + ((x - m)/s)^2) + b/(1 + ((x - n)/t)^2) + d*exp(-((x - q)/u)^2) + c + g*x"
    truth = dict(a=2.8, m=4.6, s=0.57, b=2.1, n=7.7, t=1.3, d=3.3, q=3, u=1.2, c=1, g=0.3)  # noqa: C408
    y = simulate(formula, X, 0.02, **truth)
    for seed in range(4):
        assert_recovers(fitkit.fit(formula, X, y, seed=seed), q=3, u=1.2)


@either_form
def test_an_alias_is_returned_only_if_asked_for(form):
    alias = 2 * np.pi / 0.1 - 5
    y = simulate(WAVE, X, 0.05, a=2, w=alias, p=1, c=0)
    for params, expected in [
        ({}, 5),
        ({"w": {"min": 0, "max": 200}}, 5),
        ({"w": {"min": 40, "max": 62}}, alias),
        ({"w": alias + 0.03}, alias),
    ]:
        fit = fitkit.fit(form(WAVE), X, y, params=params)
        assert_recovers(fit, 0.01, w=expected)
        assert not fit.warnings


@either_form
def test_uneven_points_have_no_highest_frequency_but_a_scan_has(form):
    x = np.sort(np.random.default_rng(0).uniform(0, 10, 60))
    y = simulate(WAVE, x, 0.1, a=2, w=90, p=1, c=0)
    assert_recovers(fitkit.fit(form(WAVE), x, y), 0.001, w=90)
    y = simulate(WAVE, x, 0.1, a=2, w=3000, p=1, c=0)
    assert_recovers(fitkit.fit(WAVE, x, y, params={"w": {"min": 0, "max": 4000}}), 0.001, w=3000)


@either_form
def test_a_peak_on_one_point_is_set_aside_unless_started_there(form):
    y = simulate(PEAK, X, 0.1, a=1, m=3, s=0.6, c=0)
    y[80] += 6
    fit = fitkit.fit(form(PEAK), X, y)
    assert_recovers(fit, 0.2, m=3, s=0.6)
    assert fitkit.fit(form(PEAK), X, y, params={"m": 8, "s": 0.03}).params["m"] == pytest.approx(8, abs=0.1)


def test_a_narrow_peak_that_its_neighbours_confirm_is_kept():
    y = simulate(PEAK, X, 0.01, a=5, m=3, s=0.05, c=1)
    fit = fitkit.fit(PEAK, X, y)
    assert_recovers(fit, m=3, s=0.05)
    assert not fit.warnings


@either_form
def test_a_pole_between_points_is_set_aside_unless_started_there(form):
    formula = "a/(x - m) + c"
    y = simulate(formula, X, 0.02, a=10, m=-4, c=1)
    y[50:52] += [-8, 8]
    fit = fitkit.fit(form(formula), X, y)
    assert not 0 < fit.params["m"] < 10
    assert 5 < fitkit.fit(form(formula), X, y, params={"m": 5.04}).params["m"] < 5.1


def test_a_curve_that_was_set_aside_is_mentioned():
    fit = fitkit.fit("a/(x - m) + c", X, simulate("1/(x - 5.04)", X, 0.1))
    assert any("pole" in warning and "m=5.0" in warning for warning in fit.warnings)


def test_a_removable_singularity_is_no_pole():
    formula = "a*sin(w*(x - m))/(x - m)"
    fit = fitkit.fit(formula, X, simulate(formula, X, 0.05, a=2, w=3, m=4.03))
    assert_recovers(fit, a=2, w=3, m=4.03)
    assert not fit.warnings


def two_bumps(second):
    y = np.exp(-((X - 3) ** 2) / 0.5) + second * np.exp(-((X - 7) ** 2) / 0.5)
    return y + 0.005 * noise(len(X))


@pytest.mark.parametrize("start", [{"m": 3}, {"a": 1, "m": 3, "s": 0.5, "c": 0}])
def test_a_start_gives_way_only_to_a_clearly_better_minimum(start):
    kept = fitkit.fit(PEAK, X, two_bumps(1.02), params=start)
    assert_recovers(kept, m=3)
    assert not any("given start" in warning for warning in kept.warnings)
    beaten = fitkit.fit(PEAK, X, two_bumps(1.5), params=start)
    assert_recovers(beaten, m=7)
    assert any("given start" in warning for warning in beaten.warnings)


def test_a_rival_curve_draws_a_warning():
    assert any("about as well" in warning for warning in fitkit.fit(PEAK, X, two_bumps(1.005)).warnings)
    (only,) = fitkit.fit(PEAK, X, two_bumps(1.5)).warnings
    assert "keep a pattern" in only


def test_starts_decide_the_order_of_like_parts():
    fit = fitkit.fit("gaussian + gaussian", X, two_bumps(2), params={"gaussian1_centre": 7.2})
    assert_recovers(fit, gaussian1_centre=7, gaussian2_centre=3)
    assert not fit.warnings


@either_form
def test_bounds_fixed_values_and_weights_agree_with_scipy(form):
    sigma = np.linspace(0.02, 0.3, len(X))
    y = two_bumps(2) + sigma * noise(len(X), 3)
    params = {"m": {"min": 0, "max": 5}, "a": {"min": 0, "max": 0.9}, "c": {"fixed": 0.01}}
    fit = fitkit.fit(form(PEAK), X, y, sigma=sigma, params=params)
    reference = least_squares(
        lambda v: (v[0] * np.exp(-((X - v[1]) ** 2) / (2 * v[2] ** 2)) + 0.01 - y) / sigma,
        [0.8, 3, 0.5],
        bounds=([0, 0, 0], [0.9, 5, 9]),
    )
    assert_recovers(fit, 1e-4, **dict(zip("ams", reference.x)))


def test_several_predictors():
    rng = np.random.default_rng(2)
    x = {"u": rng.uniform(0, 1e-6, 3000), "v": rng.uniform(500, 600, 3000)}
    formula = "a*exp(-((u - u0)/su)^2 - ((v - v0)/sv)^2) + c"
    truth = {"a": 5, "u0": 7e-7, "su": 4e-8, "v0": 520, "sv": 6, "c": 1}
    assert_recovers(fitkit.fit(formula, x, simulate(formula, x, 0.1, **truth)), **truth)


@pytest.mark.parametrize("loss", ["huber", "cauchy", "absolute"])
@pytest.mark.parametrize(
    ("formula", "truth"),
    [(PEAK, {"a": 3, "m": 6, "s": 0.4, "c": 1}), (WAVE, {"a": 2, "w": 5, "p": 1, "c": 3})],
)
def test_robust_losses_see_past_gross_outliers(loss, formula, truth):
    y = simulate(formula, X, 0.03, **truth)
    y[[3, 17, 30, 44, 81, 92]] += [300, -40, 1000, 25, 90, -500]
    assert_recovers(fitkit.fit(formula, X, y, loss=loss), **truth)


@pytest.mark.parametrize("kind", ["poisson", "proportional", "ar1"])
def test_noise_models_reach_the_minimum_found_from_the_truth(kind):
    formula, truth = "a*exp(-k*x) + b*exp(-q*x)", {"a": 8, "k": 0.4, "b": 300, "q": 3}
    clean, rng = simulate(formula, X, 0, **truth), np.random.default_rng(1)
    y = {
        "poisson": rng.poisson(clean),
        "proportional": clean * rng.gamma(100, 0.01, len(X)),
        "ar1": clean + lfilter([0.2], [1, -0.7], noise(len(X))),
    }[kind]
    local = fitkit.fit(formula, X, y, noise=kind, params=truth, solver="levenberg_marquardt")
    fit = fitkit.fit(formula, X, y, noise=kind)
    assert_recovers(fit, 1e-3, **local.params)


@either_form
@pytest.mark.parametrize(
    ("formula", "size", "truth"),
    [
        (PEAK, 0.1, {"a": 3, "m": 6.1234, "s": 0.001, "c": 1}),
        (PEAK, 1.0, {"a": 0.6, "m": 6, "s": 0.05, "c": 1}),
        (WAVE, 0.5, {"a": 1, "w": 6000, "p": 1, "c": 1}),
        (WAVE, 1.0, {"a": 0.2, "w": 700, "p": 1.5, "c": 1}),
    ],
    ids=["narrow", "faint", "fast", "faint and fast"],
)
def test_a_sample_of_large_data_misses_nothing(form, formula, size, truth):
    x = np.linspace(0, 10, 30_000)
    y = simulate(formula, x, size, **truth)
    local = fitkit.fit(formula, x, y, params=truth, solver="levenberg_marquardt")
    assert fitkit.fit(form(formula), x, y).rss == pytest.approx(local.rss, rel=1e-9)


def test_a_step_is_placed_in_the_right_gap():
    formula = "a + b*(x > m)"
    y = simulate(formula, X, 0.1, a=1, b=1, m=6.25)
    assert 6.2 <= fitkit.fit(formula, X, y).params["m"] < 6.3


def test_a_function_of_the_whole_series_gets_the_rows_as_given():
    drive = np.abs(noise(900, 5))
    x = np.random.default_rng(0).permutation(900) * 1.0

    def response(x, gain, memory):
        return gain * lfilter([1], [1, -float(memory)], drive) + 0 * x

    assert_recovers(fitkit.fit(response, x, response(x, 3, 0.8) + 0.1 * noise(900)), gain=3, memory=0.8)


def test_a_function_may_refuse_some_values():
    def decay(x, a, k):
        if k <= 0:
            raise ValueError("k must be positive")
        return a * np.exp(-k * x)

    assert_recovers(fitkit.fit(decay, X, simulate("3*exp(-x/2)", X, 0.01)), a=3, k=0.5)


def test_a_broken_function_is_reported_with_its_own_error():
    with pytest.raises(fitkit.FitError, match="KeyError"):
        fitkit.fit(lambda x, a, k: {}["missing"], X, X)


def test_a_model_that_is_nowhere_finite_is_refused():
    with pytest.raises(fitkit.FitError, match=r"no parameters.*finite.*row 1\b"):
        fitkit.fit("a*exp(k*x)*log(x)", X, X)


@either_form
@pytest.mark.parametrize("formula", [PEAK, WAVE, "a*exp(-k*x) + c", "a*x/(k + x)"])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X[:20], np.zeros(20)),
        (X[:20], np.ones(20)),
        (np.ones(20), X[:20]),
        (X[1:5], np.array([1, 3, 3.5, 2])),
    ],
    ids=["zero", "flat", "one x", "four points"],
)
def test_degenerate_data_give_a_fit(form, formula, x, y):
    fit = fitkit.fit(form(formula), x, y)
    assert fit.rss <= (1.01 * np.sum((y - y.mean()) ** 2) if "c" in formula else y @ y) + 1e-20


@pytest.mark.parametrize(("count", "loss"), [(200, "squared"), (3000, "squared"), (200, "huber")])
def test_a_sine_and_cosine_converge_on_timestamps(count, loss):
    formula, x = "a*sin(w*x) + b*cos(w*x) + c", np.linspace(0, 3600, count)
    y = simulate(formula, x, 0.2, a=1, b=2, w=0.01, c=3)
    near, far = (fitkit.fit(formula, x + shift, y, loss=loss) for shift in (0, 1.7e9))
    assert (far.status, far.params["w"]) == ("converged", pytest.approx(near.params["w"], rel=1e-5))


def test_a_position_inside_exponentials_is_found_far_from_zero():
    formula, x = "a*exp(-exp(-k*(x - m)))", X + 40_000
    y = simulate(formula, x, 0.05, a=5, k=1.5, m=40_004)
    assert_recovers(fitkit.fit(formula, x, y, params={"k": {"fixed": 1.5}}), a=5)


@pytest.mark.parametrize("seed", range(5))
def test_a_wide_basin_does_not_hide_a_narrow_one(seed):
    formula, truth = "a*((1 - exp(-x/d))/(x/d) - b*exp(-x/d)) + c", {"a": -4, "d": 1.25, "b": 0.38, "c": 6}
    assert_recovers(fitkit.fit(formula, X[1:], simulate(formula, X[1:], 0.005, **truth), seed=seed), **truth)


def test_many_peaks_in_a_sum():
    x, centres = np.linspace(0, 100, 1500), np.linspace(5, 95, 10) + noise(10)
    y = sum((1 + index % 4) * np.exp(-((x - centre) ** 2)) for index, centre in enumerate(centres))
    fit = fitkit.fit(" + ".join(["gaussian"] * 10), x, y + 0.05 * noise(len(x)))
    assert [fit.params[f"gaussian{index}_centre"] for index in range(1, 11)] == pytest.approx(
        centres, abs=0.1
    )


def test_generated_problems_reach_the_fit_started_at_the_truth():
    misses = []
    for seed in range(2000, 2030):
        problem = generate(seed)
        if fitkit.fit(problem.formula, problem.x, problem.y).rss > reference_rss(problem) * (1 + 1e-6):
            misses.append(problem.formula)
    assert len(misses) <= 1, misses  # the study itself counts 1,000


@pytest.mark.parametrize("seed", range(6))
def test_a_phase_named_first_does_not_keep_the_frequency_negative(seed):
    formula = "sin(p + w*x)*a"
    y = simulate(formula, X, 0.05, p=-2, w=3, a=2)
    assert_recovers(fitkit.fit(opaque(formula), X, y, seed=seed), p=-2, w=3, a=2)


def test_every_valley_of_a_single_parameter_is_tried():
    formula, x = "a*exp(-t/x) + c + d*x", np.linspace(0.01, 1, 200)
    truth = {"a": 5, "t": 1.05, "c": 0.3, "d": -0.2}
    y = simulate(formula, x, 0.005, **truth)
    local = fitkit.fit(formula, x, y, params=truth, solver="levenberg_marquardt")
    for seed in range(20):
        assert fitkit.fit(formula, x, y, seed=seed).rss <= local.rss * (1 + 1e-6)


@pytest.mark.parametrize("rate", [-0.25, -0.6, 0.25])
def test_an_amplitude_beyond_the_range_of_numbers_is_not_called_converged(rate):
    y = np.exp(rate * X) + 0.01 * noise(len(X))
    with pytest.warns(fitkit.FitWarning) as caught:
        fit = fitkit.fit("a*exp(k*x) + c", X + 2000, y)
    assert fit.status == "not_converged"
    assert "nearer origin" in str(caught[0].message)


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_good_start_spares_the_search_and_a_misleading_one_does_not(shuffled):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 100, 4000)
    x = rng.permutation(x) if shuffled else x

    def peak(height, centre, width):
        return height * np.exp(-(((x - centre) / width) ** 2))

    y = peak(5, 30, 8) + rng.normal(0, 0.1, len(x))
    start = {"a": 4, "m": 28, "s": {"fixed": 8}}
    fit = fitkit.fit("a*exp(-((x - m)/s)^2)", x, y, params=start)
    assert fit.details["search"]["starts"] == 1
    assert fit.params == pytest.approx(
        fitkit.fit("a*exp(-((x - m)/s)^2)", x, y, params={"s": {"fixed": 8}}).params, rel=1e-6
    )

    # The second term is started on a faint peak, and the stronger one leaves little correlation.
    y = y + peak(0.2, 60, 0.3) + peak(0.35, 85, 0.3)
    formula = "a*exp(-((x - m)/s)^2) + b*exp(-((x - n)/t)^2)"
    fit = fitkit.fit(formula, x, y, params=start | {"b": 0.2, "n": 60, "t": 0.3})
    assert fit.details["search"]["starts"] > 1


def test_a_start_beside_a_pole_is_searched_beyond():
    x = np.linspace(0, 10, 30)
    y = 5 / (x + 2) + np.random.default_rng(0).normal(0, 0.02, 30)
    fit = fitkit.fit("a/(x + b) + c/(x - d)", x, y, params={"a": 5, "b": 2, "c": 1e-3, "d": 5.1})
    assert fit.details["search"]["starts"] > 1


@pytest.mark.parametrize("seed", range(6))
def test_a_divisor_whose_sign_a_phase_can_undo_is_positive(seed):
    formula = "exp(sin(3*x + p)/q)"
    y = simulate(formula, X, 0.02, p=-2, q=1.5)
    assert_recovers(fitkit.fit(opaque(formula), X, y, seed=seed), p=-2, q=1.5)
