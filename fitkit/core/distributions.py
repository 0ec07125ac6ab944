"""Quantiles and tail probabilities. Infinite degrees of freedom stand for noise that is known."""

from functools import cache, lru_cache
from importlib import import_module
from math import inf, nan
from statistics import NormalDist
from typing import Any

NORMAL = NormalDist()


@cache
def special() -> Any:
    """`scipy.special`, which a plain fit must not wait for."""
    return import_module("scipy.special")


@lru_cache(maxsize=256)
def critical_value(level: float, dof: float) -> float:
    """The t that leaves `level` between -t and t."""
    if dof == inf:
        return -NORMAL.inv_cdf((1 - level) / 2)
    return -float(special().stdtrit(dof, (1 - level) / 2)) if dof > 0 else nan


def critical_values(level: float, dofs: Any) -> Any:
    """The same for an array of degrees of freedom."""
    return -special().stdtrit(dofs, (1 - level) / 2)


def beyond_t(t: Any, dof: Any) -> Any:
    """The two-sided p value of each t."""
    return 2 * special().stdtr(dof, -abs(t))


def beyond_f(ratio: float, terms: float, dof: float) -> float:
    """The p value of an F ratio."""
    if dof == inf:
        return float(special().chdtrc(terms, max(ratio, 0.0) * terms))
    return float(special().fdtrc(terms, dof, max(ratio, 0.0)))
