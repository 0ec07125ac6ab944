"""The ways to the triangle R of [Jacobian | residuals] = QR.

That triangle is all that a Newton step, the test of a minimum and the standard errors need.
"""

from dataclasses import replace
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.abstract_problem import AbstractProblem, Examined
from fitkit.core.design import triangular_factor

VANISHING = 1e-145
"""The length below which a column counts as zero, since its square would underflow."""


@cache
def kernels() -> Any:
    """Imported on first use, as numba is slow to load; an import statement would slow every fit."""
    return import_module("fitkit.kernels")


@lru_cache(maxsize=64)
def whole_span(count: int) -> Indices:
    """As `Batch.spans`, for one member with all the points."""
    return np.array([[0, 0, count]], dtype=np.int64)


class Evaluator:
    """In NumPy, from the problem's own residuals and Jacobian."""

    def factor(self, problem: AbstractProblem, values: Array) -> Array:
        residuals, jacobian = problem.linearize(values)
        return triangular_factor([(jacobian.T, residuals)])

    def inverse(self, problem: AbstractProblem, triangle: Array) -> Array | None:
        """Of the triangle's Jacobian part; None where its rank needs a closer look."""
        is_regular = all(abs(entry) > VANISHING for entry in triangle.diagonal()[:-1].tolist())
        return np.asarray(np.linalg.inv(triangle[:-1, :-1]), np.float64) if is_regular else None

    def examine(self, problem: AbstractProblem, values: Array) -> Examined:
        with np.errstate(all="ignore"):
            triangle = problem.factor(values)
            if (inverse := self.inverse(problem, triangle)) is None:
                inverse = np.full((len(values), len(values)), np.nan)
            squares, projected = np.add.reduce(triangle * triangle), triangle[:-1, -1]
            size = np.abs(values).dot(np.sqrt(squares[:-1])) + problem.objective.size_of_y(problem.data)
            inflation = np.vdot(inverse * squares[:-1, None], inverse)
            measures = [squares[-1], projected.dot(projected), size, inflation]
        return Examined(triangle[None], inverse[None], np.array([measures]))


class BlockEvaluator(Evaluator):
    """From the triangle of each of the curve's blocks, which stands for all of its points."""

    def factor(self, problem: AbstractProblem, values: Array) -> Array:
        rows = []
        for own, columns in problem.rows_by_block(values):
            rows.append(np.zeros((len(own), len(values) + 1)))
            rows[-1][:, [*columns, -1]] = own
        problem.work.evaluations += 1
        system = np.vstack(rows).T
        return triangular_factor([(system[:-1], system[-1])])


class ReweightedEvaluator(Evaluator):
    """For a linear curve under a robust loss, from the weighted least squares that is tangent to it."""

    def factor(self, problem: AbstractProblem, values: Array) -> Array:
        data, predicted = problem.data, problem.linear_predictor(problem.expand(values))
        residuals, derivatives = problem.objective.residuals(data, predicted, np.ones(data.n))
        if derivatives is None or not (np.isfinite(residuals).all() and (derivatives > 0).all()):
            return super().factor(problem, values)
        return problem.plain(
            replace(data, y=predicted - residuals / derivatives, root_weights=derivatives)
        ).factor(values)


class CompiledEvaluator(Evaluator):
    """By the interpreter in `fitkit.kernels`, for a problem that has a program."""

    def factor(self, problem: AbstractProblem, values: Array) -> Array:
        problem.work.evaluations += 1
        return np.asarray(self.examine(problem, values).triangles[0])

    def examine(self, problem: AbstractProblem, values: Array) -> Examined:
        unknowns, points = (problem.expand(values)[None], problem.free), whole_span(problem.data.n)
        return Examined(*kernels().examine_batch(problem.program(), *unknowns, *problem.columns(), points))


class GramEvaluator(Evaluator):
    """From one factorisation of a linear problem's design matrix."""

    def factor(self, problem: AbstractProblem, values: Array) -> Array:
        problem.work.evaluations += 1
        return problem.design_in_blocks().factor(values)

    def inverse(self, problem: AbstractProblem, triangle: Array) -> Array | None:
        cholesky = problem.design_in_blocks().cholesky  # if there is none, a column may be only rounding
        return None if cholesky is None else cholesky[1]


class ScoringEvaluator(Evaluator):
    """From the Gram matrix of a generalised linear model, under Fisher's weights."""

    def factor(self, problem: AbstractProblem, values: Array) -> Array:
        if (triangle := problem.scoring().factor(values)) is None:
            return super().factor(problem, values)
        problem.work.evaluations += 1
        problem.work.fisher_at = values.tobytes()
        return triangle


NUMPY, COMPILED, GRAM, SCORING = Evaluator(), CompiledEvaluator(), GramEvaluator(), ScoringEvaluator()
BLOCKS, REWEIGHTED = BlockEvaluator(), ReweightedEvaluator()
