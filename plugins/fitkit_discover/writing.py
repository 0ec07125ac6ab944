"""A found formula as text, in the data's own units."""

from collections.abc import Collection, Iterator, Mapping
from fractions import Fraction
from itertools import count
from math import log, prod
from typing import NamedTuple

import numpy as np

from fitkit.formula import quote, write_shifted
from fitkit_discover.grammar import BRACKET, LOG, NAMES, ROUND_EXPONENTS, SINC, Factor, Sum, Term, is_held
from fitkit_discover.sample import Units
from fitkit_discover.simplifying import simplified, with_square_completed


class Written(NamedTuple):
    text: str
    values: dict[str, float]


def written(
    formula: Sum,
    units: Units,
    predictors: tuple[str, ...],
    taken: Collection[str],
    numbers: Mapping[str, Fraction] | None = None,
) -> Written:
    """`taken` are the names that no parameter may have. `numbers` are written in place of some parameters."""
    names, values = _free_names(taken), {}
    spelled = [
        write_shifted(quote(name), origin, 15) if origin else quote(name)
        for name, origin in zip(predictors, units.origins)
    ]

    def parameter(value: float) -> str:
        name = next(names)
        if numbers and name in numbers:
            return str(numbers[name]) if numbers[name].denominator == 1 else f"({numbers[name]})"
        values[name] = float(value)
        return name

    def raised(base: str, exponent: float) -> str:
        if exponent not in ROUND_EXPONENTS and -exponent not in ROUND_EXPONENTS:
            return f"{base}^{parameter(exponent)}"
        if exponent == 0.5:
            return f"sqrt{base}" if base.startswith("(") else f"sqrt({base})"
        shown = f"({Fraction(exponent).limit_denominator(3)})" if exponent * 4 % 1 else f"{exponent:g}"
        return base if exponent == 1 else f"{base}^{shown}"

    def product(term: Term, size: float | None) -> str:
        """`size` is the coefficient, unless that is held at 1."""
        above, below = [] if size is None else [parameter(size)], list[str]()
        parts: list[tuple[str | Factor, float]] = [pair for pair in zip(spelled, term.powers) if pair[1]]
        parts += [(factor, factor.exponent) for factor in term.factors]
        for side, is_below in ((above, False), (below, True)):
            for base, exponent in parts:
                if (exponent < 0 and exponent in ROUND_EXPONENTS) == is_below:
                    text = function(base) if isinstance(base, Factor) else base
                    side.append(raised(text, -exponent if is_below else exponent))
        divisor = f"/({'*'.join(below)})" if len(below) > 1 else "".join(f"/{one}" for one in below)
        return "*".join(above or ["1"]).removeprefix("1*") + divisor

    def function(factor: Factor) -> str:
        inner = total(factor.inner, factor.kind)
        if factor.kind == SINC:
            return f"(sin({inner})/({inner}))"
        is_bare = inner in spelled and inner.startswith("(")
        return NAMES.get(factor.kind, "") + (inner if is_bare else f"({inner})")

    def total(terms: Sum, kind: int | None) -> str:
        held = [is_held(terms, i, kind) or (kind and term.coefficient == 1) for i, term in enumerate(terms)]
        # A positive term leads, and a phase comes last.
        is_phase = kind not in (None, BRACKET, LOG)
        order = sorted(range(len(terms)), key=lambda i: is_phase and terms[i].is_constant)
        order.insert(0, order.pop(next((n for n, i in enumerate(order) if terms[i].coefficient > 0), 0)))
        text = ""
        for index in order:
            coefficient = terms[index].coefficient
            is_minus = coefficient < 0 and (bool(text) or kind is not None)
            text += (" - " if is_minus else " + ") if text else "-" if is_minus else ""
            text += product(terms[index], None if held[index] else -coefficient if is_minus else coefficient)
        return text

    scaled = tuple(term.scaled(units.y_scale) for term in _in_units(formula, units))
    return Written(total(_with_logs_opened(_customary(simplified(scaled))), None), values)


def _in_units(terms: Sum, units: Units) -> Sum:
    return tuple(
        Term(
            float(term.coefficient / prod(np.float64(s) ** p for s, p in zip(units.scales, term.powers))),
            term.powers,
            tuple(factor._replace(inner=_in_units(factor.inner, units)) for factor in term.factors),
        )
        for term in terms
    )


def _customary(terms: Sum) -> Sum:
    """With no fraction in a divisor, a peak about its centre, and signs that make coefficients positive."""
    found = []
    for term in terms:
        product = term._replace(factors=())
        for factor in term.factors:
            is_divisor = factor.kind == BRACKET and factor.exponent < 0
            (part,) = (
                simplified((_cleared(factor),))
                if is_divisor
                else (Term(1.0, (0.0,) * len(term.powers), (factor,)),)
            )
            product = product.times(part)
        coefficient, factors = product.coefficient, []
        for kind, inner, exponent in product.factors:
            is_difference = kind == BRACKET and len({one.coefficient > 0 for one in inner}) == 2
            if coefficient < 0 and len(terms) == 1 and is_difference and exponent % 2 == 1:
                coefficient, inner = -coefficient, tuple(one.scaled(-1) for one in inner)
            factors.append(Factor(kind, _customary(inner) if kind == BRACKET else inner, exponent))
        found.append(Term(coefficient, product.powers, tuple(factors)))
    return tuple(found)


def _cleared(divisor: Factor) -> Term:
    inner, exponent = divisor.inner, divisor.exponent
    columns = list(zip(*(term.powers for term in inner)))
    is_plain = exponent % 1 == 0 and all(power in (0, *ROUND_EXPONENTS) for one in columns for power in one)
    by = Term(1.0, tuple(max(-min(column), 0.0) * is_plain for column in columns))
    inner = simplified(tuple(term.times(by) for term in inner))
    if len(inner) == 3 and inner[0].is_constant and inner[0].coefficient > 0:
        offset, square = (
            term.scaled(-1) for term in with_square_completed(tuple(t.scaled(-1) for t in inner[1:]))
        )
        if offset.is_constant and inner[0].coefficient + offset.coefficient > 0:
            inner = (inner[0], offset, square)
    return by.raised(-exponent).with_factors(Factor(BRACKET, inner, exponent))


def _with_logs_opened(terms: Sum) -> Sum:
    """a*log(b*x) as a + b*log(x), which is how it is known, and is linear."""
    for index, (coefficient, powers, factors) in enumerate(terms):
        if not any(powers) and len(factors) == 1 and not any(term.is_constant for term in terms):
            kind, inner, exponent = factors[0]
            if kind == LOG and exponent == 1 and len(inner) == 1 and 0 < inner[0].coefficient != 1:
                opened = Term(coefficient, powers, (Factor(LOG, (inner[0]._replace(coefficient=1.0),)),))
                offset = Term(coefficient * log(inner[0].coefficient), powers)
                return (offset, *terms[:index], opened, *terms[index + 1 :])
    return terms


def _free_names(taken: Collection[str]) -> Iterator[str]:
    for round_number in count(1):
        names = (f"{letter}{round_number if round_number > 1 else ''}" for letter in "abcdfghkmnpqrsuvw")
        yield from (name for name in names if name not in taken)
