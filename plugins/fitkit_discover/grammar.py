"""The formulas that are searched, and what each costs to describe.

A formula is a sum of terms. A term is a coefficient, times a power of each predictor, times factors.
A factor is a power of a function of a sum. A number says by its value whether it is fitted: a round
exponent is not, nor is a coefficient of 1 or -1 that no change of units would alter.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import log, pi
from typing import Any, NamedTuple

import numpy as np

from fitkit.plugin import Array

TERM, BRACKET, EXP, LOG, SIN, COS, TAN, SINH, COSH, TANH, ARCTAN, ARCSIN, SINC = range(13)
FUNCTIONS = {
    "exp": EXP,
    "log": LOG,
    "sin": SIN,
    "cos": COS,
    "tan": TAN,
    "sinh": SINH,
    "cosh": COSH,
    "tanh": TANH,
    "arctan": ARCTAN,
    "arcsin": ARCSIN,
}
NAMES = {kind: name for name, kind in FUNCTIONS.items()}
"""SINC has none: it is written as sin(u)/u, and is allowed wherever sin is."""
WAVES, EVEN, ODD = (SIN, COS, TAN, SINC), (COS, COSH, SINC), (SIN, TAN, SINH, TANH, ARCTAN, ARCSIN)

# Penalties are in units of deviance: about -2 log of how often a scientist's formula makes that choice.
ROUND_EXPONENTS = {
    exponent: penalty
    for penalty, exponents in {
        0.0: [1.0],
        1.0: [-1.0],
        1.5: [2.0],
        2.5: [-2.0, 0.5, -0.5],
        3.5: [3.0],
        4.5: [-3.0, 4.0, 1.5, -1.5],
        6.0: [-4.0, 5.0, 1 / 3, 2 / 3, -1 / 3, 0.25, 2.5],
        7.0: [-5.0, 6.0, -6.0, -2 / 3, -0.25, 0.75, -2.5, 4 / 3, -12.0],
    }.items()
    for exponent in exponents
}
FITTED_EXPONENT = 3.0
_RARE = 2.5
"""More for a bracket or function under an exponent that costs over this, and for the likes of exp(x^5)."""
_RARE_INNER = frozenset(exponent for exponent in ROUND_EXPONENTS if abs(exponent) not in (1, 2))
CURVED = 6.0
"""Constants, lines and planes are so common that all other forms together have a small share."""
FURTHER_TERM = 3.0
_KINDS = {
    BRACKET: 2.0,
    EXP: 3.0,
    LOG: 4.0,
    SIN: 5.0,
    COS: 5.0,
    TAN: 8.0,
    SINH: 9.0,
    COSH: 9.0,
    TANH: 8.0,
    ARCTAN: 9.0,
    ARCSIN: 9.0,
    SINC: 9.0,
}
_NESTING = 4.0
_COMMON_EXPONENTS = (2.0, 0.5, 3.0, 4.0, 1.5)
"""One that a whole product shares, as in (v/c)^2, is chosen once."""
_QUADRATURE = -0.5
"""In place of a root's penalty, in the likes of sqrt(u^2 + v^2). The squares have paid for the root."""
_MIMIC = 4.0
"""exp(x^2), 1 + exp(x) and (1 - b*x*z)^2 can imitate any gentle bend, and are rare in laws."""
_BESIDE_ONE = 2.5
"""Taken off 1 - exp(u), its reciprocal and 1/(1 + exp(u)), which hold about a third of laws' exponentials."""
_CHIRP = 12.0
"""A wave whose frequency changes can chase anything."""
_MOST_DEPTH, _MOST_NESTED_FUNCTIONS = 3, 2


class Factor(NamedTuple):
    kind: int
    inner: "Sum"
    exponent: float = 1.0


class Term(NamedTuple):
    coefficient: Any
    powers: tuple[float, ...]
    factors: tuple[Factor, ...] = ()

    def scaled(self, by: Any) -> "Term":
        return Term(self.coefficient * by, self.powers, self.factors)

    def times(self, other: "Term") -> "Term":
        powers = tuple(a + b for a, b in zip(self.powers, other.powers))
        return Term(self.coefficient * other.coefficient, powers, self.factors + other.factors)

    def raised(self, exponent: float) -> "Term":
        """A negative coefficient keeps its sign under a fractional exponent."""
        size, is_even = abs(self.coefficient) or 1e-300, exponent % 2 == 0
        size = float(np.float64(size) ** exponent)
        return Term(
            size if is_even or self.coefficient > 0 else -size,
            tuple(power * exponent for power in self.powers),
            tuple(Factor(kind, inner, own * exponent) for kind, inner, own in self.factors),
        )

    def with_factors(self, *factors: Factor) -> "Term":
        return Term(self.coefficient, self.powers, self.factors + factors)

    @property
    def is_constant(self) -> bool:
        return not self.factors and not any(self.powers)

    @property
    def is_pure_number(self) -> bool:
        """Whether it has no units, apart from its coefficient's, and no wave, whose size is arbitrary."""
        return not any(self.powers) and all(
            kind not in WAVES and (kind != BRACKET or inner[0].is_pure_number)
            for kind, inner, _ in self.factors
        )


Sum = tuple[Term, ...]


def constant(value: Any, predictors: int) -> Term:
    return Term(value, (0.0,) * predictors)


def axes(predictors: int) -> list[Term]:
    """Each predictor as a term."""
    return [Term(1.0, tuple(row)) for row in np.eye(predictors).tolist()]


def is_held(terms: Sum, index: int, kind: int | None) -> bool:
    """Whether a coefficient in a function of this `kind` (None at the top) is not fitted."""
    if kind == BRACKET and index == 0:
        return True
    if kind not in (BRACKET, LOG) or abs(terms[index].coefficient) != 1:
        return False
    return terms[index].is_pure_number and terms[0].is_pure_number


def predictor_penalty(predictors: int) -> float:
    return 1.0 + log(predictors)


def describe(terms: Sum, kind: int | None = None, depth: int = 0) -> tuple[int, float]:
    """How many parameters a formula has, and the penalty of its form."""
    count, penalty = 0, CURVED if kind is None and not is_straight(terms) else 0.0
    for index, term in enumerate(terms):
        fitted, of_powers = describe_powers(term.powers)
        count += fitted + (not is_held(terms, index, kind))
        penalty += of_powers + FURTHER_TERM * (index > 0)
        for factor in term.factors:
            is_function = factor.kind != BRACKET
            fitted, of_inner = describe(factor.inner, factor.kind, depth + is_function)
            count += fitted + (factor.exponent not in ROUND_EXPONENTS)
            penalty += of_inner + _factor_penalty(factor) + _NESTING * depth * is_function
    return count, penalty


@lru_cache(maxsize=4096)
def describe_powers(powers: tuple[float, ...]) -> tuple[int, float]:
    """The same for a product of powers."""
    used = [power for power in powers if power]
    penalty = sum(ROUND_EXPONENTS.get(power, FITTED_EXPONENT) for power in used)
    for common in _COMMON_EXPONENTS:
        if all(abs(power) == common for power in used):
            penalty = min(
                penalty, sum(ROUND_EXPONENTS[power / common] for power in used) + ROUND_EXPONENTS[common]
            )
    fitted = sum(power not in ROUND_EXPONENTS for power in used)
    return fitted, penalty + predictor_penalty(len(powers)) * len(used)


def outer_penalty(exponent: float) -> float:
    """For the exponent of a bracket or a function."""
    penalty = ROUND_EXPONENTS.get(exponent, FITTED_EXPONENT)
    return penalty + _RARE * (penalty > _RARE)


def _factor_penalty(factor: Factor) -> float:
    kind, inner, exponent = factor
    if kind == BRACKET and abs(exponent) == 0.5 and _is_quadrature(inner):
        return _KINDS[kind] + _QUADRATURE
    penalty = _KINDS[kind] + outer_penalty(exponent)
    if kind not in (BRACKET, LOG):
        penalty += _RARE * any(power in _RARE_INNER for term in inner for power in term.powers)
    if kind in WAVES:
        return penalty + _CHIRP * (not _is_steady(inner))
    last = inner[-1]
    if kind == EXP:
        return penalty + _MIMIC * (last.coefficient > 0 and _is_square(last))
    if kind != BRACKET:
        return penalty
    if not is_held(inner, len(inner) - 1, kind):
        return penalty + _MIMIC * (exponent > 1 and len(inner) == 2 and inner[0].is_constant)
    if last.coefficient == 1 and exponent > 0:
        return penalty + _MIMIC
    return penalty - _BESIDE_ONE * (abs(exponent) == 1 and [one.kind for one in last.factors] == [EXP])


def _is_quadrature(terms: Sum) -> bool:
    """Such as u^2 + v^2 and 1 - u^2, but not u^2 - 1."""
    return all(term.coefficient > 0 if term.is_constant else _is_square(term) for term in terms)


def _is_square(term: Term) -> bool:
    return all(power % 2 == 0 for power in term.powers) and all(one.exponent == 2 for one in term.factors)


def is_straight(terms: Sum) -> bool:
    return all(not term.factors and [*filter(None, term.powers)] in ([], [1]) for term in terms)


def _is_steady(angle: Sum) -> bool:
    moving = [term for term in angle if not term.is_constant]
    if any(kind != BRACKET or exponent != 1 for kind, _, exponent in factors_in(angle)):
        return False
    return all(1 in term.powers or term.factors for term in moving)


def has_plain_waves(terms: Sum) -> bool:
    """Whether each wave has a phase and one frequency, and stands in or beside no bracket."""
    for term in terms:
        for kind, inner, exponent in term.factors:
            if any(factor.kind in WAVES for factor in factors_in(inner)):
                return False
            is_plain = exponent == 1 and all(not one.factors and set(one.powers) <= {0, 1} for one in inner)
            is_alone = all(other.kind in (kind, EXP) for other in term.factors)
            if kind in WAVES and not (is_plain and is_alone and inner[0].is_constant):
                return False
    return True


def is_readable(terms: Sum, kinds: frozenset[int], within: tuple[int, ...] = ()) -> bool:
    """Whether it keeps to these kinds of function, and builds no tower of them."""
    for term in terms:
        for kind, inner, _ in term.factors:
            chain = (*within, kind)
            if kind not in kinds or len(chain) > _MOST_DEPTH:
                return False
            if len(chain) - chain.count(BRACKET) > _MOST_NESTED_FUNCTIONS:
                return False
            if kind not in (BRACKET, EXP) and any(outer in WAVES or outer == kind for outer in within):
                return False
            if not is_readable(inner, kinds, chain):
                return False
    return True


def form(terms: Sum) -> tuple[Any, ...]:
    """What is left of a formula without its fitted values."""
    return tuple(term_form(term) for term in terms)


@lru_cache(maxsize=2048)
def term_form(term: Term) -> tuple[Any, ...]:
    return (
        tuple(_exponent_form(power) for power in term.powers),
        tuple((kind, form(inner), _exponent_form(exponent)) for kind, inner, exponent in term.factors),
        abs(term.coefficient) == 1,
    )


def _exponent_form(exponent: float) -> float:
    return exponent if not exponent or exponent in ROUND_EXPONENTS else np.inf


class InnerSum(NamedTuple):
    """A sum within a formula."""

    terms: Sum
    kind: int | None
    replaced: Callable[[Sum], Sum]
    """The whole formula with another sum in this one's place."""
    node: int
    term_nodes: list[int]
    """Places in a list of the formula's terms and factors, each before those that it holds."""

    def with_term(self, index: int, *terms: Term) -> Sum:
        return self.replaced((*self.terms[:index], *terms, *self.terms[index + 1 :]))


def sites(formula: Sum) -> list[InnerSum]:
    found: list[InnerSum] = []

    def visit(terms: Sum, kind: int | None, replaced: Callable[[Sum], Sum], node: int) -> int:
        site = InnerSum(terms, kind, replaced, node, [])
        found.append(site)
        for index, term in enumerate(terms):
            node += 1
            site.term_nodes.append(node)
            for place, factor in enumerate(term.factors):
                node = visit(factor.inner, factor.kind, _replacer(site, index, place), node + 1)
        return node

    visit(formula, None, lambda terms: terms, 0)
    return found


def _replacer(site: InnerSum, index: int, place: int) -> Callable[[Sum], Sum]:
    term = site.terms[index]
    return lambda inner: site.with_term(
        index, with_factor(term, place, term.factors[place]._replace(inner=inner))
    )


def with_factor(term: Term, place: int, *factors: Factor) -> Term:
    return Term(term.coefficient, term.powers, (*term.factors[:place], *factors, *term.factors[place + 1 :]))


def evaluate(terms: Sum, x: Sequence[Array] | Array) -> Any:
    total = 0.0
    for term in terms:
        product = term.coefficient
        for column, power in zip(x, term.powers):
            product = product * (column if power == 1 else column**power) if power else product
        for factor in term.factors:
            product = product * base_of(factor, x) ** factor.exponent
        total = total + product
    return total


def base_of(factor: Factor, x: Sequence[Array] | Array) -> Any:
    inner = evaluate(factor.inner, x)
    if factor.kind == SINC:
        return np.sinc(inner / pi)
    return inner if factor.kind == BRACKET else getattr(np, NAMES[factor.kind])(inner)


def factors_in(terms: Sum) -> Iterator[Factor]:
    for term in terms:
        for factor in term.factors:
            yield factor
            yield from factors_in(factor.inner)
