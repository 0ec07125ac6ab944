"""How often intervals cover the truth, and how often tests, diagnostics and the ranking err.

python -m tests.benchmarks.study_coverage [--runs 2000] [--seed 0] [STUDY ...]
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import fitkit

X = np.linspace(0, 10, 100)
FEW = np.linspace(0, 10, 20)
SIXTY = np.linspace(0, 10, 60)
DOSES = np.geomspace(0.01, 100, 12)


def series(rng, count, correlation):
    """Lag-1 autoregressive noise of unit variance."""
    noise = rng.normal(size=count)
    for i in range(1, count):
        noise[i] = correlation * noise[i - 1] + np.sqrt(1 - correlation**2) * noise[i]
    return noise


def normal(deviation):
    return lambda rng, mean: mean + deviation * rng.normal(size=len(mean))


def correlated(rng, mean):
    return mean + 0.3 * series(rng, len(mean), 0.5)


def growing(rng, mean):
    return mean * (1 + 0.1 * rng.normal(size=len(mean)))


def wandering(rng, mean):
    return mean + 0.2 * series(rng, len(mean), 0.6)


def contaminated(rng, mean):
    return mean + 0.2 * rng.normal(size=len(mean)) * np.where(rng.random(len(mean)) < 0.1, 10, 1)


@dataclass
class Scenario:
    model: dict
    x: np.ndarray
    curve: Callable
    truth: dict
    draw: Callable
    weights: np.ndarray | None = None


def line(x):
    return 1 + 0.5 * x


def decay(x):
    return 5 * np.exp(-0.5 * x) + 1


def kink(x):
    return 1 + 0.2 * x + np.maximum(x - 5, 0)


LINE = {"name": "linear"}, FEW, line, {"intercept": 1, "x": 0.5}
DECAY = {"formula": "a*exp(-k*x) + c", "derived": {"half_life": "log(2)/k", "area": "a/k"}}
DECAY_TRUTH = {"a": 5, "k": 0.5, "c": 1, "half_life": np.log(2) / 0.5, "area": 10}
KINK = {"name": "piecewise", "segments": 2}
KINK_TRUTH = {"intercept": 1, "slope1": 0.2, "slope2": 1.2, "break1": 5}
SCENARIOS = {
    "line": Scenario(*LINE, normal(0.5)),
    "weighted line": Scenario(*LINE, normal(0.1 + 0.1 * FEW), weights=(1 + FEW) ** -2),
    "decay": Scenario(DECAY, FEW, decay, DECAY_TRUTH, normal(0.2)),
    "counted decay": Scenario(
        {"formula": "a*exp(-k*x)", "noise": "poisson"},
        X[::2],
        lambda x: 30 * np.exp(-0.6 * x),
        {"a": 30, "k": 0.6},
        lambda rng, mean: rng.poisson(mean),
    ),
    "dose response": Scenario(
        {"name": "dose_response"},
        DOSES,
        lambda x: 100 / (1 + (1.5 / x) ** 1.2),
        {"bottom": 0, "top": 100, "ec50": 1.5, "hill": 1.2},
        normal(5.0),
    ),
    "breakpoint": Scenario(KINK, X, kink, KINK_TRUTH, normal(0.3)),
    "breakpoint, noise 2.5": Scenario(KINK, X, kink, KINK_TRUTH, normal(2.5)),
    "breakpoint, ar1": Scenario(KINK | {"noise": "ar1"}, X, kink, KINK_TRUTH, correlated),
    "breakpoint, ar1 unstated": Scenario({"name": "piecewise"}, X, kink, KINK_TRUTH, correlated),
    "jump": Scenario(
        KINK | {"continuous": False},
        X,
        lambda x: 0.2 * x + (x > 4.9),
        {"slope1": 0.2, "break1": 4.9, "jump1": 1},
        normal(0.3),
    ),
    "proportional decay": Scenario(
        DECAY | {"noise": "proportional"},
        FEW,
        decay,
        DECAY_TRUTH,
        lambda rng, mean: mean * (1 + 0.1 * rng.normal(size=len(mean))),
    ),
    "line, ar1": Scenario({"name": "linear", "noise": "ar1"}, X, *LINE[2:], correlated),
    "decay, huber": Scenario(DECAY | {"loss": "huber"}, X[::2], decay, DECAY_TRUTH, contaminated),
    "decay, cauchy": Scenario(DECAY | {"loss": "cauchy"}, X[::2], decay, DECAY_TRUTH, contaminated),
    "line, absolute": Scenario({"name": "linear", "loss": "absolute"}, X[::2], *LINE[2:], contaminated),
    "decay, growing along x": Scenario(DECAY, SIXTY, decay, DECAY_TRUTH, normal(0.02 + 0.04 * SIXTY)),
    "decay, growing and correlated": Scenario(
        DECAY, SIXTY, decay, DECAY_TRUTH, lambda rng, mean: mean * (1 + 0.08 * series(rng, len(mean), 0.6))
    ),
    "decay, overdispersed": Scenario(
        {"formula": "a*exp(-k*x)", "noise": "poisson"},
        SIXTY,
        lambda x: 100 * np.exp(-0.3 * x),
        {"a": 100, "k": 0.3},
        lambda rng, mean: rng.poisson(mean * rng.gamma(8, 1 / 8, len(mean))),
    ),
    "line, growing, huber": Scenario(LINE[0] | {"loss": "huber"}, SIXTY, *LINE[2:], growing),
    "line, correlated, huber": Scenario(LINE[0] | {"loss": "huber"}, SIXTY, *LINE[2:], wandering),
    **{
        f"{shape} of {count}, {name}": Scenario(model, np.linspace(0, 10, count), curve, truth, draw)
        for count in (60, 20, 11)
        for shape, model, curve, truth in (("line", LINE[0], *LINE[2:]), ("decay", DECAY, decay, DECAY_TRUTH))
        for name, draw in (("plain", normal(0.2)), ("growing", growing), ("correlated", wandering))
    },
}


def coverage(scenario, runs, seed, method="auto"):
    """The share of runs in which each interval, and each band at five places, held the truth."""
    rng, model, x = np.random.default_rng(seed), fitkit.model(scenario.model), scenario.x
    points = np.rint(np.array([0.1, 0.3, 0.5, 0.7, 0.9]) * (len(x) - 1)).astype(int)
    mean, hits = scenario.curve(x), Counter()
    for _ in range(runs):
        fit = fitkit.fit(model, x, scenario.draw(rng, mean), weights=scenario.weights)
        intervals = fit.interval(method=method)
        for name, value in scenario.truth.items():
            low, high = intervals.get(name, (np.nan, np.nan))
            hits[name] += low <= value <= high
        low, high = fit.band(x[points], method=method)
        for point, held in zip(points, (low <= mean[points]) & (mean[points] <= high)):
            hits[f"band at {x[point]:.2g}"] += held
        low, high = fit.band(x[points], kind="prediction", method=method)
        new = scenario.draw(rng, mean)[points]
        hits["prediction"] += np.mean((low <= new) & (new <= high))
        hits["not the textbook's"] += "intervals_allow_for" in fit.details
        findings = fit.diagnose()
        hits["any diagnostic"] += bool(findings)
        hits.update(f"({finding.kind})" for finding in findings)
    return {name: count / runs for name, count in hits.items()}


def false_breakpoints(runs, seed, cases=None):
    """How often the test finds a breakpoint that is not there."""
    rng, shares = np.random.default_rng(seed), {}
    for name, model, curve, draw in (
        ("line", "linear", line, normal(0.3)),
        ("two segments", KINK, kink, normal(0.3)),
        ("line, ar1", {"name": "linear", "noise": "ar1"}, line, correlated),
        ("line, huber", {"name": "linear", "loss": "huber"}, line, contaminated),
    )[:cases]:
        fits = (fitkit.fit(model, X, draw(rng, curve(X)), seed=run) for run in range(runs))
        shares[name] = np.mean([fit.test_breakpoint().p_value <= 0.05 for fit in fits])
    return shares


def invented_breaks(runs, seed):
    rng = np.random.default_rng(seed)
    fits = (fitkit.fit("piecewise", X, correlated(rng, line(X))) for _ in range(runs))
    return {"lag-1 correlation 0.5": np.mean([fit.details["segments"] > 1 for fit in fits])}


def invented_shapes(runs, seed):
    """How often scatter in proportion to y buys a line a second segment, or a plane a second leaf."""
    rng, broken, split = np.random.default_rng(seed), 0, 0
    for _ in range(runs):
        x = rng.lognormal(1, 0.6, (200, 2))
        broken += fitkit.fit("piecewise", x[:, 0], growing(rng, 1 + 2 * x[:, 0])).details["segments"] > 1
        split += len(fitkit.fit("linear_tree", x, growing(rng, 1 + x @ [2, 1])).details["leaves"]) > 1
    return {"line": broken / runs, "plane": split / runs}


def recommended_lines(runs, seed):
    """How often a true line is recommended among all the models that are tried when none is named."""
    rng, lines = np.random.default_rng(seed), 0
    for _ in range(runs):
        x = np.linspace(*rng.choice([[0, 10], [1, 5], [20, 100]]), rng.choice([15, 30, 100]))
        mean = rng.normal(0, 3) + rng.choice([-1, 1]) * 5 * (x - x[0]) / np.ptp(x)
        y = normal(rng.choice([0.1, 0.3, 1.0]))(rng, mean)
        heights = fitkit.fit("auto", x, y).predict(x)
        lines += np.abs(np.diff(heights, 2)).max() < 1e-9
    return {"a true line": lines / runs}


STUDIES = {
    **{name: lambda runs, seed, each=each: coverage(each, runs, seed) for name, each in SCENARIOS.items()},
    "test rejects": false_breakpoints,
    "auto invents a break": invented_breaks,
    "uneven scatter invents a shape": invented_shapes,
    "recommended": recommended_lines,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help="; ".join(STUDIES))
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", fitkit.FitWarning)
    for name in arguments.studies or STUDIES:
        shares = STUDIES[name](arguments.runs, [arguments.seed, list(STUDIES).index(name)])
        print(f"{name}:", ", ".join(f"{key} {share:.1%}" for key, share in shares.items()), flush=True)


if __name__ == "__main__":
    main()
