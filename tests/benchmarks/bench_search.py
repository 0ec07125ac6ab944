"""The default solver: from a good start, and with none, when the error is the number of problems missed."""

import json

import numpy as np
from scipy.optimize import curve_fit, differential_evolution, least_squares

import fitkit
from fitkit.formula import parse
from tests.benchmarks.harness import REFERENCE_DATA, Job

_FUNCTIONS = {name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "arctan", "pi")}


def _nist():
    folder = REFERENCE_DATA / "nist"
    for problem in json.loads((folder / "nonlinear.json").read_text()):
        table = np.genfromtxt(folder / problem["file"], delimiter=",", names=True)
        x = {name: np.ascontiguousarray(table[name]) for name in problem["predictors"]}
        yield problem, x, table["y"].copy() if problem["response"] == "y" else np.log(table["y"])


def _is_missed(rss, problem):
    return not rss <= problem["certified_rss"] * (1 + 1e-6) + 1e-20


def _evolve(problem, x, y):
    """The peer gets plain NumPy code, and a box that holds NIST's two starts and the answer."""
    code = compile(problem["formula"], "NIST's formula", "eval")
    known = np.array([problem["start1"], problem["start2"], problem["certified_values"]])
    margin = np.abs(known).min(axis=0) / 2

    def rss(values):
        residuals = eval(code, _FUNCTIONS | x | dict(zip(problem["parameters"], values))) - y
        total = residuals @ residuals
        return total if total < np.inf else 1e300

    with np.errstate(all="ignore"):
        bounds = list(zip(known.min(axis=0) - margin, known.max(axis=0) + margin))
        return differential_evolution(rss, bounds, rng=0).fun


FORMULAS = {
    "a*x/(k + x)": (3, 2),
    "a*x**b": (2, 0.7),
    "a*exp(-k*x) + c": (3, 0.6, 0.5),
    "a/(1 + exp(-k*(x - m)))": (3, 1.5, 5),
    "a/(1 + ((x - m)/g)**2) + c": (3, 5, 0.7, 0.001),
    "c + a/(1 + (e50/x)**h)": (0.5, 3, 3, 2),
    "a*sin(w*x + p) + c": (2, 1.3, 0.7, 1),
    "a*exp(-k*x) + b*exp(-q*x)": (3, 2, 2, 0.25),
    "a*exp(-k*x)*cos(w*x + p) + c": (3, 0.3, 2, 0.5, 0.2),
    "a*exp(-((x - m)/s)**2) + b*exp(-((x - n)/t)**2) + c + d*x": (3, 3, 0.8, 2, 6.5, 1, 0.5, 0.05),
}


def _as_function(formula, names):
    return eval(f"lambda x, {', '.join(names)}: {formula.replace('^', '**')}", dict(_FUNCTIONS))


def _from_a_start(formula, truth, count, is_traced):
    names = [name for name in parse(formula).names if name != "x"]
    function = _as_function(formula if is_traced else f"x.strides and {formula}", names)
    x = np.linspace(0.1, 10, count)
    y = function(x, *truth) + np.random.default_rng(0).normal(0, 0.05, count)
    start = {name: value * (1 + 0.1 * (-1) ** at) for at, (name, value) in enumerate(zip(names, truth))}

    def ours():
        fit = fitkit.fit(formula if is_traced else function, x, y, params=start)
        assert fit.stderr["a"] > 0
        return fit.rss

    def peer():
        _, covariance, info, *_ = curve_fit(function, x, y, list(start.values()), full_output=True)
        np.sqrt(np.diag(covariance))
        return info["fvec"] @ info["fvec"]

    kind = "default solver" if is_traced else "a function that cannot be traced"
    return Job(f"`{formula}`, {count:,} points, {kind}", ours, {"curve_fit": peer}, 3 if is_traced else 0.8)


def _diamond(case):
    table = np.genfromtxt(REFERENCE_DATA / "fitbenchmarking" / case["file"], delimiter=",", names=True)
    x, y, start = table["x"].copy(), table["y"].copy(), case["starts"][0]
    function = _as_function(case["formula"], start)

    def peer():
        return (
            2
            * least_squares(lambda values: function(x, *values) - y, list(start.values()), max_nfev=1000).cost
        )

    return Job(
        f"{case['name']}: 33 peaks, {len(start)} parameters, same start",
        lambda: fitkit.fit(case["formula"], x, y, params=start).rss,
        {"least_squares, cut off at 1,000 steps": peer},
        3,
    )


def jobs():
    for formula, truth in FORMULAS.items():
        yield _from_a_start(formula, truth, 200, True)
    for formula in list(FORMULAS)[2::4]:
        yield _from_a_start(formula, FORMULAS[formula], 200, False)
    if (cases := REFERENCE_DATA / "fitbenchmarking" / "cases.json").is_file():
        yield _diamond(next(case for case in json.loads(cases.read_text()) if case["name"] == "DMN15333"))
    if not (REFERENCE_DATA / "nist").is_dir():
        return
    problems = list(_nist())
    yield Job(
        "27 NIST nonlinear problems, no start",
        lambda: sum(_is_missed(fitkit.fit(one["formula"], x, y).rss, one) for one, x, y in problems),
        {
            "differential_evolution": lambda: sum(
                _is_missed(_evolve(one, x, y), one) for one, x, y in problems
            )
        },
        target=20,
    )
