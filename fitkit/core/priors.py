"""Earlier measurements of parameters, each a further residual."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fitkit.arrays import Array, Indices

if TYPE_CHECKING:
    from fitkit.core.problem import Problem


@dataclass(frozen=True, eq=False)
class Priors:
    places: Indices
    means: Array
    deviations: Array
    is_scaled: bool
    """Whether the data's scale is unknown, so that `scale` and `leverage` are estimated."""
    scale: float
    """The root of the cost that counts as 1 in chi-square, which weighs a prior against the data."""
    leverage: float
    """The degrees of freedom that the priors give back to the data."""

    def linearize(self, problem: "Problem", values: Array) -> tuple[Array, Array]:
        """The priors' own residuals and Jacobian."""
        parameters, conversion = problem.curve.report(problem.expand(values))
        slopes = (np.eye(len(parameters)) if conversion is None else conversion)[self.places][:, problem.free]
        weights = self.scale / self.deviations
        return (parameters[self.places] - self.means) * weights, slopes * weights[:, None]
