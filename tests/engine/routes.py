"""One model of several curves, posed by each route, under each noise, loss, prior, tie and kind of point."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.signal import lfilter

import fitkit
from fitkit.lazy import FrozenDict

X = np.linspace(0.2, 6, 14)
LAGS = np.abs(np.subtract.outer(range(len(X)), range(len(X))))


class Case(NamedTuple):
    y: np.ndarray
    options: dict = FrozenDict()
    columns: dict = FrozenDict()
    """Each with a row for each curve."""
    params: dict = FrozenDict()


def cases(count=4):
    random = np.random.default_rng(count)
    mean = random.uniform(40, 90, (count, 1)) * np.exp(-0.6 * X) + 8
    draws = random.normal(size=mean.shape)
    y, sigma, spiked = mean + 2 * draws, np.full(mean.shape, 2.0), mean + 2 * random.standard_t(3, mean.shape)
    serial = lfilter([1], [1, -0.6], draws)
    censored = {"censored": -1.0 * (y < 11)}
    rate, sizes = {"k": {"prior": {"mean": 0.5, "sd": 0.02}}}, {"a": {"prior": {"mean": 60, "sd": 3}}}
    normal = {"noise": "normal"}
    return {
        "plain": Case(y, normal),
        "sigma": Case(y, normal, {"sigma": sigma}),
        "weights": Case(y, normal, {"weights": random.uniform(0.5, 2, mean.shape)}),
        **{loss: Case(spiked, normal | {"loss": loss}) for loss in ("absolute", "huber", "cauchy")},
        "poisson": Case(random.poisson(mean), {"noise": "poisson"}),
        "negative binomial": Case(
            random.negative_binomial(5, 5 / (5 + mean)), {"noise": "negative_binomial"}
        ),
        "proportional": Case(mean * (1 + 0.05 * draws), {"noise": "proportional"}),
        "ar1": Case(mean + 2 * serial, {"noise": "ar1"}),
        "ar1 huber": Case(mean + 2 * serial, {"noise": "ar1", "loss": "huber"}),
        "covariance": Case(mean + 2 * serial, {}, {"covariance": np.array([4 * 0.6**LAGS] * count)}),
        "censored": Case(np.maximum(y, 11), normal, censored),
        "censored sigma": Case(np.maximum(y, 11), {}, censored | {"sigma": sigma}),
        "sigma_x": Case(y, {}, {"sigma": sigma, "sigma_x": sigma / 30}),
        "shared prior": Case(y, normal, {}, rate),
        "own priors": Case(y, normal, {}, sizes),
        "priors sigma": Case(y, {}, {"sigma": sigma}, rate | sizes),
        "prior huber": Case(spiked, normal | {"loss": "huber"}, {}, rate),
        "prior censored": Case(np.maximum(y, 11), normal, censored, rate),
        "tie to shared": Case(y, normal, {}, {"c": {"equals": "13*k"}}),
        "tie to own": Case(y, normal, {}, {"c": {"equals": "a/8"}}),
        "tie absolute": Case(spiked, normal | {"loss": "absolute"}, {}, {"c": {"equals": "13*k"}}),
        "fixed": Case(y, normal, {}, {"c": {"fixed": 8}}),
        "bound": Case(y, normal, {}, {"k": {"max": 0.5}}),
    }


def _for_curve(params, suffix):
    """With the names that `a` and `c` have in one curve."""
    tied = {
        name: {"equals": one["equals"].replace("a", f"a{suffix}")}
        for name, one in params.items()
        if "equals" in one
    }
    return {name if name == "k" else f"{name}{suffix}": one for name, one in (params | tied).items()}


def shared(case):
    return fitkit.fit_many(
        "a*exp(-k*x) + c", X, case.y, shared="k", params=case.params, **case.options, **case.columns
    )


def grouped(case):
    labels = range(1, len(case.y) + 1)
    params = {name: one for label in labels for name, one in _for_curve(case.params, f"[{label}]").items()}
    columns = {
        role: block_diag(*one) if role == "covariance" else one.ravel() for role, one in case.columns.items()
    }
    table = {"x": np.tile(X, len(labels)), "curve": np.repeat(labels, len(X))}
    formula = "a[curve]*exp(-k*x) + c[curve]"
    return fitkit.fit(formula, table, case.y.ravel(), params=params, **case.options, **columns)


def in_parts(case):
    parts = {
        str(label): {
            "model": f"a{label}*exp(-k*x) + c{label}",
            "x": X,
            "y": y,
            "params": _for_curve(case.params, label),
        }
        | {role: one[label - 1] for role, one in case.columns.items()}
        for label, y in enumerate(case.y, 1)
    }
    return fitkit.fit_joint(parts, **case.options)


def as_responses(case):
    labels = range(1, len(case.y) + 1)
    return fitkit.fit(
        "ode",
        X,
        {f"y{label}": y for label, y in zip(labels, case.y)},
        equations={"A": "-k*A"},
        initial={"A": 1},
        observe={f"y{label}": f"a{label}*A + c{label}" for label in labels},
        params={name: one for label in labels for name, one in _for_curve(case.params, label).items()},
        **case.options,
        **{role: {f"y{label}": row for label, row in zip(labels, one)} for role, one in case.columns.items()},
    )


def by_name(figures):
    """Of a whole fit, in one order for every route."""
    plain = {name.replace("[", "").replace("]", ""): value for name, value in figures.items()}
    return np.array(
        [plain["k"], *(plain[f"{name}{at + 1}"] for name in "ac" for at in range(len(plain) // 2))]
    )


def of_views(fits, figures):
    each = list(map(figures, fits))
    return np.array([each[-1]["k"], *(one[name] for name in "ac" for one in each)])
