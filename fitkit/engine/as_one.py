"""The fits of a batch as one Fit."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fitkit.arrays import Array
from fitkit.core.problem import Problem, Solution
from fitkit.data.parts import with_part_sigma
from fitkit.engine.fitted import Fit
from fitkit.engine.fitting import conclude
from fitkit.engine.joining import joinable, joined, model_of_curves
from fitkit.engine.solving import Refitter, Solved
from fitkit.errors import FitError, listing
from fitkit.inference.joint import BlockEstimate
from fitkit.inference.nuisance import settled, with_part_variances

_MOST_PARAMETERS = 5000
"""The covariance of a joint fit is held whole."""


def as_one(fits: Mapping[str, Fit], derived: Mapping[str, str]) -> Fit:
    """`fits` are by label. Those that failed are left out."""
    kept = {label: fit for label, fit in fits.items() if fit.n}
    if not kept:
        raise FitError("None of the curves could be fitted.")
    first, estimates = next(iter(kept.values())), [fit.estimate for fit in kept.values()]
    if (count := sum(len(one.values) for one in estimates)) > _MOST_PARAMETERS:
        raise FitError(
            f"As one fit the curves have {count:,} parameters; the limit is {_MOST_PARAMETERS:,}. "
            "Each curve's own fit has its errors and intervals, and fitkit.compare takes the whole batch."
        )
    whole = estimates[0].joint if isinstance(estimates[0], BlockEstimate) else None
    whole = whole if whole and whole.data.n == sum(one.data.n for one in estimates) else None
    shared, parts = first.details.get("shared", []), [joinable(one.problem) for one in estimates]
    model = model_of_curves(first.model, list(kept), shared, derived)
    parts = [
        part.replace(data=with_part_sigma(part.data, ())) if part.data.part_sigma else part for part in parts
    ]
    problem = joined(model, parts, "curve", first.seed, stands_alone=False)
    refit, every = Refitter(model, first.seed, [problem.curve]), np.empty(len(problem.curve.names))
    for estimate, block in zip(estimates, problem.curve.known_blocks(problem.data)):
        every[block.places] = estimate.values
    values = every[problem.free]
    if whole:
        weights = {name: getattr(whole.data, name) for name in ("root_weights", "has_sigma", "part_sigma")}
        data = replace(problem.data, **weights) if whole.data.part_sigma else problem.data
        problem = problem.replace(data=data, objective=whole.objective, blocks=whole.problem.blocks)
    else:
        problem, values = _with_one_noise(problem, values, refit)
    lost = [label for label in fits if label not in kept]
    remarks = [f"Left out {listing(lost)}, which could not be fitted."] if lost else []
    solution = Solution(values, details={"shared": shared, "curves": len(kept)})
    return conclude(model, Solved(refit.default_solver(problem), problem, solution, refit, warnings=remarks))


def _with_one_noise(problem: Problem, values: Array, refit: Refitter) -> tuple[Problem, Array]:
    """Curves that were fitted apart had nuisance values of their own."""
    given = problem
    if problem.has_nuisance:
        problem, values = settled(problem, values, refit)
    problem, values = with_part_variances(refit.model, problem, values, refit)
    if problem is not given or not problem.points.is_separable(problem.data):
        values = refit.nearby(problem.replace(start=problem.expand(values))).values
    return problem, values
