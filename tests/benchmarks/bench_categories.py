"""Linear models with categories, from a data frame of labels to standard errors."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import fitkit
from tests.benchmarks.harness import Job


def sites(count, levels, terms, target, skew=0.0, loss="squared"):
    rng = np.random.default_rng(levels)
    shares = np.arange(1, levels + 1) ** -skew
    at, x = rng.choice(levels, count, p=shares / shares.sum()), rng.normal(size=count)
    labels = np.array([f"site {level}" for level in range(levels)])[at]
    frame = pd.DataFrame({"x": x, "site": labels, "y": x + np.sin(at) + rng.normal(size=count)})

    def ours():
        fit = fitkit.fit("linear", frame[["x", "site"]], frame.y, terms=terms, loss=loss)
        assert min(fit.stderr.values()) > 0
        return fit.rss

    def by_statsmodels():
        fitted = (smf.rlm if loss == "huber" else smf.ols)("y ~ " + " + ".join(terms), frame).fit()
        assert fitted.bse.min() > 0
        return fitted.resid @ fitted.resid

    name = f"linear, {count:,} rows, {' + '.join(terms)}, {levels} {'uneven ' * bool(skew)}levels"
    return Job(name + ", Huber loss" * (loss == "huber"), ours, {"statsmodels": by_statsmodels}, target)


def jobs():
    yield sites(200_000, 500, ["x", "site"], 10)
    yield sites(50_000, 100, ["x", "site", "site*x"], 2, skew=1.0)
    yield sites(200, 4, ["x", "site"], 2)
    yield sites(10_000, 300, ["x", "site"], 2, loss="huber")
