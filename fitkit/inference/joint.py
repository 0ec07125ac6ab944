"""Curves with parameters in common: the problem in those alone, and each curve's share of the uncertainty."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.parameters import Layout
from fitkit.errors import FitError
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
    step_along_kink,
    upper_triangle,
)


class _SharedCurve(Curve):
    def __init__(self, names: tuple[str, ...], smooth: bool) -> None:
        self.names, self.smooth = names, smooth

    def predict(self, x: Array, values: Array) -> Array:
        raise NotImplementedError("The shared values alone make no curve.")


@dataclass
class State:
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
        self.separate = np.array([member.expand(member.start) for member in members])
        alike: dict[object, list[int]] = {}
        for index, member in enumerate(members):
            alike.setdefault((member.curve, member.data.root_weights is None), []).append(index)
        self.batches = [
            (
                some,
                Batch.of_data(
                    self.held(some[0], self.separate[some[0]]),
                    [members[i].data for i in some],
                    self.separate[some],
                ),
            )
            for some in alike.values()
        ]
        self._best = State(self.separate, np.full(len(members), np.inf))
        low = np.max([member.layout.low[self.common] for member in members], axis=0)
        high = np.min([member.layout.high[self.common] for member in members], axis=0)
        # One point for each member, as large as its data: all that judging the rounding needs.
        sizes = np.array(
            [np.linalg.norm(Objective().weigh(member.data, member.data.y)) for member in members]
        )
        super().__init__(
            _SharedCurve(tuple(first.curve.names[index] for index in common), first.curve.smooth),
            Data(("member",), np.zeros((1, len(members))), sizes),
            Layout(np.full(len(common), np.nan), low, high, np.arange(len(common))),
            Objective(),
        )

    def held(self, index: int, values: Array) -> Problem:
        """A member's problem in its own values, starting from `values`, which has the shared ones too."""
        return self.members[index].replace(start=values, hold=dict(zip(self.common, values[self.common])))

    def settled(self, shared: Array) -> State:
        """Fit each member's own values, from where they were at the best point so far."""
        best = self._best
        if np.isfinite(best.costs).all() and np.array_equal(best.values[0, self.common], shared):
            return best
        state = State(best.values.copy(), np.empty(len(self.members)))
        state.values[:, self.common] = shared
        for members, batch in self.batches:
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

    def restart(self, shared: Array, own: Sequence[Array]) -> State:
        """Forget the best point, and settle each member from whichever of its `own` starts does best."""
        best, found = self._best, []
        for values in own:
            best.values, best.costs = values, np.full(len(self.members), np.inf)
            found.append(self.settled(shared))
        costs = np.array([np.where(state.costs < np.inf, state.costs, np.inf) for state in found])
        # A later start must do plainly better, or a curve's equivalent forms would be mixed.
        chosen = (costs * np.linspace(1, 1 + 1e-6, len(costs))[:, None]).argmin(axis=0)
        every = np.arange(len(self.members))
        best.values = np.array([state.values for state in found])[chosen, every]
        best.costs = costs[chosen, every]
        return replace(best)

    def resume(self, state: State) -> Array:
        """Go back to a state that was kept, and return its shared values."""
        self._best.values, self._best.costs = state.values, state.costs
        return state.values[0, self.common]

    def search_members(
        self, shared: Array, alone: Array, search: Callable[[Sequence[Problem]], list[Solution]]
    ) -> bool:
        """Search anew each member whose cost is far above that `alone`. Returns whether any improved."""
        state = self.settled(shared)
        points = np.array([member.data.n for member in self.members])
        suspects = ~(state.costs - alone <= (10 + 4 * len(self.common)) * alone / points)
        improved = False
        for index in np.flatnonzero(suspects).tolist() if len(self.own) else ():
            member = self.held(index, state.values[index])
            if not member.curve.linear_in(member.free):
                try:
                    found = search([member])[0].values
                except FitError:
                    continue
                if member.cost(found) < state.costs[index] * (1 - 1e-6):
                    state.values[index, self.own], state.costs[index], improved = (
                        found,
                        member.cost(found),
                        True,
                    )
        return improved

    def _factors(self, members: Sequence[Problem], values: Array) -> Array:
        program = members[0].program()
        if program is None or len(self.batches) > 1 or members[0] is not self.members[0]:
            return np.array([member.factor(row[member.free]) for member, row in zip(members, values)])
        from fitkit.kernels import examine_batch

        batch = self.batches[0][1]
        return examine_batch(
            program, values, members[0].free, batch.x, batch.y, batch.root_weights, batch.spans
        )[0]

    def eliminate(
        self, members: Sequence[Problem], values: Array, hold_kinks: bool = False
    ) -> tuple[Array, Array]:
        """The triangle of the shared problem, and how each member's own values follow the shared ones.

        An own value that rests on a kink stays there under a small change, as one on a bound does.
        """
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
        if hold_kinks:
            residuals = rest[:, :, -1:]
            pulls = np.abs((own * residuals).sum(axis=1, keepdims=True))
            own = own * (pulls <= 1e-4 * lengths * np.linalg.norm(residuals, axis=1, keepdims=True))
        following = np.linalg.pinv(own / lengths, rtol=RANK_TOLERANCE) @ rest / lengths.transpose(0, 2, 1)
        left = rest - own @ following
        # A column that the members' own values absorb leaves only rounding, which is no information.
        left[:, :, :-1] *= np.linalg.norm(left[:, :, :-1], axis=(0, 1)) > 1e-10 * np.linalg.norm(
            rest[:, :, :-1], axis=(0, 1)
        )
        return upper_triangle(left.reshape(-1, left.shape[2])), -following[:, :, :-1]

    def factor(self, values: Array) -> Array:
        return self.eliminate(self.members, self.settled(values).values, not self.curve.smooth)[0]

    def check(self, solution: Solution) -> Verdict:
        state = replace(self.settled(solution.values))
        with np.errstate(all="ignore"):
            verdict = judge_factor(self, solution.values, self.factor(solution.values))
            if not (verdict.converged or self.curve.smooth) and np.isfinite(verdict.cost):
                verdict.converged = step_along_kink(self, solution.values, verdict) is None
        self.resume(state)
        return verdict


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
    joint: SharedProblem, shared: Array, derived: Mapping[str, Formula], known: Mapping[int, Verdict]
) -> list[PooledEstimate]:
    """`known` has the verdicts on members' own values that were found for many at once."""
    values = joint.settled(shared).values
    overall = joint.check(Solution(shared))
    first = joint.members[0]
    is_plain = first.objective.keeps_linear
    alone = []
    for index, (member, row) in enumerate(zip(joint.members, values)):
        if index in known and is_plain:  # only the verdict is read, so nothing need be held
            estimate = Estimate(member, Solution(row[member.free]), known[index], {})
            estimate.parameter_count -= len(shared)
            estimate.dof += len(shared)
        else:
            member, solution = joint.held(index, row), Solution(row[joint.own])
            estimate = Estimate(member, solution, member.check(solution), {})
        alone.append(estimate)

    weighted = joint.members
    if not is_plain:
        weighted = [estimate.as_squares(member) for estimate, member in zip(alone, weighted)]
    factor, following = joint.eliminate(weighted, values)
    with np.errstate(all="ignore"):
        common = judge_factor(joint, shared, factor)
    common_count = len(shared) - (0 if common.null is None else common.null.shape[1])
    dof = sum(estimate.dof for estimate in alone) - common_count
    if first.objective.loss != "squared":
        residuals = np.concatenate([estimate.standardized for estimate in alone])
        variance = robust_variance(first.objective, residuals, dof, alone[0].scale_is_known)
    else:
        squares = sum(one.verdict.cost if is_plain else one.standardized @ one.standardized for one in alone)
        variance = 1.0 if alone[0].scale_is_known else float(squares) / dof if dof > 0 else np.nan

    own_rows, common_rows = np.searchsorted(first.free, joint.own), np.searchsorted(first.free, joint.common)
    estimates = []
    for estimate, member, row, follows in zip(alone, joint.members, values, following):
        own, verdict = estimate.information, estimate.verdict
        null = lengths = None
        if own.null is not None or common.null is not None:
            null = _joined(own.null, common.null, follows, own_rows, common_rows)
            lengths = np.linalg.norm(member.factor(row[member.free])[:, :-1], axis=0)
            # Directions are judged by how far they move each value beside its effect on this curve.
            null /= np.linalg.norm(null * np.where(lengths > 0, lengths, 1.0)[:, None], axis=0)
        pooled = replace(
            verdict,
            converged=verdict.converged and overall.converged,
            reason=verdict.reason or overall.reason,
            root=_joined(own.root, common.root, follows, own_rows, common_rows),
            null=null,
            lengths=lengths,
            on_bound=(
                *(int(own_rows[at]) for at in verdict.on_bound),
                *(int(common_rows[at]) for at in overall.on_bound),
            ),
        )
        pool = {
            "dof": dof,
            "variance": variance,
            "parameter_count": estimate.parameter_count + common_count / len(alone),
        }
        estimates.append(PooledEstimate(member, row[member.free], pooled, derived, pool))
    return estimates


def _joined(
    own: Array | None, common: Array | None, follows: Array, own_rows: Indices, common_rows: Indices
) -> Array:
    """Directions in a member's free values: its own ones, then the shared ones with its own following."""
    own = np.zeros((len(own_rows), 0)) if own is None else own
    common = np.zeros((len(common_rows), 0)) if common is None else common
    joined = np.zeros((len(own_rows) + len(common_rows), own.shape[1] + common.shape[1]))
    joined[own_rows, : own.shape[1]] = own
    joined[own_rows, own.shape[1] :] = follows @ common
    joined[common_rows, own.shape[1] :] = common
    return joined
