"""What a fitted formula's values add to the penalty of its form, and which formulas are refused."""

from math import log, pi, tau

import numpy as np

from fitkit.plugin import Array
from fitkit_discover.grammar import (
    BRACKET,
    CURVED,
    EXP,
    FURTHER_TERM,
    TAN,
    WAVES,
    Factor,
    Sum,
    Term,
    base_of,
    describe,
    evaluate,
    factors_in,
)

_NO_PERIOD = 8.0
"""A short arc of a wave is only a bend. This falls to nothing as the data come to show a period."""
_SHOWN_ANGLE, _SHOWN_ALONE = pi, 2 * tau
"""The span that does so. Among several predictors one is often an angle, but a lone one is mostly a time."""
_MANY_CYCLES = 4
"""Correlated noise can pass for a few cycles of a wave, but not for so many."""
_NEAR_POLE = 10.0
"""For a curve that ends before x has doubled. A pole is a cheap way to bend, and predicts nonsense."""
_TOWARDS_ZERO = 0.25
"""Of the data's span. A threshold between zero and the data is common, so only a close one counts."""
_PLACES = 60
_ARBITRARY_ORIGIN = 20.0
"""For a term that holds only from the origin that the search chose. Fitting an origin costs about 15."""


def period_penalty(formula: Sum, x: Array) -> float:
    """For the span of each wave over the data. Each further cycle is one more frequency to choose from."""
    return sum(_of_wave(factor, x) for factor in factors_in(formula) if factor.kind in WAVES)


def _span(wave: Factor, x: Array) -> float:
    """A square repeats twice as fast."""
    return float(np.ptp(evaluate(wave.inner, x))) * (1 + (wave.exponent == 2))


def _of_wave(wave: Factor, x: Array) -> float:
    span, shown = _span(wave, x), _SHOWN_ALONE if len(x) == 1 else _SHOWN_ANGLE
    return _NO_PERIOD * max(1 - span / shown, 0.0) + 2 * log(1 + span / tau)


def doubt(formula: Sum, penalty: float, x: Array) -> float:
    """Odd forms gain by chance from a pattern that is no law, so their penalty then counts twice.

    That of a wave with many cycles does not.
    """
    for factor in factors_in(formula):
        if factor.kind in WAVES and _span(factor, x) > _MANY_CYCLES * tau:
            penalty -= describe((Term(1.0, (0.0,) * len(x), (factor,)),), BRACKET)[1]
            penalty -= _of_wave(factor, x) + FURTHER_TERM
    return max(penalty - CURVED, 0.0)


def has_pole(formula: Sum, x: Array) -> bool:
    """Whether it has one among these places, or is undefined at any."""
    for factor in factors_in(formula):
        base = np.cos(evaluate(factor.inner, x)) if factor.kind == TAN else base_of(factor, x)
        if np.isnan(base**factor.exponent).any():
            return True
        if (factor.exponent < 0 or factor.kind == TAN) and not (np.min(base) > 0 or np.max(base) < 0):
            return True
    return False


def pole_penalty(formula: Sum, x: Array, has_true_zero: bool) -> float:
    """Along a lone predictor, where a law may well end at zero. With no such end, a span is read each way."""
    if len(x) > 1 or all(factor.kind == EXP for factor in factors_in(formula)):
        return 0.0
    near, far = sorted((x.min(), x.max()), key=abs)
    if has_true_zero and near * far >= 0:
        places = np.linspace(near - _TOWARDS_ZERO * (far - near), 2 * far, _PLACES)
        places = places[places * far > 0]
    else:
        places = np.linspace(2 * near - far, 2 * far - near, _PLACES)
    # A divisor that only comes near to zero there is a pole in disguise.
    divisors = (base_of(factor, places[None]) for factor in factors_in(formula) if _is_steady_divisor(factor))
    lowest = (places[np.abs(divisor).argmin()] for divisor in divisors)
    is_hidden = any(places.min() < one < x.min() or x.max() < one < places.max() for one in lowest)
    return _NEAR_POLE * (is_hidden or has_pole(formula, places[None]))


def _is_steady_divisor(factor: Factor) -> bool:
    """One with a wave in it is as low among the data as beside them."""
    return factor.exponent < 0 and not any(one.kind in WAVES for one in factors_in(factor.inner))


def origin_penalty(terms: Sum, row: int, kind: int | None = None) -> float:
    """Nothing if other values give the same curve when this predictor is counted from elsewhere.

    So a power needs each lower one beside it. The factor before an exponential stands for its constant.
    """
    present, penalty = {(term.powers, term.factors) for term in terms}, 0.0
    for _, powers, factors in terms:
        lower = (*powers[:row], powers[row] - 1, *powers[row + 1 :])
        is_absorbed = kind == EXP and not any(lower) and not factors
        if powers[row] and (lower, factors) not in present and not is_absorbed:
            penalty += _ARBITRARY_ORIGIN
        penalty += sum(origin_penalty(factor.inner, row, factor.kind) for factor in factors)
    return penalty
