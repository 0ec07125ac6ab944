"""A solved problem whose curve has blocks, and the view of it from each block."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.block_verdicts import ArrowVerdicts, DenseVerdicts
from fitkit.core.convergence import Verdict
from fitkit.core.problem import Problem, Solution
from fitkit.core.splitting import split
from fitkit.data.columns import Data
from fitkit.formula import Formula
from fitkit.inference import bootstrap
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.examining import is_open, noise_across
from fitkit.inference.marginal import MarginalProblem, OtherBlocks
from fitkit.inference.observed import observed_factors
from fitkit.inference.sandwich import Sandwich, sandwich_under
from fitkit.lazy import FrozenDict, lazy
from fitkit.residuals.pooled import PooledNoise


class Pooling(NamedTuple):
    """What one block needs of the others, where together they refute the noise that was assumed."""

    noise: PooledNoise
    others: Array
    """Their share of the common values' covariance, as assumed and as shown."""
    dof: float


class NoiseEstimate(Estimate):
    """It has the noise and the degrees of freedom, and no errors, whose memory is quadratic."""

    def _reported(self, remainder: Array | None) -> tuple[Array, Array | None]:
        return self.curve.parameters_of(self.values), None


class JointEstimate(NoiseEstimate):
    """The whole. The errors are in each block's `view`."""

    verdicts: ArrowVerdicts | DenseVerdicts

    def __init__(self, problem: Problem, values: Array, refit: Refit) -> None:
        solution, every, self.refit = Solution(values), problem.expand(values), refit
        self._resampled: dict[tuple[int, int], Array] = {}
        if problem.is_separable:
            self.verdicts = ArrowVerdicts(split(problem), every, refit.batch)
            super().__init__(problem, solution, self.verdicts.whole, {}, self.verdicts.redundant)
        else:
            super().__init__(problem, solution, problem.check(solution), {})
            held = problem.with_block(problem.points.separable_at(problem, values, problem.data.n - self.dof))
            self.verdicts = DenseVerdicts(split(held), every, self.verdict)

    @lazy
    def _factors(self) -> tuple[list[Verdict], int]:
        """Each block's verdict with the factor of its covariance, and how many last columns are common."""
        problem, numbers, informed = self.problem, range(len(self.verdicts.blocks.homes)), self.verdicts
        verdicts = list(map(self.verdicts.of_block, numbers))
        if not (problem.keeps_linear or problem.is_chi_square):
            if self.curve.continuous and (squares := self.as_squares()).is_separable:
                informed = ArrowVerdicts(split(squares), self.values, self.refit.batch)
            elif isinstance(informed, DenseVerdicts):
                informed = DenseVerdicts(informed.blocks, self.values, self.information)
        for verdict, found in zip(
            verdicts, map(informed.of_block, numbers) if informed is not self.verdicts else ()
        ):
            verdict.root, verdict.null, verdict.lengths = found.root, found.null, found.lengths
        if not (self.has_observed_information and isinstance(informed, ArrowVerdicts)):
            return verdicts, informed.common_columns
        blocks = [self._block(number) for number in numbers]
        factors = observed_factors(blocks, [verdict.root for verdict in verdicts], informed.common_columns)
        further = factors[0].shape[1] - verdicts[0].root.shape[1]
        return [
            replace(one, root=factor) for one, factor in zip(verdicts, factors)
        ], informed.common_columns + further

    def _block(self, number: int) -> tuple[Problem, Array]:
        """Its problem, and its free values."""
        problem = self.verdicts.blocks.block(number)
        return problem, self.values[self.verdicts.blocks.places(number)[problem.free]]

    def view(
        self, number: int, derived: Mapping[str, Formula] = FrozenDict(), data: Data | None = None
    ) -> "BlockEstimate":
        """`data` are the block's points, if they are to keep names and rows that the whole lacks."""
        (problem, values), (count, redundant) = self._block(number), self.verdicts.share_of(number)
        problem = problem if data is None or data is problem.data else problem.replace(data=data)
        pool = {"dof": self.dof, "variance": self.variance, "parameter_count": count - redundant}
        view = BlockEstimate(problem, values, self._factors[0][number], derived, pool)
        view.joint, view.number, view.redundant = self, number, redundant
        return view

    @lazy
    def views(self) -> list["BlockEstimate"]:
        return list(map(self.view, range(len(self.verdicts.blocks.homes))))

    @lazy
    def others(self) -> OtherBlocks | None:
        """None if the cost is no sum over the blocks."""
        if isinstance(self.verdicts, DenseVerdicts):
            return None
        return OtherBlocks(self.verdicts.elimination, self.verdicts.common.root * sqrt(self.variance))

    @lazy
    def _shares(self) -> tuple[PooledNoise, Array, Array] | None:
        """Each block's share of the common values' covariance, and the variance of that share's trace."""
        if not is_open(self) or (pooled := noise_across(self.views)) is None:
            return None
        size = self._factors[1]
        shares, doubts = np.zeros((len(self.views), 2, size, size)), np.zeros(len(self.views))
        for number, view in enumerate(self.views):
            with np.errstate(all="ignore"):
                own = sandwich_under(view, pooled.of(view.analysis))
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

    def resampled(self, resamples: int, seed: int) -> Array:
        """A row of all the values for each refit of simulated data, which serve all the views."""
        if (resamples, seed) not in self._resampled:
            self._resampled = {
                (resamples, seed): bootstrap.resampled_values(self, self.refit, resamples, seed)
            }
        return self._resampled[resamples, seed]


class BlockEstimate(Estimate):
    """One block of a joint fit. Its noise and its common values rest on all the blocks."""

    stands_alone = False
    joint: JointEstimate | None = None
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

    @property
    def _pool(self) -> dict[str, Any]:
        return {"dof": self.dof, "parameter_count": self.parameter_count, "variance": self.variance}

    def _under(self, problem: Problem) -> Estimate:
        verdict = replace(self.verdict, cost=problem.cost(self.free_values))
        return BlockEstimate(problem, self.free_values, verdict, self.derived, self._pool)

    @lazy
    def pooling(self) -> Pooling | None:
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
        verdict, pool = self.verdict, self._pool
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

    def with_others_following(self) -> "BlockEstimate | None":
        """The same, but its cost is that of all the blocks; None if that is no sum over them."""
        if self.joint is None or self.joint.others is None:
            return None
        marginal, whole = copy(self), self.joint.verdict
        marginal.problem = MarginalProblem(self.problem, self.joint.others, self.number)
        marginal.verdict = replace(self.verdict, cost=whole.cost, rounding=whole.rounding)
        marginal.sandwich, marginal.analysis, marginal.scatter = self.sandwich, self.analysis, self.scatter
        marginal.cost_unit = self.joint.cost_unit
        return marginal
