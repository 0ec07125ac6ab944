"""Formulas near a given one that need no new piece: smaller ones, and others of about its size."""

from collections.abc import Iterator
from itertools import combinations, permutations
from math import copysign, exp, log

import numpy as np

from fitkit_discover.grammar import (
    ARCSIN,
    ARCTAN,
    BRACKET,
    COS,
    COSH,
    EXP,
    LOG,
    ODD,
    ROUND_EXPONENTS,
    SIN,
    SINC,
    SINH,
    TAN,
    TANH,
    Factor,
    InnerSum,
    Sum,
    Term,
    axes,
    constant,
    evaluate,
    is_held,
    sites,
    with_factor,
)
from fitkit_discover.sample import Sample

_ALIKE = {
    SIN: (TANH, ARCTAN),
    TANH: (SIN, ARCTAN),
    ARCTAN: (TANH, SIN),
    TAN: (ARCSIN, SINH),
    ARCSIN: (TAN,),
    COSH: (SINH,),
    SINC: (COS,),
}


def reduced(formula: Sum, sample: Sample) -> Iterator[Sum]:
    """With a term, a factor or a parameter less."""
    for site in sites(formula):
        for index, term in enumerate(site.terms):
            if len(site.terms) > 1:
                yield site.with_term(index)
            if site.kind is not None and not is_held(site.terms, index, site.kind):
                unit = term._replace(coefficient=copysign(1.0, term.coefficient))
                if is_held((*site.terms[:index], unit), index, site.kind):
                    yield site.with_term(index, unit)
            for place, factor in enumerate(term.factors):
                typical = evaluate((Term(1.0, (), (factor,)),), sample.x).mean()
                yield site.with_term(index, with_factor(term, place).scaled(typical))
                if factor.kind == BRACKET and len(term.factors) > 1 and factor.inner[-1].factors:
                    # What stands beside the bracket may be a power of its last term.
                    last = factor.inner[-1].raised(-1)
                    divided = factor._replace(inner=tuple(each.times(last) for each in factor.inner[:-1]))
                    divided = divided._replace(inner=(constant(1.0, len(sample.x)), *divided.inner))
                    yield site.with_term(index, term._replace(factors=(divided,)))
                if len(site.terms) > 1:  # the factor may belong to the whole sum
                    rest = (*site.terms[:index], with_factor(term, place), *site.terms[index + 1 :])
                    yield site.replaced(
                        (constant(1.0, len(sample.x)).with_factors(Factor(BRACKET, rest), factor),)
                    )
                for other in _simpler(factor):
                    yield site.with_term(index, with_factor(term, place, other))
            for row, power in enumerate(term.powers):
                if power and sample.is_signed[row]:
                    powers = (*term.powers[:row], power - copysign(1, power), *term.powers[row + 1 :])
                    yield site.with_term(index, term._replace(powers=powers))
        yield from _gathered(site)
        yield from _squared(site)
        yield from _half_angles(site)
        if site.kind is not None:  # what a function holds, in place of the whole
            yield site.terms


def _simpler(factor: Factor) -> Iterator[Factor]:
    kind, inner, exponent = factor
    if kind == SIN and inner[0].is_constant:
        yield Factor(COS, inner[1:], exponent)
    if kind != EXP and exponent not in ROUND_EXPONENTS:
        for near in sorted((1.0, -1.0, 2.0, -2.0, 0.5, -0.5), key=lambda one: abs(one - exponent))[:2]:
            yield Factor(kind, inner, near)
    if kind == BRACKET and len(inner) == 2:
        for first, second in permutations(inner):  # (1 + u)^p tends to exp(p*u)
            if first.is_constant and first.coefficient:
                yield Factor(EXP, (second.scaled(exponent / first.coefficient),))
    if kind in ODD:
        yield Factor(BRACKET, inner, exponent)


def _gathered(site: InnerSum) -> Iterator[Sum]:
    """Two terms as a product, so that they share a coefficient or a factor."""
    for (i, first), (j, second) in permutations(enumerate(site.terms), 2):
        one, rest = constant(1.0, len(first.powers)), [t for k, t in enumerate(site.terms) if k not in (i, j)]
        if not first.coefficient or len(first.factors) > len(second.factors):
            continue
        own = list(second.factors)
        for factor in first.factors:
            if alike := [other for other in own if other.kind == factor.kind]:
                own.remove(alike[0])
        ratio = second._replace(factors=tuple(own)).times(first._replace(factors=()).raised(-1))
        inners = [ratio] if first.factors or (any(first.powers) and any(second.powers)) else []
        if first.powers == second.powers:
            ratio = second.times(first.raised(-1))
            inners.append(ratio._replace(coefficient=copysign(1.0, ratio.coefficient)))
        for inner in inners:
            if not inner.is_constant:
                yield site.replaced((*rest, first.with_factors(Factor(BRACKET, (one, inner)))))


def _squared(site: InnerSum) -> Iterator[Sum]:
    """Three terms as the square of two."""
    plain = [term for term in site.terms if not term.factors and term.coefficient]
    for first, second in combinations(plain, 2):
        middle = tuple((a + b) / 2 for a, b in zip(first.powers, second.powers))
        for cross in (term for term in plain if term.powers == middle):
            if first.coefficient * second.coefficient > 0:
                ratio = cross.times(first.raised(-1)).scaled(0.5)
                square = first.with_factors(Factor(BRACKET, (constant(1.0, len(middle)), ratio), 2.0))
                yield site.replaced((*(t for t in site.terms if t not in (first, second, cross)), square))


def _half_angles(site: InnerSum) -> Iterator[Sum]:
    """A wave and a level as one square, since 1 - cos(2*u) is 2*sin(u)^2."""
    for level, wave in permutations(site.terms, 2):
        for place, (kind, inner, exponent) in enumerate(wave.factors):
            if kind == COS and exponent == 1 and level.powers == wave.powers and not level.factors:
                half = SIN if level.coefficient * wave.coefficient < 0 else COS
                square = Factor(half, tuple(each.scaled(0.5) for each in inner), 2.0)
                joined = with_factor(wave, place, square)._replace(coefficient=2 * level.coefficient)
                yield site.replaced((*(term for term in site.terms if term not in (level, wave)), joined))


def varied(formula: Sum, sample: Sample) -> Iterator[Sum]:
    """With a predictor shifted, a function changed or wrapped round a sum, or a bracket multiplied out."""
    one = constant(1.0, len(sample.x))
    for site in sites(formula):
        for index, term in enumerate(site.terms):
            for changed in _shifted(term, sample):
                yield site.with_term(index, changed)
            for place, factor in enumerate(term.factors):
                (kind, inner, exponent), rest = factor, with_factor(term, place)
                others = [Factor(other, inner, exponent) for other in _ALIKE.get(kind, ())]
                if kind in (SIN, COS) and exponent == 1:
                    halved = tuple(each.scaled(0.5) for each in inner if not each.is_constant)
                    others += [Factor(SIN, halved, 2.0), Factor(COS, halved, 2.0)]
                if kind == EXP:
                    unit = one.with_factors(Factor(EXP, tuple(each.scaled(-1) for each in inner)))
                    others += [Factor(BRACKET, (one.scaled(sign), unit), -1.0) for sign in (1, -1)]
                    others.append(Factor(BRACKET, (one.scaled(-1), unit.raised(-1))))
                if len(site.terms) > 1:
                    yield from (site.with_term(index, rest.times(each)) for each in _hyperbolas(factor))
                if kind == BRACKET:
                    yield from (site.with_term(index, each) for each in _summed_series(rest, inner))
                if kind == BRACKET and exponent == 1:
                    yield site.with_term(index, *(rest.times(each) for each in inner))
                if kind == BRACKET and exponent > 0:
                    others += [Factor(kind, inner, exponent * by) for by in (0.5, 2)]
                for other in others:
                    yield site.with_term(index, rest.with_factors(other))
    total = evaluate(formula, sample.x) + 0 * sample.y
    size = float(abs(total).max())
    if size > 0 and not formula[0].is_constant:
        for kind, reach in ((ARCSIN, 0.8), (TAN, 0.8), (TANH, 1.1), (ARCTAN, 1.1), (SIN, 1.1)):
            yield (one.with_factors(Factor(kind, tuple(each.scaled(reach / size) for each in formula))),)
    if len(formula) > 1 and size > 0:
        for exponent in (2.0, 0.5, -1.0):
            yield (one.with_factors(Factor(BRACKET, formula, exponent)),)
        yield (one.with_factors(Factor(EXP, tuple(each.scaled(1.1 / size) for each in formula))),)
    if len(formula) == 2 and formula[1].coefficient and [f.kind for f in formula[1].factors] == [LOG]:
        first, (slope, powers, ((_, inner, exponent),)) = formula
        if not first.factors and first.powers == powers and abs(first.coefficient / slope) < log(1e100):
            ratio = exp(first.coefficient / slope)
            yield (Term(slope, powers, (Factor(LOG, tuple(t.scaled(ratio) for t in inner), exponent),)),)


def _summed_series(term: Term, beside: Sum) -> Iterator[Term]:
    """A power of x beside a bracket in x alone, as in x*(1 - b*x^2), may be the start of a sine's series."""
    rows = {row for each in beside for row, power in enumerate(each.powers) if power}
    if len(rows) == 1 and (power := term.powers[row := rows.pop()]) in (1, 2):
        x = axes(len(term.powers))[row]
        yield term.times(x.raised(-power)).with_factors(Factor(SIN, (x.scaled(0.8),), power))


def _hyperbolas(factor: Factor) -> Iterator[Term]:
    """u/(1 - u), which beside a level bends as exp(2*u) or 1/(1 - u) does."""
    kind, inner, exponent = factor
    one = constant(1.0, len(inner[0].powers))
    if kind == EXP and len(inner) == 1:
        yield inner[0].with_factors(Factor(BRACKET, (one, inner[0].scaled(-0.5)), -1.0))
    if kind == BRACKET and len(inner) == 2 and exponent == -1:
        yield from (term.with_factors(factor) for term in inner if not term.is_constant)


def with_phases(formula: Sum) -> Sum:
    """With a phase for each outermost wave."""
    zero = constant(0.0, len(formula[0].powers))

    def phased(factor: Factor) -> Factor:
        lacks_one = factor.kind in (SIN, COS) and not factor.inner[0].is_constant
        return factor._replace(inner=(zero, *factor.inner)) if lacks_one else factor

    return tuple(term._replace(factors=tuple(map(phased, term.factors))) for term in formula)


def _shifted(term: Term, sample: Sample) -> Iterator[Term]:
    """A power of x as one of x + c, or of x + c*z; and a fitted one as the logarithm that it may tend to."""
    width = len(term.powers)
    each = axes(width)
    for row, power in enumerate(term.powers):
        if power:
            rest = term._replace(powers=(*term.powers[:row], 0.0, *term.powers[row + 1 :]))
            if power not in ROUND_EXPONENTS:
                whole = rest.times(each[row].raised(float(np.rint(power))))
                yield from (whole.with_factors(Factor(LOG, (each[row].scaled(by),))) for by in (0.1, 10.0))
            others = [axis for other, axis in enumerate(each) if other != row and sample.is_signed[row]]
            for shift in (constant(1.0, width), *others):
                yield rest.with_factors(Factor(BRACKET, (each[row], shift.scaled(0.05)), power))
