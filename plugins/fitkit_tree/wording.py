"""Rules and planes as text, with enough digits to be used as they stand."""

from math import ceil, log10

import numpy as np

from fitkit.formula import quote, write_sum
from fitkit.plugin import LINKS, Data, Indices
from fitkit_tree.leaves import Leaf


def threshold_text(data: Data, predictor: int, threshold: float, below: float, above: float) -> str:
    """Six digits, or as many more as put every point on its own side."""
    if axis := (data.dates or {}).get(data.names[predictor]):
        return axis.text(threshold)
    texts = (f"{threshold:.{digits}g}" for digits in range(6, 18))
    return next((text for text in texts if below < float(text) < above), repr(threshold))


def condition(name: str, low: str | None, high: str | None) -> str:
    if high is None:
        return f"{quote(name)} > {low}"
    return f"{quote(name)} <= {high}" if low is None else f"{low} < {quote(name)} <= {high}"


def plane(leaf: Leaf, data: Data, points: Indices) -> str:
    """Terms that nearly cancel, as with timestamps, get the digits that the cancelling takes."""
    x = data.x.take(points, axis=1)
    terms = abs(leaf.intercept) + float(np.abs(leaf.coefficients) @ np.abs(x).max(axis=1, initial=0))
    span = float(np.ptp(leaf.predict(x))) if len(points) else 0.0
    digits = min(max(6, 4 + ceil(log10(terms / span))), 17) if 0 < span <= terms < np.inf else 6
    response = quote(data.y_name) if LINKS[leaf.link].is_identity else data.y_name
    used = {
        quote(name): coefficient for name, coefficient in zip(data.names, leaf.coefficients) if coefficient
    }
    return f"{response} = {write_sum([leaf.intercept, *used.values()], ['', *used], digits)}"
