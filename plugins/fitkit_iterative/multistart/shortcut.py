"""A start's own minimum, where it is so clearly the best that a search would only confirm it."""

from functools import lru_cache

from fitkit.formula import Node, evaluate
from fitkit.plugin import FormulaCurve, Problem, Solution, is_beyond_doubt, shaping_values
from fitkit_iterative.levenberg_marquardt import LevenbergMarquardt
from fitkit_iterative.multistart.flaws import hazards_of

_LOCAL = LevenbergMarquardt()


def settled_from_start(problem: Problem) -> Solution | None:
    curve, layout = problem.curve, problem.layout
    shaping = shaping_values(problem) if layout.all_started and problem.objective.is_plain else None
    # With two nonlinear parameters, about one wild start in a thousand passes the test at a worse minimum.
    if shaping is None or len(shaping) > 1 or not isinstance(curve, FormulaCurve):
        return None
    values = _LOCAL.solve(problem).values
    every = problem.expand(values)
    ended, began = every.tolist(), layout.given.tolist()
    if any(ended[index] * began[index] <= 0 for index in shaping):  # the search keeps a start's signs
        return None
    if layout.bounded and not ((problem.lower < values) & (values < problem.upper)).all():
        return None
    if divisors := _divisors(curve, *shaping):
        found = evaluate(divisors, curve.variables(problem.data.x, every))
        if any(divisor.min() < 0 < divisor.max() for divisor in found):  # a pole among the points
            return None
    if not is_beyond_doubt(problem, values):
        return None
    return Solution(values, details={"search": {"starts": 1, "times_found": 1}})


@lru_cache(maxsize=256)
def _divisors(curve: FormulaCurve, *shaping: int) -> tuple[Node, ...]:
    names = tuple(curve.names[index] for index in shaping)
    return hazards_of(curve.formula.root, (), names, tuple(curve.predictors)).divisors
