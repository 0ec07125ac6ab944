"""One short way to write each formula, with no redundant constant."""

from functools import lru_cache
from math import copysign, pi, remainder

import numpy as np

from fitkit_discover.grammar import (
    BRACKET,
    COS,
    EVEN,
    EXP,
    FITTED_EXPONENT,
    ODD,
    ROUND_EXPONENTS,
    SIN,
    Factor,
    Sum,
    Term,
    base_of,
    constant,
    predictor_penalty,
    term_form,
)

_BY_DIGITS = {round(exponent, 9): exponent for exponent in (0.0, *ROUND_EXPONENTS)}


def simplified(terms: Sum) -> Sum:
    """The same curve. Only a root of a square may differ, in sign."""
    merged: dict[object, Term] = {}
    for term in map(_simplified_term, terms):
        for part in _spread(term):
            key = part[1:]
            if key in merged:
                part = part._replace(coefficient=part.coefficient + merged[key].coefficient)
            merged[key] = part
    return tuple(sorted(merged.values(), key=_order)) if len(merged) > 1 else tuple(merged.values())


@lru_cache(maxsize=2048)
def _order(term: Term) -> tuple[object, ...]:
    powers, factors, _ = term_form(term)
    return len(factors), sum(map(abs, powers)), [-power for power in powers], [one[0] for one in factors]


def _spread(term: Term) -> Sum:
    """A number times a bracket is a sum, unless the bracket saves a parameter, as in a*(1 - exp(-k*x)).

    Powers of one predictor are multiplied out too.
    """
    if len(term.factors) != 1 or term.factors[0].kind != BRACKET or term.factors[0].exponent != 1:
        return (term,)
    inner, outer = term.factors[0].inner, term._replace(factors=())
    if any(term.powers):
        used = sum(map(any, zip(term.powers, *(one.powers for one in inner))))
        if used > 1 or any(one.factors for one in inner) or not set(term.powers) <= {0, *ROUND_EXPONENTS}:
            return (term,)
    elif any(abs(one.coefficient) == 1 for one in inner[1:]):
        return (term,)
    return tuple(one.times(outer) for one in inner)


def _exact(exponent: float) -> float:
    return exponent if exponent in ROUND_EXPONENTS else _BY_DIGITS.get(round(exponent, 9), exponent)


@lru_cache(maxsize=2048)
def _simplified_term(term: Term) -> Term:
    if term.factors:
        product = Term(term.coefficient, term.powers)
        for factor in term.factors:
            if _exact(factor.exponent):
                product = product.times(
                    _as_term(factor.kind, simplified(factor.inner), float(factor.exponent))
                )
        is_merged = len(product.factors) == 1 and product.factors[0].exponent in ROUND_EXPONENTS
        term = product if is_merged else _merged_factors(product)
        if any(factor.kind == EXP and factor.exponent != 1 for factor in term.factors):
            return _simplified_term(term)
    # Plain floats, or what the cache returns would depend on who asked first.
    powers = tuple(_exact(float(power)) if power else 0.0 for power in term.powers)
    return Term(float(term.coefficient), powers, term.factors)


def _merged_factors(term: Term) -> Term:
    exponents: dict[tuple[int, Sum], float] = {}
    in_exp: list[Term] = []
    for kind, inner, exponent in term.factors:
        if kind == EXP:
            in_exp += [one.scaled(exponent) for one in inner]
        else:
            exponents[kind, inner] = exponents.get((kind, inner), 0.0) + exponent
    factors = [Factor(*key, _exact(exponent)) for key, exponent in exponents.items() if _exact(exponent)]
    factors += [Factor(EXP, simplified(tuple(in_exp)))] if in_exp else []
    factors.sort(key=lambda one: (one.kind, one.exponent < 0, [_order(part) for part in one.inner]))
    return Term(term.coefficient, term.powers, tuple(factors))


def _as_term(kind: int, inner: Sum, exponent: float) -> Term:
    one = constant(1.0, len(inner[0].powers))
    if len(inner) == 1 and inner[0].is_constant:
        value = float(base_of(Factor(kind, inner), ()))
        return one.scaled(value).raised(exponent)
    if kind == BRACKET:
        return inner[0].raised(exponent) if len(inner) == 1 else _bracket(inner, _exact(exponent))
    if kind == EXP:
        inner = with_square_completed(tuple(term.scaled(exponent) for term in inner))
        varying = tuple(term for term in inner if not term.is_constant)
        size = float(np.exp(sum(term.coefficient for term in inner if term.is_constant)))
        return Term(size, one.powers, (Factor(EXP, varying),))
    if kind in ODD + EVEN and inner[-1].coefficient < 0:
        inner, one = tuple(term.scaled(-1) for term in inner), one.scaled(1 if kind in EVEN else -1)
    if kind in (SIN, COS) and inner[0].is_constant and np.isfinite(phase := inner[0].coefficient):
        phase += pi / 2 * (kind == COS)
        kind, inner = SIN, (inner[0]._replace(coefficient=remainder(phase, 2 * pi)), *inner[1:])
    return one.with_factors(Factor(kind, inner)).raised(_exact(exponent))


def with_square_completed(inner: Sum) -> Sum:
    """exp(a*x + b*x^2) is a peak, whose centre and width mean something."""
    if len(inner) != 2 or inner[0].factors or inner[1].factors or not inner[1].coefficient < 0:
        return inner
    (linear, powers, _), (square, doubled, _) = inner
    if doubled != tuple(2 * power for power in powers) or sum(map(abs, powers)) != 1:
        return inner
    shift, one = linear / (2 * square), constant(1.0, len(powers))
    peak = Factor(BRACKET, (Term(1.0, powers), one.scaled(shift)), 2.0)
    return one.scaled(-square * shift * shift), one.scaled(square).with_factors(peak)


def _bracket(inner: Sum, exponent: float) -> Term:
    """With a first coefficient of 1 or -1. A predictor that is shifted comes first, as in (x - a)."""
    first = inner[0]
    if len(inner) == 2 and first.is_constant and not inner[1].factors:
        powers = [power for power in inner[1].powers if power]
        inner = inner[::-1] if powers == [1.0] else inner
    size = abs(inner[0].coefficient) or 1e-300
    if exponent % 1 == 0:
        size = copysign(size, inner[0].coefficient)
    inner = tuple(Term(term.coefficient / size, term.powers, term.factors) for term in inner)
    outer = constant(size, len(first.powers)).raised(exponent)
    return outer.with_factors(Factor(BRACKET, inner, exponent))


def rebased(terms: Sum) -> Sum:
    """With powers moved into or out of each bracket, where that is shorter, as from x*sqrt(1 + z^2/x^2)."""
    return tuple(_rebased_term(term) if term.factors else term for term in terms)


def _rebased_term(term: Term) -> Term:
    outer, factors, each = list(term.powers), [], predictor_penalty(len(term.powers))

    def penalty(powers: list[float]) -> float:
        exact = [_exact(power) for power in powers]
        return sum(each + ROUND_EXPONENTS.get(power, 3 * FITTED_EXPONENT) for power in exact if power)

    for kind, inner, exponent in term.factors:
        inner = rebased(inner)
        for row in range(len(outer) if kind == BRACKET else 0):
            column = [one.powers[row] for one in inner]
            if any(column):
                shift = min(
                    dict.fromkeys([0.0, *column, -outer[row] / exponent]),
                    key=lambda by: penalty([outer[row] + by * exponent, *(power - by for power in column)]),
                )
                if shift:
                    outer[row] += shift * exponent
                    by = Term(1.0, tuple(-shift * (other == row) for other in range(len(outer))))
                    inner = tuple(one.times(by) for one in inner)
        factors.append(Factor(kind, inner, exponent))
    return Term(term.coefficient, tuple(outer), tuple(factors))


def shortest(terms: Sum) -> Sum:
    terms = simplified(terms)
    moved = rebased(terms)
    return terms if moved == terms else simplified(moved)
