"""Polynomials in one or several predictors, solved in Chebyshev polynomials over the data's range."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import combinations_with_replacement
from math import comb
from operator import mul
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

from fitkit.formula import Node, combination, enough_digits, quote, write_shifted, write_sum
from fitkit.plugin import Array, Curve, Data, FitError, LinkOptions, Model, Parameter, not_a_boolean
from fitkit.plugin.report import counted
from fitkit_linear.double_double import DoubleDouble
from fitkit_linear.rebased import Number, RebasedCurve, saved_numbers
from fitkit_linear.terms import MAX_TERMS

MAX_DEGREE = 50
Powers = tuple[tuple[int, int], ...]  # (predictor, exponent) for each factor of a term


class DegreeOptions(LinkOptions):
    degree: Annotated[int, BeforeValidator(not_a_boolean)] = Field(
        2, ge=0, le=MAX_DEGREE, description="The highest total power."
    )


class PolynomialOptions(DegreeOptions):
    intercept: bool = Field(True, description="Whether there is a constant term, c0.")


class Surface(Model):
    """A polynomial in several predictors, with every term up to a total degree."""

    name = "surface"
    Options: ClassVar[type[DegreeOptions]] = DegreeOptions
    options: DegreeOptions
    depends_on_y = False

    def curve(self, data: Data) -> Curve:
        low, high = data.x.min(axis=1), data.x.max(axis=1)
        half = high / 2 - low / 2
        return self._curve(data, low + half, 1 / np.where(half > 1e-300, half, 1.0))

    def restore(self, saved: Mapping[str, Any], data: Data) -> Curve:
        count = len(data.names)
        return self._curve(
            data, saved_numbers(saved, "centres", count), saved_numbers(saved, "scales", count)
        )

    def _curve(self, data: Data, centres: Array, scales: Array) -> Curve:
        degree, count = self.options.degree, len(data.names)
        if comb(degree + count, count) > MAX_TERMS:
            raise FitError(
                f"Degree {degree} in {counted(count, 'predictor')} makes "
                f"{comb(degree + count, count):,} terms; the limit is {MAX_TERMS:,}."
            )
        powers = _powers(count, degree)
        names = [_term(term, data.names, "**") or "intercept" for term in powers]
        return PowersCurve(names, powers, data.names, centres, scales, self.options.params)

    @classmethod
    def guesses(cls, data: Data) -> Iterable[Mapping[str, Any]]:
        count = len(data.names)
        degrees = (2, 3) if 1 < count <= 8 else ()
        return [{"degree": degree} for degree in degrees if 1.5 * comb(degree + count, count) <= data.n]


class Polynomial(Surface):
    """c0 + c1*x + c2*x^2 + ..., in one predictor."""

    name = "polynomial"
    Options = PolynomialOptions
    options: PolynomialOptions

    def _curve(self, data: Data, centres: Array, scales: Array) -> Curve:
        if len(data.names) != 1:
            raise FitError(
                f"polynomial takes one predictor, not {len(data.names)}. For several, use surface."
            )
        degree, lowest = self.options.degree, int(not self.options.intercept)
        if degree < lowest:
            raise FitError("A polynomial of degree 0 with no intercept has no terms.")
        names = [f"c{power}" for power in range(lowest, degree + 1)]
        return PowersCurve(
            names, _powers(1, degree)[lowest:], data.names, centres, scales, self.options.params
        )

    @classmethod
    def guesses(cls, data: Data) -> Iterable[Mapping[str, Any]]:
        levels = len(np.unique(data.x[0, :: max(1, data.n // 5000)])) if len(data.names) == 1 else 0
        return [{"degree": degree} for degree in (2, 3, 4) if degree + 2 <= levels and degree + 4 <= data.n]


@lru_cache(maxsize=64)
def _powers(predictors: int, degree: int) -> tuple[Powers, ...]:
    return tuple(
        tuple(Counter(factors).items())
        for total in range(degree + 1)
        for factors in combinations_with_replacement(range(predictors), total)
    )


def _term(powers: Powers, names: Sequence[str], raised: str) -> str:
    return "*".join(names[row] + (f"{raised}{power}" if power > 1 else "") for row, power in powers)


class PowersCurve(RebasedCurve):
    """A term's basis function has Chebyshev polynomials of t = (x - centre)*scale in the place of powers.

    With no constant term, every basis function is x times one of a degree less.
    """

    def __init__(
        self,
        names: Sequence[str],
        powers: Sequence[Powers],
        predictors: Sequence[str],
        centres: Array,
        scales: Array,
        params: Mapping[str, Parameter],
    ) -> None:
        self.predictors = [quote(name) for name in predictors]
        super().__init__(names, [_term(term, self.predictors, "^") for term in powers], params)
        self.powers, self.centres, self.scales = powers, centres, scales
        self.through_origin = bool(powers[0])
        self.orders = _powers(1, len(powers) - 1) if self.through_origin else powers
        self.degree = sum(order for _, order in self.orders[-1])

    def _functions(self, columns: Sequence[Any]) -> list[Any]:
        """The basis functions, in whatever arithmetic the columns have."""
        families = []
        for column, centre, scale in zip(columns, self.centres, self.scales):
            family = [1.0, (column - centre) * scale]
            twice = family[1] * 2.0
            for _ in range(self.degree - 1):
                family.append(twice * family[-1] - family[-2])
            families.append(family)
        factors = [[families[row][order] for row, order in term] for term in self.orders]
        common = [columns[0]] * self.through_origin
        return [reduce(mul, term + common or [1.0]) for term in factors]

    def basis(self, x: Array) -> Array:
        return _stacked(self._functions(list(x)), x.shape[1])

    def precise_basis(self, x: Array) -> DoubleDouble:
        functions = self._functions([DoubleDouble(column) for column in x])
        highs = [getattr(function, "high", function) for function in functions]
        lows = [getattr(function, "low", 0.0) for function in functions]
        return DoubleDouble(_stacked(highs, x.shape[1]), _stacked(lows, x.shape[1]))

    def raw_terms(self, x: Array) -> Array:
        terms = [reduce(mul, [x[row] ** power for row, power in term], 1.0) for term in self.powers]
        return _stacked(terms, x.shape[1])

    def conversion(self, number: Number) -> Any:
        return self._conversion(number, self.centres)

    def _conversion(self, number: Number, centres: Array) -> Any:
        kind = float if number is float else object
        matrices = []
        for row, (centre, scale) in enumerate(zip(centres.tolist(), self.scales.tolist())):
            table = np.array(_chebyshev_in_powers(self.degree, number(centre), number(scale)), dtype=kind).T
            orders = [dict(term).get(row, 0) for term in self.orders]
            matrices.append(table if len(centres) == 1 else table[np.ix_(orders, orders)])
        return reduce(mul, matrices)

    def equation(self, values: Array, data: Data) -> str:
        written = self.written(values, data)
        if written is not None or self.through_origin:
            return written or super().equation(values, data)
        # Powers of x itself cancel beyond what doubles hold, so write powers of its distance from the centre.
        x = data.x[:, :: max(1, data.n // 200)]
        with np.errstate(all="ignore"):
            coefficients = self._conversion(float, np.zeros_like(self.centres)) @ self.in_basis(values)
            terms = self.raw_terms(x - self.centres[:, None])
        digits = enough_digits(lambda rounded: rounded @ terms, coefficients, self.predict(x, values)) or 17
        shifted = list(map(write_shifted, self.predictors, self.centres.tolist()))
        shown = [_term(term, shifted, "^") for term in self.powers]
        return f"{data.y_name} = {write_sum(coefficients, shown, digits)}"

    def closed_forms(self, x: Sequence[Node], values: Array) -> Iterable[Node]:
        def in_powers(coefficients: Array, bases: Sequence[Node]) -> Node:
            terms = [[bases[row] ** power for row, power in term] for term in self.powers]
            return combination(coefficients, [reduce(mul, factors, 1.0) for factors in terms])

        yield in_powers(self.report(values)[0], x)
        if not self.through_origin:
            with np.errstate(all="ignore"):
                centred = self._conversion(float, np.zeros_like(self.centres)) @ self.in_basis(values)
            yield in_powers(centred, [one - centre for one, centre in zip(x, self.centres)])
        scaled = [(one - centre) * scale for one, centre, scale in zip(x, self.centres, self.scales)]
        factors = [[_chebyshev(scaled[row], order) for row, order in term] for term in self.orders]
        common = x[0] if self.through_origin else 1.0
        yield combination(self.in_basis(values), [reduce(mul, own, common) for own in factors])

    def save(self) -> dict[str, Any]:
        return {"centres": self.centres.tolist(), "scales": self.scales.tolist()}


def _chebyshev(t: Node, order: int) -> Node:
    """By halving the order, which stays short where a language cannot name a part."""
    if order == 1:
        return t
    lower = _chebyshev(t, order // 2)
    return 2 * lower * _chebyshev(t, order // 2 + 1) - t if order % 2 else 2 * lower**2 - 1


def _stacked(rows: Sequence[Any], points: int) -> Array:
    stacked = np.empty((len(rows), points))
    for index, row in enumerate(rows):
        stacked[index] = row
    return stacked


def _chebyshev_in_powers(degree: int, centre: Any, scale: Any) -> list[list[Any]]:
    """For each order, the coefficients of 1, x, x^2, ... in T((x - centre)*scale)."""
    rows = [[1] + [0] * degree]
    for order in range(1, degree + 1):
        times_t = [scale * (lower - centre * same) for lower, same in zip([0, *rows[-1]], rows[-1])]
        rows.append(times_t if order == 1 else [2 * new - old for new, old in zip(times_t, rows[-2])])
    return rows
