"""Fisher scoring for a generalised linear model: its gradient and information, block by block."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fitkit.arrays import Array
from fitkit.core.curve import Curve
from fitkit.core.design import Design, cholesky_of
from fitkit.core.objective import Objective
from fitkit.core.parameters import Layout
from fitkit.data.columns import Data

_NEGLIGIBLE_MOVE = 3e-8
"""Of the curve on the link's scale, as a weighted root mean square."""


class Scoring:
    """For a problem that `is_generalised_linear`. Values are the free ones."""

    negligible = 0.0
    """The square of a step, in standard errors at unit noise, along which the information stays as it is."""
    _last: tuple[Array, Array, Array] | None = None
    _last_predictor: tuple[bytes, Array] | None = None

    def __init__(self, curve: Curve, data: Data, layout: Layout, objective: Objective) -> None:
        self._objective, self._count = objective, len(layout.free)
        # With y at 0, a block's target is minus what the fixed values add to the curve.
        self._design = Design(curve, replace(data, y=np.zeros(data.n), root_weights=None), layout, objective)
        spans, root = self._design.spans if self._design.sparse is None else [slice(None)], data.root_weights
        self._parts = [
            Data(data.names, data.x[:, points], data.y[points], None if root is None else root[points])
            for points in spans
        ]

    def _blocks(self, values: Array) -> Iterator[tuple[int, Any, Array, Data]]:
        """Whether a constant term is kept apart, the other terms, the linear predictor, and the data."""
        for (constant, rest, target), data in zip(self._design.split_blocks(), self._parts):
            first = len(constant)
            yield first, rest, values[first:] @ rest - (target - values[0] if first else target), data

    def linear_predictor(self, values: Array) -> Array:
        if self._last_predictor is None or self._last_predictor[0] != values.tobytes():
            self._last_predictor = (
                values.tobytes(),
                np.concatenate([block[2] for block in self._blocks(values)]),
            )
        return self._last_predictor[1]

    def cost(self, values: Array) -> float:
        predicted, total = self.linear_predictor(values), 0.0
        for data in self._parts:
            total, predicted = total + self._objective.cost(data, predicted[: data.n]), predicted[data.n :]
        return total

    def information(self, values: Array, newton: bool = False) -> tuple[Array, Array]:
        """The gradient, and Fisher's information at unit noise. `newton` is as for `Objective.scores`."""
        newton = newton and self._objective.goes_by_log_odds
        if self._last is not None and not newton:
            # So near the last point measured, no weight has changed in its first six digits.
            last_values, gradient, gram = self._last
            change = gram.dot(move := values - last_values)
            if move.dot(change) < self.negligible:
                return gradient + change, gram
        gradient, gram, total = np.zeros(self._count), np.zeros((self._count, self._count)), 0.0
        for first, rest, predicted, data in self._blocks(values):
            scores, weights = self._objective.scores(data, predicted, newton)
            weighted, total = rest * np.sqrt(weights), total + np.add.reduce(weights)
            products = weighted @ weighted.T
            gram[first:, first:] += products if self._design.sparse is None else products.toarray()
            gradient[first:] += rest @ scores
            if first:
                gradient[0], gram[0, 0] = gradient[0] + scores.sum(), total
                gram[0, 1:] = gram[1:, 0] = gram[0, 1:] + rest @ weights
        self._last = None if newton else (values.copy(), gradient, gram)
        self.negligible = _NEGLIGIBLE_MOVE**2 * total
        return gradient, gram

    def factor(self, values: Array) -> Array | None:
        """As `Problem.factor`, with Fisher's information for the curvature; None where that will not do."""
        with np.errstate(all="ignore"):
            gradient, gram = self.information(values)
            if (factors := cholesky_of(gram)) is None:
                return None
            projected = gradient @ factors[1]
            rest = self.cost(values) - projected @ projected
        if not 0 <= rest < np.inf:
            return None
        triangle = np.zeros((len(values) + 1, len(values) + 1))
        triangle[:-1, :-1], triangle[:-1, -1], triangle[-1, -1] = factors[0], projected, rest**0.5
        return triangle
