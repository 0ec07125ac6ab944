"""How often the breakpoint search reaches the optimum, and how often `segments: auto` counts right.

python -m tests.benchmarks.study_piecewise [brute_force] [effort] [pwlf] [counts] [--cache FILE]

`pwlf` takes about ten minutes; with --cache its answers are kept, a JSON line for each problem.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np

import fitkit
from tests.piecewise.brute_force import best_continuous
from tests.piecewise.problems import clear_kinks, large_problem, small_problem, straight_series


def brute_force(_):
    equal = proven = 0
    for seed in range(500):
        x, y, weights, segments = small_problem(seed)
        fit = fitkit.fit("piecewise", x, y, weights=weights, segments=segments)
        least = best_continuous(x, y, segments, weights)[0]
        equal += abs(fit.rss - least) <= 1e-9 * least + 1e-24 * (y @ y)
        proven += fit.details["optimality"] == "proven" and fit.status == "converged"
    print(f"500 small problems: {equal} equal to brute force, {proven} proven")


def pwlf_answer(seed):
    """`fit` for few segments; where that takes minutes, `fitfast` with three times its usual starts."""
    import pwlf

    x, y, segments = large_problem(seed)
    model = pwlf.PiecewiseLinFit(x, y, seed=seed)
    affordable = segments <= 4 or (segments == 5 and len(x) <= 1000)
    model.fit(segments) if affordable else model.fitfast(segments, pop=6)
    rss = float(np.sum((y - model.predict(x)) ** 2))
    return {"seed": seed, "method": "fit" if affordable else "fitfast", "rss": rss}


def against_pwlf(cache):
    kept = cache and cache.exists()
    answers = list(map(json.loads, cache.read_text().splitlines()) if kept else map(pwlf_answer, range(200)))
    if cache and not kept:
        cache.write_text("\n".join(map(json.dumps, answers)))
    for method in ("fit", "fitfast"):
        ratios = []
        for answer in (answer for answer in answers if answer["method"] == method):
            x, y, segments = large_problem(answer["seed"])
            ratios.append(fitkit.fit("piecewise", x, y, segments=segments).rss / answer["rss"] - 1)
        above, below = np.sum(np.array(ratios) > 1e-7), np.sum(np.array(ratios) < -1e-7)
        print(f"{len(ratios)} problems against pwlf {method}: RSS above on {above}, below on {below}")


def effort(_):
    """The same search, twenty times as long, on problems that played no part in tuning it."""
    behind, proven = [], 0
    for seed in range(1000, 1200):
        x, y, segments = large_problem(seed)
        usual = fitkit.fit("piecewise", x, y, segments=segments)
        longer = fitkit.fit(
            "piecewise", x, y, segments=segments, solver={"name": "breakpoint_search", "effort": 20}
        )
        proven += usual.details["optimality"] == "proven"
        if usual.rss > longer.rss * (1 + 1e-7):
            behind.append((usual.rss / longer.rss - 1) * usual.dof)
    print(
        f"200 problems, {proven} proven: effort 20 finds a lower RSS on {len(behind)}, by chi-square",
        np.round(behind, 2),
    )


def counts(_):
    def report(label, segments, make, runs=300):
        rng = np.random.default_rng(list(label.encode()))
        found = [fitkit.fit("piecewise", *make(rng)).details for _ in range(runs)]
        right = np.mean([details["segments"] == segments for details in found])
        correlated = np.mean(["noise" in details for details in found])
        print(f"{label}: right count {right:.1%}, correlated noise preferred {correlated:.1%} ({runs} runs)")

    for n in (12, 20, 50, 200, 2000):
        report(f"a line of {n} points", 1, lambda rng, n=n: straight_series(rng, n))
    for segments, each in ((2, 15), (3, 15), (5, 15), (8, 15), (3, 100)):
        report(
            f"{segments} segments of {each} points",
            segments,
            lambda rng, k=segments, m=each: clear_kinks(rng, k, m),
        )
    for segments, each in ((5, 15), (7, 15)):
        report(
            f"{segments} segments of {each} points, errors for known breakpoints",
            segments,
            lambda rng, k=segments, m=each: clear_kinks(rng, k, m, known=True),
        )
    for n in (20, 30, 50, 100, 500):
        label, runs = f"a line of {n} points, correlation 0.5", 2000 if n == 20 else 300
        report(label, 1, lambda rng, n=n: straight_series(rng, n, 0.5), runs)


STUDIES = {"brute_force": brute_force, "effort": effort, "pwlf": against_pwlf, "counts": counts}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="|".join(STUDIES))
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", fitkit.FitWarning)
    for name in arguments.studies or STUDIES:
        STUDIES[name](arguments.cache)
