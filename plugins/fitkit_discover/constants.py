"""Where every quantity of a law is a column, in matching units, its constants are such as 1, 2 and 1/2."""

from collections.abc import Collection
from fractions import Fraction
from math import log
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, FormulaCurve
from fitkit_discover.grammar import Sum
from fitkit_discover.sample import Sample
from fitkit_discover.writing import Written, written

_PENALTIES = {
    Fraction(number): penalty
    for penalty, numbers in {0.5: "1", 3.0: "2 1/2", 5.0: "3 1/3 4 1/4", 6.0: "2/3 3/2"}.items()
    for number in numbers.split()
}
_MATCHING_UNITS = 2.0
"""The penalty for supposing so at all."""
_FURTHEST = 1.5
"""The largest factor between a fitted value and the number that is tried in its place."""


class Simple(NamedTuple):
    formula: Written
    predicted: Array
    penalty: float


def with_simple_constants(formula: Sum, sample: Sample, taken: Collection[str]) -> Simple | None:
    """With the nearest simple number for each constant, and one fitted factor for the whole."""
    data = sample.data
    values = written(formula, sample.units, data.names, taken).values
    factor, is_sum = next(iter(values)), len(formula) > 1
    if len(values) == 1:
        return None
    numbers = {}
    for name, value in list(values.items())[0 if is_sum else 1 :]:
        if not min(_PENALTIES) / _FURTHEST < value < max(_PENALTIES) * _FURTHEST:
            return None
        numbers[name] = min(_PENALTIES, key=lambda number: abs(log(value / number)))
    text = written(formula, sample.units, data.names, taken, numbers).text
    text = f"{factor}*({text})" if is_sum else text
    curve = FormulaCurve(text, data.names, [factor])
    shape = curve.predict(data.x, np.ones(1))
    weighted = shape * sample.weights**2
    size = float(weighted @ data.y / (weighted @ shape))
    penalty = _MATCHING_UNITS + sum(_PENALTIES[number] for number in numbers.values())
    return Simple(Written(text, {factor: size}), curve.predict(data.x, np.array([size])), penalty)
