"""A linear problem's design matrix, met one block at a time so that it stays in the cache."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import isfinite, sqrt
from typing import Any

import numpy as np

from fitkit.arrays import EPSILON, Array, Mask
from fitkit.core.curve import Curve, LinearCurve, blocks_of
from fitkit.core.objective import Objective
from fitkit.core.parameters import Layout
from fitkit.data.columns import Data
from fitkit.errors import FitError, listing, named_rows
from fitkit.lazy import lazy

# Cholesky squares the condition number; up to here the standard errors still keep 8 digits.
_MOST_CONDITION_FOR_CHOLESKY = 1e4
RANK_TOLERANCE = 1e-12
"""Scaled columns that agree more closely than this differ only by the rounding of the data."""


class Design:
    """Blocks (A, b), with a row of A for each free value, such that the residuals are values @ A - b."""

    def __init__(self, curve: Curve, data: Data, layout: Layout, objective: Objective) -> None:
        self._curve, self._data, self._objective, self._free = curve, data, objective, layout.free
        self._origin = (
            np.zeros(len(layout.free)) if layout.all_free else np.where(layout.is_free, 0.0, layout.given)
        )
        self.terms = self._curve if isinstance(self._curve, LinearCurve) else None
        """The curve, if it is a plain sum of terms."""
        self._has_offset = self.terms is None or bool(np.count_nonzero(self._origin))
        whole = self._objective.links_points or not self._curve.pointwise
        self.spans = [slice(None)] if whole else blocks_of(self._data.n, len(self._free))
        self._last: tuple[Array, Array, float] | None = None

    def unweighted(self, points: slice) -> tuple[Array, Array]:
        x, target = self._data.x[:, points], self._data.y[points]
        block = self._curve.jacobian(x, self._origin, self._free)
        if block is None:
            raise FitError(f"{type(self._curve).__name__} says that it is linear, but has no jacobian.")
        return block, target - self._curve.predict(x, self._origin) if self._has_offset else target

    def _block(self, points: slice) -> tuple[Array, Array]:
        block, target = self.unweighted(points)
        if self._objective.links_points:
            return self._objective.weigh(self._data, block), self._objective.weigh(self._data, target)
        if self._data.root_weights is None:
            return block, target
        return block * self._data.root_weights[points], target * self._data.root_weights[points]

    @lazy
    def _only_block(self) -> tuple[Array, Array]:
        return self._block(self.spans[0])

    def blocks(self) -> Iterator[tuple[Array, Array]]:
        return iter([self._only_block]) if len(self.spans) == 1 else map(self._block, self.spans)

    @lazy
    def sparse(self) -> tuple[Any, Array] | None:
        """All of A and b, if the curve offers a sparse A, whose products are group sums."""
        data = self._data
        matrix = None if self.terms is None or len(self.spans) == 1 else self.terms.sparse_design(data.x)
        if matrix is None:
            return None
        target = data.y - matrix @ self._origin if self._has_offset else data.y
        matrix = (matrix[:, self._free] if len(self._free) < matrix.shape[1] else matrix).T
        weights = data.root_weights
        return (matrix, target) if weights is None else ((matrix * weights).tocsr(), target * weights)

    def split_blocks(self) -> Iterator[tuple[Array, Any, Array]]:
        """As `blocks`, with A in two parts: its constant row, if the curve keeps it apart, and the rest."""
        if self.sparse is not None:
            yield np.empty((0, 0)), *self.sparse
            return
        curve, data = self._curve, self._data
        can_split = len(self.spans) > 1 and len(self._free) == len(curve.names)
        for points in self.spans:
            rest = None
            if can_split and self.terms is not None:
                rest = self.terms.design_after_constant(data.x[:, points])
            if rest is None:
                block, target = self._only_block if len(self.spans) == 1 else self._block(points)
                yield block[:0], block, target
            elif data.root_weights is None:
                yield np.ones((1, rest.shape[1])), rest, data.y[points]
            else:
                weights = data.root_weights[points]
                yield weights[None], rest * weights, data.y[points] * weights

    def for_responses(self, responses: Array) -> tuple[Array, Array]:
        """A with a row for each point, and a row b for each row of y in `responses`."""
        block, target = self.unweighted(slice(None))
        targets = responses - (self._data.y - target) if self._has_offset else responses
        return self._objective.weigh(self._data, block).T, self._objective.weigh(self._data, targets)

    @lazy
    def normal_equations(self) -> tuple[Array, Array]:
        """A A' and A b."""
        with np.errstate(all="ignore"):
            gram, moments = self._products(*next(blocks := self.split_blocks()))
            for block in blocks:
                more_gram, more_moments = self._products(*block)
                gram += more_gram
                moments += more_moments
            if not isfinite(sum(gram.diagonal().tolist()) + sum(moments.tolist())):
                raise FitError(self._what_is_not_finite())
        return gram, moments

    def _products(self, constant: Array, rest: Any, target: Array) -> tuple[Array, Array]:
        inner = rest @ rest.T if self.sparse is None else (rest @ rest.T).toarray()
        if not len(constant):
            return inner, rest @ target
        gram = np.empty((len(inner) + 1, len(inner) + 1))
        gram[0, 0], gram[1:, 1:] = constant[0] @ constant[0], inner
        gram[0, 1:] = gram[1:, 0] = rest @ constant[0]
        return gram, np.concatenate([constant @ target, rest @ target])

    @lazy
    def lengths(self) -> Array:
        """Of each column."""
        return np.sqrt(self.normal_equations[0].diagonal())

    def _what_is_not_finite(self) -> str:
        block, target = self.unweighted(slice(None))
        broken = ~np.isfinite(block)
        rows = self._data.row_numbers[broken.any(axis=0) | ~np.isfinite(target)]
        if not len(rows):
            return "The model's terms are too large to square. Change their units, so they stay below 1e150."
        names = [self._curve.names[index] for index in self._free[broken.any(axis=1)]]
        subject = f"The term for {listing(names)}" if names else "The model"
        return f"{subject} is undefined or infinite in data {named_rows(rows.tolist())}."

    @lazy
    def units(self) -> Array:
        """The size by which each column is judged: its length, or more if centring left mostly rounding."""
        lengths = self.lengths
        offsets = None if self.terms is None else self.terms.term_offsets()
        if offsets is None:
            return lengths
        weights = self._data.root_weights
        total = self._data.n if weights is None else weights @ weights
        return np.maximum(lengths, offsets[self._free] * (2 * EPSILON / RANK_TOLERANCE * total**0.5))

    @lazy
    def cholesky(self) -> tuple[Array, Array] | None:
        """R with R'R = A A', and its inverse; None where the normal equations lose too many digits."""
        if np.count_nonzero(self.units > 1e6 * self.lengths):  # a column may be only rounding: QR will tell
            return None
        return cholesky_of(self.normal_equations[0])

    @lazy
    def qr_inverse(self) -> Array:
        """The pseudo-inverse of QR's triangle."""
        return pseudo_inverse(self.qr[:-1, :-1], self.units)

    @lazy
    def qr(self) -> Array:
        """The upper triangle of [A' | b] = QR."""
        triangle = triangular_factor(self.blocks())
        if not np.isfinite(triangle).all():
            raise FitError(self._what_is_not_finite())
        return triangle

    def solve(self) -> Array:
        """The unbounded least-squares values by QR; the shortest, scaled, where several fit equally."""
        return self.qr_inverse @ self.qr[:-1, -1]

    def gradient(self, values: Array) -> tuple[Array, float]:
        """A r and r'r for the residuals r at `values`."""
        with np.errstate(all="ignore"):
            if self._last is not None:
                # Close to the last point measured, the normal equations give both without another pass.
                last_values, gradient, cost = self._last
                gram, move = self.normal_equations[0], values - last_values
                change = gram.dot(move)
                if (move * move).dot(gram.diagonal()) <= 1e-6 * cost:
                    return (moved := gradient + change), cost + float(move.dot(gradient + moved))
            gradient, cost = np.zeros(len(values)), 0.0
            for constant, rest, target in self.split_blocks():
                first = len(constant)
                residuals = values[first:] @ rest - target
                if first:
                    residuals += values[0] * constant[0]
                    gradient[0] += constant[0] @ residuals
                gradient[first:] += rest @ residuals
                cost += float(residuals @ residuals)
        self._last = values.copy(), gradient, cost
        return gradient, cost

    def factor(self, values: Array) -> Array:
        """As `Problem.factor`."""
        gradient, cost = self.gradient(values)
        triangle = np.zeros((len(values) + 1, len(values) + 1))
        with np.errstate(all="ignore"):
            if self.cholesky is None:
                triangle[:-1, :-1] = self.qr[:-1, :-1]
                projected = self.qr[:-1, :-1] @ values - self.qr[:-1, -1]
            else:
                triangle[:-1, :-1] = self.cholesky[0]
                projected = gradient.dot(self.cholesky[1])
            triangle[:-1, -1] = projected
            triangle[-1, -1] = sqrt(max(cost - projected.dot(projected), 0.0))
        return triangle


def cholesky_of(gram: Array) -> tuple[Array, Array] | None:
    """R with R'R = gram, and its inverse; None where that would lose too many digits."""
    try:  # neither step loses digits to the columns' units, so they need no scaling
        upper = np.asarray(np.linalg.cholesky(gram).T, np.float64)
        inverse = np.asarray(np.linalg.inv(upper), np.float64)
    except np.linalg.LinAlgError:
        return None
    condition = np.maximum.reduce(np.abs(inverse.T * np.sqrt(gram.diagonal())), None, initial=0.0)
    return (upper, inverse) if condition <= _MOST_CONDITION_FOR_CHOLESKY else None


def triangular_factor(blocks: Iterable[tuple[Array, Array]]) -> Array:
    """The square upper triangle of [A' | b] = QR, built up from blocks (A, b). NaN if any entry is."""
    triangle = None
    for block, target in blocks:
        size = len(block) + 1
        for points in blocks_of(len(target), size):
            stacked = np.empty((size, size + len(target[points])))
            stacked[:, :size] = 0.0 if triangle is None else triangle.T
            stacked[:-1, size:], stacked[-1, size:] = block[:, points], target[points]
            if not np.isfinite(stacked).all():
                return np.full((size, size), np.nan)
            triangle = upper_triangle(stacked.T)
    assert triangle is not None
    return triangle


def upper_triangle(matrix: Array) -> Array:
    """R of the matrix's QR."""
    packed = np.linalg.qr(matrix, mode="raw")[0].T[: min(matrix.shape)]
    return np.where(_on_or_above_diagonal(*packed.shape), packed, 0.0)


@lru_cache(maxsize=32)
def _on_or_above_diagonal(rows: int, columns: int) -> Mask:
    """NumPy's own mode "r" builds this anew each time, which takes as long as a small QR."""
    return ~np.tri(rows, columns, -1, dtype=bool)


def pseudo_inverse(matrix: Array, units: Array | None = None) -> Array:
    """The pseudo-inverse, with the columns scaled first so that the rank does not depend on units."""
    lengths = np.linalg.norm(matrix, axis=0) if units is None else units
    lengths = np.where(lengths == 0, 1.0, lengths)
    inverse: Array = np.linalg.pinv(matrix / lengths, rtol=RANK_TOLERANCE) / lengths[:, None]
    return inverse
