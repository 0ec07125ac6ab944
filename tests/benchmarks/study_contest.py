"""How well fitkit chooses with no model: python -m tests.benchmarks.study_contest STUDY [RUNS or PICTURE]."""

import json
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import fitkit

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
    {"plain": plain, "nist": nist, "tables": tables}[sys.argv[1]](*sys.argv[2:])
