"""How well fitkit chooses with no model: python -m tests.benchmarks.study_contest STUDY [ARGUMENTS]."""

import json
import subprocess
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import fitkit
from tests.benchmarks import study_discover
from tests.benchmarks.laws import LAWS

NIST = Path(__file__).parents[3] / "shared/data/nist"
NOISES = {
    "even": lambda rng, n: rng.normal(size=n),
    "growing": lambda rng, n: rng.normal(size=n) * np.linspace(0.3, 1.7, n),
    "correlated": lambda rng, n: lfilter([0.8], [1, -0.6], rng.normal(size=n + 20))[20:],
}
TABLES = {
    "nile": ("year", "volume"),
    "stackloss": ("AIRFLOW", "STACKLOSS"),
    "copper": ("TIME", "WORLDCONSUMPTION"),
    "macrodata": ("realdpi", "realcons"),
    "statecrime": ("poverty", "murder"),
    "elnino": ("YEAR", "JAN"),
    "cancer": ("population", "cancer"),
    "ccard": ("INCOME", "AVGEXP"),
    "grunfeld": ("value", "invest"),
    "strikes": ("iprod", "duration"),
}


def plain(runs="5"):
    """How often noise gives a constant, and a line that rises by 10 times the noise a line."""
    rng = np.random.default_rng(0)
    for name, noise in NOISES.items():
        for n in (10, 30, 100, 1000):
            x, shares = np.linspace(1, 10, n), []
            for rise, truth in ((0, "constant"), (10, "linear")):
                ys = (5 + np.linspace(0, rise, n) + noise(rng, n) for _ in range(int(runs)))
                labels = Counter(fitkit.fit("auto", x, y).label for y in ys)
                shares.append(f"{truth} {labels.pop(truth, 0)}/{runs} {dict(labels) or ''}")
            print(name, n, *shares, flush=True)


def nist(folds="4"):
    """The held-out RMS error over that of NIST's own model. The ends of x are never held out."""
    for case in json.loads((NIST / "nonlinear.json").read_text()):
        if case["origin"] != "observed" or case["response"] != "y":
            continue
        x, y = np.loadtxt(NIST / case["file"], delimiter=",", skiprows=1).T
        numbers = np.argsort(np.argsort(x, kind="stable")) % 4
        numbers[(x == x.min()) | (x == x.max())] = -1
        starts, errors, labels = dict(zip(case["parameters"], case["certified_values"])), np.zeros(2), []
        for out in (numbers == fold for fold in range(int(folds))):
            own = fitkit.fit(case["formula"], x[~out], y[~out], "levenberg_marquardt", params=starts)
            chosen = fitkit.fit("auto", x[~out], y[~out])
            errors += [np.sum((fit.predict(x[out]) - y[out]) ** 2) for fit in (chosen, own)]
            labels.append(chosen.label)
        print(case["name"], len(y), f"{np.sqrt(errors[0] / errors[1]):.2f}", labels, flush=True)


def laws(*seeds):
    """Of the laws in one predictor that `discover` recovers, those that `auto` recovers too."""
    counts, seconds = np.zeros(2, int), []
    for law, seed in ((law, int(seed)) for seed in seeds or "0" for law in LAWS if len(law.ranges) == 1):
        x, y, is_relative = study_discover.measured(law, seed)
        if study_discover.is_recovered(law, x, y, is_relative, fitkit.fit("discover", x, y).predict):
            began, fit = time.process_time(), fitkit.fit("auto", x, y)
            seconds.append(time.process_time() - began)
            counts += [is_found := study_discover.is_recovered(law, x, y, is_relative, fit.predict), 1]
            if not is_found:
                print(f"{law.name}: {fit.label} for {law.formula}", flush=True)
    print(f"{counts[0]} of {counts[1]}, in a median of {np.median(seconds):.2f} s")


def named(runs="3"):
    """How often a named curve is given its name, at 1% and 5% of its range as noise."""
    x, doses = np.linspace(0.2, 10, 60), np.repeat([0, 0.1, 0.3, 1, 3, 10, 30, 100], 4)
    truths = {
        "exponential_decay": (x, 9 * np.exp(-x / 2.5) + 2),
        "michaelis_menten": (x, 5 * x / (1.5 + x)),
        "logistic": (x, 7 / (1 + np.exp(4 - x))),
        "gompertz": (x, 7 * np.exp(-5 * np.exp(-0.5 * x))),
        "power_law": (x, 2 * x**0.65),
        "gaussian": (x, 4 * np.exp(-((x - 4) ** 2) / 3)),
        "sine": (x, 3 + np.sin(1.3 * x + 1)),
        "polynomial": (x, 5 + 3 * x - 0.4 * x * x),
        "dose_response": (doses, 10 + 90 / (1 + (doses / 4) ** 1.8)),
    }
    for name, (at, exact) in truths.items():
        for share in (0.01, 0.05):
            noises = np.random.default_rng(0).normal(0, share * np.ptp(exact), (int(runs), len(at)))
            labels = [fitkit.fit("auto", at, exact + noise).label for noise in noises]
            print(name, share, dict(Counter(labels)), flush=True)


GAM = """
library(mgcv); d <- read.csv(file("stdin")); k <- min(10, length(unique(d$x)) - 2)
for (fold in unique(d$fold[d$fold >= 0])) d$gam[d$fold == fold] <-
    predict(gam(y ~ s(x, k = k), data = d[d$fold != fold, ], method = "REML"), d[d$fold == fold, ])
cat(sum((d$gam - d$y)[d$fold >= 0]^2))
"""


def held_out(*files):
    """The 5-fold RMS error over that of mgcv's gam, for CSV files of x and y. It needs Rscript."""
    ratios = []
    for file in files:
        x, y = np.loadtxt(file, delimiter=",", skiprows=1).T
        folds = np.random.default_rng(0).permutation(len(x)) % 5
        table = "x,y,fold,gam\n" + "".join(f"{a},{b},{fold},0\n" for a, b, fold in zip(x, y, folds))
        done = subprocess.run(["Rscript", "-e", GAM], input=table, capture_output=True, text=True, check=True)
        fits = [fitkit.fit("auto", x[folds != fold], y[folds != fold]) for fold in range(5)]
        own = sum(np.sum((fit.predict(x[folds == at]) - y[folds == at]) ** 2) for at, fit in enumerate(fits))
        ratios.append(np.sqrt(own / float(done.stdout)))
        labels = dict(Counter(fit.label[:30] for fit in fits))
        print(Path(file).stem, len(x), f"{ratios[-1]:.2f}", labels, flush=True)
    print(f"median {np.median(ratios):.2f}, worst {max(ratios):.2f}")


def tables(picture="tables.png"):
    """A picture of what is chosen for ten of statsmodels' tables."""
    from matplotlib.figure import Figure
    from statsmodels import datasets

    figure = Figure((18, 7), layout="constrained")
    for axes, (name, columns) in zip(figure.subplots(2, 5).flat, TABLES.items()):
        x, y = getattr(datasets, name).load_pandas().data[list(columns)].dropna().to_numpy(float).T
        fit, grid = fitkit.fit("auto", x, y), np.linspace(x.min(), x.max(), 500)
        axes.plot(x, y, ".", grid, fit.predict(grid))
        axes.set_title(f"{name}: {fit.label[:40]}, {fit.model.options.noise}", size=10)
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    warnings.simplefilter("ignore", fitkit.FitWarning)
    {one.__name__: one for one in (plain, nist, laws, named, held_out, tables)}[sys.argv[1]](*sys.argv[2:])
