"""Linear curves that are solved in a well-conditioned basis and reported in the user's terms."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from fitkit.formula import enough_digits, write_sum
from fitkit.plugin import Array, Data, FitError, LinearCurve, ModelOptions, Parameter
from fitkit_linear.double_double import DoubleDouble

Number = Callable[[float], Any]  # float, or Fraction for exact work


class RebasedCurve(LinearCurve):
    """Subclasses give the basis and the matrix from its coefficients to the parameters.

    A bound or a fixed value applies to a parameter, so each such parameter takes the place of
    one basis function, and the other functions are adjusted to leave it alone.
    """

    pointwise = True

    def __init__(self, names: Sequence[str], terms: Sequence[str], params: Mapping[str, Parameter]) -> None:
        self.names, self.terms = tuple(names), terms
        self.has_baseline = not all(terms) or "1" in terms
        self._pinned = (
            [*map(self.names.index, ModelOptions(params=dict(params)).constrained(names))] if params else []
        )

    @abstractmethod
    def basis(self, x: Array) -> Array:
        """A row for each basis function."""

    @abstractmethod
    def precise_basis(self, x: Array) -> DoubleDouble: ...

    @abstractmethod
    def conversion(self, number: Number) -> Any:
        """The matrix from the basis's coefficients to the parameters, in the given arithmetic."""

    @abstractmethod
    def raw_terms(self, x: Array) -> Array:
        """A row for each of `terms`."""

    @cached_property
    def _exact(self) -> tuple[Any, Any]:
        """The matrices from the values to the parameters, and to the basis's coefficients."""
        size = len(self.names)
        both = np.vstack([self.conversion(Fraction), np.eye(size, dtype=int).astype(object)])
        unused = list(range(size))
        for row in self._pinned:
            pivot = max(unused, key=lambda column: abs(both[row, column]))
            both[:, [row, pivot]] = both[:, [pivot, row]]
            unused.remove(row)
            # Fractions are slow, and most entries are 0.
            rows, columns = np.flatnonzero(both[:, row]), np.flatnonzero(both[row])
            column = both[rows, row] / Fraction(both[row, row])
            both[np.ix_(rows, columns)] -= np.outer(column, both[row, columns])
            both[rows, row] = column
        return both[:size], both[size:]

    @cached_property
    def _to_parameters(self) -> Array:
        with np.errstate(all="ignore"):
            matrix = _rounded(self._exact[0]) if self._pinned else self.conversion(float)
        if not np.abs(matrix).max() < 1e300:
            raise FitError("The coefficients would be too large for floating point. Change the units of x.")
        return matrix

    @cached_property
    def _to_basis(self) -> Array:
        return _rounded(self._exact[1])

    def in_basis(self, values: Array) -> Array:
        return self._to_basis @ values if self._pinned else values

    def design(self, x: Array) -> Array:
        return self._to_basis.T @ self.basis(x) if self._pinned else self.basis(x)

    def design_remainder(self, x: Array) -> Array | None:
        if self._pinned:
            return None
        precise = self.precise_basis(x)
        return np.asarray(precise.high - self.basis(x) + precise.low)

    def report(self, values: Array, remainder: Array | None = None) -> tuple[Array, Array]:
        matrix = self._to_parameters
        if remainder is None:
            with np.errstate(all="ignore"):
                return matrix.dot(values), matrix
        whole = [Fraction(high) + Fraction(low) for high, low in zip(values.tolist(), remainder.tolist())]
        rows = self._exact[0].tolist()
        return _rounded(
            [sum(entry * value for entry, value in zip(row, whole) if entry) for row in rows]
        ), matrix

    def values_for(self, parameters: Array) -> Array:
        values = np.linalg.solve(self._to_parameters, parameters)
        values[self._pinned] = parameters[self._pinned]
        return np.asarray(values, dtype=np.float64)

    def equation(self, values: Array, data: Data) -> str:
        return (
            self.written(values, data)
            or f"{data.y_name} = {write_sum(self.report(values)[0], self.terms, 17)}"
        )

    def written(self, values: Array, data: Data) -> str | None:
        """The equation, or None if no rounding of the parameters draws the same curve."""
        x = data.x[:, :: max(1, data.n // 200)]
        parameters, truth = self.report(values)[0], self.predict(x, values)
        with np.errstate(all="ignore"):
            terms = self.raw_terms(x)
            # What is only rounding error reads better as 0. The sample may miss a rare term altogether.
            sizes = np.abs(parameters) * np.abs(terms).max(axis=1)
            parameters[(sizes > 0) & (sizes < 1e-14 * np.abs(truth).max())] = 0.0
        digits = enough_digits(lambda rounded: rounded @ terms, parameters, truth)
        return None if digits is None else f"{data.y_name} = {write_sum(parameters, self.terms, digits)}"


def _rounded(exact: Any) -> Array:
    try:
        return np.array(exact, dtype=object).astype(np.float64)
    except OverflowError:
        return np.full(np.shape(exact), np.inf)


def saved_numbers(saved: Mapping[str, Any], key: str, count: int) -> Array:
    numbers = np.array(saved[key], dtype=np.float64)
    if numbers.shape != (count,) or not np.isfinite(numbers).all():
        raise FitError(f"The saved curve's {key} must be {count} numbers.")
    return numbers
