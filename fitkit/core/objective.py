"""What is minimised. Every noise model and loss is a change of the residuals whose squares are summed.

So a least-squares solver honours them without knowing them. Each change is written once, as a formula,
which NumPy evaluates for any curve and the compiled kernel evaluates as part of a formula's program.
"""

from collections.abc import Mapping
from functools import lru_cache
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.loss import LOSSES, SQUARED, Loss
from fitkit.core.noise import NORMAL, Noise, parsed
from fitkit.core.whitening import INDEPENDENT, Whitening
from fitkit.data.columns import Data
from fitkit.formula import RESPONSE, ROOT_WEIGHT, Node, constant, evaluate, gradient, substitute, variable
from fitkit.registry import registry

_THRESHOLD = "`c"  # no formula can spell a backtick inside a name


class Objective(NamedTuple):
    """The noise, then the whitening, then the loss; each holds the nuisance values that were estimated."""

    loss: Loss = SQUARED
    noise: Noise = NORMAL
    whitening: Whitening = INDEPENDENT
    is_auto: bool = False
    """Whether the user left the noise open, so that intervals and choices may go by the residuals."""

    @classmethod
    def named(
        cls,
        loss: str,
        noise: str,
        scale: float = 1.0,
        correlation: float = 0.0,
        nuisance: Mapping[str, float] | None = None,
        is_auto: bool = False,
    ) -> "Objective":
        """From a model's options, or from what `saved` gave."""
        made: Noise = NORMAL if noise == "auto" else registry().find("noise", noise)()
        whitening = type(made.whitening)(correlation) if made.whitening.parameter_count else made.whitening
        return cls(
            LOSSES[loss](scale),
            made.with_nuisance(nuisance) if nuisance else made,
            whitening,
            is_auto or noise == "auto",
        )

    def saved(self) -> dict[str, Any]:
        names = {"loss": self.loss.name, "noise": registry().name_of("noise", type(self.noise))}
        values = {
            "scale": self.loss.scale,
            "correlation": self.whitening.correlation,
            "is_auto": self.is_auto,
        }
        return names | values | ({"nuisance": dict(self.noise.nuisance)} if self.noise.nuisance else {})

    @property
    def is_plain(self) -> bool:
        """Whether the cost is the weighted sum of squares."""
        return self.keeps_linear and type(self.whitening) is Whitening

    @property
    def keeps_linear(self) -> bool:
        """Whether a linear curve has linear residuals."""
        return self.noise.is_additive and not self.loss.is_robust

    @property
    def links_points(self) -> bool:
        return self.whitening.links_points

    @property
    def has_nuisance(self) -> bool:
        """Whether values must be estimated, and then held, before the cost is defined."""
        return bool(self.loss.has_scale or self.whitening.parameter_count or self.noise.nuisance)

    @property
    def squared(self) -> "Objective":
        """The same without a robust loss."""
        return self._replace(loss=SQUARED)

    @property
    def independent(self) -> "Objective":
        """The same without correlation."""
        return self._replace(whitening=INDEPENDENT)

    def scale_is_known(self, data: Data) -> bool:
        return data.has_sigma or self.noise.scale_is_known

    def residual_node(self, curve: Node, weighted: bool) -> Node:
        """The residual as a formula, with `constants` left open. Whitening is not in it."""
        return _loss_node(self.loss.residual, _noise_node(self.noise.residual, curve, weighted))

    @property
    def constants(self) -> dict[str, float]:
        """The nuisance values that `residual_node` uses."""
        found = {f"`{name}`": value for name, value in self.noise.nuisance.items()}
        return found | {_THRESHOLD: self.loss.threshold} if self.loss.has_scale else found

    def residuals(self, data: Data, fitted: Array, slopes: Array | None = None) -> tuple[Array, Array | None]:
        """The residuals (curve minus data) and, given the curve's Jacobian, theirs."""
        with np.errstate(all="ignore"):
            if self.noise.is_additive:
                residuals = self.weigh(data, fitted - data.y)
                slopes = None if slopes is None else self.weigh(data, slopes)
            else:
                nodes = _noise_transform(self.noise.residual, data.root_weights is not None)
                known = {"f": fitted, RESPONSE: data.y, ROOT_WEIGHT: data.root_weights, **self.constants}
                residuals, slopes = _transform(nodes, known, slopes)
                residuals = self.whitening.whiten(data, residuals)
                slopes = None if slopes is None else self.whitening.whiten(data, slopes)
            if not self.loss.is_robust:
                return residuals, slopes
            known = {"r": residuals, _THRESHOLD: self.loss.threshold}
            return _transform(_loss_transform(self.loss.residual), known, slopes)

    def cost(self, data: Data, fitted: Array) -> float:
        """The sum of the squared residuals; infinite where they are undefined."""
        return sum_of_squares(self.residuals(data, fitted)[0])

    def weigh(self, data: Data, rows: Array) -> Array:
        """Apply the weights along the last axis, then take out the correlation between points."""
        return self.whitening.whiten(data, rows if data.root_weights is None else rows * data.root_weights)

    def deviation(self, data: Data, fitted: Array) -> Array:
        """How the noise's standard deviation follows the curve, apart from the weights."""
        return self.noise.deviation(fitted, 1.0 if data.root_weights is None else data.root_weights**2)

    def root_information(self, data: Data, fitted: Array) -> Array:
        """The root weights under which least squares holds as much information as this noise."""
        with np.errstate(all="ignore"):
            return Objective().weigh(data, 1 / self.deviation(data, fitted))

    def size_of_y(self, data: Data) -> float:
        """The length of y in the units of the residuals, by which rounding error is judged."""
        scaled = data.y if self.noise.is_additive else data.y / self.deviation(data, data.y)
        scaled = scaled if data.root_weights is None else scaled * data.root_weights
        return sqrt(scaled @ scaled)


def sum_of_squares(residuals: Array) -> float:
    """Infinite where it is undefined."""
    with np.errstate(all="ignore"):
        total = float(residuals @ residuals)
    return total if total < np.inf else np.inf


def _loss_node(formula: str, residual: Node) -> Node:
    return substitute(parsed(formula).root, {"r": residual, "c": variable(_THRESHOLD)})


def _noise_node(formula: str, curve: Node, weighted: bool) -> Node:
    root_weight = variable(ROOT_WEIGHT) if weighted else constant(1)
    meanings = {name: variable(f"`{name}`") for name in parsed(formula).names}
    meanings |= {"f": curve, "y": variable(RESPONSE), "w": root_weight * root_weight}
    residual = substitute(parsed(formula).root, meanings)
    return residual * root_weight if weighted else residual


@lru_cache
def _noise_transform(formula: str, weighted: bool) -> list[Node]:
    node = _noise_node(formula, variable("f"), weighted)
    return [node, *gradient(node, ["f"])]


@lru_cache
def _loss_transform(formula: str) -> list[Node]:
    node = _loss_node(formula, variable("r"))
    return [node, *gradient(node, ["r"])]


def _transform(
    nodes: list[Node], known: Mapping[str, Any], slopes: Array | None
) -> tuple[Array, Array | None]:
    """`nodes` are a change of the residuals and its derivative."""
    if slopes is None:
        return evaluate(nodes[:1], known)[0], None
    residuals, factor = evaluate(nodes, known)
    return residuals, slopes * factor
