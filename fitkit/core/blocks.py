"""The blocks of residuals that a problem adds up: its points, and its priors.

A block holds only what the data and the layout do not say. Each method is given the problem, and its free
values. The other kinds of points are in `censoring` and `orthogonal`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from fitkit.arrays import Array, Indices, Mask
from fitkit.core.abstract_problem import AbstractProblem
from fitkit.core.objective import Objective
from fitkit.data.columns import Data

AnyProblem = TypeVar("AnyProblem", bound=AbstractProblem)


class Block(ABC):
    name: ClassVar[str]
    """For whatever must refuse it. Empty for plain points, which nothing refuses."""
    links_points: ClassVar[bool] = True
    """Whether a sample of the points will not do for all, nor a compiled program for the block."""

    @abstractmethod
    def residuals(self, problem: AbstractProblem, values: Array) -> Array: ...

    @abstractmethod
    def linearize(self, problem: AbstractProblem, values: Array) -> tuple[Array, Array]:
        """As `Problem.linearize`. The cost's gradient must be exact, and its curvature nearly."""

    def saved(self) -> dict[str, Any]:
        return {}

    def restored(self, saved: Mapping[str, Any]) -> Self:
        return self


class Scatter(NamedTuple):
    """As `Estimate` has them."""

    variance: float
    cost_unit: float
    error_dof: float
    rss: float
    deviance: float


@dataclass(frozen=True)
class Points(Block):
    """Plain points, whose residuals the objective makes of the curve at their x."""

    name, links_points = "", False
    is_chi_square: ClassVar[bool] = True
    """Whether, under least squares, the cost and its Jacobian give `rss` and the errors as they are."""
    imputes: ClassVar[bool] = False
    """Whether `ordinary` has to draw values that were never measured."""

    def require(self, problem: AbstractProblem) -> None:
        """Raise FitError if such points cannot be fitted."""

    def require_enough(self, problem: AbstractProblem) -> None:
        """The same if they are too few for a fit of their own."""

    def suited_to(self, problem: AbstractProblem) -> "Points":
        """The same kind, for another curve or other data."""
        return self

    def is_separable(self, data: Data) -> bool:
        """Whether the cost of all the points is the sum of the costs of their parts."""
        return True

    def separable_at(self, problem: AbstractProblem, values: Array, used: float) -> "Points":
        """With whatever all the points decide together held, for a curve of `used` degrees of freedom."""
        return self

    def residuals(self, problem: AbstractProblem, values: Array) -> Array:
        problem.work.evaluations += 1
        predicted = problem.curve.predict(problem.data.x, problem.expand(values))
        return problem.objective.residuals(problem.data, predicted)[0]

    def linearize(self, problem: AbstractProblem, values: Array) -> tuple[Array, Array]:
        data = problem.data
        residuals, jacobian = problem.objective.residuals(data, *problem.with_jacobian(data.x, values))
        assert jacobian is not None
        return residuals, jacobian.T

    def program(self, problem: AbstractProblem, wanted: Indices) -> Indices | None:
        return problem.curve.program(wanted, problem.objective, problem.data.root_weights is not None)

    def inputs(self, data: Data) -> Array:
        """The rows of x that `program` reads."""
        return data.x

    def as_squares(self, problem: AnyProblem, values: Array, predicted: Array) -> AnyProblem:
        """Least squares whose Jacobian holds the information, at unit noise. `predicted` is the curve."""
        objective = problem.objective
        return problem.plain(
            objective.as_squares(problem.data, predicted), Objective(covariance=objective.covariance)
        )

    def ordinary(self, problem: AbstractProblem, values: Array) -> Data:
        """Plain points that scatter about the curve as these do, for the checks of residuals."""
        return problem.data

    def redrawn(self, problem: AbstractProblem, values: Array, random: np.random.Generator) -> Data | None:
        """The data as another experiment might have given them; None if only y would differ."""
        return None

    def scatter(self, problem: AbstractProblem, values: Array, used: float) -> Scatter | None:
        """None where it is that of least squares. The curve has `used` degrees of freedom."""
        return None

    def refined(self, problem: AbstractProblem, values: Array) -> "Points | None":
        """A more exact block, if this one is too rough at these values."""
        return None

    def pilot(self, problem: AbstractProblem) -> "tuple[Mask, Points] | None":
        """Where not all the points can be searched: those that can, and the block that then serves all."""
        return None

    def other_minima(self, problem: AbstractProblem, values: Array) -> list[Data]:
        """Plain data, whose least-squares fits lie near minima that may be lower than this one."""
        return []


@dataclass(frozen=True)
class Priors(Block):
    """Earlier measurements of parameters, each a further residual."""

    name = "a prior"

    places: tuple[int, ...]
    means: tuple[float, ...]
    deviations: tuple[float, ...]
    scale: float
    """The root of the cost that counts as 1 in chi-square, which weighs a prior against the data."""
    leverage: float
    """The degrees of freedom that the priors give back to the data."""

    def residuals(self, problem: AbstractProblem, values: Array) -> Array:
        parameters = problem.curve.parameters_of(problem.expand(values))[list(self.places)]
        return np.asarray((parameters - self.means) * self._weights)

    def linearize(self, problem: AbstractProblem, values: Array) -> tuple[Array, Array]:
        conversion, places = problem.curve.report(problem.expand(values))[1], np.array(self.places)
        jacobian = (
            places[:, None] == problem.free if conversion is None else conversion[places][:, problem.free]
        )
        return self.residuals(problem, values), jacobian * self._weights[:, None]

    @property
    def _weights(self) -> Array:
        return np.divide(self.scale, self.deviations)

    def saved(self) -> dict[str, Any]:
        return {"prior_scale": self.scale, "leverage": self.leverage}

    def restored(self, saved: Mapping[str, Any]) -> Self:
        return replace(self, scale=saved.get("prior_scale", 0.0), leverage=saved.get("leverage", 0.0))


PLAIN_POINTS = Points()
