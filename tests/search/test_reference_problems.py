"""Problems with certified answers, given no starts."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitkit
from fitkit.formula import parse

PITFALLS = Path(__file__).parents[1] / "data" / "pitfalls"
CASES = [
    case
    for case in json.loads((PITFALLS / "cases.json").read_text())["cases"]
    if case["model"]["name"] != "piecewise"
]


@pytest.fixture(scope="module")
def nist(shared_data):
    folder = shared_data("nist")
    problems = json.loads((folder / "nonlinear.json").read_text())
    for problem in problems:
        table = pd.read_csv(folder / problem["file"])
        problem["x"] = table[problem["predictors"]]
        problem["y"] = table.y if problem["response"] == "y" else np.log(table.y)
    assert len(problems) == 27
    return problems


def is_certified(fit, problem):
    return fit.status == "converged" and fit.rss <= problem["certified_rss"] * (1 + 1e-8) + 1e-22


def as_function(problem, names):
    """A function that cannot be traced into a formula, with its parameters in the given order."""
    formula = parse(problem["formula"])

    def function(x, *values):
        predictors = dict(zip(problem["predictors"], np.atleast_2d(np.array(x, dtype=float))))
        return formula.evaluate(predictors | dict(zip(names, map(float, values))))

    return function


@pytest.mark.parametrize("seed", range(10))
def test_nist_problems_reach_the_certified_minimum(nist, seed):
    fits = {one["name"]: fitkit.fit(one["formula"], one["x"], one["y"], seed=seed) for one in nist}
    assert [one["name"] for one in nist if not is_certified(fits[one["name"]], one)] == []
    # Kirby2's certified residuals are a smooth curve, with hardly any noise on it.
    warned = [(name, "keep a pattern" in text) for name, fit in fits.items() for text in fit.warnings]
    assert warned == [("Kirby2", True)]


@pytest.mark.parametrize("seed", range(10))
def test_nist_problems_renamed_reordered_and_shuffled(nist, seed):
    rng = np.random.default_rng(seed)
    for problem in nist:
        names = dict(zip(problem["parameters"], rng.permutation(list("qwrtzuopk"))))
        formula = re.sub(r"b\d", lambda old, names=names: names[old.group()], problem["formula"])
        formula = " + ".join(reversed(top_level_terms(formula)))
        rows = rng.permutation(problem["n"])
        params = {str(name): {} for name in sorted(names.values())}
        fit = fitkit.fit(formula, problem["x"].iloc[rows], problem["y"].iloc[rows], seed=seed, params=params)
        assert is_certified(fit, problem), problem["name"]


def top_level_terms(formula):
    terms = [""]
    for piece in formula.split(" + "):
        is_open = terms[-1].count("(") > terms[-1].count(")")
        terms.append(f"{terms.pop()} + {piece}" if is_open else piece)
    return terms[1:]


def test_nist_problems_as_opaque_functions(nist):
    for problem in nist:
        if len(problem["parameters"]) < 7:
            names = problem["parameters"][::-1]
            params = {name: {} for name in names}
            fit = fitkit.fit(as_function(problem, names), problem["x"], problem["y"], params=params)
            assert fit.rss <= problem["certified_rss"] * (1 + 1e-7) + 1e-20, problem["name"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_pitfall(case):
    table, expect = pd.read_csv(PITFALLS / case["file"]), case["expect"]
    x = table[case["x"] if isinstance(case["x"], list) else [case["x"]]].astype(case.get("dtype", float))
    sigma = table[case["sigma"]] if "sigma" in case else None

    def names_all(message, wanted):
        return all(
            re.search(rf"\b{word}\b", message) for word in wanted["must_name"] + wanted.get("rows", [])
        )

    if "error" in expect:
        with pytest.raises(fitkit.FitError) as refusal:
            fitkit.fit(case["model"], x, table[case["y"]])
        assert names_all(str(refusal.value), expect["error"])
        return
    fit = fitkit.fit(case["model"], x, table[case["y"]], sigma=sigma)
    assert fit.status == "converged"
    assert fit.rss <= expect["rss_at_most"]
    for kind in ("params", "stderr"):
        for name, wanted in expect[kind].items():
            close = pytest.approx(wanted["value"], rel=wanted.get("rtol", 0), abs=wanted.get("atol", 0))
            assert getattr(fit, kind)[name] == close  # signs too, as the natural ones are positive
    assert [names_all(warning, expect["warning"]) for warning in fit.warnings] == [True] * (
        "warning" in expect
    )


def test_fitbenchmarking_problems_reach_the_best_known_cost(shared_data):
    """But for the three of 33 peaks, which take seconds each and are among the benchmarks."""
    folder, missed = shared_data("fitbenchmarking"), []
    for case in json.loads((folder / "cases.json").read_text()):
        if case["group"] != "Diamond":
            table = pd.read_csv(folder / case["file"])
            sigma = table.sigma if case["cost"] == "chi_square" else None
            noise = "poisson" if case["cost"] == "poisson_deviance" else "normal"
            fit = fitkit.fit(case["formula"], table.x, table.y, sigma=sigma, noise=noise)
            missed += [case["name"]] * (fit.cost > 1.001 * case["best_known"])
    assert missed == []
