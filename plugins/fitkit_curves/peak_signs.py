"""Sums of peaks, where a peak and a dip that cancel can imitate any shape and so often fit best."""

import numpy as np

from fitkit.plugin import Array, Problem, Solution, Solver, default_for
from fitkit.plugin.numerics import is_only_noise_left

_CANCELLING = 0.05
"""The share of the weaker sign's area that the other may cancel."""
_DECISIVE = 10.0
"""The chi-square that overlapping peaks of both signs must gain if they leave only noise."""
_FAR_BETTER = 10.0
"""The factor by which they must lower the cost if they leave a pattern, when chi-square means little."""


class SignedMultistart(Solver):
    """multistart for sums of peaks. It returns a peak and a dip that overlap only if the data demand them."""

    name = "signed_multistart"
    handles_bounds = handles_absolute_loss = True
    is_local = False

    def solve(self, problem: Problem) -> Solution:
        heights, free = _named(problem, "_height"), _solve("nonlinear", problem)
        given, low, high = (
            part[heights] for part in (problem.layout.given, problem.layout.low, problem.layout.high)
        )
        signs = [
            sign
            for sign, end in ((1, high), (-1, low))
            if (sign * end > 0).all() and not (sign * given < 0).any()
        ]
        if not (heights and signs) or problem.is_linear or not _cancels(problem, free.values):
            return free
        alike = min((_of_one_sign(problem, sign) for sign in signs), key=lambda one: problem.cost(one.values))
        cost, other = problem.cost(free.values), problem.cost(alike.values)
        is_decisive = (other - cost) * (problem.data.n - len(problem.free)) > _DECISIVE * cost
        if other > _FAR_BETTER * cost or (is_decisive and is_only_noise_left(problem, free.values)):
            return free
        is_modest = np.abs(problem.expand(free.values)[heights]).max() < np.ptp(problem.data.y)
        return free if is_modest and not problem.check(alike).converged else alike


def _named(problem: Problem, ending: str) -> list[int]:
    return [at for at, name in enumerate(problem.curve.names) if name.endswith(ending)]


def _solve(kind: str, problem: Problem) -> Solution:
    solver = default_for(kind)
    assert solver is not None
    return solver.solve(problem)


def _of_one_sign(problem: Problem, sign: int) -> Solution:
    """The search keeps the centres among the data, lest a far peak's tail pass for a baseline."""
    heights, x = _named(problem, "_height"), problem.data.x[0]
    signed = _within(problem, heights, *sorted([0.0, sign * np.inf]))
    centres = [at for at in _named(problem, "_centre") if np.isnan(problem.layout.given[at])]
    confined = _within(signed, centres, x.min(), x.max())
    found = _solve("nonlinear", confined)
    problem.evaluations += confined.evaluations
    freed = _solve("refit", signed.replace(start=problem.expand(found.values)))
    return found._replace(values=freed.values) if problem.check(freed).converged else found


def _within(problem: Problem, places: list[int], least: float, most: float) -> Problem:
    layout = problem.layout
    low, high = layout.low.copy(), layout.high.copy()
    places = [at for at in places if low[at] < most and high[at] > least]
    low[places], high[places] = np.maximum(low[places], least), np.minimum(high[places], most)
    return problem.with_layout(layout.changed(low=low, high=high))


def _cancels(problem: Problem, values: Array) -> bool:
    curve = problem.curve
    with np.errstate(all="ignore"):
        parts = curve.components(problem.data.x, problem.expand(values))
    peaks = np.array([part for name, part in parts.items() if name not in curve.background], ndmin=2)
    up, down = np.maximum(peaks, 0).sum(axis=0), np.maximum(-peaks, 0).sum(axis=0)
    return bool(np.minimum(up, down).sum() > _CANCELLING * min(up.sum(), down.sum()))
