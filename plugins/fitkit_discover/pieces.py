"""The pieces from which formulas grow, tabulated so that one product of matrices tests them all."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import product
from math import pi
from typing import Any, NamedTuple

import numpy as np

from fitkit.plugin import Array
from fitkit_discover.grammar import (
    BRACKET,
    COS,
    COSH,
    EXP,
    LOG,
    SIN,
    SINC,
    TAN,
    TANH,
    Factor,
    Term,
    base_of,
    constant,
    describe,
    describe_powers,
    evaluate,
    factors_in,
)
from fitkit_discover.sample import Sample

Powers = tuple[float, ...]
_MOST_MONOMIALS, _MOST_ARGUMENTS = 700, 72
_RATIO_BONUS = 1.5
"""A ratio and its square are likelier arguments than their penalties say."""
_NOT_QUITE_ONE = 1.001
"""A coefficient of exactly 1 would not be fitted."""


class Argument(NamedTuple):
    """What a function is taken of, and its range over the sample; or many, with a row for each."""

    term: Term
    low: Any
    high: Any
    typical: Any

    def times(self, coefficient: Any) -> Term:
        return self.term.scaled(coefficient)

    def number(self, value: Any) -> Term:
        return constant(value, len(self.term.powers))

    def per_typical(self, rate: float) -> Term:
        return self.times(rate / self.typical)

    def per_largest(self, rate: float) -> Term:
        return self.times(rate / np.maximum(self.high, -self.low))

    def per_range(self, rate: float) -> Term:
        return self.times(rate / (self.high - self.low))

    def at(self, share: float) -> Any:
        return self.low + share * (self.high - self.low)

    def applied(self, kind: int, *inner: Term, coefficient: Any = 1.0, exponent: float = 1.0) -> Term:
        return self.number(coefficient).with_factors(Factor(kind, inner, exponent))

    def one_plus(self, term: Term, exponent: float = 1.0) -> Term:
        return self.applied(BRACKET, self.number(1.0), term, exponent=exponent)

    def distance_squared(self, share: float, width: float, sign: float) -> Term:
        size = sign / (width * (self.high - self.low)) ** 2
        return self.applied(
            BRACKET, self.times(1.0), self.number(-self.at(share)), coefficient=size, exponent=2
        )


class Family(NamedTuple):
    """Pieces of one form, which differ in their argument and their settings."""

    make: Callable[..., Term]
    settings: Sequence[tuple[float, ...]]
    takes_power: bool = False
    """Whether it multiplies a term under a fitted exponent. Otherwise it multiplies as it is, or is added."""
    is_located: bool = False
    """Whether it has a place along its argument, which is then a plain predictor."""


def _grid(*choices: Any) -> list[tuple[float, ...]]:
    return list(product(*choices))


def _step(t: Argument, share: float, rate: float) -> Term:
    growth = t.per_range(rate)
    return t.applied(EXP, growth, coefficient=_NOT_QUITE_ONE * np.exp(-growth.coefficient * t.at(share)))


def _log_peak(t: Argument, centre: float, sharpness: float) -> Term:
    return t.applied(EXP, t.applied(LOG, t.per_typical(1 / centre), coefficient=-sharpness, exponent=2))


def wave(t: Argument, rate: float, phase: float) -> Term:
    if phase in (0, pi / 2):
        return t.applied(COS if phase else SIN, t.per_range(rate))
    return t.applied(SIN, t.number(phase), t.per_range(rate))


_PEAKS = [(share, width) for width in (0.4, 0.15, 0.05) for share in np.arange(width / 2, 1, width)]
_LOBES = _grid([3, 5, 7, 10, 14, 20], [1.0, 2.0])
_PHASES = (0, pi / 4, pi / 2, 3 * pi / 4)
_FAMILIES = [
    Family(lambda t, rate: t.one_plus(t.per_typical(rate)), _grid([0.3, 1.1, 4]), True),
    Family(lambda t, rate: t.one_plus(t.per_largest(-rate)), _grid([0.5, 0.8, 0.96]), True),
    Family(
        lambda t, rate: t.one_plus(t.applied(EXP, t.per_typical(-rate)).scaled(-1)),
        _grid([0.4, 1, 2.5]),
        True,
    ),
    Family(lambda t, rate: t.applied(LOG, t.times(rate / t.low)), _grid([1.2, 3, 20]), True),
    Family(lambda t, rate: t.applied(LOG, t.number(1.0), t.per_typical(rate)), _grid([1, 5]), True),
    Family(lambda t, rate: t.applied(TANH, t.per_typical(rate)), _grid([0.6, 1.5]), True),
    Family(lambda t, rate: t.applied(SIN, t.per_largest(rate)), _grid([1.5, 2.4, 3.0]), True),
    Family(lambda t, rate: t.applied(COS, t.per_largest(rate)), _grid([1.0, 1.5]), True),
    Family(lambda t, rate: t.applied(TAN, t.per_largest(rate)), _grid([1.0, 1.4]), True),
    Family(lambda t, rate: t.applied(COSH, t.per_typical(rate)), _grid([0.7, 2]), True),
    Family(lambda t, *at: t.one_plus(_step(t, *at)), _grid([0.2, 0.5, 0.8], [-15, -6, 6, 15]), True, True),
    Family(lambda t, *at: t.one_plus(t.distance_squared(*at, 1)), _PEAKS, True, True),
    Family(lambda t, rate: t.applied(EXP, t.per_range(rate)), _grid([-30, -12, -4, -1.5, 3, 10])),
    Family(lambda t: t.applied(LOG, t.per_typical(_NOT_QUITE_ONE)), [()]),
    Family(lambda t, rate: t.one_plus(t.per_typical(rate), -1), _grid([0.5, 3])),
    Family(wave, _grid([1.5, 3, 4.5, 6, 8, 10, 12], [0, pi / 2])),
    Family(wave, _grid(np.arange(2, 26, 1.5), _PHASES), is_located=True),
    Family(lambda t, *at: t.one_plus(_step(t, *at), -1), _grid([0.2, 0.5, 0.8], [-20, -8]), is_located=True),
    Family(lambda t, *at: t.applied(EXP, t.distance_squared(*at, -1)), _PEAKS, is_located=True),
    Family(lambda t, *at: t.applied(SINC, t.per_largest(at[0]), exponent=at[1]), _LOBES, is_located=True),
    Family(_log_peak, _grid([0.25, 1.1], [0.7, 3]), is_located=True),
    Family(lambda t, *at: t.one_plus(t.distance_squared(*at, 1), -1), _PEAKS, is_located=True),
]


@cache
def _monomials(predictors: int) -> list[tuple[float, Powers]]:
    """Products of powers with their penalties, cheapest first."""
    single = (1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 3.0, -3.0, 4.0, 1.5, 5.0, -4.0, -6.0)
    found: list[tuple[float, Powers]] = [(0.0, (0.0,) * predictors)]
    for row in range(predictors):
        grown = [(*powers[:row], power, *powers[row + 1 :]) for _, powers in found for power in single]
        found = sorted(found + [(describe_powers(one)[1], one) for one in grown])[: 2 * _MOST_MONOMIALS]
    return found


class FamilyRows(NamedTuple):
    """The rows of a table that one family fills: for each setting, one for each argument."""

    family: Family
    arguments: list[Argument]
    start: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self.arguments) * len(self.family.settings))

    def piece(self, row: int) -> Term:
        setting, argument = divmod(row, len(self.arguments))
        return self.family.make(self.arguments[argument], *self.family.settings[setting])


class PieceTable(NamedTuple):
    blocks: list[FamilyRows]
    values: Array
    squares: Array
    penalties: Array


class Pieces:
    """`plain` holds the pieces' values, the bare arguments first. `logs` is for those that take a power.

    The arguments are the cheapest products of powers, unless a few are given as the `focus`.
    """

    def __init__(self, sample: Sample, kinds: frozenset[int], focus: Sequence[Term] = ()) -> None:
        self.sample, self.kinds = sample, kinds
        if focus:
            terms, self.bare = list(focus), np.array([evaluate((term,), sample.x) for term in focus])
        else:
            terms, self.bare = _cheapest_monomials(sample)
        self.penalties = np.array([describe((term,), BRACKET)[1] for term in terms])
        typical = np.median(np.abs(self.bare), axis=1)
        typical = np.where(typical > 0, typical, np.abs(self.bare).mean(axis=1))  # such as a rare dose's
        # NumPy's numbers, so that a division by zero only makes a piece undefined.
        self.arguments = list(map(Argument, terms, self.bare.min(axis=1), self.bare.max(axis=1), typical))
        varying = [index for index, one in enumerate(self.arguments) if one.high > one.low]
        self._usual, self.located = (varying, varying) if focus else self._usual_arguments(varying)
        self.plain = self._table(Family(lambda t: t.times(1.0), [()]), False)
        self.logs = self._table(Family(lambda t: t.applied(EXP, t.times(1.0)), [()], True), True)

    def _usual_arguments(self, varying: list[int]) -> tuple[list[int], list[int]]:
        """Those of most functions, and the plain predictors."""
        powers = [one.term.powers for one in self.arguments]
        whole = [index for index in varying if set(powers[index]) <= {0, 1, -1, 2, -2}]
        whole.sort(key=lambda index: self.penalties[index] - _RATIO_BONUS * (sum(powers[index]) == 0))
        return whole[:_MOST_ARGUMENTS], [index for index in whole if [*filter(None, powers[index])] == [1]]

    def _table(self, first: Family, takes_power: bool) -> PieceTable:
        blocks, rows = [FamilyRows(first, self.arguments, 0)], [self.bare]
        penalties = [self.penalties + self.sample.per_parameter + 2 + 2 * takes_power]
        if takes_power and EXP not in self.kinds:
            penalties[0] += np.inf
        for family, chosen in self._families(takes_power):
            arguments = [self.arguments[index] for index in chosen]
            ranges = (np.array(column)[:, None] for column in list(zip(*arguments))[1:])
            many, x = Argument(Term(1.0, (1.0,)), *ranges), [self.bare[chosen]]
            blocks.append(FamilyRows(family, arguments, blocks[-1].rows.stop))
            count, of_first = describe((blocks[-1].piece(0),), EXP)
            penalty = self.penalties[chosen] - self.penalties[chosen[0]] + of_first
            for setting in family.settings:
                piece = family.make(many, *setting)
                rows.append(np.log(base_of(piece.factors[0], x)) if takes_power else evaluate((piece,), x))
                penalties.append(penalty + (count - takes_power) * self.sample.per_parameter)
        values, totals = np.vstack(rows), np.concatenate(penalties)
        is_undefined = ~(np.abs(values).max(axis=1) < 1e20)
        values[is_undefined], totals[is_undefined] = 0.0, np.inf
        return PieceTable(blocks, values, values * values, totals)

    def _families(self, takes_power: bool) -> Iterator[tuple[Family, list[int]]]:
        for family in _FAMILIES:
            chosen = self.located if family.is_located else self._usual
            if family.takes_power == takes_power and chosen:
                example = family.make(
                    self.arguments[chosen[0]]._replace(low=np.float64(0.5)), *family.settings[0]
                )
                if all(factor.kind in self.kinds for factor in factors_in((example,))):
                    yield family, chosen


def _cheapest_monomials(sample: Sample) -> tuple[list[Term], Array]:
    """With their values."""
    listed = [powers for _, powers in _monomials(len(sample.x)) if sample.allows(powers)][:_MOST_MONOMIALS]
    exponents = np.array(listed)
    values = np.exp(exponents @ sample.points[: len(sample.x)])
    if any(sample.is_signed):
        values *= 1 - 2 * ((exponents % 2 == 1).astype(float) @ (sample.x < 0) % 2)
    return [Term(1.0, powers) for powers in listed], values
