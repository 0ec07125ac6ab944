"""Logistic and Poisson regression. The error is the distance from the maximum, to five decimals."""

import numpy as np
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import fitkit
from tests.benchmarks.harness import Job


def regression(kind, count, columns, correlation):
    rng = np.random.default_rng(count)
    x = rng.normal(size=(count, columns)) * (1 - correlation) ** 0.5
    x += rng.normal(size=(count, 1)) * correlation**0.5
    heights = 0.3 + x @ rng.normal(size=columns) / columns**0.5
    is_logistic = kind == "logistic"
    y = 1.0 * (rng.random(count) < expit(heights) if is_logistic else rng.poisson(np.exp(heights)))
    peer = sm.Logit if is_logistic else sm.Poisson
    best = peer(y, sm.add_constant(x)).fit(disp=0, tol=1e-12).params

    def distance(values):
        return max(np.abs(values - best).max(), 1e-5)

    def ours():
        fit = fitkit.fit("linear", x, y, **({"noise": "binomial"} if is_logistic else {"exposure": 1}))
        assert min(fit.stderr.values()) > 0
        return distance(list(fit.params.values()))

    def by_statsmodels():
        fitted = peer(y, sm.add_constant(x)).fit(disp=0)
        assert fitted.bse.min() > 0
        return distance(fitted.params)

    def by_scikit_learn(solver):
        options = {"solver": solver, "tol": 1e-7, "max_iter": 1000}
        model = LogisticRegression(C=1e12, **options) if is_logistic else PoissonRegressor(alpha=0, **options)
        model.fit(x, y)
        return distance(np.append(model.intercept_, model.coef_))

    peers = {"statsmodels": by_statsmodels}
    peers |= {
        f"scikit-learn {name}": lambda name=name: by_scikit_learn(name)
        for name in ("lbfgs", "newton-cholesky")
    }
    return Job(f"{kind} regression, {count:,} x {columns}, correlation {correlation}", ours, peers)


def jobs():
    for kind in ("logistic", "Poisson"):
        for size in ((200, 3, 0.0), (200_000, 20, 0.0), (200_000, 20, 0.7)):
            yield regression(kind, *size)
