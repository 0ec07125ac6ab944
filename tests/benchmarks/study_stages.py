"""What each stage of the search is worth: the problems that are solved with it and missed without it.

    python -m tests.benchmarks.study_stages [COUNT [FIRST_SEED [STAGE ...]]]

A first pass notes which stages each problem uses before it is solved, and only those problems are fitted
again with a stage off. That also changes later random draws, so some problems are gained by luck.
"""

import json
import sys
import warnings
from collections import Counter
from contextlib import ExitStack
from functools import cached_property, partial
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

import fitkit
from fitkit.formula import parse
from fitkit.plugin.numerics import Leftover
from fitkit_iterative.multistart import draws, global_search, refinement, rounds
from fitkit_iterative.multistart.blackbox.draws import BlackBoxSampler
from fitkit_iterative.multistart.blackbox.structure import Structure
from fitkit_iterative.multistart.global_search import GlobalSearch
from fitkit_iterative.multistart.rounds import Search
from tests.benchmarks import study_faults, study_search, study_unseen
from tests.benchmarks.harness import REFERENCE_DATA
from tests.search.test_search import PEAK, WAVE, X, opaque, simulate


def skip(*_):
    return None


# What to patch, and with what, to switch each stage off.
STAGES = {
    "periodogram": (draws.Sampler, "frequencies", lambda _, axis, count, band=None: np.full(count, np.nan)),
    "phase_axis": (draws.FormulaSampler, "_phase_axis", lambda self, step: self.whole[step.row]),
    "guided_draws": (draws.Sampler, "follow", skip),
    "strata": (rounds, "_best_of_strata", lambda _, costs, count: np.argsort(costs)[:count]),
    "variations": (Search, "_varied", lambda _, leader, growth: leader.values[None][:0]),
    "short_moves": (Search, "_part_way", lambda _, bases, drawn: drawn),
    "exchanges": (Search, "_exchanged", lambda _, leader: leader.values[None][:0]),
    "many_terms": (Search, "_move_terms", lambda self, effort: without_moves(self, effort)),
    "pattern": (Search, "leftover", lambda *_: Leftover.NOISE),
    "slowest_alias": (Search, "_take_slowest_alias", skip),
    "past_spike": (GlobalSearch, "_search_past_spike", skip),
    "drift": (GlobalSearch, "_follow_outwards", skip),
    "restart": (GlobalSearch, "_restart", skip),
    "all_points": (GlobalSearch, "_search_all_points", skip),
    "reweighted": (GlobalSearch, "_search_reweighted", skip),
    "larger_sample": (GlobalSearch, "_is_clear", lambda *_: True),
    "wave_sample": (GlobalSearch, "_size_for_wave", skip),
    "settle": (GlobalSearch, "_settle", skip),
    "jumps": (global_search, "place_jumps", skip),
    "projection": (refinement, "_projected", lambda space, objective, values: values),
    "right_sign": (refinement, "_of_the_right_sign", lambda space, values: values),
    "linear_parameters": (Structure, "_is_linear", skip),
    "terms": (Structure, "parts", property(lambda self: [self.nonlinear])),
    "learnt_roles": (BlackBoxSampler, "_chances", lambda self, *_: unlearnt(self, *_)),
    "repeats": (rounds, "REPEATS", 0),
    "growth": (rounds, "GROWTH", 1.0),
}
# A constant is used wherever the stage beside it is.
CONSTANTS = {"repeats": "guided_draws", "growth": "guided_draws"}
# The slow families are fitted again only for the stages that are meant for them.
SLOW = {
    "black box": ("restart", "linear_parameters", "terms", "learnt_roles"),
    "outliers": ("all_points", "reweighted"),
    "counts": ("right_sign",),
}
_chances = BlackBoxSampler._chances


def unlearnt(self, *arguments):
    with patch.object(self, "_guide", None):
        return _chances(self, *arguments)


def without_moves(search, effort):
    with patch.object(rounds, "MANY_TERMS", np.inf):
        search.run(effort)


class Case(NamedTuple):
    family: str
    name: str
    fit: partial
    target: float
    """The cost that counts as solved."""
    cost: object = lambda fit: fit.cost

    def __str__(self):
        return f"{self.family} {self.name}"


def from_truth(family, name, formula, x, y, truth, **options):
    local = fitkit.fit(formula, x, y, params=truth, solver="levenberg_marquardt", **options)
    return Case(family, name, partial(fitkit.fit, formula, x, y, **options), local.cost * (1 + 1e-6))


def rss_on(clean, fit):
    return np.sum((fit.predict(clean.x) - clean.y) ** 2)


def generated(count, first=0):
    for seed in range(first, first + count):
        one, rng = (study_search, study_unseen)[seed % 2].generate(seed), np.random.default_rng(seed)
        yield (plain := from_truth("formula", seed, one.formula, one.x, one.y, one.truth))
        if seed % 10 < 3 and len(one.truth) <= 7:
            yield Case(
                "black box", seed, partial(fitkit.fit, opaque(one.formula), one.x, one.y), plain.target
            )
        if seed % 10 in (3, 4):
            y, wild = one.y.copy(), rng.integers(len(one.y) - 4, size=(1 + seed % 3, 1))
            y[wild + np.arange(rng.choice([1, 4]))] += np.ptp(y) * rng.uniform(-3, 3, wild.shape)
            fit = partial(fitkit.fit, one.formula, one.x, y, loss=str(rng.choice(["huber", "cauchy"])))
            yield Case("outliers", seed, fit, 1.5 * plain.target, partial(rss_on, one))
        if seed % 10 in (6, 8):  # those of study_search, whose amplitudes have these names
            factor = 10 ** rng.uniform(1, 3) / np.ptp(one.y)
            truth = {name: abs(at) * factor if name[0] in "ABCS" else at for name, at in one.truth.items()}
            mean = parse(one.formula).evaluate(truth | {"x": one.x})
            if 0 < mean.min() < 1e4:
                yield from_truth(
                    "counts", seed, one.formula, one.x, rng.poisson(mean), truth, noise="poisson"
                )
        if seed % 50 == 0:
            spot = "h*exp(-((u - p)^2 + (v - q)^2)/(2*s^2)) + c"
            x = dict(zip("uv", rng.random((2, 20_000))))
            truth = {"h": rng.uniform(1, 3), "p": 0.3, "q": 0.6, "s": rng.uniform(0.01, 0.04), "c": 1}
            y = parse(spot).evaluate(truth | x) + rng.normal(size=20_000)
            yield from_truth("faint spot", seed, spot, x, y, truth)


def fault(kind, seed):
    model, x, y, reference = study_faults.simulated(kind, seed)
    family = "black box" if kind == "notch" else kind
    return Case(family, f"{kind} {seed}", partial(fitkit.fit, model, x, y), reference * (1 + 1e-4))


def near_truth(family, seed, formula, x, y, truth, **options):
    """Solved if the curve misses the true one by a third of the latter's spread at most."""
    clean = SimpleNamespace(x=x, y=simulate(formula, x, 0, **truth))
    fit = partial(fitkit.fit, formula, x, y, **options)
    return Case(family, seed, fit, len(x) * clean.y.var() / 9, partial(rss_on, clean))


def wild_point(seed):
    """Least squares cannot ignore the point, so the peak need only be in its place."""
    rng = np.random.default_rng(seed)
    centre, width = rng.uniform(1, 9), rng.uniform(0.3, 1)
    y = simulate(PEAK, X, 0, a=1, m=centre, s=width, c=0.1) + rng.normal(0, rng.uniform(0.03, 0.2), len(X))
    y[rng.integers(len(X), size=1 + seed % 2)] += 10 ** rng.uniform(0.6, 1.2)
    fit = partial(fitkit.fit, PEAK, X, y)
    return Case("wild point", seed, fit, width, lambda fit: abs(fit.params["m"] - centre))


def narrow_peak(seed):
    rng = np.random.default_rng(seed)
    truth = {"a": 1, "m": rng.uniform(1, 9), "s": rng.uniform(0.06, 0.15), "c": 0.1}
    y = simulate(PEAK, X, 0, **truth) + rng.normal(0, rng.uniform(0.01, 0.08), len(X))
    return near_truth("narrow peak", seed, PEAK, X, y, truth, loss=("huber", "cauchy")[seed % 2])


def run_of_outliers(seed):
    rng = np.random.default_rng(seed)
    formula = "a*exp(-k*x)*cos(w*x + p)"
    truth = {"a": 1, "k": rng.uniform(0.1, 0.4), "w": rng.uniform(1, 6), "p": 1}
    y, length = simulate(formula, X, 0, **truth) + rng.normal(0, 0.05, len(X)), rng.integers(4, 10)
    y[rng.integers(90) + np.arange(length)] += 10 ** rng.uniform(0.5, 2) * rng.uniform(0.3, 1, length)
    return near_truth("run of outliers", seed, formula, X, y, truth, loss="cauchy")


def sparse_counts(seed):
    rng = np.random.default_rng(seed)
    formula = "a*exp(-k*x) + c"
    truth = {"a": 10 ** rng.uniform(1, 4), "k": rng.uniform(0.5, 3), "c": 10 ** rng.uniform(-1.5, 0)}
    y = rng.poisson(simulate(formula, X, 0, **truth))
    return from_truth("sparse counts", seed, formula, X, y, truth, noise="poisson")


def aimed(count, first=0):
    """The kinds of problem that single stages are meant for, as the generators seldom make them."""
    for seed in range(first, first + count):
        yield from (make(seed) for make in (wild_point, narrow_peak, run_of_outliers, sparse_counts))
        yield fault("chirp", seed)
        if seed % 10 == 0:
            yield from (fault(kind, seed) for kind in study_faults.KINDS if kind not in ("chirp", "ode"))
        y = simulate(WAVE, X, 0.05, a=2, w=5, p=1, c=0)
        fit = partial(fitkit.fit, WAVE, X, y, params={"w": {"min": 0, "max": 200}}, seed=seed)
        yield Case("aliases", seed, fit, 0.0, lambda fit: fit.params["w"] > np.pi / 0.1)


FIELD = [
    ("lettuce", "conc", "weight", "(d + f*x)/(1 + (x/e0)^b)"),
    ("steel", "stress", "strain", "x/E + 0.002*(x/sy)^n"),
    ("herbicides", "Dose", "DryMatter", "dose_response"),
    ("theophylline", "Time", "conc", "a*(exp(-ke*x) - exp(-ka*x))"),
    ("sunspots", "YEAR", "SUNACTIVITY", "sine + sine"),
    ("raman", "x", "y", "gaussian + gaussian + gaussian"),
    ("gold_xps", "kinetic_energy", "counts", "lorentzian + lorentzian + linear"),
]


def published(seeds=5):
    """Each problem, with the best known cost."""
    problems = []
    for one in json.loads((REFERENCE_DATA / "nist/nonlinear.json").read_text()):
        table = pd.read_csv(REFERENCE_DATA / "nist" / one["file"])
        y = table.y if one["response"] == "y" else np.log(table.y)
        target = one["certified_rss"] * (1 + 1e-7) + 1e-20
        problems.append(
            (one["name"], partial(fitkit.fit, one["formula"], table[one["predictors"]], y), target)
        )
        if one["predictors"] == ["x"] and len(one["parameters"]) < 7:
            problems.append(
                (
                    f"{one['name']} as a black box",
                    partial(fitkit.fit, opaque(one["formula"]), table.x, y),
                    target,
                )
            )
    for one in json.loads((REFERENCE_DATA / "fitbenchmarking/cases.json").read_text()):
        if one["group"] != "Diamond":  # which take many seconds each
            table = pd.read_csv(REFERENCE_DATA / "fitbenchmarking" / one["file"])
            sigma = table.sigma if one["cost"] == "chi_square" else None
            noise = "poisson" if one["cost"] == "poisson_deviance" else "normal"
            fit = partial(fitkit.fit, one["formula"], table.x, table.y, sigma=sigma, noise=noise)
            problems.append((one["name"], fit, 1.001 * one["best_known"]))
    for name, x, y, model in FIELD:
        table = pd.read_csv(REFERENCE_DATA / "field" / f"{name}.csv")
        fit = partial(fitkit.fit, model, table[x], table[y], noise="normal")
        problems.append((name, fit, 1.001 * fit(solver={"name": "multistart", "effort": 3}).cost))
    for name, fit, target in problems:
        for seed in range(seeds):
            yield Case("published", f"{name} {seed}", partial(fit, seed=seed), target)


class Solved(BaseException):
    """Ends a search at its target, as most of its time goes on making sure."""


def is_solved(case):
    leader = Search.leader

    def checked(search):
        best, problem = leader(search), search.reduced.problem
        is_fair = best is not None and best.is_natural and problem.objective.is_plain
        if is_fair and problem.cost(best.values[problem.free]) <= case.target:
            raise Solved
        return best

    with patch.object(Search, "leader", checked):
        try:
            return case.cost(case.fit()) <= case.target
        except fitkit.FitError:
            return False
        except Solved:
            return True


def first_pass(cases):
    """For each case, whether it is solved and which stages it used."""
    used = set()

    def noted(stage, original):
        if isinstance(original, staticmethod):
            return staticmethod(noted(stage, original.__func__))
        if isinstance(original, cached_property):
            return property(lambda self: used.add(stage) or original.__get__(self))
        return lambda *arguments: used.add(stage) or original(*arguments)

    with ExitStack() as stack:
        for stage, (owner, name, _) in STAGES.items():
            if stage not in CONSTANTS:
                stack.enter_context(patch.object(owner, name, noted(stage, vars(owner)[name])))
        for case in cases:
            used.clear()
            solved = is_solved(case)
            yield case, solved, used | {stage for stage, caller in CONSTANTS.items() if caller in used}


def main(count=1000, first=0, *stages):
    warnings.simplefilter("ignore")
    baseline = list(
        first_pass([*generated(int(count), int(first)), *aimed(int(count) // 10, int(first)), *published()])
    )
    print("problems:", dict(Counter(case.family for case, _, _ in baseline)))
    print("missed:", [str(case) for case, solved, _ in baseline if not solved])
    for stage in stages or STAGES:
        tried = [
            (case, solved)
            for case, solved, used in baseline
            if stage in used and stage in SLOW.get(case.family, STAGES)
        ]
        with patch.object(*STAGES[stage]):
            changed = [(case, solved) for case, solved in tried if is_solved(case) != solved]
        rescued = [str(case) for case, solved in changed if solved]
        lost = [str(case) for case, solved in changed if not solved]
        print(f"{stage}: used by {len(tried)}, rescues {len(rescued)}, loses {len(lost)}")
        print(f"    rescued: {rescued}\n    lost: {lost}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
