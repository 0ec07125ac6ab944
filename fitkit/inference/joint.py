"""A solved joint problem: each block's share of the uncertainty, and refits of all the blocks."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from math import sqrt
from typing import Any, NamedTuple, Self

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.batch_evaluators import is_quick, judge_batch
from fitkit.core.convergence import Verdict, judge_factor
from fitkit.core.design import pseudo_inverse, triangular_factor
from fitkit.core.joint import Eliminated, JointProblem
from fitkit.core.problem import Problem, Solution
from fitkit.formula import Formula
from fitkit.inference import bootstrap
from fitkit.inference.estimate import Estimate, Refit, noise_variance
from fitkit.inference.examining import noise_across
from fitkit.inference.sandwich import Sandwich, sandwich_under
from fitkit.lazy import lazy
from fitkit.residuals.pooled import PooledNoise

_MOST_BLOCKS_SWEPT_ANEW = 30
_ANCHOR_SPACING = 0.05
"""With more blocks, their profiles share sweeps on a lattice this fine, in standard errors of the common
values. Between its points a quadratic is exact to some millionths of the cost's allowed rise."""
_MOST_SWEEPS_KEPT, _MOST_STEPS = 256, 20


class Pooling(NamedTuple):
    """What one block needs of the others, where together they refute the noise that was assumed."""

    noise: PooledNoise
    others: Array
    """Their share of the common values' covariance, as assumed and as shown."""
    dof: float


class BlockEstimate(Estimate):
    """One block of a joint fit. Its noise and its common values rest on all the blocks."""

    stands_alone = False
    joint: "SolvedJoint | None" = None
    """None in a loaded fit, which has only its own data."""
    number = 0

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

    @lazy
    def pooling(self) -> "Pooling | None":
        return self.joint.pooling(self.number) if self.joint else None

    @lazy
    def sandwich(self) -> Sandwich | None:
        if self.pooling is None:
            return None
        pooled, others, dof = self.pooling
        with np.errstate(all="ignore"):
            own = sandwich_under(self, pooled.of(self.analysis))
        if own and pooled.are_unlike:
            own.facts["unequal_curves"] = sqrt(own.noise.scale / pooled.scale)
        return own and own.with_others(others, dof)

    def saved_state(self) -> dict[str, Any]:
        """With what a single block's data cannot give again."""
        verdict = self.verdict
        pool: dict[str, Any] = {
            "dof": self.dof,
            "parameter_count": self.parameter_count,
            "variance": self.variance,
        }
        if found := self.pooling:
            pool["noise"] = {**found.noise._asdict(), "others": found.others, "others_dof": found.dof}
        arrays = {"root": verdict.root, "null": verdict.null, "lengths": verdict.lengths}
        return super().saved_state() | {"pool": pool | arrays | {"on_bound": verdict.on_bound}}

    @classmethod
    def restore(cls, alone: Estimate, saved: Mapping[str, Any]) -> "BlockEstimate":
        arrays: dict[str, Any] = {
            field: None if saved[field] is None else np.array(saved[field], dtype=np.float64)
            for field in ("root", "null", "lengths")
        }
        verdict = replace(alone.verdict, on_bound=tuple(saved["on_bound"]), **arrays)
        pool = {**saved, "variance": np.nan if saved["variance"] is None else saved["variance"]}
        restored = cls(alone.problem, alone.free_values, verdict, alone.derived, pool)
        if noise := saved.get("noise"):
            size, pooled = len(noise["others"][0]), PooledNoise(*(noise[key] for key in PooledNoise._fields))
            others = np.array(noise["others"], dtype=np.float64).reshape(2, size, size)
            restored.pooling = Pooling(pooled, others, noise["others_dof"])
        return restored

    def with_others_following(self) -> "BlockEstimate":
        """The same, but its cost is that of all the blocks, so that its profile is the joint fit's."""
        assert self.joint is not None
        whole, overall = copy(self), self.joint.verdict
        whole.sandwich, whole.analysis = self.sandwich, self.analysis
        whole.problem = _MarginalProblem(self.joint, self.number)
        whole.verdict = replace(self.verdict, cost=overall.cost, rounding=overall.rounding)
        whole.cost_unit = self.joint.cost_unit
        return whole


class SolvedJoint:
    """`estimates` has one for each block, and `verdict` is on the common values."""

    def __init__(
        self, problem: JointProblem, common: Array, derived: Sequence[Mapping[str, Formula]]
    ) -> None:
        self.problem, self.common, self.values = problem, common, problem.settled(common).values
        self.verdict = problem.check(Solution(common))
        objective = problem.parts[0].problem.objective
        alone = self._alone(objective.keeps_linear)
        weighted = problem
        if not objective.keeps_linear:
            squares = [one.as_squares(block.problem) for one, block in zip(alone, problem.parts)]
            weighted = problem.with_blocks(squares, self.values)
        with np.errstate(all="ignore"):
            rows, _, following = weighted.eliminate(self.values)
            self._information = judge_factor(problem, common, triangular_factor([(rows.T[:-1], rows[:, -1])]))
        null = self._information.null
        self.common_count = len(common) - (0 if null is None else null.shape[1])
        self.dof = sum(one.dof for one in alone) - self.common_count
        self.variance = noise_variance(alone, self.dof)
        self.estimates = [
            self._estimate(*facts) for facts in zip(range(len(alone)), alone, following, derived)
        ]
        self._sweeps: dict[bytes, Eliminated] = {}
        self._resampled: dict[tuple[int, int], Array] = {}

    def _alone(self, is_linearly_weighted: bool) -> list[Estimate]:
        """Each block with the common values held."""
        problem, found = self.problem, {}
        for group in problem.groups if is_linearly_weighted else ():
            batch = group.held.take(slice(None), self.values[group.index])
            if not (len(group.own) and is_quick(batch)):
                continue
            judged = judge_batch(batch)
            for at in np.flatnonzero(judged.is_minimum).tolist():
                # Only the verdict is read, so no problem with held values need be made.
                block = problem.parts[group.members[at]].problem
                one = Estimate(block, Solution(batch.values[at, block.free]), judged.verdict(at), {})
                one.parameter_count, one.dof = len(group.own), block.data.n - len(group.own)
                found[group.members[at]] = one
        for number, (_, index) in enumerate(problem.parts):
            if number not in found:
                held = problem.held(number, self.values)
                solution = Solution(self.values[index[held.free]])
                found[number] = Estimate(held, solution, held.check(solution), {})
        return [found[number] for number in range(len(found))]

    def _estimate(
        self, number: int, alone: Estimate, follows: Array, derived: Mapping[str, Formula]
    ) -> BlockEstimate:
        (problem, index), group = self.problem.parts[number], self.problem.group_of[number]
        own, common, verdict, values = (
            alone.information,
            self._information,
            alone.verdict,
            self.values[index[problem.free]],
        )
        own_rows, tied_rows = problem.free.searchsorted(group.own), problem.free.searchsorted(group.tied)

        def joined(own: Array | None, common: Array | None) -> Array:
            """Directions in the block's free values: its own, then the common ones with its own following."""
            own = np.zeros((len(own_rows), 0)) if own is None else own
            common = np.zeros((len(self.common), 0)) if common is None else common
            directions = np.zeros((len(values), own.shape[1] + common.shape[1]))
            directions[own_rows] = np.hstack([own, follows @ common])
            directions[tied_rows, own.shape[1] :] = common[group.columns]
            return directions

        null = lengths = None
        if own.null is not None or common.null is not None:
            lengths = np.linalg.norm(problem.factor(values)[:, :-1], axis=0)
            null = joined(own.null, common.null)
            # Directions are judged by how far they move each value beside its effect on this curve.
            sizes = np.linalg.norm(null * np.where(lengths > 0, lengths, 1.0)[:, None], axis=0)
            null = null[:, sizes > 0] / sizes[sizes > 0] if sizes.any() else None
        bounded = [
            row for row, column in zip(tied_rows.tolist(), group.columns) if column in self.verdict.on_bound
        ]
        pooled = replace(
            verdict,
            converged=verdict.converged and self.verdict.converged,
            reason=verdict.reason or self.verdict.reason,
            root=joined(own.root, common.root),
            null=null,
            lengths=lengths,
            on_bound=(*(int(own_rows[at]) for at in verdict.on_bound), *bounded),
        )
        count = alone.parameter_count + self.common_count / len(self.problem.parts)
        pool = {"dof": self.dof, "variance": self.variance, "parameter_count": count}
        estimate = BlockEstimate(problem, values, pooled, derived, pool)
        estimate.joint, estimate.number = self, number
        estimate.redundant = alone.redundant + (len(self.common) - self.common_count) / len(
            self.problem.parts
        )
        return estimate

    @lazy
    def _shares(self) -> tuple[PooledNoise, Array, Array] | None:
        """Each block's share of the common values' covariance, and the variance of that share's trace."""
        if (pooled := noise_across(self.estimates)) is None:
            return None
        size = self._information.root.shape[1]
        shares, doubts = np.zeros((len(self.estimates), 2, size, size)), np.zeros(len(self.estimates))
        for number, estimate in enumerate(self.estimates):
            with np.errstate(all="ignore"):
                own = sandwich_under(estimate, pooled.of(estimate.analysis))
                if own is None:
                    return None
                dofs = own.dofs(np.eye(len(own.shown)))
            common = slice(len(own.shown) - size, None)
            shares[number] = own.assumed[common, common], own.shown[common, common]
            doubts[number] = 2 * (own.shown.diagonal() / np.sqrt(dofs))[common].sum() ** 2
        return pooled, shares.sum(axis=0) - shares, doubts.sum() - doubts

    def pooling(self, number: int) -> Pooling | None:
        if self._shares is None:
            return None
        pooled, others, doubts = self._shares
        dof = 2 * others[number, 1].trace() ** 2 / doubts[number] if doubts[number] > 0 else pooled.dof
        return Pooling(pooled, others[number], float(dof))

    @property
    def cost_unit(self) -> float:
        loss = self.estimates[0].objective.loss
        return loss.cost_unit(self._standardized(), self.variance) if loss.is_robust else self.variance

    def _standardized(self) -> Array:
        return np.concatenate([estimate.standardized for estimate in self.estimates])

    def others(self, number: int, common: Array) -> Array:
        """Rows of [Jacobian | residuals] by the common values, for all blocks but one, each at its best."""
        problem, anchor, root = self.problem, common, self.verdict.root
        if len(problem.parts) > _MOST_BLOCKS_SWEPT_ANEW and root.shape == (len(common),) * 2:
            steps = root * (_ANCHOR_SPACING * sqrt(self.variance))
            anchor = self.common + steps @ np.rint(np.linalg.solve(steps, common - self.common))
            anchor = np.clip(anchor, problem.lower, problem.upper)
        found = self._sweeps.get(anchor.tobytes())
        if found is None:
            if len(self._sweeps) >= _MOST_SWEEPS_KEPT:
                self._sweeps.clear()
            found = problem.eliminate(problem.sweep(anchor, self.values).values, not problem.curve.smooth)
            self._sweeps[anchor.tobytes()] = found
        rows: Array = found.rows[found.owners != number]
        rows[:, -1] += rows[:, :-1] @ (common - anchor)
        return rows

    def resampled(self, refit: Refit, resamples: int, seed: int) -> Array:
        """A row of all the values for each refit of simulated data."""
        if (resamples, seed) not in self._resampled:
            generator, found = np.random.default_rng(seed), []
            pool = bootstrap.residual_pool(self.estimates[0].objective.loss, self._standardized(), self.dof)
            for _ in range(resamples):
                datas = [
                    one.data.with_y(bootstrap.simulate(one, 1, generator, pool)[0]) for one in self.estimates
                ]
                problems = [one.problem.replace(data=data) for one, data in zip(self.estimates, datas)]
                again = self.problem.with_blocks(problems, self.values)
                again.work.start = self.common
                state = again.settled(refit.nearby(again).values)
                found += [state.values] * (state.total < np.inf)
            self._resampled = {(resamples, seed): bootstrap.enough(np.array(found), resamples)}
        return self._resampled[resamples, seed]


class _MarginalProblem(Problem):
    """The cost of all the blocks, as a function of one block's values."""

    is_linear, kind = False, "joint"

    def __init__(self, joint: SolvedJoint, number: int) -> None:
        self.joint, self.number, self.block = joint, number, joint.problem.parts[number].problem
        super().__init__(self.block.curve, self.block.data, self.block.layout, self.block.objective)

    def replace(self, **changes: Any) -> Self:
        new = super().replace(**changes)
        new.block = (
            self.block
            if new.data is self.data
            else self.block.replace(data=new.data, objective=new.objective, curve=new.curve)
        )
        return new

    def program(self, wanted: Indices | None = None) -> None:
        return None

    def can_be_sampled(self, values: Array) -> bool:
        return False

    def _others(self, columns: Indices, tied: Array) -> Array:
        """Their rows, with the common values that this block lacks at their best too, by Gauss-Newton."""
        common = self.joint.common.copy()
        common[columns] = tied
        unused, problem = np.setdiff1d(np.arange(len(common)), columns), self.joint.problem
        rows = self.joint.others(self.number, common)
        for _ in range(_MOST_STEPS if len(unused) and np.isfinite(rows).all() else 0):
            taken_up = pseudo_inverse(rows[:, unused]) @ rows
            left = rows - rows[:, unused] @ taken_up
            common[unused] = np.clip(
                common[unused] - taken_up[:, -1], problem.lower[unused], problem.upper[unused]
            )
            moved = self.joint.others(self.number, common)
            if not moved[:, -1] @ moved[:, -1] < (1 - 1e-10) * (rows[:, -1] @ rows[:, -1]):
                return np.asarray(left)
            rows = moved
        return rows

    def residuals(self, values: Array) -> Array:
        return self.linearize(values)[0]

    def linearize(self, values: Array) -> tuple[Array, Array]:
        every, block, group = self.expand(values), self.block, self.joint.problem.group_of[self.number]
        own, others = block.factor(every[block.free]), self._others(group.columns, every[group.tied])
        rows = np.zeros((len(own) + len(others), len(every) + 1))
        rows[: len(own), [*block.free, -1]] = own
        rows[len(own) :, [*group.tied, -1]] = others[:, [*group.columns, -1]]
        self.evaluations += 1
        self.work.differenced = block.work.differenced
        return rows[:, -1], rows[:, self.free]
