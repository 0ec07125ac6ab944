"""A sum of terms as a formula in its tabulated terms, so that a robust fit of it runs in compiled code."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from fitkit.plugin import FormulaCurve, LinearCurve, Problem

_MOST_TERMS = 40
_MOST_ENTRIES = 4_000_000


def tabulated(problem: Problem) -> Problem:
    """A problem with the same residuals at the same values, and a program; else the problem itself."""
    curve, data = problem.curve, problem.data
    count = len(curve.names)
    if problem.kind not in ("generalised", "reweighted", "absolute") or not isinstance(curve, LinearCurve):
        return problem
    if problem.extension or problem.links_points or count > _MOST_TERMS or count * data.n > _MOST_ENTRIES:
        return problem
    terms = np.ascontiguousarray(curve.design(data.x), dtype=np.float64)
    return Problem(_sum_of(count), replace(data, x=terms), problem.layout, problem.objective)


@lru_cache(maxsize=_MOST_TERMS)
def _sum_of(count: int) -> FormulaCurve:
    text = " + ".join(f"value{index}*term{index}" for index in range(count))
    return FormulaCurve(text, [f"term{index}" for index in range(count)])
