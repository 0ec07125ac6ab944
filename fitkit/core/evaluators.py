"""The ways to the triangle R of [Jacobian | residuals] = QR, for one problem or a batch.

That triangle is all that a Newton step, the test of a minimum and the standard errors need.
"""

from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.batch import Batch
from fitkit.core.design import triangular_factor
from fitkit.core.objective import Objective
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

    def root(self, problem: "Problem", triangle: Array) -> Array | None:
        """The inverse of the triangle's Jacobian part; None where its rank needs a closer look."""
        is_regular = all(abs(entry) > VANISHING for entry in triangle.diagonal()[:-1].tolist())
        return np.asarray(np.linalg.inv(triangle[:-1, :-1]), np.float64) if is_regular else None

    def examine_one(self, problem: "Problem", values: Array) -> Examined:
        with np.errstate(all="ignore"):
            triangle = problem.factor(values)
            if (root := self.root(problem, triangle)) is None:
                root = np.full((len(values), len(values)), np.nan)
            squares, reachable = np.add.reduce(triangle * triangle), triangle[:-1, -1]
            size = np.abs(values).dot(np.sqrt(squares[:-1])) + problem.objective.size_of_y(problem.data)
            inflation = np.vdot(root * squares[:-1, None], root)
            measures = [squares[-1], reachable.dot(reachable), size, inflation]
        return Examined(triangle[None], root[None], np.array([measures]))

    def examine(self, batch: Batch) -> Examined:
        values = batch.values[:, batch.problem.free]
        found = [self.examine_one(batch.member(index), row) for index, row in enumerate(values)]
        return Examined(*map(np.concatenate, zip(*found)))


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


class ReweightedEvaluator(Evaluator):
    """For a linear curve under a robust loss, from the weighted least squares that is tangent to it."""

    def factor(self, problem: "Problem", values: Array) -> Array:
        data, heights = problem.data, problem.heights(problem.expand(values))
        residuals, slopes = problem.objective.residuals(data, heights, np.ones(data.n))
        if slopes is None or not (np.isfinite(residuals).all() and (slopes > 0).all()):
            return super().factor(problem, values)
        tangent = replace(data, y=heights - residuals / slopes, root_weights=slopes)
        return problem.replace(data=tangent, objective=Objective()).factor(values)


class CompiledEvaluator(Evaluator):
    """By the interpreter in `fitkit.kernels`, for a problem that has a program."""

    def is_quick_for(self, batch: Batch) -> bool:
        return True

    def factor(self, problem: "Problem", values: Array) -> Array:
        problem.evaluations += 1
        return np.asarray(self.examine_one(problem, values).triangles[0])

    def examine_one(self, problem: "Problem", values: Array) -> Examined:
        return self.examine(Batch.of_one(problem, values))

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

    def root(self, problem: "Problem", triangle: Array) -> Array | None:
        cholesky = problem.design_in_blocks().cholesky  # if there is none, a column may be only rounding
        return None if cholesky is None else cholesky[1]

    def examine(self, batch: Batch) -> Examined:
        design = batch.problem.design_in_blocks()
        if batch.is_its_problem:
            return super().examine(batch)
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
BLOCKS, REWEIGHTED = BlockEvaluator(), ReweightedEvaluator()
