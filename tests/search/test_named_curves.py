import json

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import expm

import fitkit
from fitkit.data.arrays import from_arrays
from fitkit_curves.catalogue import CATALOGUE
from tests.peaks.spectra import peak

X = np.linspace(0, 10, 120)
DOSES = np.repeat([0, *np.logspace(-9, -4, 11)], 3)


def bell(x, height, centre, fwhm):
    return height * 0.5 ** ((2 * (x - centre) / fwhm) ** 2)


def cauchy(x, height, centre, fwhm):
    return height * (fwhm / 2) ** 2 / ((x - centre) ** 2 + (fwhm / 2) ** 2)


def compartments(x, dose, k10, k12=0.0, k21=0.0, ka=None):
    """The central amount, from the matrix exponential of the rate equations."""
    rates = np.array([[-(ka or 0), 0, 0], [ka or 0, -k10 - k12, k21], [0, k12, -k21]])
    return dose * expm(rates * x[:, None, None])[:, 1, 0 if ka else 1]


def brain_cousens(x, plateau, control, ec50, hill, stimulation):
    slope, scale = (control - plateau) * stimulation / ec50, ec50 / (1 + 2 * stimulation) ** (1 / hill)
    return plateau + (control - plateau + slope * x) / (1 + (x / scale) ** hill)


CASES = {
    "one_compartment": (X, compartments, [9, 0.4]),
    "one_compartment_absorption": (X, lambda x, c, ka, ke: compartments(x, c, ke, ka=ka), [9, 2, 0.3]),
    "two_compartment": (X, lambda x, a, k, b, q: a * np.exp(-k * x) + b * np.exp(-q * x), [5, 3, 2, 0.2]),
    "two_compartment_absorption": (
        X,
        lambda x, a, k, b, q, r: a * np.exp(-k * x) + b * np.exp(-q * x) - (a + b) * np.exp(-r * x),
        [5, 1.5, 2, 0.15, 6],
    ),
    "asymmetric_dose_response": (
        DOSES,
        lambda x, b, t, e, h, s: b + (t - b) * (x**h / (x**h + (2 ** (1 / s) - 1) * e**h)) ** s,
        [5, 95, 3e-7, 1.3, 0.5],
    ),
    "hormesis": (DOSES, brain_cousens, [5, 95, 3e-6, 1.8, 6]),
    "exponential_decay": (X, lambda x, a, k, c: a * np.exp(-k * x) + c, [5, 0.7, 1]),
    "exponential_growth": (X, lambda x, a, k, c: a * np.exp(k * x) + c, [2, 0.3, -1]),
    "double_exponential": (
        X,
        lambda x, a, k, b, q, c: a * np.exp(-k * x) + b * np.exp(-q * x) + c,
        [2, 0.4, 5, 3, 1],
    ),
    "power_law": (X, lambda x, a, b: a * x**b, [3, 1.7]),
    "logarithm": (X + 1, lambda x, a, b: a + b * np.log(x), [3, -2]),
    "logistic": (X, lambda x, a, k, m: a / (1 + np.exp(k * (m - x))), [8, 1.5, 4]),
    "dose_response": (DOSES, lambda x, b, t, e, h: b + (t - b) * x**h / (e**h + x**h), [5, 95, 3e-7, 1.3]),
    "gompertz": (X, lambda x, a, k, m: a * np.exp(-np.exp(k * (m - x))), [8, 0.9, 3]),
    "weibull": (X, lambda x, a, s, k: -a * np.expm1(-((x / s) ** k)), [8, 4, 2.5]),
    "michaelis_menten": (X, lambda x, v, k: v * x / (k + x), [8, 2]),
    "hill": (X, lambda x, v, k, n: v * x**n / (k**n + x**n), [8, 3, 2.5]),
    "arrhenius": (280 + 8 * X, lambda x, a, e: a * np.exp(-e / 8.314462618 / x), [1e9, 5e4]),
    "gaussian": (X, bell, [4, 6, 1.2]),
    "lorentzian": (X, cauchy, [-4, 3, 0.8]),
    "pseudo_voigt": (
        X,
        lambda x, *p: p[3] * cauchy(x, *p[:3]) + (1 - p[3]) * bell(x, *p[:3]),
        [4, 5, 1, 0.3],
    ),
    "voigt": (X, lambda x, *p: peak("voigt", x, *p), [4, 5, 1, 0.6]),
    "sine": (X, lambda x, a, f, p, c: a * np.sin(2 * np.pi * f * x + p) + c, [2, 1.3, -2.5, 1]),
    "damped_sine": (
        X,
        lambda x, a, k, f, p, c: a * np.exp(-k * x) * np.sin(2 * np.pi * f * x + p) + c,
        [2, 0.3, 1.1, 2, 1],
    ),
}


def noisy(y, share=1e-4):
    return y + share * np.ptp(y) * np.random.default_rng(1).normal(size=len(y))


def test_every_curve_has_a_case():
    assert set(CASES) == {kind.name for kind in CATALOGUE}


@pytest.mark.parametrize("solver", ["auto", "levenberg_marquardt"])
@pytest.mark.parametrize("name", CASES)
def test_recovers_the_parameters_with_no_start(name, solver):
    x, function, truth = CASES[name]
    fit = fitkit.fit(name, x, noisy(function(x, *truth)), solver=solver)
    assert (fit.status, list(fit.warnings)) == ("converged", [])
    assert list(fit.params.values()) == pytest.approx(truth, rel=0.02)


@pytest.mark.parametrize("name", ["gaussian", "lorentzian", "pseudo_voigt"])
def test_peaks_report_their_true_area_and_width(name):
    x, function, truth = CASES[name]
    fit = fitkit.fit(name, x, noisy(function(x, *truth)))
    height, centre, fwhm = (fit.params[key] for key in ("height", "centre", "fwhm"))
    area = 2 * quad(lambda at: fit.predict([at])[0], centre, np.inf)[0]
    assert fit.derived["area"] == pytest.approx(area, rel=1e-6)
    assert fit.predict([centre, centre + fwhm / 2]) == pytest.approx([height, height / 2])


@pytest.mark.parametrize("ka", [None, 8.0])
def test_two_compartments_report_the_rate_constants(ka):
    fit = fitkit.fit("two_compartment" + "_absorption" * bool(ka), X, compartments(X, 9, 0.5, 0.8, 0.6, ka))
    assert [fit.derived[name] for name in ("k10", "k12", "k21", "auc")] == pytest.approx([0.5, 0.8, 0.6, 18])


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("one_compartment_absorption", {"c0": 60, "ka": 0.3, "ke": 2}),
        ("two_compartment", {"a": 2, "alpha": 0.2, "b": 5, "beta": 3}),
        ("two_compartment_absorption", {"a": -7, "alpha": 6, "b": 5, "beta": 1.5, "ka": 0.15}),
    ],
)
def test_compartments_have_their_rates_in_order(name, start):
    x, function, truth = CASES[name]
    fit = fitkit.fit(name, x, noisy(function(x, *truth)))
    assert fit.estimate.curve.conventional(np.array([*start.values()], float)) == pytest.approx(truth)
    assert fit.derived["auc"] == pytest.approx(quad(fit.predict, 0, np.inf)[0], rel=1e-6)


@pytest.mark.parametrize("hill", [1.3, -0.8])
def test_logged_doses_give_the_same_answer_as_plain_ones(hill):
    x = DOSES[3:]
    y = noisy(5 + 90 / (1 + (3e-7 / x) ** hill), 0.02)
    plain = fitkit.fit("dose_response", x, y)
    assert plain.params["bottom"] < plain.params["top"]
    assert plain.params["hill"] == pytest.approx(hill, rel=0.1)
    for logged in (
        fitkit.fit("dose_response", np.log10(x), y),
        fitkit.fit("dose_response", np.log(x), y, doses="ln"),
    ):
        assert dict(logged.params) == pytest.approx(dict(plain.params), rel=1e-6)
        assert logged.derived["log_ec50"] < 0


def test_a_falling_response_with_a_zero_dose_keeps_a_fixed_bottom():
    y = noisy(100 / (1 + (DOSES / 3e-7) ** 1.2), 0.01)
    fit = fitkit.fit("dose_response", DOSES, y, params={"bottom": {"fixed": 0}})
    assert list(fit.params.values()) == pytest.approx([0, 100, 3e-7, -1.2], rel=0.05)


@pytest.mark.parametrize("shift", [2000, 1.7e9, -5e4])
@pytest.mark.parametrize(
    "name",
    ["exponential_decay", "exponential_growth", "double_exponential", "logistic", "gaussian", "damped_sine"],
)
def test_an_offset_in_x_changes_only_positions(name, shift):
    _, function, truth = CASES[name]
    x = np.arange(160) / 16
    y = noisy(function(x, *truth), 0.003)
    near, far = fitkit.fit(name, x, y), fitkit.fit(name, x + shift, y)
    assert (far.status, list(far.warnings)) == ("converged", [])
    for key, value in near.params.items():
        assert far.params[key] - shift * (key in ("centre", "midpoint")) == pytest.approx(value, rel=1e-6)


def test_a_sum_has_prefixes_and_orders_like_parts(tmp_path):
    y = noisy(bell(X, 5, 6.2, 1.5) + bell(X, 2, 4.5, 1) + 1 + 0.1 * X, 0.003)
    fit = fitkit.fit("gaussian + gaussian + linear", X, y)
    expected = {"gaussian1_height": 2, "gaussian1_centre": 4.5, "gaussian1_fwhm": 1, "gaussian2_height": 5}
    expected |= {"gaussian2_centre": 6.2, "gaussian2_fwhm": 1.5, "linear_intercept": 1, "linear_slope": 0.1}
    assert list(fit.params) == list(expected)
    assert dict(fit.params) == pytest.approx(expected, rel=0.02)
    assert {"gaussian1_area", "gaussian2_area"} <= set(fit.derived)
    json.dumps(fit.to_dict(), allow_nan=False)
    fit.save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json").predict(X) == pytest.approx(fit.predict(X))
    local = fitkit.fit("gaussian + gaussian + linear", X, y, solver="levenberg_marquardt")
    assert local.rss == pytest.approx(fit.rss)


def test_a_sum_takes_options_in_a_mapping():
    y = noisy(bell(X, 5, 6, 1.5) + 0.1 * X, 0.003)
    model = fitkit.model({"name": "gaussian + linear", "params": {"linear_intercept": {"fixed": 0}}})
    fit = fitkit.fit(model.to_dict(), X, y)
    assert fit.params["linear_intercept"] == 0
    assert fit.params["gaussian_centre"] == pytest.approx(6, rel=0.01)


def test_a_sum_keeps_one_constant():
    y = noisy(3 * np.exp(-X) + np.sin(5 * X) + 2, 0.003)
    fit = fitkit.fit("exponential_decay + sine", X, y)
    assert [name for name in fit.params if name.endswith("offset")] == ["exponential_decay_offset"]
    assert not fit.warnings


@pytest.mark.parametrize(
    ("text", "hint"), [("gausian + linear", "'gaussian'"), ("sine + piecewise", "part of")]
)
def test_a_mistaken_sum_is_explained(text, hint):
    with pytest.raises(fitkit.FitError, match=hint):
        fitkit.fit(text, X, X)


def test_a_formula_of_bare_names_is_no_sum():
    assert fitkit.fit("constant + x", X, X + 2).params["constant"] == pytest.approx(2)


def test_x_outside_the_domain_names_the_rows():
    model = fitkit.model("logarithm")
    fitkit.fit(model, X + 1, X)
    with pytest.raises(fitkit.FitError, match=r"positive.*row 1\b"):
        fitkit.fit(model, X, X)


def test_a_column_may_share_a_parameters_name():
    fit = fitkit.fit("gaussian", {"height": X}, noisy(bell(X, 4, 6, 1.2)))
    assert fit.params["height"] == pytest.approx(4, rel=0.01)
    assert "(height - " in fit.equation


def test_only_curves_that_suit_the_data_are_guessed():
    def guessed(x, y):
        data = from_arrays(x, y, None, None, "error")
        return {kind.name for kind in CATALOGUE if list(kind.guesses(data))}

    decay = guessed(X - 1, np.exp(-X))
    assert {"exponential_decay", "gaussian", "sine"} <= decay
    assert not decay & {"exponential_growth", "logarithm", "power_law", "dose_response", "arrhenius"}
    assert guessed(X[1:5], X[1:5]) <= {"power_law", "logarithm", "michaelis_menten"}
    assert not guessed(np.column_stack([X, X**2]), X)


@pytest.mark.parametrize(("name", "rate"), [("exponential_growth", -1), ("exponential_decay", 0.5)])
def test_a_local_solver_finds_an_exponential_of_the_other_sign(name, rate):
    fit = fitkit.fit(name, X, noisy(9 * np.exp(rate * X)), solver="levenberg_marquardt")
    assert fit.params["rate"] == pytest.approx(-abs(rate), rel=0.01)


def jitter(size, count, seed=0):
    return np.random.default_rng(seed).normal(0, size, count)


@pytest.mark.parametrize("starts", [{"ec50": 1e-7}, {"bottom": 0, "top": 100}, {"top": 90, "ec50": 1e-6}])
def test_partial_starts_keep_the_bottom_below_the_top(starts):
    y = 100 / (1 + DOSES / 3e-7) + jitter(1, len(DOSES))
    for seed in range(3):
        params = fitkit.fit("dose_response", DOSES, y, params=starts, seed=seed).params
        assert params["top"] == pytest.approx(100, abs=2)
        assert params["hill"] == pytest.approx(-1, abs=0.1)


@pytest.mark.parametrize(
    ("starts", "centres"),
    [
        ({"exponential_decay_rate": 0.4}, [3, 6]),
        ({"gaussian1_fwhm": 1, "gaussian2_fwhm": 1}, [3, 6]),
        ({"gaussian1_height": 3, "gaussian2_height": 3}, [3, 6]),
        ({"gaussian1_height": 2, "gaussian2_height": 4}, [6, 3]),
        ({"gaussian1_centre": 6}, [6, 3]),
    ],
)
def test_like_parts_are_in_order_unless_starts_tell_them_apart(starts, centres):
    y = bell(X, 4, 3, 1) + bell(X, 2, 6, 1.4) + 3 * np.exp(-X / 2) + jitter(0.05, len(X))
    for seed in range(4):
        params = fitkit.fit("gaussian + gaussian + exponential_decay", X, y, params=starts, seed=seed).params
        assert [params["gaussian1_centre"], params["gaussian2_centre"]] == pytest.approx(centres, abs=0.1)


@pytest.mark.parametrize(
    ("column", "logarithm"),
    [("log10_nM", np.log10), ("Log10(dose)", np.log10), ("log2 dose", np.log2), ("ln_conc", np.log)],
)
def test_a_column_named_as_a_logarithm_holds_logged_doses(column, logarithm):
    dose = np.repeat(np.logspace(0, 4, 9), 2)
    y = 100 / (1 + dose / 300) + jitter(1, len(dose))
    plain = fitkit.fit("dose_response", {"log scale dose": dose}, y)
    logged = fitkit.fit("dose_response", {column: logarithm(dose)}, y)
    assert "doses" not in plain.details
    assert logged.params["ec50"] == pytest.approx(plain.params["ec50"], rel=1e-6)


@pytest.mark.parametrize("name", ["exponential_growth", "exponential_decay"])
@pytest.mark.parametrize("rate", [-1.0, 0.3])
def test_a_local_solver_starts_with_the_rate_of_the_data(name, rate):
    y = 5 * np.exp(rate * X) + jitter(0.05, len(X))
    local = fitkit.fit(name, X, y, solver="levenberg_marquardt")
    assert local.rss == pytest.approx(fitkit.fit(name, X, y).rss, rel=1e-8)


@pytest.mark.filterwarnings("ignore::fitkit.FitWarning")
@pytest.mark.parametrize(
    ("name", "clean"), [("gaussian", bell(X, 4, 3, 1)), ("sine", np.sin(3 * X))], ids=["peak", "wave"]
)
def test_a_spare_term_that_fits_noise_is_seldom_recommended(name, clean):
    leads = []
    for seed in range(16):
        y = clean + jitter(0.1, len(X), seed)
        one, two = (fitkit.fit(f"{name} + " * count + "constant", X, y) for count in (1, 2))
        leads.append(one.aicc - two.aicc)
    assert sum(lead > 4 for lead in leads) <= 1
    assert np.median(leads) < 0


def test_a_clear_peak_keeps_the_textbook_aic_and_a_small_one_is_still_found():
    y = bell(X, 4, 3, 1) + bell(X, 0.25, 7, 1) + jitter(0.1, len(X))
    one, two = fitkit.fit("gaussian", X, y), fitkit.fit("gaussian + gaussian", X, y)
    assert one.aic == pytest.approx(len(X) * (np.log(2 * np.pi * one.rss / len(X)) + 1) + 2 * 4)
    assert two.aicc < one.aicc - 4


def test_data_that_never_saturate_get_no_negative_km():
    x = np.linspace(1, 10, 12)
    fit = fitkit.fit("michaelis_menten", x, x + 0.02 * x**2)
    assert fit.params["km"] >= 0
    assert fit.warnings
