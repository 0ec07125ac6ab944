"""Profiles where the curve has blocks: of one block among all, and of a whole with many."""

from collections.abc import Mapping

import numpy as np

from fitkit.arrays import Array
from fitkit.core.joint_curve import JointCurve
from fitkit.core.noise import Limits
from fitkit.core.problem import Solution
from fitkit.formula import Formula
from fitkit.inference import intervals
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.joint import BlockEstimate, JointEstimate
from fitkit.inference.methods import Profiles, Wald
from fitkit.inference.profile import End
from fitkit.lazy import lazy


class ProfilesByBlock(Profiles):
    """Each value of the whole is profiled in the first block that has it."""

    @lazy
    def ends(self) -> dict[int, list[End]]:
        whole, found = self.estimate, {}
        joint = JointEstimate(whole.problem, whole.free_values, self.refit)
        for number, view in enumerate(joint.views):
            places, marginal = joint.verdicts.blocks.places(number), view.with_others_following()
            rows = whole.problem.free.searchsorted(places[view.problem.free]).tolist()
            if not (marginal and (wanted := [own for own, row in enumerate(rows) if row not in found])):
                continue
            for own, ends in intervals.profile_ends(marginal, self.refit, self.t, wanted).items():
                values = np.tile(whole.values, (2, 1))
                values[:, places] = [end.values for end in ends]
                found[rows[own]] = [End(end.place, row) for end, row in zip(ends, values)]
        return found


class ProfilesInWhole(Wald):
    """Of one curve of many whose cost is no sum over them, so that each refit is of the whole."""

    def __init__(self, view: BlockEstimate, refit: Refit, level: float) -> None:
        super().__init__(view, refit, level)
        joint, self._number = view.joint, view.number
        assert joint is not None
        curve = joint.curve
        assert isinstance(curve, JointCurve)
        self._curve, part = curve, curve.parts[view.number]
        derived = {
            name: Formula(one.text, part.renamed(one.root), curve.names) for name, one in view.derived.items()
        }
        whole = Estimate(joint.problem, Solution(joint.free_values), joint.verdict, derived)
        self._rows = [*curve.places[view.number].tolist(), *range(len(curve.names), len(whole.quantities))]
        varying = [row for row in self._rows if whole.quantity_jacobian[row].any()]
        self._whole = Profiles(whole, joint.refit, level, varying)

    @lazy
    def textbook_limits(self) -> Array:
        return self._whole.textbook_limits[self._rows]

    def t_at_zero(self, tested: Mapping[str, int]) -> dict[str, float]:
        return self._whole.t_at_zero({name: self._rows[index] for name, index in tested.items()})

    def textbook_band(self, x: Array, predicted: Array) -> Limits:
        return self._whole.textbook_band(self._curve.embedded(self._number, x), predicted)
