"""Coverage of a shared rate, and the size of `compare`: python -m tests.benchmarks.study_groups [RUNS]."""

import sys
import warnings

import numpy as np
from scipy.signal import lfilter

import fitkit

X, RATE, SIZES = np.linspace(0, 5, 20), 0.7, np.linspace(2, 4, 6)[:, None]
TRUTH = SIZES * np.exp(-RATE * X)
START = {"a": 3, "k": 1}
NOISES = {
    "plain": lambda draws: 0.05 * draws,
    "unequal curves": lambda draws: np.geomspace(0.01, 0.3, 6)[:, None] * draws,
    "growing": lambda draws: 0.06 * TRUTH * draws,
    "correlated": lambda draws: 0.04 * lfilter([1], [1, -0.6], draws),
}


def trial(noise, generator):
    """Whether the intervals of k and of the last a hold the truth, and whether sharing k is rejected."""
    y = TRUTH + NOISES[noise](generator.normal(size=TRUTH.shape))
    shared, apart = (
        fitkit.fit_many("a*exp(-k*x)", X, y, params=START, shared=names, threads=1) for names in ("k", ())
    )
    limits = shared[-1].interval()
    covered = [
        limits[name][0] < truth < limits[name][1] for name, truth in (("k", RATE), ("a", SIZES[-1, 0]))
    ]
    return *covered, fitkit.compare(shared, apart).p_value < 0.05, "intervals_allow_for" in shared[0].details


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    print("noise: coverage of k, of a; compare rejects; differs from the textbook (%)")
    for name in NOISES:
        generator = np.random.default_rng(0)
        print(
            name, (100 * np.mean([trial(name, generator) for _ in range(runs)], axis=0)).round(1), flush=True
        )
