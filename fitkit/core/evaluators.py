"""The ways to the triangle R of [Jacobian | residuals] = QR, for one problem or a batch.

That triangle is all that a Newton step, the test of a minimum and the standard errors need.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.batch import Batch
from fitkit.core.design import triangular_factor
from fitkit.core.scoring import StackedScoring

if TYPE_CHECKING:
    from fitkit.core.problem import Problem

_FAINT = 1e-10
VANISHING = 1e-145
"""The length below which a column counts as zero, since its square would underflow."""


class Examined(NamedTuple):
    """Each array has an entry for each member of a batch."""

    triangles: Array
    roots: Array
    """The inverse of each triangle's Jacobian part."""
    measures: Array
    """The cost, the Newton step's gain, the size of the terms, and the summed variance inflations."""


@cache
def kernels() -> Any:
    """Imported on first use, as numba is slow to load; an import statement would slow every fit."""
    return import_module("fitkit.kernels")


class Evaluator:
    """In NumPy, from the problem's own residuals and Jacobian."""

    def is_quick_for(self, batch: Batch) -> bool:
        """Whether a batch costs much less than its members would one by one."""
        return False

    def factor(self, problem: "Problem", values: Array) -> Array:
        residuals, jacobian = problem.linearize(values)
        return triangular_factor([(jacobian.T, residuals)])

    def examine(self, batch: Batch) -> Examined:
        members = [batch.member(index) for index in range(len(batch))]
        values = batch.values[:, batch.problem.free]
        with np.errstate(all="ignore"):
            triangles = np.array([member.factor(row) for member, row in zip(members, values)])
            squares = np.einsum("mij,mij->mj", triangles, triangles)
            jacobians, lengths = triangles[:, :-1, :-1], np.sqrt(squares[:, :-1])
            is_regular = (np.abs(jacobians.diagonal(0, 1, 2)) > VANISHING).all(axis=1)
            roots = np.full(jacobians.shape, np.nan)
            roots[is_regular] = np.linalg.inv(jacobians[is_regular])
            gains = np.einsum("mi,mi->m", triangles[:, :-1, -1], triangles[:, :-1, -1])
            sizes = (np.abs(values) * lengths).sum(axis=1) + [
                one.objective.size_of_y(one.data) for one in members
            ]
            inflations = np.einsum("mij,mij,mi->m", roots, roots, squares[:, :-1])
        return Examined(triangles, roots, np.array([squares[:, -1], gains, sizes, inflations]).T)


class BlockEvaluator(Evaluator):
    """From the triangle of each block, which stands for all of its points."""

    def factor(self, problem: "Problem", values: Array) -> Array:
        every, rows = problem.expand(values), []
        for block, places in problem.split():
            triangle = block.factor(every[places[block.free]])
            rows.append(np.zeros((len(triangle), len(values) + 1)))
            rows[-1][:, [*problem.free.searchsorted(places[block.free]), -1]] = triangle
            problem.differenced |= block.differenced
        problem.evaluations += 1
        system = np.vstack(rows).T
        return triangular_factor([(system[:-1], system[-1])])


class CompiledEvaluator(Evaluator):
    """By the interpreter in `fitkit.kernels`, for a problem that has a program."""

    def is_quick_for(self, batch: Batch) -> bool:
        return True

    def factor(self, problem: "Problem", values: Array) -> Array:
        problem.evaluations += 1
        return np.asarray(self.examine(Batch.of_one(problem, values)).triangles[0])

    def examine(self, batch: Batch) -> Examined:
        problem, columns = batch.problem, (batch.x, batch.y, batch.root_weights, batch.spans)
        return Examined(*kernels().examine_batch(problem.program(), batch.values, problem.free, *columns))


class GramEvaluator(Evaluator):
    """From one factorisation of a linear problem's design matrix, which members that differ in y share."""

    def _shares_factor(self, batch: Batch) -> bool:
        problem = batch.problem
        if not (problem.layout.all_free and batch.has_one_design):
            return False
        return problem.design_in_blocks().cholesky is not None

    def is_quick_for(self, batch: Batch) -> bool:
        return self._shares_factor(batch) or batch.problem.program() is not None

    def factor(self, problem: "Problem", values: Array) -> Array:
        problem.evaluations += 1
        return problem.design_in_blocks().factor(values)

    def examine(self, batch: Batch) -> Examined:
        design = batch.problem.design_in_blocks()
        if batch.is_its_problem:
            found = super().examine(batch)
            if design.cholesky is None:  # a column may be only rounding, which needs a closer look
                found.measures[:, 3] = np.inf
            else:
                found.roots[0] = design.cholesky[1]
            return found
        if not self._shares_factor(batch):
            return (NUMPY if batch.problem.program() is None else COMPILED).examine(batch)
        assert design.cholesky is not None
        (upper, root), (matrix, targets) = design.cholesky, design.for_responses(batch.responses())
        residuals = batch.values @ matrix.T - targets
        reachable = residuals @ matrix @ root
        costs, gains = (residuals**2).sum(axis=1), (reachable**2).sum(axis=1)
        triangles = np.zeros((len(batch), len(root) + 1, len(root) + 1))
        triangles[:, :-1, :-1], triangles[:, :-1, -1] = upper, reachable
        triangles[:, -1, -1] = np.sqrt(np.maximum(costs - gains, 0.0))
        sizes = np.linalg.norm(targets, axis=1) + np.abs(batch.values) @ np.linalg.norm(matrix, axis=0)
        roots = np.broadcast_to(root, (len(batch), *root.shape))
        return Examined(triangles, roots, np.array([costs, gains, sizes, np.ones(len(batch))]).T)


class ScoringEvaluator(Evaluator):
    """From the Gram matrix of a generalised linear model, under Fisher's weights."""

    def is_quick_for(self, batch: Batch) -> bool:
        return batch.problem.kind == "generalised" and StackedScoring.suits(batch)

    def examine(self, batch: Batch) -> Examined:
        if not self.is_quick_for(batch):
            return super().examine(batch)
        scoring, objective, count = StackedScoring(batch), batch.problem.objective, len(batch)
        pulls, weights = objective.scores(scoring.data, scoring.heights(batch.values))
        (gradients, grams), costs = scoring.summed(pulls, weights), scoring.costs(batch.values)
        try:
            uppers = np.linalg.cholesky(grams).transpose(0, 2, 1)
        except np.linalg.LinAlgError:
            return super().examine(batch)
        roots, squares = np.linalg.inv(uppers), grams.diagonal(0, 1, 2)
        triangles = np.pad(uppers, ((0, 0), (0, 1), (0, 1)))
        triangles[:, :-1, -1] = (gradients[:, None] @ roots)[:, 0]
        gains = (triangles[:, :-1, -1] ** 2).sum(axis=1)
        triangles[:, -1, -1] = np.sqrt(np.maximum(costs - gains, 0.0))
        sizes = (np.abs(batch.values[:, batch.problem.free]) * np.sqrt(squares)).sum(axis=1)
        inflations = np.einsum("mij,mij,mi->m", roots, roots, squares)
        # A point of next to no weight may be separated, which needs a closer look.
        inflations[
            weights.reshape(count, -1).min(axis=1) < _FAINT * weights.reshape(count, -1).max(axis=1)
        ] = np.inf
        return Examined(triangles, roots, np.array([costs, gains, sizes, inflations]).T)

    def factor(self, problem: "Problem", values: Array) -> Array:
        if (triangle := problem.scoring().factor(values)) is None:
            return super().factor(problem, values)
        problem.evaluations += 1
        problem.fisher_at = values.tobytes()
        return triangle


NUMPY, COMPILED, GRAM, SCORING = Evaluator(), CompiledEvaluator(), GramEvaluator(), ScoringEvaluator()
BLOCKS = BlockEvaluator()
