"""The triangles and the verdicts of all the members of a batch, at once where they can share work."""

from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.core.abstract_problem import Examined
from fitkit.core.batch import Batch
from fitkit.core.convergence import Verdict, is_plain_minimum
from fitkit.core.curve import LinearCurve
from fitkit.core.evaluators import GRAM, SCORING, kernels
from fitkit.data.columns import Data

_FAINT = 1e-10
"""Of a point's weight, against the largest. It may then be separated, which needs a closer look."""
_MOST_STACKED = 1 << 24
"""Entries of the design matrices of a batch."""


def is_quick(batch: Batch) -> bool:
    """Whether a batch costs much less than its members would one by one."""
    return _shares_factor(batch) or batch.problem.program() is not None or _can_be_stacked(batch)


def examine_batch(batch: Batch) -> Examined:
    problem = batch.problem
    if batch.is_its_problem:
        return problem.evaluator.examine(problem, batch.values[0, problem.free])
    if _shares_factor(batch):
        return _by_one_factor(batch)
    if (program := problem.program()) is not None:
        columns = batch.x, batch.y, batch.root_weights, batch.spans
        return Examined(*kernels().examine_batch(program, batch.values, problem.free, *columns))
    if _can_be_stacked(batch) and (examined := _by_stacked_scoring(batch)):
        return examined
    members = map(batch.member, range(len(batch)))
    found = [one.evaluator.examine(one, row) for one, row in zip(members, batch.values[:, problem.free])]
    return Examined(*map(np.concatenate, zip(*found)))


class BatchVerdict(NamedTuple):
    """Each array has an entry for each member."""

    costs: Array
    roots: Array
    roundings: Array
    is_minimum: Mask
    """True where `judge` would find a minimum with nothing to remark on."""

    def verdict(self, member: int) -> Verdict:
        return Verdict(
            True, float(self.costs[member]), self.roots[member], rounding=float(self.roundings[member])
        )


def judge_batch(batch: Batch, examined: Examined | None = None) -> BatchVerdict:
    """Judge each member at its `values`."""
    problem = batch.problem
    with np.errstate(all="ignore"):
        _, roots, measures = examined or examine_batch(batch)
        values, counts = batch.values[:, problem.free], batch.spans[:, 2]
        passes, roundings = is_plain_minimum(problem, values, roots, measures.T, counts)
    return BatchVerdict(np.where(measures[:, 0] < np.inf, measures[:, 0], np.inf), roots, roundings, passes)


def _shares_factor(batch: Batch) -> bool:
    """Whether the members are linear, and differ only in y."""
    problem = batch.problem
    if not (problem.evaluator is GRAM and problem.layout.all_free and batch.has_one_design):
        return False
    return problem.design_in_blocks().cholesky is not None


def _by_one_factor(batch: Batch) -> Examined:
    design = batch.problem.design_in_blocks()
    assert design.cholesky is not None
    (upper, inverse), (matrix, targets) = design.cholesky, design.for_responses(batch.responses())
    residuals = batch.values @ matrix.T - targets
    projected = residuals @ matrix @ inverse
    costs, gains = (residuals**2).sum(axis=1), (projected**2).sum(axis=1)
    triangles = np.zeros((len(batch), len(inverse) + 1, len(inverse) + 1))
    triangles[:, :-1, :-1], triangles[:, :-1, -1] = upper, projected
    triangles[:, -1, -1] = np.sqrt(np.maximum(costs - gains, 0.0))
    sizes = np.linalg.norm(targets, axis=1) + np.abs(batch.values) @ np.linalg.norm(matrix, axis=0)
    inverses = np.broadcast_to(inverse, (len(batch), *inverse.shape))
    return Examined(triangles, inverses, np.array([costs, gains, sizes, np.ones(len(batch))]).T)


def _can_be_stacked(batch: Batch) -> bool:
    problem = batch.problem
    return problem.evaluator is SCORING and problem.kind == "generalised" and StackedScoring.suits(batch)


def _by_stacked_scoring(batch: Batch) -> Examined | None:
    """None if any member's information is singular."""
    scoring, objective, count = StackedScoring(batch), batch.problem.objective, len(batch)
    scores, weights = objective.scores(scoring.data, scoring.linear_predictor(batch.values))
    (gradients, grams), costs = scoring.summed(scores, weights), scoring.costs(batch.values)
    try:
        uppers = np.linalg.cholesky(grams).transpose(0, 2, 1)
    except np.linalg.LinAlgError:
        return None
    inverses, squares = np.linalg.inv(uppers), grams.diagonal(0, 1, 2)
    triangles = np.pad(uppers, ((0, 0), (0, 1), (0, 1)))
    triangles[:, :-1, -1] = (gradients[:, None] @ inverses)[:, 0]
    gains = (triangles[:, :-1, -1] ** 2).sum(axis=1)
    triangles[:, -1, -1] = np.sqrt(np.maximum(costs - gains, 0.0))
    sizes = (np.abs(batch.values[:, batch.problem.free]) * np.sqrt(squares)).sum(axis=1)
    inflations = np.einsum("mij,mij,mi->m", inverses, inverses, squares)
    weights = weights.reshape(count, -1)
    inflations[weights.min(axis=1) < _FAINT * weights.max(axis=1)] = np.inf
    return Examined(triangles, inverses, np.array([costs, gains, sizes, inflations]).T)


class StackedScoring:
    """Fisher scoring for a whole batch. Values are all the curve's, a row for each member."""

    def __init__(self, batch: Batch) -> None:
        problem, steps = batch.problem, np.arange(batch.spans[0, 2])
        assert isinstance(problem.curve, LinearCurve)
        in_x, in_y = batch.spans[:, :1] + steps, (batch.spans[:, 1:2] + steps).ravel()
        self._objective, self._terms = problem.objective, problem.curve.design(batch.x).T[in_x]
        self._free_terms = self._terms[:, :, problem.free]
        root = batch.root_weights[in_y] if len(batch.root_weights) else None
        self.data = Data((), np.empty((0, len(in_y))), batch.y[in_y], root)
        """The points of all members, without their x."""

    @staticmethod
    def suits(batch: Batch) -> bool:
        curve, counts = batch.problem.curve, batch.spans[:, 2]
        if not (isinstance(curve, LinearCurve) and curve.pointwise and len(batch) > 1):
            return False
        return bool((counts == counts[0]).all() and counts.sum() * len(curve.names) <= _MOST_STACKED)

    def linear_predictor(self, values: Array) -> Array:
        return np.asarray(self._terms @ values[:, :, None]).ravel()

    def costs(self, values: Array) -> Array:
        residuals = self._objective.residuals(self.data, self.linear_predictor(values))[0].reshape(
            len(values), -1
        )
        return np.asarray(np.einsum("ij,ij->i", residuals, residuals))

    def summed(self, scores: Array, weights: Array) -> tuple[Array, Array]:
        """Each member's gradient and information, from `Objective.scores`."""
        terms, shape = self._free_terms, (len(self._terms), 1, -1)
        return (scores.reshape(shape) @ terms)[:, 0], (
            terms.transpose(0, 2, 1) * weights.reshape(shape)
        ) @ terms
