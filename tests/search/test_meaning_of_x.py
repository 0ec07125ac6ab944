"""What a named curve takes x for: only what the input states, and the same for every curve of a batch."""

import json
from pathlib import Path

import numpy as np
import pint
import pytest
from click.testing import CliRunner

import fitkit
from fitkit.cli import cli
from fitkit.runs.reproducing import reproduce

DOSE = np.repeat([0.1, 0.3, 1, 3, 10, 30], 2)
WOBBLE = 1e-4 * np.random.default_rng(0).normal(size=12)
RESPONSE = 100 / (1 + 3 / DOSE) + WOBBLE
KELVIN = np.linspace(290, 370, 12)
RATE = 1e9 * np.exp(-5e4 / (8.314462618 * KELVIN)) * (1 + WOBBLE / 10)
T = np.linspace(0, 10, 12)
SAVED = Path(__file__).parents[1] / "saving" / "guessed_axes"


def decay(t, rate=0.3):
    return 5 * np.exp(-rate * t) + 1 + WOBBLE[: len(t)]


def table(tmp_path, **columns):
    rows = [columns, *zip(*columns.values())]
    (tmp_path / "data.csv").write_text("\n".join(",".join(map(str, row)) for row in rows), encoding="utf-8")
    return str(tmp_path / "data.csv")


def command(*arguments):
    return CliRunner().invoke(cli, ["fit", *arguments])


def fits_of(*arguments):
    result = command(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["fits"]


@pytest.mark.parametrize(
    ("x", "ec50"),
    [
        ("log(dose)", 3),
        ("ln(dose)", 3),
        ("log10(dose)", 3),
        ("log2(dose)", 3),
        ("log(dose)/log(10)", 3),
        ("-log10(dose)", 3),
        ("log10(dose*1000)", 3000),
        ("log10(dose) - 6", 3e-6),
        ("10^log10_dose", 3),
    ],
)
def test_an_expression_proves_its_base(tmp_path, x, ec50):
    path = table(tmp_path, dose=DOSE, log10_dose=np.log10(DOSE), y=RESPONSE)
    (fit,) = fits_of(path, f"-x{x}", "-y", "y", "-m", "dose_response")
    assert [fit["params"]["ec50"], fit["params"]["hill"]] == pytest.approx([ec50, 1], rel=1e-3)


def test_a_header_that_looks_like_an_expression_proves_no_base(tmp_path):
    path = table(tmp_path, dose=DOSE, y=RESPONSE, **{"log(dose)": np.log10(DOSE)})
    result = command(path, "-x", "log(dose)", "-y", "y", "-m", "dose_response")
    assert result.exit_code and "doses" in result.output


def test_the_base_is_printed_and_survives_the_run_folder(tmp_path):
    path, out = table(tmp_path, dose=DOSE, y=RESPONSE), str(tmp_path / "out")
    result = command(path, "-x", "log(dose)", "-y", "y", "-m", "dose_response", "--out", out)
    assert "log(dose) is taken as ln of the dose" in result.output
    assert reproduce(out).verdict == "identical"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, DOSE) for name in ("LNP dose", "lncRNA (nM)", "Loganin (uM)", "analog dose", "LNCaP")),
        *((name, np.log10(DOSE)) for name in ("dose (log10 uM)", "conc_log10", "Log₁₀ dose", "log10Dose")),
        *((name, np.log(DOSE)) for name in ("ln(dose)", "LN(dose)", "lnDose", "dose_ln")),
        *((name, -np.log10(DOSE)) for name in ("-log10(dose)", "neg_log10_dose")),
        ("log_2 dose", np.log2(DOSE)),
    ],
)
def test_only_a_whole_word_states_a_base(name, values):
    fit = fitkit.fit("dose_response", {name: values}, RESPONSE)
    assert fit.params["ec50"] == pytest.approx(3, rel=1e-3)


@pytest.mark.parametrize("name", ["log_dose", "logdose", "logConc", "Dose (log nM)", "LN dose", "-log dose"])
def test_a_logarithm_of_no_stated_base_is_refused(name):
    with pytest.raises(fitkit.FitError, match=r"base.*doses"):
        fitkit.fit("dose_response", {name: np.log(100 * DOSE)}, RESPONSE)


@pytest.mark.parametrize("x", [np.log(DOSE), np.log(DOSE * 1e-4), np.log10(DOSE), np.arange(-14.0, -2)])
def test_negative_values_prove_no_base(x):
    with pytest.raises(fitkit.FitError, match=r"negative.*doses"):
        fitkit.fit("dose_response", x, RESPONSE)


def test_one_curve_of_logarithms_keeps_another_from_passing_as_plain():
    with pytest.raises(fitkit.FitError, match="doses"):
        fitkit.fit_many("dose_response", [np.log(DOSE), np.log(100 * DOSE)], [RESPONSE, RESPONSE])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, KELVIN - 273.15) for name in ("Temp (°C)", "T/℃", "temp_c", "T [degC]", "T_C", "TempC")),
        *((name, KELVIN - 273.15) for name in ("Celsius", "T (C)", "T (ºC)", "Temp, deg C", "T_degC")),
        *((name, KELVIN * 1.8 - 459.67) for name in ("T (°F)", "temp_f")),
        *((name, KELVIN) for name in ("T (K)", "T", "T_c", "temperature", "T_calc", "Sensor C")),
    ],
)
def test_a_temperature_is_converted_from_its_stated_scale(name, values, tmp_path):
    fit = fitkit.fit("arrhenius", {name: values}, RATE)
    assert fit.params["activation_energy"] == pytest.approx(5e4, rel=1e-3)
    assert "kelvin" in str(fit)
    fit.save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json").predict(values) == pytest.approx(RATE, rel=1e-3)


def test_a_temperature_converted_by_an_expression_is_not_converted_again(tmp_path):
    path = table(tmp_path, k=RATE, **{"T (°C)": KELVIN - 273.15})
    (fit,) = fits_of(path, "-x", "273.15 + `T (°C)`", "-y", "k", "-m", "arrhenius")
    assert fit["params"]["activation_energy"] == pytest.approx(5e4, rel=1e-3)


@pytest.mark.parametrize("x", [KELVIN - 273.15, {"1000/T (1/K)": 1000 / KELVIN}, {"T (mK)": KELVIN}])
def test_what_may_not_be_kelvin_is_refused(x):
    with pytest.raises(fitkit.FitError, match="option temperature"):
        fitkit.fit("arrhenius", x, RATE)


def test_a_temperature_may_carry_its_unit(tmp_path):
    path = table(tmp_path, T=[f"{value:.4f} °C" for value in KELVIN - 273.15], k=RATE)
    (read,) = fits_of(path, "-x", "T", "-y", "k", "-m", "arrhenius")
    given = fitkit.fit("arrhenius", pint.Quantity(KELVIN - 273.15, "degC"), RATE)
    for params in (read["params"], given.params):
        assert params["activation_energy"] == pytest.approx(5e4, rel=1e-3)


def test_frost_is_above_absolute_zero():
    fit = fitkit.fit("arrhenius", KELVIN - 323.15, np.exp(-3000 / (KELVIN - 50)), temperature="celsius")
    assert fit.params["activation_energy"] == pytest.approx(3000 * 8.314462618)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        ("exponential_decay", {"amplitude": {"fixed": 5}}),
        ("double_exponential", {"amplitude2": {"max": 10}}),
        ("sine", {"phase": {"fixed": 0}}),
        ("gaussian + quadratic", {"quadratic_c1": {"fixed": 0}}),
    ],
)
def test_a_limit_that_depends_on_the_origin_asks_for_it(model, params):
    with pytest.raises(fitkit.FitError, match=r"origin.*0 or 100"):
        fitkit.fit(model, T + 100, decay(T), params=params)


@pytest.mark.parametrize("amplitude", [{"min": 0}, 5, 5 * np.exp(30)])
def test_a_sign_or_a_start_needs_no_origin(amplitude):
    fit = fitkit.fit("exponential_decay", T + 100, decay(T), params={"amplitude": amplitude})
    assert list(fit.params.values()) == pytest.approx([5, 0.3, 1], rel=1e-3)
    assert "from x = 100" in str(fit)


def test_a_shared_amplitude_has_one_origin():
    x, curves = [T + 100, T + 105], [decay(T), decay(T + 5, 0.2)]
    with pytest.raises(fitkit.FitError, match=r"share amplitude.*origin"):
        fitkit.fit_many("exponential_decay", x, curves, shared="amplitude")
    given = fitkit.fit_many("exponential_decay", x, curves, shared="amplitude", origin=100)
    alike = fitkit.fit_many("exponential_decay", x, [decay(T), decay(T + 5)], shared=["amplitude", "rate"])
    apart = fitkit.fit_many("exponential_decay", x, curves)
    for fit in (*given, *alike, *apart):
        assert (fit.details["origin"], fit.params["amplitude"]) == pytest.approx((100, 5), rel=2e-3)


def test_separate_events_count_from_their_own_starts():
    fits = fitkit.fit_many("exponential_decay", [T + 1.7e9, T + 1.8e9], [decay(T), decay(T)])
    assert [fit.details["origin"] for fit in fits] == [1.7e9, 1.8e9]
    assert [fit.params["amplitude"] for fit in fits] == pytest.approx([5, 5], rel=1e-3)


def test_the_groups_of_a_file_have_one_origin(tmp_path):
    starts = np.repeat(np.arange(34) / 10, 12)  # more groups than one task holds
    t = starts + np.tile(T, 34)
    path = table(tmp_path, t=t + 2000, y=5 * np.exp(-0.3 * t) + np.tile(WOBBLE, 34), g=starts)
    fits = fits_of(path, "-x", "t", "-y", "y", "--by", "g", "-m", "exponential_decay")
    assert [fit["params"]["amplitude"] for fit in fits] == pytest.approx([5] * 34, rel=1e-3)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.json")), ids=lambda path: path.stem)
def test_a_fit_saved_by_the_first_release_keeps_what_it_took_x_for(path):
    fit = fitkit.load(path)
    assert np.sum((fit.data.y - fit.predict(fit.data.x[0])) ** 2) == pytest.approx(fit.rss)


@pytest.mark.parametrize("model", ["c", "b0", "y = mean", "constant", lambda x, c: c])
@pytest.mark.parametrize("x", [T, np.column_stack([T, T**2])])
def test_a_constant_is_the_mean(model, x):
    fit = fitkit.fit(model, x, DOSE)
    assert list(fit.params.values()) == pytest.approx([DOSE.mean()])
    assert list(fit.stderr.values()) == pytest.approx([DOSE.std(ddof=1) / np.sqrt(12)])
    assert fit.predict(x[:3]) == pytest.approx([DOSE.mean()] * 3)


def test_a_constant_takes_weights_and_losses():
    assert fitkit.fit("c", T, DOSE, sigma=DOSE).params["c"] == pytest.approx(
        np.average(DOSE, weights=DOSE**-2)
    )
    assert fitkit.fit("constant", T[1:], DOSE[1:], loss="absolute").params["level"] == pytest.approx(3)
    logged = fitkit.fit("exp(b)", T, DOSE, params={"b": 1})
    assert logged.params["b"] == pytest.approx(np.log(DOSE.mean()))


@pytest.mark.parametrize(
    ("model", "params", "message"),
    [
        ("a*exp(-k*t)", {}, "no predictor.*time"),
        ("a*exp(-k*t)", {"a": 1, "k": 1}, "no predictor.*time"),
        ("exp(-t)", {}, "no predictor.*time"),
        ("linaer", {}, "linear"),
    ],
)
def test_a_misspelling_is_no_constant(model, params, message):
    with pytest.raises(fitkit.FitError, match=message):
        fitkit.fit(model, {"time": T}, DOSE, params=params)


def test_e_beside_a_like_power_may_be_a_parameter():
    with pytest.raises(fitkit.FitError, match="list e under params"):
        fitkit.fit("d*x^b/(e^b + x^b)", DOSE, RESPONSE)
    fit = fitkit.fit("d*x^b/(e^b + x^b)", DOSE, RESPONSE, params={"e": 1})
    assert fit.params["e"] == pytest.approx(3, rel=1e-3)


@pytest.mark.parametrize(
    "model", [{"name": "sine", "origin": 2018}, {"name": "piecewise", "through": [2018, 4]}]
)
def test_a_year_is_no_place_on_an_axis_of_days(model):
    with pytest.raises(fitkit.FitError, match=r"like a year.*days since 2018"):
        fitkit.fit(model, np.datetime64("2018-01-01") + np.arange(12), RESPONSE)


def test_the_command_takes_a_constant(tmp_path):
    fits = fits_of(table(tmp_path, x=T, y=DOSE), "-m", "constant", "-m", "c")
    assert [next(iter(fit["params"].values())) for fit in fits] == pytest.approx([DOSE.mean()] * 2)
