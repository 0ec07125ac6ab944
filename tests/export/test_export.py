"""Exports are run, compiled or recalculated, and held to `predict`."""

import ctypes
import re
import shutil
import subprocess
import warnings
from datetime import timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import fitkit
from fitkit.cli import cli
from fitkit.data.categories import with_labels
from fitkit.formula import FUNCTIONS
from fitkit.formula.imaginary import PART_FUNCTIONS

RANDOM = np.random.default_rng(0)
X, Z, NOISE = np.linspace(0, 9, 60), RANDOM.uniform(1, 2, 60), RANDOM.normal(0, 0.02, 60)
SITE = np.array(["north", 'so"uth */ \\', "=east&%"] * 20)
WAVE, DOSE = np.sin(X) + NOISE, 1 + 3 * X**2 / (9 + X**2) + NOISE
DAYS = np.datetime64("2024-03-01") + np.arange(60)


def calling(name):
    count = FUNCTIONS[name][0] or 2
    shift = 1.1 * name.endswith("cosh")
    return f"{name}({', '.join([f'{0.05 + shift} + x/10', '0.4', '0.3'][:count])})"


def held(formula):
    return fitkit.fit(f"a*({formula})", X, WAVE)


FITS = {
    "decay": lambda: fitkit.fit("a*exp(-k*x) - c*x^2 - -x^3/500", X, np.exp(-X) + NOISE),
    "rising dose": lambda: fitkit.fit("dose_response", X, DOSE),
    "falling dose": lambda: fitkit.fit("dose_response", X, -DOSE),
    "sharp edge": lambda: held("1/(1 + exp(-400*(x - 4.5))) + exp(-x)"),
    "sum": lambda: fitkit.fit("gaussian + linear", X, np.exp(-((X - 4) ** 2)) + X / 9 + NOISE),
    "constant": lambda: fitkit.fit("constant", X, WAVE),
    "functions": lambda: held(
        " + ".join(map(calling, sorted({*FUNCTIONS} - {*PART_FUNCTIONS, "voigt", "voigt_sigma"})))
    ),
    "tests": lambda: held("(x > 3)/(1 + (x != 9)) + (x < 2 or x > 7) + (x - 4) % 2.3 + 2^-x + erfcx(4*x)"),
    "limits": lambda: held("sin(x)/x + j1(x)/x"),
    "voigt": lambda: held("voigt(x - 4, 0.3, 0.2) + voigt(x - 2, 0, 0.4) + voigt(x - 7, 0.5, 0)"),
    "traced": lambda: fitkit.fit(lambda x, a: a * np.interp(x, [1, 2, 5, 8], [0, 3, 1, 2]), X, WAVE),
    "tied": lambda: fitkit.fit("a*sin(k*x)", X, WAVE, params={"a": {"equals": "k^2"}}),
    "timestamps": lambda: fitkit.fit("polynomial", 1.7e9 + 3600 * X + 1 / 3, WAVE, degree=6),
    "high degree": lambda: fitkit.fit("polynomial", X, WAVE, degree=30),
    "highest degree": lambda: fitkit.fit("polynomial", 4.5 - 4.5 * np.cos(X * np.pi / 9), WAVE, degree=50),
    "dates": lambda: fitkit.fit("polynomial", DAYS, WAVE, degree=3),
    "surface": lambda: fitkit.fit("surface", {"x": X, "for": Z}, WAVE * Z),
    "terms": lambda: fitkit.fit("linear", {"x": X, "t1": Z}, WAVE, terms=["x*t1", "log(t1)"]),
    "category": lambda: fitkit.fit("linear", {"x": X, "site": SITE}, WAVE, terms=["x", "site", "site*x"]),
    "grouped": lambda: fitkit.fit("a[site]*sin(k*x)", {"x": X, "site": SITE}, WAVE),
    "joint": lambda: fitkit.fit_many("linear", X, np.array([WAVE, DOSE])).joint,
    "logistic": lambda: fitkit.fit("linear", X, (X + 100 * NOISE > 4) * 1, noise="binomial"),
    "probit": lambda: fitkit.fit("linear", X, X + 100 * NOISE > 4, link="probit"),
    "cloglog": lambda: fitkit.fit("linear", X, X + 100 * NOISE > 4, link="cloglog"),
    "cloglog tree": lambda: fitkit.fit("linear_tree", X, np.round(40 + 30 * WAVE), trials=90, link="cloglog"),
    "probit spline": lambda: fitkit.fit("spline", X, np.round(40 + 30 * WAVE), trials=90, link="probit"),
    "steep cloglog": lambda: fitkit.fit("linear", X, X > 1, link="cloglog", params={"x": {"fixed": 99}}),
    "steps": lambda: fitkit.fit("piecewise", X, WAVE, segments=3, continuous=False),
    "levels": lambda: fitkit.fit("piecewise", X, WAVE, segments=4, degree=0),
    "cubic pieces": lambda: fitkit.fit("piecewise", X, WAVE, segments=3, degree=3),
    "table": lambda: fitkit.fit("piecewise", X, WAVE, max_error=0.1),
    "lookup": lambda: fitkit.fit("piecewise", {"x": X, "z": Z}, WAVE + Z, segments=7),
    "tree": lambda: fitkit.fit("linear_tree", {"x": X, "site": SITE}, abs(X - 4) + (SITE == "north") + NOISE),
}
BEYOND_EXCEL = {"voigt": "no function voigt", "highest degree": "limit of 8,192"}


@pytest.fixture(scope="module")
def cases():
    """Each fit, with points between its own and at them, and its predictions there."""
    found = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, make in FITS.items():
            fit = make()
            x = fit.data.x[:, [0, 7, 19, 30, 41, 58, -1]].copy()
            x[0, 1:-1] += (name != "dates") * 0.031 * (x[0, 1:-1] - x[0, 0])
            x = x.round(4)  # a workbook holds 16 digits
            found[name] = fit, x, fit.predict(with_labels(fit.data, x))
    return found


def agrees(found, expected, name):
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12 * np.abs(expected).max(), err_msg=name)


def python_function(fit):
    namespace = {}
    exec(fit.export("python"), namespace)
    return namespace["f"]


@pytest.mark.parametrize("name", FITS)
def test_python_agrees_with_predict(cases, name):
    fit, x, expected = cases[name]
    columns = list(with_labels(fit.data, x).values())
    agrees(python_function(fit)(*columns), expected, name)
    agrees(python_function(fit)(*(column[2] for column in columns)), expected[2:3].squeeze(), name)


def test_python_takes_dates_and_complex_y_and_no_unknown_level(cases):
    fit = cases["dates"][0]
    agrees(python_function(fit)(DAYS), fit.predict(DAYS), "dates")
    for name in ("category", "grouped", "tree"):
        assert np.isnan(python_function(cases[name][0])(1.0, "west"))
    fit = fitkit.fit("a/(1 + 1j*x*tau)", X, 2 / (1 + 0.5j * X) + NOISE)
    agrees(python_function(fit)(X), fit.predict(X), "complex")


def test_python_takes_durations_as_predict_does():
    minutes = (60 * X).astype("m8[m]")
    in_hours = fitkit.fit("linear", {"time (h)": X}, WAVE)
    for fit in (fitkit.fit("linear", minutes, WAVE), in_hours, fitkit.fit("linear", DAYS, WAVE)):
        series = pd.Series(minutes)
        for x in (minutes, minutes.astype("m8[ns]"), minutes.tolist(), series, list(series), X):
            agrees(python_function(fit)(x), fit.predict(x), str(type(x)))
        assert np.isnan(python_function(fit)([timedelta(1), None, pd.NaT])).tolist() == [False, True, True]
    intercept, slope = in_hours.params.values()
    assert python_function(in_hours)(timedelta(minutes=90)) == pytest.approx(intercept + 1.5 * slope)
    for fit, x in [(in_hours, DAYS), (held("x"), DAYS), (held("x"), minutes)]:
        with pytest.raises(TypeError, match="not dates"):
            python_function(fit)(x)


@pytest.mark.parametrize("function", ["gamma(x)", "1/gamma(x)", "lgamma(x)", "erfc(x)", "j0(x)", "j1(x)"])
def test_python_gives_what_predict_gives_where_math_raises(function):
    fit = fitkit.fit(f"a*{function}", X + 0.5, WAVE)
    x = np.array([0.0, -0.0, -1, -2, -200.5, 172, 1e-300, -1e-300, 999, -1001, 1e4, np.inf, -np.inf, np.nan])
    np.testing.assert_allclose(python_function(fit)(x), fit.predict(x), rtol=1e-9, atol=1e-300)
    assert not np.isnan(python_function(fit)(1e308))


def compiled(text, folder):
    if not shutil.which("cc"):
        pytest.skip("There is no C compiler.")
    (folder / "f.c").write_text(text)
    command = "cc -std=c99 -pedantic -Wall -Werror -shared -fPIC f.c -o f.so -lm"
    subprocess.run(command.split(), cwd=folder, check=True)
    function = ctypes.CDLL(str(folder / "f.so")).f
    function.restype = ctypes.c_double
    return lambda *x: function(*map(ctypes.c_double, x))


@pytest.mark.parametrize("name", FITS)
def test_c_agrees_with_predict(cases, name, tmp_path):
    fit, x, expected = cases[name]
    agrees(list(map(compiled(fit.export("c"), tmp_path), *x)), expected, name)


def test_excel_agrees_with_predict(cases, tmp_path):
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed.")
    book, names = openpyxl.Workbook(), [name for name in FITS if name not in BEYOND_EXCEL]
    for name in names:
        (fit, x, _), sheet = cases[name], book.create_sheet(name)
        columns = [DAYS[x[0].astype(int)].tolist()] if name == "dates" else with_labels(fit.data, x).values()
        for row, point in enumerate(zip(*columns), 2):
            for column, value in enumerate(point, 1):
                cell = sheet.cell(row, column, value)
                cell.data_type = "s" if isinstance(value, str) else cell.data_type
            # A file has a prefix for the newer functions, which Excel adds to what is typed.
            formula = fit.export("excel").replace("GAMMA(", "_xlfn.GAMMA(")
            # Excel keeps 15 digits of a number that is typed.
            formula = re.sub(r"\d+\.\d+", lambda number: f"{Decimal(number[0]):.15g}", formula)
            sheet.cell(row, 5, re.sub(r"\b([A-D])2\b", rf"\g<1>{row}", formula))
    book.save(tmp_path / "book.xlsx")
    command = ["soffice", f"-env:UserInstallation={tmp_path.as_uri()}/profile", "--headless", "--convert-to"]
    subprocess.run(
        [*command, "xlsx", "--outdir", "out", "book.xlsx"], cwd=tmp_path, check=True, capture_output=True
    )
    recalculated = openpyxl.load_workbook(tmp_path / "out" / "book.xlsx", data_only=True)
    for name in names:
        agrees([cell.value for cell in recalculated[name]["E"][1:]], cases[name][2], name)


@pytest.mark.parametrize("name", BEYOND_EXCEL)
def test_what_excel_cannot_hold_is_refused(cases, name):
    with pytest.raises(fitkit.FitError, match=BEYOND_EXCEL[name]):
        cases[name][0].export("excel")


def test_plain_fits_read_plainly():
    fixed = {"a": {"fixed": 2}, "k": {"fixed": 0.5}, "c": {"fixed": -1e-7}}
    fit = fitkit.fit("a*exp(-k*x) + c*x^3", X, WAVE, params=fixed)
    assert fit.export("excel") == "=2*EXP(-0.5*A2)-1E-07*A2^3"


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.lists(
        st.sampled_from(["*/", "\n", "'", '"', "\\", "??/", "np", "int", "µ", "1", "}", "EOF"]), min_size=1
    )
)
def test_any_name_stays_text(tmp_path_factory, pieces):
    name = "".join(pieces)
    fit = fitkit.fit("linear", {name: X, "site": np.where(X > 4, f"a{name}", "b")}, WAVE)
    expected = fit.predict({name: [2.0], "site": ["b"]})[0]
    assert python_function(fit)(2.0, "b") == pytest.approx(expected)
    assert compiled(fit.export("c"), tmp_path_factory.mktemp("c"))(2.0, 1) == pytest.approx(expected)


def test_a_curve_with_no_closed_form_and_an_unknown_language_are_refused(cases):
    with pytest.raises(fitkit.FitError, match="no closed form"):
        fitkit.fit(lambda x, a: a * np.cumsum(x), X, WAVE).export("c")
    with pytest.raises(fitkit.FitError, match="latex"):
        cases["decay"][0].export("tex")


def test_the_command_exports_a_run(tmp_path):
    np.savetxt(tmp_path / "t.csv", np.c_[X, DOSE], delimiter=",", header="dose,signal", comments="")
    run = fitkit.run(
        {"data": [str(tmp_path / "t.csv")], "models": ["dose_response"], "plots": []}, out=tmp_path / "r"
    )
    printed = CliRunner().invoke(cli, ["export", str(tmp_path / "r"), "--to", "c"])
    assert printed.stdout == run.fits[0].export("c")
