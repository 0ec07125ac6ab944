"""A change of the residuals that needs more than the curve's height at each point."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.data.columns import Data

if TYPE_CHECKING:
    from fitkit.core.problem import Problem


class Scatter(NamedTuple):
    """As `Estimate` has them."""

    variance: float
    cost_unit: float
    error_dof: float
    rss: float
    deviance: float


class Measurement(ABC):
    """Errors in x, or censoring. A problem asks its objective's for its residuals.

    Each method is given that problem, and its free values.
    """

    name: ClassVar[str]
    """As the user asked for it."""
    links_points: ClassVar[bool] = True
    is_chi_square: ClassVar[bool] = False
    """Whether the cost and its Jacobian need no further change to give `rss` and the errors."""
    imputes: ClassVar[bool] = False
    """Whether `ordinary` has to draw values that were never measured."""

    @abstractmethod
    def residuals(self, problem: "Problem", values: Array) -> Array:
        """One for each point."""

    @abstractmethod
    def linearize(self, problem: "Problem", values: Array) -> tuple[Array, Array]:
        """As `Problem.linearize`. The cost's gradient must be exact, and its curvature nearly."""

    def as_squares(self, problem: "Problem", values: Array) -> "Problem":
        """A problem whose Jacobian holds the information, at unit noise."""
        return problem

    @abstractmethod
    def ordinary(self, problem: "Problem", values: Array) -> Data:
        """Plain points that scatter about the curve as these do, for the checks of residuals."""

    @abstractmethod
    def redrawn(self, problem: "Problem", values: Array, random: np.random.Generator) -> Data:
        """The data as another experiment might have given them."""

    def scatter(self, problem: "Problem", values: Array, used: float) -> Scatter | None:
        """None where it is that of least squares. The curve has `used` degrees of freedom."""
        return None

    def program(self, problem: "Problem", wanted: Indices) -> Indices | None:
        return None

    def inputs(self, data: Data) -> Array:
        """The rows of x that `program` reads."""
        return data.x

    def refined(self, problem: "Problem", values: Array) -> "Problem | None":
        """A more exact problem, if this one is too rough at these values."""
        return None

    def pilot(self, problem: "Problem") -> "tuple[Problem, Measurement] | None":
        """Where not all the points can be searched: a problem for the search, and what then serves all."""
        return None

    def other_minima(self, problem: "Problem", values: Array) -> list[Data]:
        """Plain data, whose least-squares fits lie near minima that may be lower than this one."""
        return []

    def saved(self) -> dict[str, Any]:
        """What the data and the model do not say."""
        return {}

    def restored(self, saved: dict[str, Any]) -> "Measurement":
        return self
