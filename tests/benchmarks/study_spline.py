"""The spline beside mgcv, which R must have; its bands and its score. Usage: study_spline [RUNS]"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

import fitkit
from tests.benchmarks.study_sizes import COUNTS, EXTRA_SCATTER, NOISES, draw

POINTS = 200
GU_WAHBA = {
    "f0": lambda x: 2 * np.sin(np.pi * x),
    "f1": lambda x: np.exp(2 * x),
    "f2": lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
    "f3": lambda x: 0 * x,
}
MGCV = """
suppressMessages(library(mgcv))
rows <- read.csv(commandArgs(TRUE)[1])
cat(mean(sapply(split(rows, rows$run), function(one)
  mean((fitted(gam(y ~ s(x, k = 20), data = one, method = "REML")) - one$truth)^2))))
"""


def mgcv_error(runs):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "runs.csv"
        rows = np.vstack([np.column_stack([np.full(POINTS, run), *one]) for run, one in enumerate(runs)])
        np.savetxt(path, rows, delimiter=",", header="run,x,truth,y", comments="")
        printed = subprocess.run(["Rscript", "-e", MGCV, path], check=True, capture_output=True, text=True)
    return float(printed.stdout)


def measured(runs, **options):
    """The mean squared error, the band's coverage along x, and the median effective parameters."""
    found = []
    for x, truth, y in runs:
        fit = fitkit.fit("spline", x, y, **options)
        low, high = fit.band(x)
        found.append(
            [
                np.mean((fit.predict(x) - truth) ** 2),
                np.mean((low <= truth) & (truth <= high)),
                fit.n - fit.dof,
            ]
        )
    error, coverage, _ = np.mean(found, axis=0)
    return (
        f"error {error:.4g}, coverage {coverage:.1%}, effective parameters {np.median(found, axis=0)[2]:.1f}"
    )


def drawn(function, noise, count):
    random = np.random.default_rng(0)
    places = np.sort(random.random((count, POINTS)))
    return [(x, function(x), noise(function(x), x, random)) for x in places]


def normal(deviation):
    return lambda truth, x, random: random.normal(truth, deviation)


def correlated(truth, x, random):
    return truth + lfilter([0.8], [1, -0.6], random.standard_normal(POINTS + 50))[50:]


def is_nearly_straight(noise, seed):
    x, y, further = draw("peak", noise, 0, POINTS, seed)
    return fitkit.fit("spline", x, y, **further).details["effective_parameters"] < 5


def follows_bump(noise, seed):
    """To half its height, which is five times the noise."""
    x, y, further = draw("peak", noise, 5, POINTS, seed)
    curve = fitkit.fit("spline", x, y, **further).predict(x)
    deviation = np.hypot(EXTRA_SCATTER * COUNTS, COUNTS**0.5) if further else 1.0
    return curve.max() - np.median(curve) > 2.5 * deviation


def main(count):
    for name, function in GU_WAHBA.items():
        for deviation in (0.5, 2.0):
            runs = drawn(function, normal(deviation), count)
            peer = f"mgcv's error {mgcv_error(runs):.4g}"
            print(f"{name}, noise {deviation}: {measured(runs)}; {peer}", flush=True)
    bumps = GU_WAHBA["f2"]
    for name, noise in {
        "correlated": correlated,
        "growing": lambda f, x, random: random.normal(f, 0.1 + 0.2 * f),
    }.items():
        runs = drawn(bumps, noise, count)
        print(f"f2, {name}: {measured(runs)}; with noise: normal, {measured(runs, noise='normal')}")
    counts = drawn(lambda x: np.exp(bumps(x) / 4), lambda f, x, random: random.poisson(f), count)
    print("f2, Poisson:", measured(counts, noise="poisson"))
    outcomes = drawn(lambda x: expit(bumps(x) / 2 - 2), lambda f, x, random: random.binomial(1, f), count)
    print("f2, 0 or 1:", measured(outcomes, noise="binomial"))
    heavy = drawn(bumps, lambda f, x, random: f + random.standard_t(2, POINTS), count)
    print("f2, Student's t on 2 dof, huber:", measured(heavy, loss="huber"))
    for formula, truth in {"linear": lambda x: 3 * x, "a*exp(b*x)": GU_WAHBA["f1"]}.items():
        gaps = [
            fitkit.fit(formula, x, y).aicc - fitkit.fit("spline", x, y).aicc
            for x, _, y in drawn(truth, normal(0.5), count)
        ]
        print(f"The spline beats the true {formula} by 4 in AICc: {np.mean(np.greater(gaps, 4)):.1%}")
    for noise in NOISES:
        straight, followed = (
            np.mean([test(noise, seed) for seed in range(count)])
            for test in (is_nearly_straight, follows_bump)
        )
        print(f"{noise} noise: alone, nearly a line in {straight:.1%}; a bump is followed in {followed:.1%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", fitkit.FitWarning)
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
