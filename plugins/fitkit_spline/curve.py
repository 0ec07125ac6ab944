"""A fitted spline: cubic between its knots, and straight beyond the data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from fitkit.formula import Node, by_pieces
from fitkit.plugin import Array, Curve, Data, FitError, Indices, Posterior


class Unfitted(Curve):
    """What the solver is given, as the knots are its to choose."""

    pointwise = True

    def predict(self, x: Array, values: Array) -> Array:
        raise FitError("A spline has no curve until it is fitted.")


@dataclass(eq=False)
class SplineCurve(Curve, Posterior):
    """Knots, smoothing and coefficients are for x scaled to run from 0 to 1."""

    origin: float
    span: float
    knots: Array
    stiffness: Array
    """The penalty's relative weight on each piece."""
    coefficients: Array
    covariance: Array
    """The band of the coefficients' posterior covariance."""
    effective_parameters: float
    smoothing: float
    scale: float
    """The noise's variance at unit weight."""
    excess: float
    """That variance over the one that sigma or a count's noise gives; 1 if none does."""
    correlation: float
    """Between neighbours, if it was allowed for without being asked for."""
    scatter: Array
    """Two rows: places, and the logarithm of the noise's relative variance there."""
    shared: float
    """The correlation among replicates, if it was allowed for without being asked for."""
    spikes: Indices
    """The points that were left out, counted in the order of x."""

    pointwise = True

    @property
    def hidden_parameters(self) -> float:
        return self.effective_parameters

    @property
    def posterior(self) -> Posterior:
        return self

    def places(self, x: Array) -> Array:
        return np.asarray((x[0] - self.origin) / self.span)

    def _b_splines(self, x: Array) -> tuple[Indices, Array]:
        from fitkit_spline.banded import b_splines

        return b_splines(self.knots, self.places(x))

    def predict(self, x: Array, values: Array) -> Array:
        from fitkit_spline.banded import combined

        return combined(*self._b_splines(x), self.coefficients)

    def errors(self, x: Array) -> Array:
        """Beyond the data, the curve may go on bending as much as the penalty let it within them."""
        from fitkit_spline.banded import variances_of

        places = self.places(x)
        beyond = np.maximum(np.abs(places - 0.5) - 0.5, 0.0)
        smoothing = self.smoothing * np.where(places < 0, self.stiffness[0], self.stiffness[-1])
        within = np.maximum(variances_of(*self._b_splines(x), self.covariance), 0.0)
        return np.asarray(np.sqrt(within + self.scale * beyond**3 / (3 * smoothing)))

    def variance_factors(self, x: Array) -> Array:
        return np.asarray(self.excess * np.exp(np.interp(self.places(x), *self.scatter)))

    @property
    def allows_for(self) -> dict[str, float]:
        unevenness = float(np.exp(np.ptp(self.scatter[1]) / 2))
        found = {"uneven_scatter": unevenness} if unevenness > 1 else {}
        correlation = max(self.correlation, self.shared)
        found |= {"correlation": correlation} if correlation else {}
        return found | ({"overdispersion": self.excess} if self.excess > 1 else {})

    def pieces(self) -> tuple[Array, Array]:
        """The knots, and from each a row of the coefficients of 1, d, d^2 and d^3, where d is x - knot.

        The last row is the line beyond the data. Before them, the first row's first two terms hold.
        """
        from fitkit_spline.basis import derivative_rows

        knots, widths = self.origin + self.span * self.knots, self.span * np.diff(self.knots)
        predicted = self.predict(knots[None], np.empty(0))
        triples = np.lib.stride_tricks.sliding_window_view(self.coefficients, 3)
        bends = (derivative_rows(self.knots)[1] * triples).sum(axis=1) / self.span / self.span
        slopes = np.diff(predicted) / widths - widths * (2 * bends[:-1] + bends[1:]) / 6
        cubics = np.column_stack([predicted[:-1], slopes, bends[:-1] / 2, np.diff(bends) / widths / 6])
        last_slope = slopes[-1] + widths[-1] * (bends[-2] + bends[-1]) / 2
        return knots, np.vstack([cubics, [predicted[-1], last_slope, 0.0, 0.0]])

    def closed_forms(self, x: Sequence[Node], values: Array) -> Iterable[Node]:
        knots, pieces = self.pieces()
        polynomials = []
        for knot, (a, b, c, d) in zip([knots[0], *knots], [[*pieces[0, :2], 0.0, 0.0], *pieces.tolist()]):
            step = x[0] - float(knot)
            polynomials.append(step * (step * (step * d + c) + b) + a if c or d else step * b + a)
        return [by_pieces(x[0], knots, polynomials)]

    def equation(self, values: Array, data: Data) -> str:
        return (
            f"{data.y_name} = spline({data.names[0]}), {self.effective_parameters:.1f} effective parameters"
        )

    def details(self, values: Array, data: Data, stderr: Mapping[str, float]) -> Mapping[str, Any]:
        knots, pieces = self.pieces()
        return {
            "effective_parameters": self.effective_parameters,
            "smoothing": self.smoothing * self.span**3,
            "penalty": "graded" if np.ptp(self.stiffness) else "even",
            "knots": knots,
            "pieces": pieces,
        }

    def save(self) -> dict[str, Any]:
        return {field.name: np.asarray(getattr(self, field.name)).tolist() for field in fields(self)}

    @classmethod
    def restore(cls, saved: Mapping[str, Any]) -> Self:
        saved = {"shared": 0.0, "spikes": [], **saved}  # fitkit 0.2 saved neither
        count = len(saved["knots"])
        shapes: dict[str, Any] = {
            "knots": count,
            "stiffness": count - 1,
            "coefficients": count + 2,
            "covariance": (count + 2, 5),
            "scatter": (2, -1),
            "spikes": -1,
        }
        parts: dict[str, Any] = {
            field.name: np.array(saved[field.name], np.float64).reshape(shapes.get(field.name, ()))[()]
            for field in fields(cls)
        }
        curve = cls(**parts | {"spikes": parts["spikes"].astype(np.int64)})
        is_ordered = (
            count > 1 and curve.knots[0] == 0 and curve.knots[-1] == 1 and np.diff(curve.knots).min() > 0
        )
        if not (is_ordered and curve.span > 0 and all(np.isfinite(part).all() for part in parts.values())):
            raise FitError("The saved spline is damaged.")
        return curve
