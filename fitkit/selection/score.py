"""The one score by which a size, a formula or a model is chosen."""

from math import inf, log
from typing import NamedTuple

from fitkit.core.curve import Curve
from fitkit.core.problem import Problem

_LEAST_PENALTY = 3.5
"""Of a parameter under BIC, whose own is too low for fewer than 33 points."""
# The best of many places gains more from noise than an ordinary parameter does, and more still with a jump.
_KINK, _JUMP = 6.0, 10.0
_FURTHER_KINK = 8.0
"""What noise offers a further kink hardly grows with n, and kinks that bend one way hide each other."""


class Score(NamedTuple):
    """The lowest `value` wins."""

    deviance: float
    """-2 log likelihood, less what all rivals have in common."""
    parameters: float
    """The curve's degrees of freedom."""
    n: int
    """The points; or the distinct places, if replicates share their error."""
    search_penalty: float = 0.0
    noise_penalty: float = 0.0
    """For the values that the noise has beyond its size."""

    def value(self, criterion: str = "bic") -> float:
        n, count = self.n, self.parameters
        if criterion == "bic":
            # Bartlett's correction: with an estimated variance, noise gives the jth value n/(n - j - 1/2).
            worth = n * log(max(n - 1, 1) / max(n - 1 - count, 0.25))
            penalty = worth * max(log(n), _LEAST_PENALTY)
        else:
            penalty = textbook_penalty(criterion, count + 1, n)
        return self.deviance + penalty + self.search_penalty + self.noise_penalty


def textbook_penalty(criterion: str, count: float, n: int) -> float:
    """What `aic`, `aicc` or `bic` adds to the deviance for `count` parameters."""
    if criterion == "bic":
        return count * log(n)
    if criterion == "aic":
        return 2 * count
    return 2 * count * n / (n - count - 1) if n > count + 1 else inf


def search_penalty(curve: Curve, criterion: str, n: int) -> float:
    """What a search costs beyond its parameters: its form's description, and as much again for a position."""
    ordinary = log(n) if criterion == "bic" else 2.0
    position = max(ordinary, (_KINK if curve.continuous else _JUMP) - ordinary)
    return curve.searched * position + curve.description_cost


def size_penalty(curve: Curve, criterion: str, n: int) -> float:
    """The `search_penalty` of one of a model's sizes."""
    further = max(curve.searched - 1, 0) if curve.continuous and criterion == "bic" else 0
    return search_penalty(curve, criterion, n) - further * max(2 * log(n) - _FURTHER_KINK, 0.0)


def score_of(problem: Problem, cost: float) -> Score:
    """For independent, even noise. By it a search can tell which sizes deserve its effort."""
    curve, objective, n = problem.curve, problem.objective, problem.data.n
    deviance = n * log(max(cost / n, 1e-300))
    if objective.scale_is_known(problem.data):
        deviance = min(cost, deviance + n + log(n)) if cost > n and objective.is_open else cost
    return Score(deviance, len(problem.free) + curve.hidden_parameters, n, size_penalty(curve, "bic", n))
