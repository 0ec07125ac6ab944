"""How often each chooser finds a feature of five times the noise, and nothing in noise alone.

python -m tests.benchmarks.study_sizes [RUNS [POINTS [MODEL...]]]
"""

import sys
import time
import warnings

import numpy as np
from scipy.signal import lfilter

import fitkit

NOISES = ("even", "growing", "correlated", "overdispersed", "heavy-tailed")
CORRELATION = 0.6
COUNTS, EXTRA_SCATTER = 10_000, 0.03

# Each has its model's options, the key of its size, that size without and with the feature, and the feature.
FEATURES = {
    "step": ({"name": "piecewise", "degree": 0}, "segments", (1, 2), lambda x, at: 1.0 * (x > at)),
    "kink": ({"name": "piecewise"}, "segments", (1, 2), lambda x, at: np.interp(x, [0, at, 1], [0, 1, 0])),
    "peak": ({"name": "peaks"}, "count", (0, 1), lambda x, at: 0.5 ** (4 * ((x - at) / 0.08) ** 2)),
    "leaf": ({"name": "linear_tree"}, "leaves", (1, 2), lambda x, at: 1.0 * (x > at)),
}


def draw(feature, noise, height, n, seed):
    """x, y and the further arguments. The noise has a variance of 1 on average."""
    random = np.random.default_rng([seed, n, NOISES.index(noise)])
    x, errors = np.linspace(0, 1, n), random.normal(size=n + 50)
    signal = height * FEATURES[feature][3](x, random.uniform(0.3, 0.7))
    if noise == "overdispersed":
        deviation = np.hypot(EXTRA_SCATTER * COUNTS, COUNTS**0.5)
        counts = random.poisson((COUNTS + deviation * signal) * (1 + EXTRA_SCATTER * errors[:n]))
        return x, counts, {"sigma": np.sqrt(counts)} if feature in ("step", "leaf") else {"noise": "poisson"}
    errors = {
        "even": errors[:n],
        "growing": errors[:n] * (0.2 + 1.45 * x),
        "correlated": lfilter([(1 - CORRELATION**2) ** 0.5], [1, -CORRELATION], errors)[-n:],
        "heavy-tailed": random.standard_t(3, n) / 3**0.5,
    }[noise]
    return x, 20 + signal + errors, {}


def size_of(feature, noise, height, n, seed):
    x, y, further = draw(feature, noise, height, n, seed)
    size = fitkit.fit(FEATURES[feature][0], x, y, **further).details[FEATURES[feature][1]]
    return size if isinstance(size, int) else len(size)


def main(runs=100, n=200, *features):
    warnings.simplefilter("ignore")
    print(f"Right in {runs} runs of {n} points: noise alone / with the feature (found at all)")
    for feature in features or FEATURES:
        none, one = FEATURES[feature][2]
        for noise in NOISES:
            began = time.process_time()
            without, found = (
                np.array([size_of(feature, noise, height, int(n), seed) for seed in range(int(runs))])
                for height in (0, 5)
            )
            seconds = (time.process_time() - began) / (2 * int(runs))
            right = f"{sum(without == none)} / {sum(found == one)} ({sum(found >= one)})"
            print(f"{feature:5} {noise:14} {right:18} {1000 * seconds:.0f} ms", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
