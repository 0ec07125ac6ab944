"""Linear models. fitkit also copies the data, checks the minimum and gives standard errors."""

import numpy as np
import scipy.linalg
import scipy.optimize
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import fitkit
from tests.benchmarks.harness import Job


def ours(model, x, y, truth, **options):
    def job():
        fit = fitkit.fit(model, x, y, **options)
        assert min(fit.stderr.values()) > 0
        return distance(list(fit.params.values()), truth)

    return job


def distance(values, truth):
    return np.abs(np.subtract(values, truth)).max()


def planes(count, columns, target):
    rng = np.random.default_rng(count)
    x, truth = rng.normal(size=(count, columns)), rng.normal(size=columns + 1)
    design = np.column_stack([np.ones(count), x])
    y = design @ truth + rng.normal(size=count)

    def by_scikit_learn():
        fitted = LinearRegression().fit(x, y)
        return distance([fitted.intercept_, *fitted.coef_], truth)

    peers = {
        "numpy lstsq": lambda: distance(np.linalg.lstsq(design, y)[0], truth),
        "SciPy gelsy": lambda: distance(scipy.linalg.lstsq(design, y, lapack_driver="gelsy")[0], truth),
        "scikit-learn": by_scikit_learn,
    }
    yield Job(f"linear, {count:,} x {columns}", ours("linear", x, y, truth), peers, target)
    if count > 100_000:
        return

    def by_statsmodels():
        fitted = sm.OLS(y, design).fit()
        assert fitted.bse.min() > 0
        return distance(fitted.params, truth)

    name = f"linear, {count:,} x {columns}, against a peer that gives errors"
    yield Job(name, ours("linear", x, y, truth), {"statsmodels OLS": by_statsmodels})
    for loss, peer in (("huber", lambda: sm.RLM(y, design)), ("absolute", lambda: sm.QuantReg(y, design))):
        peers = {"statsmodels": lambda peer=peer: distance(peer().fit().params, truth)}
        yield Job(
            f"linear, {count:,} x {columns}, {loss} loss", ours("linear", x, y, truth, loss=loss), peers
        )


def polynomials(count):
    rng = np.random.default_rng(count)
    x, truth = rng.uniform(-1, 2, count), rng.normal(size=6)
    y = np.polyval(truth[::-1], x) + rng.normal(size=count)
    peers = {"numpy polyfit": lambda: distance(np.polyfit(x, y, 5)[::-1], truth)}
    yield Job(f"polynomial of degree 5, {count:,} points", ours("polynomial", x, y, truth, degree=5), peers)
    if count > 1000:
        return

    def by_statsmodels():
        fitted = sm.OLS(y, np.vander(x, 6, increasing=True)).fit()
        assert fitted.bse.min() > 0
        return distance(fitted.params, truth)

    name = f"polynomial of degree 5, {count:,} points, against a peer that gives errors"
    yield Job(name, ours("polynomial", x, y, truth, degree=5), {"statsmodels OLS": by_statsmodels}, 1)


def non_negative(columns):
    rng = np.random.default_rng(columns)
    x = rng.normal(size=(500, columns))
    y = x @ np.maximum(rng.normal(size=columns), 0) + rng.normal(size=500)
    design = np.column_stack([np.ones(500), x])

    def with_intervals():
        fit = fitkit.fit("linear", x, y, params={"*": {"min": 0}})
        assert fit.interval()
        return fit.rss

    def bootstrap():
        for rows in rng.integers(500, size=(20, 500)):
            scipy.optimize.nnls(design[rows], y[rows])
        return scipy.optimize.nnls(design, y)[1] ** 2

    name = f"non-negative linear, 500 x {columns}, with intervals"
    return Job(name, with_intervals, {"SciPy nnls, 1,000 resamples": bootstrap}, peer_share=0.021)


def jobs():
    yield from map(non_negative, (20, 50, 100))
    for count, columns, target in ((100, 3, 2), (150, 4, 2), (20_000, 10, 2), (1_000_000, 20, 3)):
        yield from planes(count, columns, target)
    for count in (150, 100_000, 1_000_000):
        yield from polynomials(count)
