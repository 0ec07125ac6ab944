"""Curves with parameters in common: the problem in those alone, and each curve's share of the uncertainty."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.formula import Formula
from fitkit.inference.estimate import Estimate
from fitkit.inference.robust import robust_variance
from fitkit.plugin import (
    RANK_TOLERANCE,
    Batch,
    Curve,
    Data,
    Objective,
    Problem,
    Solution,
    Verdict,
    judge_factor,
    upper_triangle,
)
from fitkit.plugin.parameters import Layout


class _SharedCurve(Curve):
    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def predict(self, x: Array, values: Array) -> Array:
        raise NotImplementedError("The shared values alone make no curve.")


@dataclass
class _State:
    """Each member's best values for some shared ones. Copies of the problem keep one between them."""

    values: Array
    costs: Array
    evaluations: int = 0


class SharedProblem(Problem):
    """The total cost as a function of the shared values, with each member's own values at their best."""

    def __init__(
        self, members: Sequence[Problem], common: Sequence[int], solve: Callable[[Batch], tuple[Array, Array]]
    ) -> None:
        first = members[0]
        self.members, self.common, self._solve = members, list(common), solve
        self.own = np.array([index for index in first.free if index not in common], dtype=np.int64)
        self._columns = [*np.searchsorted(first.free, [*self.own, *common]), len(first.free)]
        self._separate = np.array([member.expand(member.start) for member in members])
        alike: dict[object, list[int]] = {}
        for index, member in enumerate(members):
            alike.setdefault((member.curve, member.data.root_weights is None), []).append(index)
        self._batches = [
            (
                some,
                Batch.of_data(
                    self.held(some[0], self._separate[some[0]]),
                    [members[i].data for i in some],
                    self._separate[some],
                ),
            )
            for some in alike.values()
        ]
        self._best = _State(self._separate, np.full(len(members), np.inf))
        low = np.max([member.layout.low[self.common] for member in members], axis=0)
        high = np.min([member.layout.high[self.common] for member in members], axis=0)
        # One point for each member, as large as its data: all that judging the rounding needs.
        sizes = np.array(
            [np.linalg.norm(Objective().weigh(member.data, member.data.y)) for member in members]
        )
        super().__init__(
            _SharedCurve(tuple(first.curve.names[index] for index in common)),
            Data(("member",), np.zeros((1, len(members))), sizes),
            Layout(np.full(len(common), np.nan), low, high, np.arange(len(common))),
            Objective(),
        )

    def held(self, index: int, values: Array) -> Problem:
        """A member's problem in its own values, starting from `values`, which has the shared ones too."""
        return self.members[index].replace(start=values, hold=dict(zip(self.common, values[self.common])))

    def settled(self, shared: Array) -> _State:
        """Fit each member's own values, from where they were at the best point so far."""
        best = self._best
        if np.isfinite(best.costs).all() and np.array_equal(best.values[0, self.common], shared):
            return best
        state = _State(best.values.copy(), np.empty(len(self.members)))
        state.values[:, self.common] = shared
        for members, batch in self._batches:
            if len(self.own):
                state.values[members], state.costs[members] = self._solve(
                    batch.take(slice(None), state.values[members])
                )
            else:
                state.costs[members] = [
                    self.members[index].cost(shared[np.argsort(self.common)]) for index in members
                ]
        best.evaluations += 1
        if state.costs.sum() <= best.costs.sum() * (1 + 1e-12):
            best.values, best.costs = state.values, state.costs
        return state

    @property
    def rounds(self) -> int:
        return self._best.evaluations

    def cost(self, values: Array) -> float:
        return float(self.settled(values).costs.sum())

    def cost_from_scratch(self, shared: Array) -> float:
        self._best.values, self._best.costs = self._separate, np.full(len(self.members), np.inf)
        return self.cost(shared)

    def search_members(self, shared: Array, search: Callable[[Sequence[Problem]], list[Solution]]) -> bool:
        """Search anew each member that sharing made much worse. Returns whether any then improved."""
        state = self.settled(shared)
        points = np.array([member.data.n for member in self.members])
        alone = np.array([member.cost(member.start) for member in self.members])
        suspects = state.costs - alone > (10 + 4 * len(self.common)) * alone / points
        improved = False
        for index in np.flatnonzero(suspects).tolist() if len(self.own) else ():
            member = self.held(index, state.values[index])
            if not member.curve.linear_in(member.free):
                found = search([member])[0].values
                if member.cost(found) < state.costs[index] * (1 - 1e-6):
                    state.values[index, self.own], state.costs[index], improved = (
                        found,
                        member.cost(found),
                        True,
                    )
        return improved

    def _factors(self, members: Sequence[Problem], values: Array) -> Array:
        program = members[0].program()
        if program is None or len(self._batches) > 1 or members[0] is not self.members[0]:
            return np.array([member.factor(row[member.free]) for member, row in zip(members, values)])
        from fitkit.kernels import examine_batch

        batch = self._batches[0][1]
        return examine_batch(
            program, values, members[0].free, batch.x, batch.y, batch.root_weights, batch.spans
        )[0]

    def eliminate(self, members: Sequence[Problem], values: Array) -> tuple[Array, Array]:
        """The triangle of the shared problem, and how each member's own values follow the shared ones."""
        factors = self._factors(members, values)
        if not np.isfinite(factors).all():
            return np.full((len(self.common) + 1,) * 2, np.nan), np.zeros(
                (len(members), len(self.own), len(self.common))
            )
        layout = members[0].layout
        inside = (layout.low < values) & (values < layout.high)
        factors = factors[:, :, self._columns]
        own, rest = factors[:, :, : len(self.own)] * inside[:, None, self.own], factors[:, :, len(self.own) :]
        lengths = np.linalg.norm(own, axis=1, keepdims=True)
        lengths[lengths == 0] = 1.0
        following = np.linalg.pinv(own / lengths, rtol=RANK_TOLERANCE) @ rest / lengths.transpose(0, 2, 1)
        left = rest - own @ following
        # A column that the members' own values absorb leaves only rounding, which is no information.
        left[:, :, :-1] *= np.linalg.norm(left[:, :, :-1], axis=(0, 1)) > 1e-10 * np.linalg.norm(
            rest[:, :, :-1], axis=(0, 1)
        )
        return upper_triangle(left.reshape(-1, left.shape[2])), -following[:, :, :-1]

    def factor(self, values: Array) -> Array:
        return self.eliminate(self.members, self.settled(values).values)[0]


class PooledEstimate(Estimate):
    """One curve of a joint fit. Its noise and its shared parameters rest on all the curves."""

    stands_alone = False

    def __init__(
        self,
        problem: Problem,
        values: Array,
        verdict: Verdict,
        derived: Mapping[str, Formula],
        pool: Mapping[str, float],
    ) -> None:
        super().__init__(problem, Solution(values), verdict, derived)
        self.dof, self.parameter_count = pool["dof"], pool["parameter_count"]
        self.__dict__.update(variance=pool["variance"], information=verdict)

    def save(self) -> dict[str, Any]:
        """What a single curve's data cannot give again."""
        verdict = self.verdict
        return {"dof": self.dof, "parameter_count": self.parameter_count, "variance": self.variance} | {
            field: getattr(verdict, field) for field in ("root", "null", "lengths", "on_bound")
        }

    @classmethod
    def restore(cls, alone: Estimate, saved: Mapping[str, Any]) -> "PooledEstimate":
        arrays: dict[str, Any] = {
            field: None if saved[field] is None else np.array(saved[field], dtype=np.float64)
            for field in ("root", "null", "lengths")
        }
        verdict = replace(alone.verdict, on_bound=tuple(saved["on_bound"]), **arrays)
        pool = {**saved, "variance": np.nan if saved["variance"] is None else saved["variance"]}
        return cls(alone.problem, alone.free_values, verdict, alone.derived, pool)


def pooled_estimates(
    joint: SharedProblem, shared: Array, derived: Mapping[str, Formula]
) -> list[PooledEstimate]:
    values = joint.settled(shared).values
    overall = judge_factor(joint, shared, joint.factor(shared))
    alone = []
    for index, row in enumerate(values):
        member, solution = joint.held(index, row), Solution(row[joint.own])
        alone.append(Estimate(member, solution, member.check(solution), {}))

    first = joint.members[0]
    weighted = [_as_least_squares(member, estimate.fitted) for estimate, member in zip(alone, joint.members)]
    factor, following = joint.eliminate(weighted, values)
    common = judge_factor(joint, shared, factor)
    common_count = len(shared) - (0 if common.null is None else common.null.shape[1])
    dof = sum(estimate.dof for estimate in alone) - common_count
    residuals = np.concatenate([estimate.standardized for estimate in alone])
    if first.objective.loss != "squared":
        variance = robust_variance(first.objective, residuals, dof, alone[0].scale_is_known)
    else:
        variance = (
            1.0 if alone[0].scale_is_known else float(residuals @ residuals) / dof if dof > 0 else np.nan
        )

    own_rows, common_rows = np.searchsorted(first.free, joint.own), np.searchsorted(first.free, joint.common)
    estimates = []
    for estimate, member, row, follows in zip(alone, joint.members, values, following):
        own, verdict = estimate.information, estimate.verdict
        null = _joined(own.null, common.null, follows, own_rows, common_rows)
        pooled = replace(
            verdict,
            converged=verdict.converged and overall.converged,
            reason=verdict.reason or overall.reason,
            root=_joined(own.root, common.root, follows, own_rows, common_rows),
            null=null if null.size else None,
            lengths=np.linalg.norm(member.factor(row[member.free])[:, :-1], axis=0) if null.size else None,
            on_bound=(
                *own_rows[list(verdict.on_bound)].tolist(),
                *common_rows[list(overall.on_bound)].tolist(),
            ),
        )
        pool = {
            "dof": dof,
            "variance": variance,
            "parameter_count": estimate.parameter_count + common_count / len(alone),
        }
        estimates.append(PooledEstimate(member, row[member.free], pooled, derived, pool))
    return estimates


def _as_least_squares(problem: Problem, fitted: Array) -> Problem:
    """The problem whose Jacobian gives the covariance: by Fisher's weights, and with no loss in it."""
    objective, data = problem.objective, problem.data
    if objective.keeps_linear:
        return problem
    with np.errstate(all="ignore"):
        root_weights = 1 / objective.relative_deviation(fitted)
    if data.root_weights is not None:
        root_weights = root_weights * data.root_weights
    squared = Objective(noise="ar1" if objective.correlation else "normal", correlation=objective.correlation)
    return problem.replace(data=replace(data, y=fitted, root_weights=root_weights), objective=squared)


def _joined(
    own: Array | None, common: Array | None, follows: Array, own_rows: Indices, common_rows: Indices
) -> Array:
    """Directions in a member's free values: its own ones, then the shared ones with its own following."""
    own = np.zeros((len(own_rows), 0)) if own is None else own
    common = np.zeros((len(common_rows), 0)) if common is None else common
    joined = np.zeros((len(own_rows) + len(common_rows), own.shape[1] + common.shape[1]))
    joined[own_rows] = np.hstack([own, follows @ common])
    joined[common_rows, own.shape[1] :] = common
    return joined
