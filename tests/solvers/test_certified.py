"""NIST's certified values, and the worked examples."""

import json
from pathlib import Path

import numpy as np
import pytest

import fitkit

ROOT = Path(__file__).parents[2]
SOLVERS = [
    "normal_equation",
    "qr",
    "gradient_descent",
    "gauss_newton",
    "levenberg_marquardt",
    "curve_fit",
    "nelder_mead",
]


def digits(found, certified):
    return -np.log10(np.max(np.abs(np.array(list(found)) / certified - 1)) + 1e-17)


def problems(folder, name):
    for problem in json.loads((folder / name).read_text()):
        table = np.genfromtxt(folder / problem["file"], delimiter=",", names=True)
        y = np.log(table["y"]) if problem.get("response") == "log(y)" else table["y"]
        yield problem, {column: table[column] for column in problem["predictors"]}, y


@pytest.mark.parametrize("solver", ["auto", "qr"])
def test_nist_linear(shared_data, solver):
    checked = 0
    for problem, x, y in problems(shared_data("nist"), "linear.json"):
        polynomial = {"name": "polynomial", "degree": problem["degree"], "intercept": problem["intercept"]}
        fit = fitkit.fit(polynomial if problem["degree"] else "linear", x, y, solver=solver)
        assert (fit.status, fit.warnings, fit.dof) == ("converged", (), problem["dof"]), problem["name"]
        assert digits(fit.params.values(), problem["certified_values"]) >= 13, problem["name"]
        if problem["certified_rss"]:
            assert digits(fit.stderr.values(), problem["certified_sd"]) >= 11, problem["name"]
            assert fit.r_squared == pytest.approx(problem["r_squared"], rel=1e-12), problem["name"]
        checked += 1
    assert checked == 11


@pytest.mark.parametrize(("start", "least_solved"), [("start1", 26), ("start2", 27)])
def test_nist_nonlinear(shared_data, start, least_solved):
    solved = 0
    for problem, x, y in problems(shared_data("nist"), "nonlinear.json"):
        names = problem["parameters"]
        params = dict(zip(names, problem[start]))
        fit = fitkit.fit(problem["formula"], x, y, solver="levenberg_marquardt", params=params)
        if digits(map(fit.params.get, names), problem["certified_values"]) < 7:
            assert fit.warnings, f"{problem['name']} is a silent miss"
            continue
        assert (fit.status, fit.warnings) == ("converged", ()), problem["name"]
        if problem["name"] != "Lanczos1":
            assert digits(map(fit.stderr.get, names), problem["certified_sd"]) >= 5, problem["name"]
        solved += 1
    assert solved >= least_solved


def test_nist_through_a_function_that_cannot_be_traced(shared_data):
    for problem, x, y in problems(shared_data("nist"), "nonlinear.json"):
        names, formula = problem["parameters"], fitkit.formula.parse(problem["formula"])

        def function(columns, *values, formula=formula, names=names, x=x):
            return formula.evaluate(dict(zip([*x, *names], [*np.atleast_2d(columns), *values])))

        fit = fitkit.fit(
            function, x, y, solver="levenberg_marquardt", params=dict(zip(names, problem["start2"]))
        )
        assert (fit.status, fit.warnings) == ("converged", ()), problem["name"]
        assert digits(fit.params.values(), problem["certified_values"]) >= 5, problem["name"]
        if problem["name"] != "Lanczos1":
            assert digits(fit.stderr.values(), problem["certified_sd"]) >= 4, problem["name"]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "case", json.loads((ROOT / "tests/data/examples.json").read_text())[:4], ids=lambda c: c["name"]
)
def test_every_solver_on_the_examples(case, solver):
    table = np.genfromtxt(ROOT / "configs/data" / case["file"], delimiter=",", names=True)
    x, y = {name: table[name] for name in case["x"]}, table["y"]
    fit = fitkit.fit(case["model"], x, y, solver=solver)
    assert fit.status == "converged"
    assert fit.rss - case["expect"]["rss"] * (1 + 1e-9) <= 1e-10 * np.sum((y - y.mean()) ** 2)
    assert list(fit.params.values()) == pytest.approx(case["expect"]["values"], abs=1e-5)
