"""What is minimised. Every loss and noise model is a change of the residuals whose squares are summed.

So a least-squares solver honours them without knowing them. Each change is written once, as a formula,
which NumPy evaluates for any curve and the compiled kernel evaluates as part of a formula's program.
"""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.data.columns import Data
from fitkit.formula import (
    RESPONSE,
    ROOT_WEIGHT,
    THRESHOLD,
    Node,
    evaluate,
    gradient,
    parse,
    substitute,
    variable,
)

Loss = Literal["squared", "absolute", "huber", "cauchy"]
Noise = Literal["normal", "poisson", "proportional", "ar1"]

# In standard deviations; each keeps 95% of least squares' efficiency under normal noise.
TUNING = {"huber": 1.345, "cauchy": 2.385}

# 2*(u - log(1 + u))/u^2, by its series where the closed form cancels.
_DEVIANCE = (
    "where(abs(u) < 0.01, 1 - u*(2/3 - u*(1/2 - u*(2/5 - u*(1/3 - u*(2/7 - u*(1/4 - u*2/9)))))),"
    " 2*(u - log(ratio))/u^2)"
)
_NOISES = {
    # The Poisson deviance. At a count of 0 it is 2f, which is rounded off into a wall at f = 0.
    "poisson": (f"where(y > 0, u*sqrt(y*{_DEVIANCE}), f*sqrt(2/(max(f, 0) + 1e-8)))", "(f - y)/y", "f/y"),
    # The gamma deviance, whose minimum is the fit weighted by 1/f^2.
    "proportional": (f"-u*sqrt({_DEVIANCE})", "(y - f)/f", "y/f"),
}
_LOSSES = {
    "squared": "r",
    "absolute": "sign(r)*sqrt(abs(r))",
    "huber": "where(abs(r) <= c, r, sign(r)*sqrt(c*(2*abs(r) - c)))",
    "cauchy": "r*sqrt(where((r/c)^2 < 1e-8, 1 - (r/c)^2/2, log1p((r/c)^2)/(r/c)^2))",
}


class Objective(NamedTuple):
    """A loss and a noise model, with the nuisance values that the engine estimates and holds."""

    loss: Loss = "squared"
    noise: Noise = "normal"
    scale: float = 1.0
    """The robust standard deviation of the weighted residuals, for `huber` and `cauchy`."""
    correlation: float = 0.0
    """Between neighbouring points, for `ar1`. Neighbours are in order of x, for a single predictor."""

    @property
    def is_plain(self) -> bool:
        """Whether the cost is the weighted sum of squares."""
        return self.loss == "squared" and self.noise == "normal"

    @property
    def keeps_linear(self) -> bool:
        """Whether a linear curve has linear residuals."""
        return self.loss == "squared" and self.noise not in _NOISES

    def residual_node(self, curve: Node, weighted: bool) -> Node:
        """The residual as a formula. Correlation, which links points, is not in it."""
        return _loss_node(self.loss, _noise_node(self.noise, curve, weighted))

    @property
    def threshold(self) -> float:
        """The residual at which a robust loss bends: the value of THRESHOLD in `residual_node`."""
        return TUNING.get(self.loss, 1.0) * self.scale

    def residuals(self, data: Data, fitted: Array, slopes: Array | None = None) -> tuple[Array, Array | None]:
        """The residuals (curve minus data) and, given the curve's Jacobian, theirs."""
        with np.errstate(all="ignore"):
            if self.noise in _NOISES:
                nodes = _noise_transform(self.noise, data.root_weights is not None)
                known: dict[str, Array | float | None] = {
                    "f": fitted,
                    RESPONSE: data.y,
                    ROOT_WEIGHT: data.root_weights,
                }
                residuals, slopes = _transform(nodes, known, slopes)
            else:
                residuals = self.weigh(data, fitted - data.y)
                slopes = None if slopes is None else self.weigh(data, slopes)
            if self.loss == "squared":
                return residuals, slopes
            return _transform(_loss_transform(self.loss), {"r": residuals, THRESHOLD: self.threshold}, slopes)

    def weigh(self, data: Data, rows: Array) -> Array:
        """Apply the weights along the last axis, then take out the correlation between neighbours."""
        if data.root_weights is not None:
            rows = rows * data.root_weights
        if not self.correlation:
            return rows
        order = series_order(data)
        whitened = rows.copy()
        innovations = rows[..., order[1:]] - self.correlation * rows[..., order[:-1]]
        whitened[..., order[1:]] = innovations / np.sqrt(1 - self.correlation**2)
        return whitened

    def relative_deviation(self, fitted: Array) -> Array:
        """How the noise's standard deviation follows the curve."""
        if self.noise == "poisson":
            return np.sqrt(np.maximum(fitted, 1e-8))
        return np.abs(fitted) if self.noise == "proportional" else np.ones_like(fitted)


def series_order(data: Data) -> np.ndarray:
    """The order in which points are neighbours: that of a single predictor, else that of the rows."""
    return np.argsort(data.x[0], kind="stable") if len(data.x) == 1 else np.arange(data.n)


@lru_cache
def _parsed(text: str) -> Node:
    return parse(text).root


def _loss_node(loss: str, residual: Node) -> Node:
    return substitute(_parsed(_LOSSES[loss]), {"r": residual, "c": variable(THRESHOLD)})


def _noise_node(noise: str, curve: Node, weighted: bool) -> Node:
    residual = curve - variable(RESPONSE)
    if noise in _NOISES:
        whole, relative, ratio = map(_parsed, _NOISES[noise])
        residual = substitute(whole, {"u": relative, "ratio": ratio})
        residual = substitute(residual, {"f": curve, "y": variable(RESPONSE)})
    return residual * variable(ROOT_WEIGHT) if weighted else residual


@lru_cache
def _noise_transform(noise: str, weighted: bool) -> list[Node]:
    node = _noise_node(noise, variable("f"), weighted)
    return [node, *gradient(node, ["f"])]


@lru_cache
def _loss_transform(loss: str) -> list[Node]:
    node = _loss_node(loss, variable("r"))
    return [node, *gradient(node, ["r"])]


def _transform(
    nodes: list[Node], known: dict[str, Array | float | None], slopes: Array | None
) -> tuple[Array, Array | None]:
    """`nodes` are a change of the residuals and its derivative."""
    if slopes is None:
        return evaluate(nodes[:1], known)[0], None
    residuals, factor = evaluate(nodes, known)
    return residuals, slopes * factor
