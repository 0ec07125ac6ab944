"""The problem of fitting steps, curved pieces or a long broken line."""

from typing import TYPE_CHECKING

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_piecewise.segmented import scaled_least_squares
from fitkit_piecewise.windows import WindowedProblem

if TYPE_CHECKING:
    from fitkit_piecewise.long.segmentation import Segmentation


class PiecesProblem(WindowedProblem):
    """One predictor, no constraint but held breakpoints, and normal noise."""

    known: "Segmentation | None" = None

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

    def moving(self) -> Indices:
        """1 for each breakpoint that is free."""
        return np.isin(self.curve.positions, self.free).astype(np.int64)

    def best_values(self, breaks: Array) -> Array:
        """All of the curve's values, with its breakpoints held."""
        curve, data, objective = self.curve, self.data, self.objective
        values = curve.values_from(*self.pieces.polynomials(breaks, curve.origin))
        if objective.links_points:
            linear = np.delete(np.arange(len(values)), curve.breaks)
            residuals, design = objective.residuals(
                data, curve.predict(data.x, values), curve.jacobian(data.x, values, linear)
            )
            assert design is not None
            values[linear] -= scaled_least_squares(design, residuals)
        return values
