"""Each block of a problem fitted by itself, which leads the search for the values that they share."""

from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.batch_evaluators import BatchVerdict
from fitkit.core.convergence import PLAINLY_FULL_RANK
from fitkit.core.problem import GENERAL_KINDS, Problem, Solution
from fitkit.core.solver import Solver
from fitkit.core.splitting import LikeBlocks, SplitProblem
from fitkit.data.parts import pooled
from fitkit.engine.warm_starts import solve_like
from fitkit.errors import FitError
from fitkit.inference.estimate import Refit
from fitkit.inference.rivals import with_rivals


class Alone(NamedTuple):
    starts: Array
    """All the values as the blocks gave them; then typical ones, as a short block's can be wild."""
    costs: Array
    common: Array
    """A row of the common values for each block, with NaN for those that it does not use."""


def fitted_alone(blocks: SplitProblem, refit: Refit, local: Solver | None) -> Alone:
    """By each block's default solver, or else a `local` one. One that is too short gets typical values."""
    whole, count = blocks.whole, len(blocks.homes)
    found = Alone(
        np.tile(whole.expand(whole.start), (2, 1)),
        np.empty(count),
        np.full((count, len(blocks.common)), np.nan),
    )
    fitted = [_fitted(blocks, group, refit, local) for group in blocks.groups]
    tables: dict[tuple[str, ...], list[Array]] = {}
    for group, (values, costs) in zip(blocks.groups, fitted):
        curve = group.problem.curve
        tables.setdefault(curve.names, []).extend(map(curve.parameters_of, values[costs < np.inf]))
    typical = {
        names: np.median(table, axis=0) if table else _on_all_points(blocks, names, refit)
        for names, table in tables.items()
    }
    for group, (values, costs) in zip(blocks.groups, fitted):
        problem, usual = group.problem, whole.layout.given[group.places]
        medians = problem.curve.values_for(typical[problem.curve.names])[problem.free]
        usual[:, problem.free] = np.clip(medians, problem.lower, problem.upper)
        for member in np.flatnonzero(costs == np.inf).tolist():
            values[member] = usual[member]
            costs[member] = blocks.block(group.members[member]).cost(usual[member, problem.free])
        found.starts[:, group.places], found.costs[group.members] = [values, usual], costs
        found.common[np.array(group.members)[:, None], group.columns] = values[:, group.common]
    return found


def _fitted(
    blocks: SplitProblem, group: LikeBlocks, refit: Refit, local: Solver | None
) -> tuple[Array, Array]:
    """All the curve's values and the cost for each member, which is infinite if it could not be fitted."""
    problem, given = group.problem, blocks.whole.layout.given
    values, costs = given[group.places], np.full(len(group.members), np.inf)
    able = np.flatnonzero([data.n >= len(problem.free) for data in group.datas])
    solver, first = local or refit.default_solver(problem), list[tuple[Array, float]]()

    def search(at: int) -> list[Array]:
        block = blocks.block(group.members[able[at]])
        try:
            solution = _like_the_first(block, first, refit) or refit.run(solver, [block])[0]
        except FitError:
            return []
        solution = solution._replace(values=[*with_rivals(block, solution.values, refit), solution.values][0])
        values[able[at]], verdict = block.expand(solution.values), block.check(solution)
        costs[able[at]] = verdict.cost if verdict.cost < np.inf else np.inf
        is_sound = verdict.converged and verdict.null is None and verdict.inflation < PLAINLY_FULL_RANK
        if is_sound and block.data.subjects and not (local or first):
            first.append((values[able[at]], _unexplained(block, solution.values)))
        return [values[able[at]]] * (is_sound and not solution.warnings)

    def keep(members: Indices, found: Array, verdicts: BatchVerdict) -> None:
        kept = able[members[verdicts.is_minimum]]
        values[kept], costs[kept] = found[verdicts.is_minimum], verdicts.costs[verdicts.is_minimum]

    left = np.arange(len(able))
    has_one_layout = np.array_equal(values, np.broadcast_to(values[0], values.shape), equal_nan=True)
    if (
        has_one_layout
        and len(problem.free)
        and problem.kind in GENERAL_KINDS
        and not problem.curve.has_blocks
    ):
        left = solve_like(group.batch(np.nan_to_num(given)).take(able), solver, 1, search, keep)
    for at in left.tolist():
        search(at)
    return values, costs


def _like_the_first(block: Problem, first: list[tuple[Array, float]], refit: Refit) -> Solution | None:
    """A descent from another group of subjects' values, if it explains as much. It is only a start."""
    for values, unexplained in first if block.layout.all_free else ():
        begun = block.replace(start=values)
        solution = refit.nearby(begun)
        if (
            _unexplained(block, solution.values) < min(2 * unexplained, 0.5)
            and begun.check(solution).converged
        ):
            return solution
    return None


def _unexplained(block: Problem, values: Array) -> float:
    y, predicted = block.data.y, block.curve.predict(block.data.x, block.expand(values))
    return float(np.mean((y - block.objective.link.mean(predicted)) ** 2) / y.var())


def _on_all_points(blocks: SplitProblem, names: tuple[str, ...], refit: Refit) -> Array:
    """The parameters of one curve through the points of every block that has these."""
    groups = [group for group in blocks.groups if group.problem.curve.names == names]
    first: Problem = groups[0].problem
    datas = [data for group in groups for data in group.datas if data.names == first.data.names]
    problem = first.replace(data=pooled(datas))
    try:
        values = refit.search([problem])[0].values
    except FitError:
        values = problem.start
    return problem.curve.parameters_of(problem.expand(values))
