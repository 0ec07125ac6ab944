"""How often the early stop keeps a worse minimum, and how often it searches on from the right one.

    python -m tests.benchmarks.study_early_stop [COUNT [FIRST_SEED]]

The problems come in turn from the two studies of the search. A bad start is the truth with each position
anywhere in the data, and each other value up to five times too large or small.
"""

import sys
import warnings

import numpy as np

import fitkit
from fitkit.plugin.numerics import is_only_noise_left
from tests.benchmarks import study_search, study_unseen


def bad_start(problem, rng):
    low, high = problem.x.min(), problem.x.max()
    return {
        name: rng.uniform(low, high) if name[0] in "MNm" else value * 5 ** rng.uniform(-1, 1)
        for name, value in problem.truth.items()
    }


def descend(problem, start):
    """The fit from a start, and whether the default solver would stop there."""
    try:
        fit = fitkit.fit(problem.formula, problem.x, problem.y, params=start, solver="levenberg_marquardt")
    except fitkit.FitError:
        return None, False
    estimate = fit.estimate
    is_minimum = estimate.verdict.converged and estimate.verdict.null is None
    return fit, is_minimum and is_only_noise_left(estimate.problem, estimate.free_values)


def main(count=1000, first=0):
    warnings.simplefilter("ignore")
    astray = kept = stopped = 0
    for seed in range(first, first + count):
        problem = (study_search, study_unseen)[seed % 2].generate(seed)
        best, stops = descend(problem, problem.truth)
        stopped += stops
        fit, stops = descend(problem, bad_start(problem, np.random.default_rng(seed)))
        if fit is not None and (excess := (fit.rss / best.rss - 1) * best.dof) > 10:
            astray += 1
            kept += stops
            if stops:
                print(f"seed {seed}: kept a minimum worse by {excess:.3g}: {problem.formula}")
    print(f"of {count} bad starts, {astray} led to a minimum worse by 10, and {kept} of those were kept")
    print(f"of {count} starts at the truth, {stopped} needed no search")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
