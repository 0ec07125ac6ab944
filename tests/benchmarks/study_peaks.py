"""How often `peaks` finds the right count, with no shape given:

python -m tests.benchmarks.study_peaks [RUNS]
"""

import sys
import time
import warnings

import fitkit
from tests.peaks.spectra import SHAPES, spectrum


def study(title, runs, count_of, noise):
    started, misses = time.process_time(), []
    for seed in range(runs):
        count, shape, sign = count_of(seed), SHAPES[seed % 4], -1 if seed % 5 == 4 else 1
        x, y, _ = spectrum(seed, count, shape, noise=noise)
        fit = fitkit.fit("peaks", x, sign * y)
        if fit.details["count"] != count or fit.status != "converged":
            misses.append((seed, shape, count, fit.details["count"], fit.status))
    seconds = (time.process_time() - started) / runs
    print(
        f"{title}, {noise} noise: {runs - len(misses)} of {runs} right, {seconds:.2f} s each",
        misses,
        flush=True,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", fitkit.FitWarning)
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 120
    for noise in ("even", "growing", "correlated"):
        share = runs if noise == "even" else runs // 3
        study("1 to 30 peaks", share, lambda seed: 1 + (7 * seed + seed // 30) % 30, noise)
        study("no peak", runs, lambda seed: 0, noise)
