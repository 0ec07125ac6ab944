"""A close look at a few arguments. A good formula often has the right argument, in the wrong function."""

from collections.abc import Iterable, Iterator
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from fitkit_discover import seeds
from fitkit_discover.grammar import (
    ARCTAN,
    BRACKET,
    COSH,
    EXP,
    SINH,
    TANH,
    Factor,
    Sum,
    Term,
    constant,
    evaluate,
    factors_in,
    form,
    sites,
    with_factor,
)
from fitkit_discover.growing import Child, grown
from fitkit_discover.patterns import Patterns
from fitkit_discover.pieces import Pieces
from fitkit_discover.sample import NONE, POWERS, Contender
from fitkit_discover.simplifying import simplified

_DIRECTIONS, _ARGUMENTS, _FACTORS, _CHILDREN, _OF_EACH_FAMILY = 3, 8, 3, 24, 2
"""The most of each that are tried. They only limit the time."""
_STEPS = 10
_BRACKET_EXPONENTS = (-2.0, -1.0, -0.5, 0.5, 2.0)
_BRACKET_REACHES = (-0.5, 2.0)
"""The largest u in 1 + u at the start: clear of a zero, yet far from a straight line."""
_REACH = 2.0
"""Likewise, the largest u in a function of u."""


class Focus(NamedTuple):
    pieces: Pieces
    patterns: Patterns
    worth: float
    tried: set[Any]
    """What need not be tried again. It is added to."""

    def batches(self, best: Contender, bare: Contender) -> Iterator[Iterable[Child]]:
        """Groups of formulas, in each of which the best deserve a full fit. `bare` is a product of powers."""
        sample = self.pieces.sample
        arguments = _arguments_of(best)
        if len(sample.x) > 1:
            lacking = self.patterns.directions(best)[:_DIRECTIONS]
            yield self._grown(best, [*lacking, *(term.raised(-1) for term in lacking if not term.factors)])
            yield self._in_functions(bare.formula[0], arguments, POWERS)
            yield self._regressed(best)
            arguments += self.patterns.directions(bare)[:_DIRECTIONS]
        for parent in (bare, *self._without_a_factor(best)):
            yield self._grown(parent, arguments)

    def _is_new(self, *key: Any) -> bool:
        is_new = key not in self.tried
        self.tried.add(key)
        return is_new

    def _grown(self, parent: Contender, arguments: list[Term]) -> Iterator[Child]:
        sample = self.pieces.sample
        focus = [term for term in dict.fromkeys(arguments) if sample.allows(term.powers)]
        if focus and self._is_new(form(parent.formula), form(tuple(focus))):
            pieces = Pieces(sample, self.pieces.kinds, focus)
            yield from grown(parent, pieces, self.worth, _CHILDREN, _OF_EACH_FAMILY)

    def _without_a_factor(self, parent: Contender) -> Iterator[Contender]:
        site = sites(parent.formula)[0]
        places = [
            (index, place) for index, term in enumerate(site.terms) for place in range(len(term.factors))
        ]
        for index, place in places[:_FACTORS]:
            formula = simplified(site.with_term(index, with_factor(site.terms[index], place)))
            if found := self.pieces.sample.fit(formula, _STEPS):
                yield found

    def rivals(self, best: Contender) -> Iterator[Child]:
        """Its powers, times each usual function of its arguments."""
        if len(best.formula) == 1 and len(self.pieces.sample.x) > 1:
            yield from self._in_functions(best.formula[0]._replace(factors=()), _arguments_of(best), NONE)

    def _in_functions(self, powers: Term, arguments: list[Term], loosened: int) -> Iterator[Child]:
        """With each exponent held. Left free, it trades against the other powers and is rounded wrongly."""
        sample = self.pieces.sample
        for argument in arguments:
            key = form((argument,)), form((powers,)) if loosened == NONE else None
            if sample.allows(argument.powers) and self._is_new(*key):
                unit = argument.scaled(1 / np.abs(evaluate((argument,), sample.x)).max())
                yield from (Child((powers.times(function),), loosened) for function in _functions_of(unit))

    def _regressed(self, best: Contender) -> Iterator[Child]:
        """New sums, whose terms may hold one of its innermost functions."""
        sample, dictionary = self.pieces.sample, seeds.Dictionary.of(self.pieces)
        functions = [
            factor
            for factor in factors_in(best.formula)
            if factor.kind != BRACKET and all(one.kind == BRACKET for one in factors_in(factor.inner))
        ]
        for factor in functions[:_FACTORS]:
            if self._is_new(factor.kind, form(factor.inner), factor.exponent):
                yield from map(Child, seeds.transformed(sample, dictionary.beside(factor, sample.x)))


def _functions_of(unit: Term) -> Iterator[Term]:
    """The usual ones, of an argument whose largest size is 1.

    One that starts as u does is divided by u, so that it leaves alone the powers that suit a small u.
    """
    one = constant(1.0, len(unit.powers))

    def bracket(term: Term, exponent: float) -> Term:
        return one.with_factors(Factor(BRACKET, (one, term), exponent))

    for reach, exponent in product(_BRACKET_REACHES, _BRACKET_EXPONENTS):
        yield bracket(unit.scaled(reach), exponent)
    if not unit.factors and all(power % 2 == 0 for power in unit.powers):
        return  # the rest are seldom taken of a square
    yield one.with_factors(Factor(EXP, (unit.raised(2).scaled(-_REACH),)))
    for exponent in (1.0, -1.0):
        divisor = unit.raised(-exponent)
        yield one.with_factors(Factor(COSH, (unit.scaled(_REACH),), exponent))
        for kind in (SINH, TANH, ARCTAN):
            yield divisor.with_factors(Factor(kind, (unit.scaled(_REACH),), exponent))
        for reach in (-_REACH, _REACH):
            growth = one.with_factors(Factor(EXP, (unit.scaled(reach),)))
            yield bracket(growth, exponent)
            yield bracket(growth.scaled(-1), exponent).times(divisor)
    for exponent in (1.0, -1.0, 0.5, -0.5):
        falling = unit.scaled(_BRACKET_REACHES[0])
        yield bracket(falling.scaled(-1), exponent).times(bracket(falling, -exponent))


def _arguments_of(contender: Contender) -> list[Term]:
    return list(islice(dict.fromkeys(_arguments_in(contender.formula)), _ARGUMENTS))


def _arguments_in(formula: Sum) -> Iterator[Term]:
    """What its functions and brackets are of: for v^2/c^2 that is v/c, c/v and their squares."""
    for kind, inner, _ in factors_in(formula):
        terms = [term._replace(coefficient=1.0) for term in inner]
        if kind == BRACKET and len(terms) == 2:  # it depends on the ratio of its terms
            terms = [terms[1].times(terms[0].raised(-1))]
        for term in terms:
            if not term.factors and any(term.powers):
                largest = max(map(abs, term.powers))
                unit = Term(1.0, tuple(round(2 * power / largest) / 2 for power in term.powers))
                unit = unit if all(power % 1 == 0 for power in unit.powers) else unit.raised(2)
                yield from (unit.raised(exponent) for exponent in (1, -1, 2, -2))
            elif [factor.kind for factor in term.factors] == [BRACKET]:
                yield term.raised(1 / term.factors[0].exponent)
