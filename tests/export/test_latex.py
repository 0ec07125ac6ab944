"""LaTeX is the formula as it was written, with values rounded by their errors. No test here needs TeX."""

import re
from decimal import Decimal

import numpy as np
import pytest
from matplotlib.mathtext import MathTextParser

import fitkit
from fitkit.export.rounding import by_error, with_error
from fitkit.export.tex_names import as_text, symbol
from fitkit.formula import FUNCTIONS
from fitkit.formula.imaginary import PART_FUNCTIONS
from tests.export.test_export import FITS, NOISE, WAVE, X, calling

pytestmark = pytest.mark.filterwarnings("ignore")

CIRCUIT = "R0 + R1/(1 + (2j*pi*x*tau1)^alpha) + 1/(1/(R2 + Aw*(1 - 1j)/sqrt(2*pi*x)) + 2j*pi*x*C2)"
HERTZ, OMEGA = np.logspace(-2, 3, 60), 2 * np.pi * np.logspace(-2, 3, 60)
IMPEDANCE = 1 + 2 / (1 + (0.01j * OMEGA) ** 0.8) + 1 / (1 / (3 + (1 - 1j) / OMEGA**0.5) + 0.1j * OMEGA)
STARTS = {"R0": 1, "R1": 2, "tau1": 0.01, "alpha": 0.8, "R2": 3, "Aw": 1, "C2": 0.1}
ODD = ["<5 | >10", 'a"b `c` --d', r"\end{x} $#%&_^~", "Größe Å µm² °C ±1‰ €", "温度 Ж", "a\n\0b"]


def circuit(model):
    params = {name: {"start": value} for name, value in STARTS.items()}
    return fitkit.fit(model, HERTZ, IMPEDANCE + NOISE + 1j * NOISE[::-1], params=params)


def as_function(x, R0, R1, tau1, alpha, R2, Aw, C2):
    w = 2 * np.pi * x
    return (
        R0 + R1 / (1 + (1j * w * tau1) ** alpha) + 1 / (1 / (R2 + Aw * (1 - 1j) / np.sqrt(w)) + 1j * w * C2)
    )


PAPERS = FITS | {
    "circuit": lambda: circuit(CIRCUIT),
    "traced circuit": lambda: circuit(as_function),
    "greek": lambda: fitkit.fit("α*exp(-t/τ_1) + ΔH + 1e-3*lambda_max*t²", {"t": X}, np.exp(-X) + NOISE),
    "odd names": lambda: fitkit.fit("a[site]*`|E| <µV>`", {"|E| <µV>": X, "site": np.array(ODD * 10)}, WAVE),
    "logic": lambda: fitkit.fit("where(1 < x <= 4 or not x and x != 2, a, -(b + x))", X, WAVE),
    "years": lambda: fitkit.fit("polynomial", 2000 + X, WAVE, degree=2),
    "spline": lambda: fitkit.fit("spline", X[:12], WAVE[:12]),
}


def lines(fit):
    first, *rows, last = fit.export("latex").split("\n")
    assert (first, last) == (r"\begin{aligned}", r"\end{aligned}")
    return [row.removesuffix(r" \\") for row in rows]


@pytest.mark.parametrize("name", PAPERS)
def test_it_is_parsed(name):
    text = PAPERS[name]().export("latex")
    assert text.isascii()
    assert len(text) < 8000
    assert re.findall(r"\\begin(\{\w+\})", text)[::-1].count("{cases}") == text.count(r"\end{cases}")
    # Matplotlib's parser has no environments, nor text with escapes.
    while (
        plainer := re.sub(
            r"\\text\{(\\.|[^{}\\])*\}|(?<=\\text\{)((?:\\.|[^{}\\])*)\{(?:\\.|[^{}\\])*\}", r"\2w", text
        )
    ) != text:
        text = plainer
    MathTextParser("path").parse("$" + re.sub(r"\\(begin|end)\{\w+\}|\\\\|&|\n", " ", text) + "$")


def test_the_formula_is_as_it_was_written():
    fit = fitkit.fit(
        "a*exp(-x/tau) + c", [0, 1, 2, 3, 4], [5.1, 3.0, 1.8, 1.1, 0.7], params={"c": {"fixed": 0}}
    )
    assert lines(fit) == [
        r"y &= a \, \exp\left(-\frac{x}{\tau}\right) + c",
        rf"a &= {fit.params['a']:.3f} \pm {fit.stderr['a']:.3f}",
        rf"\tau &= {fit.params['tau']:.3f} \pm {fit.stderr['tau']:.3f}",
        r"c &= 0 \quad \text{(fixed)}",
    ]


def test_a_circuit_is_short():
    text = circuit(CIRCUIT).export("latex")
    assert r"R_{0} + \frac{R_{1}}{1 + \left(2\,\mathrm{j} \, \pi \, x \, \tau_{1}\right)^{\alpha}}" in text
    assert len(text) < 700
    assert text.count(r"\pm") == 7


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a - (x - 1)", r"a - \left(x - 1\right)"),
        ("a*-x^2", r"a \, \left(-x^{2}\right)"),
        ("(-x)^2*a/(x + 1)/2", r"\frac{\frac{\left(-x\right)^{2} \, a}{x + 1}}{2}"),
        ("a*(x^2)^3*2", r"a \, \left(x^{2}\right)^{3} \cdot 2"),
        ("a*e^-x*1e-7^2", r"a \, e^{-x} \, \left(10^{-7}\right)^{2}"),
        ("a*(2 < x <= 5)", r"a \, \left[2 < x \leq 5\right]"),
        ("a*((2 < x) < 1)", r"a \, \left[\left[2 < x\right] < 1\right]"),
        ("k1*x + k_1", r"k_{1} \, x + \text{k\_1}"),
    ],
)
def test_brackets_and_names_keep_their_meaning(formula, expected):
    assert lines(fitkit.fit(formula, X, WAVE))[0] == f"y &= {expected}"


@pytest.mark.parametrize("function", sorted({*FUNCTIONS} - {*PART_FUNCTIONS, "voigt_sigma"}))
def test_every_function_is_written(function):
    fit = fitkit.fit(f"a*{calling(function)}", X, WAVE)
    assert r"\frac{x}{10}" in lines(fit)[0] + lines(fit)[1] + lines(fit)[2 % len(lines(fit))]


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (5.0849, 0.0213, r"5.085 \pm 0.021"),
        (2.0, 0.0996, r"2.00 \pm 0.10"),
        (-0.0003, 5.1, r"0.0 \pm 5.1"),
        (15234.0, 260, r"15230 \pm 260"),
        (1.2346e-9, 1.2e-11, r"(1.235 \pm 0.012) \times 10^{-9}"),
        (7112934314.8, 31, r"7112934315 \pm 31"),
        (2.0000000000000004, 1e-16, "2"),
        (1.23456, np.nan, "1.23"),
    ],
)
def test_a_value_is_rounded_at_the_second_digit_of_its_error(value, error, expected):
    assert with_error(by_error(value, error), error) == expected


def test_correlated_values_keep_the_digits_that_draw_the_curve():
    years, y = 2000 + X, (X - 4) ** 2 + NOISE
    rows = lines(fitkit.fit("a + b*x + c*x^2", years, y))[1:]
    found = [re.search(r"= \(?(\S+) .*?(?:10\^\{(-?\d+)\})?$", row) for row in rows]
    values = [float(Decimal(one[1]).scaleb(int(one[2] or 0))) for one in found]
    assert np.abs(np.polyval(values[::-1], years) - (X - 4) ** 2).max() < 0.03


def test_a_curve_with_no_formula_has_rounded_numbers():
    fit = fitkit.fit("linear", X, 3 - 2 * X + NOISE)
    intercept, slope = fit.params.values()
    assert lines(fit)[0] == rf"y &= {intercept:.4f} - {-slope:.4f} \, x"
    assert lines(fit)[2] == rf"\text{{coefficient of }} x &= {slope:.4f} \pm {fit.stderr['x']:.4f}"
    assert lines(PAPERS["logistic"]())[0].startswith(r"\operatorname{logit}\left(")


def test_names_and_text():
    assert list(map(symbol, ["τ", "Gamma2", "k_on", "EC50", "k1[a<b]", "ΔH", "x₀"])) == [
        *(r"\tau", r"\Gamma_{2}", r"k_{\mathrm{on}}", r"\mathrm{EC}_{50}"),
        *(r"k_{1,\text{a\ensuremath{{<}}b}}", r"\Delta H", "x_{0}"),
    ]
    assert as_text("é|5%温") == r"\text{\'{e}\ensuremath{{|}}5\%[U+6E29]}"


def test_expressions_of_columns_are_set_as_mathematics(tmp_path):
    np.savetxt(tmp_path / "t.csv", np.c_[X + 1, WAVE + 2], delimiter=",", header="c,v", comments="")
    entry = {"path": str(tmp_path / "t.csv"), "x": "c + 1", "y": "1/v"}
    [fit] = fitkit.run({"data": [entry], "models": ["a*x^b"], "plots": []}, out=tmp_path / "r").fits
    assert lines(fit)[0] == r"\frac{1}{v} &= a \, \left(c + 1\right)^{b}"
