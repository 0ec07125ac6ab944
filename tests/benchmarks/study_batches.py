"""How often fit_many and a loop over fit end in a worse minimum than the other, with no starts.

python -m tests.benchmarks.study_batches [CURVES]
"""

import sys
import time
import warnings

import numpy as np

import fitkit
from fitkit.formula import parse

# Each formula, the ranges of its parameters in order of appearance, and the options.
MODELS = [
    ("a*exp(-k*x) + c", [(1, 5), (0.1, 3), (-1, 1)], {}),
    ("a*exp(-k*x) + b*exp(-m*x)", [(1, 5), (1, 4), (1, 5), (0.05, 0.5)], {}),
    ("a*exp(-k/x) + b + m*x", [(0.5, 3), (0.3, 3), (0.5, 2), (0.3, 2)], {}),
    ("b + (t - b)/(1 + (x/e)^h)", [(0, 20), (80, 110), (1, 6), (1, 4)], {}),
    ("a*exp(-((x - m)/s)^2) + c", [(1, 5), (1, 7), (0.6, 2), (0, 1)], {}),
    (
        "a*exp(-((x - m)/s)^2) + b*exp(-((x - n)/w)^2)",
        [(1, 5), (1, 4), (0.6, 1.2), (1, 5), (4, 7), (0.6, 1.2)],
        {},
    ),
    ("a*sin(w*x + p) + c", [(1, 3), (1, 2.5), (-3, 3), (0, 1)], {}),
    ("c + a*x + b*max(x - m, 0)", [(0, 1), (-2, -1), (2, 4), (2, 6)], {}),
    ("a*exp(-((x - m)/s)^2) + c", [(1, 5), (1, 7), (0.6, 2), (0, 1)], {"loss": "huber"}),
]


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def main(count):
    warnings.simplefilter("ignore")
    rng, totals = np.random.default_rng(0), np.zeros(5, dtype=int)
    print("points  worse by 0.01, 1 in the batch; in the loop  other form  speed-up")
    for model, ranges, options in MODELS:
        formula = parse(model)
        names = [name for name in formula.names if name != "x"]
        for x in (np.linspace(0.1, 8, 12), np.linspace(0.1, 8, 60)):
            truths = rng.uniform(*np.transpose(ranges), (count, len(names))).T[:, :, None]
            curves = formula.evaluate(dict(zip(names, truths), x=x))
            curves += 0.03 * np.ptp(curves, axis=1, keepdims=True) * rng.normal(size=curves.shape)
            fitkit.fit_many(model, x, curves[:10], **options)
            loop, slow = timed(lambda: [fitkit.fit(model, x, y, **options) for y in curves])  # noqa: B023
            fits, quick = timed(lambda: fitkit.fit_many(model, x, curves, threads=1, **options))  # noqa: B023
            # Under a robust loss the costs have different scales.
            behind = np.array([(one.rss / other.rss - 1) * other.dof for one, other in zip(fits, loop)])
            moved = [
                any(abs(one.params[name] - other.params[name]) > other.stderr[name] for name in names)
                for one, other in zip(fits, loop)
            ]
            row = [*((side * behind > limit).sum() for side in (1, -1) for limit in (0.01, 1))]
            row.append((moved & (np.abs(behind) < 1e-4)).sum())
            totals += row
            print(f"{len(x):3} {np.array(row)} {slow / quick:6.1f}  {model} {options or ''}", flush=True)
    print(f"of {2 * count * len(MODELS):,} curves: {totals}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
