"""How often a system is fitted with no start as well as from the truth. Arguments: runs, first seed.

Each parameter is within a factor of 1.5 of the textbook's, and the noise is 3% of each response's range.
No sigma is given. The judge is Levenberg-Marquardt from the truth, under the weights that the fit chose.
"""

import sys
import time
import warnings

import numpy as np

import fitkit
from tests.ode.systems import SYSTEMS


def is_found(system, seed):
    truth, y, _ = system.sample(seed)
    began = time.process_time()
    fit = fitkit.fit(system.model, system.times, y)
    seconds = time.process_time() - began
    sigma = fit.details.get("response_sigma", 1.0)
    judge = fitkit.fit(system.model, system.times, y, "levenberg_marquardt", sigma, params=truth)
    return fit.status == "converged" and fit.rss <= judge.rss * (1 + 1e-4), seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore", fitkit.FitWarning)
    runs, first = (int(sys.argv[at]) if len(sys.argv) > at else usual for at, usual in ((1, 20), (2, 0)))
    for name, system in SYSTEMS.items():
        found, seconds = zip(*(is_found(system, seed) for seed in range(first, first + runs)))
        missed = [first + at for at, one in enumerate(found) if not one]
        print(
            f"{name:28} {sum(found)}/{runs}  median {np.median(seconds):.2f} s, most {max(seconds):.2f} s",
            *missed,
        )
