"""Curves with shared and own parameters, with a profile interval for the shared one."""

import lmfit
import numpy as np

import fitkit
from tests.benchmarks.bench_formulas import FORMULA, START, decay, sample
from tests.benchmarks.harness import Job

GROUPS = 500


def jobs():
    x, groups = sample(20, GROUPS, rate=1.3)

    def by_lmfit():
        """The fit alone, which takes minutes; its profile would take some twenty more fits."""
        params = lmfit.create_params(
            k=1.0, **{f"{name}{at}": START[name] for at in range(GROUPS) for name in "ac"}
        )

        def residuals(params):
            values = np.array(list(params.valuesdict().values()))
            return (decay(x, values[1::2, None], values[0], values[2::2, None]) - groups).ravel()

        return lmfit.minimize(residuals, params).chisqr

    def shared():
        fits = fitkit.fit_many(FORMULA, x, groups, shared="k", threads=1)
        assert np.isfinite(fits[0].interval(method="profile")["k"]).all()
        return fits.rss.sum()

    def indexed():
        table = {"x": np.tile(x, GROUPS), "group": np.repeat(np.arange(GROUPS), len(x))}
        return fitkit.fit("a[group]*exp(-k*x) + c[group]", table, groups.ravel()).rss

    yield Job("500 groups, shared=, no start, with a profile", shared, {"lmfit, no profile": by_lmfit}, 50)
    yield Job("500 groups, a[group] in a formula, no start", indexed, {"lmfit": by_lmfit})
