"""How often default 95% intervals and bands hold the truth, for each kind of measured error.

    python -m tests.benchmarks.study_errors [RUNS [KIND ...]]

A decay of 40 points, fitted from the true values. The bands are checked at three x.
"""

import sys
import warnings

import numpy as np

import fitkit

X, AT = np.linspace(0, 6, 40), np.array([0.5, 2.0, 5.0])
TRUTH = {"a": 5.0, "k": 0.7, "c": 1.0}
COVARIANCE = 0.1**2 * (0.7 * 0.5 ** abs(X[:, None] - X) + 0.3 * np.eye(40))


def decay(x):
    return 5 * np.exp(-0.7 * x) + 1


def response(x):
    return 5 / (1 + 0.7j * x) + 1


def sigma_x(random, y):
    return {"x": random.normal(X, 0.05), "y": y, "sigma": 0.1, "sigma_x": 0.05}


def covariance(random, y):
    return {
        "y": random.multivariate_normal(decay(X), COVARIANCE, method="cholesky"),
        "covariance": COVARIANCE,
    }


def censored(random, y):
    """About a third of the points."""
    return {"y": np.maximum(y, 1.3), "censored": -1 * (y < 1.3)}


def complex_y(random, y):
    return {"model": "a/(1 + 1j*k*x) + c", "y": response(X) + random.normal(0, 0.1, (40, 2)) @ [1, 1j]}


def prior(random, y):
    return {"y": y, "params": TRUTH | {"k": {"prior": {"mean": random.normal(0.7, 0.015), "sd": 0.015}}}}


def tie(random, y):
    return {"y": y, "params": TRUTH | {"c": {"equals": "a/5"}}}


def coverage(kind, runs):
    curve = response if kind is complex_y else decay
    hits = []
    for seed in range(runs):
        random = np.random.default_rng(seed)
        given = kind(random, random.normal(decay(X), 0.1))
        fit = fitkit.fit(**{"model": "a*exp(-k*x) + c", "x": X, "params": TRUTH} | given)
        held = [low <= TRUTH[name] <= high for name, (low, high) in fit.interval().items()]
        low, truth, high = (
            np.ascontiguousarray(one).view(float) for one in (fit.band(AT)[0], curve(AT), fit.band(AT)[1])
        )
        hits.append([*held, *(low <= truth) & (truth <= high)])
    return 100 * np.mean(hits, axis=0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for kind in (sigma_x, covariance, censored, complex_y, prior, tie):
        if kind.__name__ in sys.argv[2:] or len(sys.argv) < 3:
            found = coverage(kind, int(sys.argv[1]) if len(sys.argv) > 1 else 2000).round(1)
            print(f"{kind.__name__:12} intervals {found[:3]}, bands {found[3:]}", flush=True)
