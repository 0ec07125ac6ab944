"""The problem of fitting steps, curved pieces or a long broken line."""

from typing import TYPE_CHECKING, Any, Self

from fitkit.plugin import Solution, Verdict
from fitkit_piecewise.windows import WindowedProblem

if TYPE_CHECKING:
    from fitkit_piecewise.long.segmentation import Segmentation


class PiecesProblem(WindowedProblem):
    """One predictor, no constraint but held breakpoints, and normal noise."""

    is_refit = False
    scatter = 0.0
    """The noise that the last check found, kept for a check of the fitted curve itself, which has none."""
    known: "Segmentation | None" = None

    @property
    def kind(self) -> str:
        return "breakpoints"

    def obstacle(self) -> str | None:
        if self.objective.loss.is_worst_case:
            return "only breakpoint_search can place breakpoints under loss: maximum"
        if not self.curve.continuous:
            return "only breakpoint_search can place jumps, since no gradient leads to them"
        if self.curve.min_points > self.curve.degree + 1:
            return "only breakpoint_search can keep to min_points"
        return None

    @property
    def pieces(self) -> "Segmentation":
        from fitkit_piecewise.long.segmentation import Segmentation

        if self.known is None or self.known.data is not self.data:
            self.known = Segmentation(self.data, self.curve.options)
        return self.known

    def check(self, solution: Solution) -> Verdict:
        from fitkit_piecewise.long.optimality import judge_minimax, judge_pieces

        return (judge_minimax if self.objective.loss.is_worst_case else judge_pieces)(self, solution.values)

    def replace(self, **changes: Any) -> Self:
        new = super().replace(**changes)
        new.is_refit = self.is_refit or changes.get("start") is not None
        return new
