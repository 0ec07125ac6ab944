"""Parsing, evaluation and derivatives, against SymPy and mpmath."""

import contextlib

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from fitkit import FitError
from fitkit.formula import assemble, evaluate, gradient, is_linear, parse, write_equation
from fitkit.kernels import factor
from fitkit.plugin import FormulaCurve


def compiled(node, x, **values):
    """A node's value at one point from the compiled interpreter: R of [1 | node] is [[1, node], [0, 0]]."""
    program = assemble([parse("1").root, node], list(values), {"x": 0})
    return factor(
        program, np.array(list(values.values()), float), np.array([[x]], float), np.zeros(1), np.empty(0)
    )[0, 1]


def by_numpy(node, x, **values):
    return float(evaluate([node], {"x": x, **values})[0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2**-1", 0.5),
        ("2*3^2", 18),
        ("2^-1*4", 2),
        ("8/4/2", 1),
        ("1-2-3", -4),
        ("-x^2 + 1", -8),
        ("e^-x*2", 2 * np.exp(-3)),
        ("2*pi", 2 * np.pi),
        ("1e-3 + .5", 0.501),
        ("x²", 9),
        ("2 × x − 1", 5),
        ("1 < x <= 3", 1),
        ("4 < x < 5", 0),
        ("x > 1 and not x > 2", 0),
        ("x < 1 or x != 2", 1),
        ("where(x >= 3, 1, 2)", 1),
        ("min(5, x, 4)", 3),
        ("max(-1, -x)", -1),
        ("log10(1000)", 3),
        ("ceil(0.2)", 1),
        ("(-x)^3", -27),
        ("(-x)^(x - 1)", 9),
        ("0^0", 1),
    ],
)
@pytest.mark.parametrize("value_of", [by_numpy, compiled])
def test_precedence_and_spellings(text, expected, value_of):
    assert value_of(parse(text).root, 3.0) == pytest.approx(expected, rel=1e-14)


FUNCTIONS = [
    "exp",
    "log",
    "sqrt",
    "cbrt",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "atanh",
    "erf",
    "erfc",
    "abs",
]


@pytest.mark.parametrize(
    "text",
    [f"{name}(a*x)*b" for name in FUNCTIONS]
    + [
        "acosh(1 + a*x)/b",
        "(a*x)**b",
        "a/(b + x)**3",
        "atan2(a, b*x)",
        "max(a*x, b) - min(a, b*x)",
        "x**(a/b)",
    ],
)
@pytest.mark.parametrize("value_of", [by_numpy, compiled])
def test_values_and_derivatives_match_sympy(text, value_of):
    symbols = {name: sympy.Symbol(name, real=True) for name in "abx"}
    expression = sympy.sympify(text, locals=symbols | {"max": sympy.Max, "min": sympy.Min})
    point = {"a": 0.7, "b": 1.3, "x": 0.9}
    root = parse(text).root
    expected = [expression, expression.diff(symbols["a"]), expression.diff(symbols["b"])]
    for node, truth in zip([root, *gradient(root, ["a", "b"])], expected):
        exact = float(truth.subs({symbols[name]: value for name, value in point.items()}))
        assert value_of(node, **point) == pytest.approx(exact, rel=1e-13)


@pytest.mark.parametrize(
    ("text", "slopes"),
    [
        ("a*x^b + b", [0, 1]),
        ("a/(1 + (x/a)^b)", [1, 0]),
        ("a/(1 + (a/x)^b)", [0, 0]),
        ("b/(1 + 10^((a - log10(x))*b))", [0, 0]),
        ("sqrt(a*x) + b", [0, 1]),
        ("a*exp(-b/x)", [0, 0]),
        ("a + 1/(1 + exp(4000*b - x))", [1, 0]),
        ("where(x > 0, a*log(b*x), b)", [0, 1]),
    ],
)
@pytest.mark.parametrize("value_of", [by_numpy, compiled])
def test_derivatives_take_their_limit_at_zero(text, slopes, value_of):
    assert [value_of(node, 0.0, a=2.0, b=0.5) for node in gradient(parse(text).root, ["a", "b"])] == slopes


@settings(max_examples=300)
@given(st.floats(-700, 340) | st.floats(-1e9, 1e9) | st.floats(0, 1e300))
def test_the_vectorised_functions_are_accurate(x):
    for name, usable in (("exp", -740 < x < 340), ("log", x > 0), ("sin", True), ("cos", True)):
        if usable:
            with mpmath.workprec(1200):
                exact = float(getattr(mpmath, name)(mpmath.mpf(x)))
            slack = 1e-20 if name in ("sin", "cos") else 5e-324
            assert compiled(parse(f"{name}(x)").root, x) == pytest.approx(exact, rel=5e-16, abs=slack)


@pytest.mark.parametrize(
    "text", ["exp(x)", "log(x)", "sin(x)", "x^a", "a^x", "min(x, a)", "sign(x)", "tanh(x)"]
)
@pytest.mark.parametrize("x", [np.nan, np.inf, -np.inf, 0.0, -1.0, -800.0, 1e-310])
def test_both_interpreters_agree_on_unusual_numbers(text, x):
    root = parse(f"atan({text})").root
    np.testing.assert_allclose(compiled(root, x, a=1.5), by_numpy(root, x, a=1.5), rtol=1e-14)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a*(x", "')' is missing"),
        ("2x", "character 2: an operator is missing"),
        ("a*epx(x)", "Did you mean 'exp'"),
        ("np.exp(x)", "Write functions bare"),
        ("__import__('os')", "not a function"),
        ("(x)[0]", "not allowed"),
        ("exp(x, 1)", "takes 1 argument, not 2"),
        ("a +", "at its end"),
        ("", "at its end"),
        ("(" * 500 + "x" + ")" * 500, "nested more than 100"),
        ("-" * 500 + "x", "nested more than 100"),
        ("x+" * 9000 + "x", "the limit is 10,000"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(FitError) as raised:
        parse(text)
    assert message in str(raised.value)


def test_the_longest_sum_needs_no_recursion():
    root = parse("+".join(["a*x"] * 2400)).root
    assert by_numpy(gradient(root, ["a"])[0], 2.0, a=1.0) == 4800


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from([*"xab()+-*/^,<=.` 0'e", "exp", "where", "min", "1e400", "and", "²"]))
    | st.text()
)
def test_any_text_gives_a_formula_or_a_fit_error(pieces):
    with contextlib.suppress(FitError):
        formula = parse("".join(pieces))
        assert formula.evaluate(dict.fromkeys(formula.names, 0.5)).shape == ()


def test_names():
    assert FormulaCurve("a*e^(-t) + e + lambda*pi", ["t"]).names == ("a", "e", "lambda")
    assert FormulaCurve("a*e^x", ["t"], declared=["e"]).names == ("a", "e")
    assert FormulaCurve("y = µ*`Time (s)` + 斜率*温度", ["Time (s)", "温度"]).names == ("µ", "斜率")
    with pytest.raises(FitError, match="uses no predictor"):
        FormulaCurve("a*Time", ["time"])


def test_linearity():
    root = parse("a*exp(-k*x) + c/x - a*d").root
    assert is_linear(root, ["a", "c"])
    assert not is_linear(root, ["k"])
    assert not is_linear(root, ["a", "d"])


@given(st.lists(st.sampled_from([-2.5, -1.0, 3.0]), min_size=3, max_size=3))
def test_an_equation_means_what_the_formula_did(numbers):
    values = dict(zip("abc", numbers))
    for text in ("-a*x + b - c", "a^2 - b^2*x^c", "x - -a + (b - c)/a", "x/-a - c*exp(-b*x)", "2^-a*x"):
        written = parse(write_equation(text, values))
        assert written.evaluate({"x": 1.5}) == pytest.approx(parse(text).evaluate(values | {"x": 1.5}))


@pytest.mark.parametrize("value_of", [by_numpy, compiled])
def test_round_answers_are_exact(value_of):
    def values(text, xs):
        return [value_of(parse(text).root, x) for x in xs]

    whole = list(range(-20, 21))
    tens = [float(f"1e{power}") for power in whole]
    assert values("log10(x)", tens) == whole
    assert values("log2(x)", [2.0**power for power in range(-80, 80)]) == list(range(-80, 80))
    assert values("cbrt(x)", [root**3 for root in range(-200, 200)]) == list(range(-200, 200))
    assert values("floor(10^x)", range(15)) == tens[20:35]
    assert values("x == 2^20", [1048576]) == values("3^x >= 243", [5]) == [1]
    for size in (2.0**-600, 1.0, 2.0**600):
        assert values(f"hypot(3*x, 4*x)/{size}", [size]) == [5]


@pytest.mark.parametrize("value_of", [by_numpy, compiled])
def test_other_logarithms_and_hypot_have_their_slopes(value_of):
    root = parse("log10(a*x) + log2(a + x) + hypot(a, x)").root
    slope = 1 / (3 * np.log(10)) + 1 / (7 * np.log(2)) + 3 / 5
    assert value_of(root, 4.0, a=3.0) == pytest.approx(np.log10(12) + np.log2(7) + 5, rel=1e-15)
    assert value_of(gradient(root, ["a"])[0], 4.0, a=3.0) == pytest.approx(slope, rel=1e-15)
    assert value_of(gradient(parse("hypot(a, x)").root, ["a"])[0], 0.0, a=0.0) == 0
