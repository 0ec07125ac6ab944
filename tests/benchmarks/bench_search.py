"""Fits with no starting values. The error of each job is the number of problems missed."""

import json

import numpy as np
from scipy.optimize import differential_evolution

import fitkit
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


def jobs():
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
