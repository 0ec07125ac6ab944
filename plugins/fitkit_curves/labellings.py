"""The ways to name a compartment curve's rates. All draw one curve, but only some describe a real system."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from math import inf
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from fitkit.formula import parse
from fitkit.plugin import Parameter
from fitkit.plugin.report import listing

Values = Mapping[str, float]
Known = tuple[tuple[str, Parameter], ...]
"""What `params` says of each parameter."""

_parsed = cache(parse)


class Kinetics(Protocol):
    """What a named curve declares of its rates."""

    name: ClassVar[str]
    rates: ClassVar[tuple[str, ...]]
    derived: ClassVar[Mapping[str, str]]

    @staticmethod
    def orders(values: Values) -> Sequence[Values]: ...


class Labellings(NamedTuple):
    answers: list[dict[str, float]]
    """The quantities as they are reported, then those of each other labelling with positive rates."""
    remark: str
    is_warning: bool
    """False if the reported rates are positive and absorption is the fastest, as the field assumes."""


def preferred(kind: type[Kinetics], values: Values, known: Known) -> Values:
    """With positive rates if any has; then the nearest to the starts; then with the fastest absorption."""
    starts = {name: one.start for name, one in known if one.start}

    def rank(labelling: Values) -> tuple[bool, float]:
        distance = sum(
            abs(labelling[name] - at) / (abs(labelling[name]) + abs(at)) for name, at in starts.items()
        )
        return bool(_not_positive(kind, labelling)), distance

    return min(_allowed(kind, values, known), key=rank, default=values)


def labellings_of(kind: type[Kinetics], values: Values, known: Known) -> Labellings:
    others = [one for one in _allowed(kind, values, known) if one != values and not _not_positive(kind, one)]
    answers, negative = [_quantities(kind, one) for one in (values, *others)], _not_positive(kind, values)
    if others and not negative and {**values, **kind.orders(values)[0]} == values:
        # Without numbers, so that a table of many curves says it once.
        slower = [name for name, value in values.items() if any(one["ka"] == value for one in others)]
        remark = (
            f"ka is taken as the fastest rate. If it changes places with {listing(slower)}, the curve is the "
            'same and all rates are still positive: see details["rivals"], or bound ka.'
        )
        return Labellings(answers, remark, is_warning=False)
    sentences = []
    if negative:
        sentences.append(
            f"No real system has these values of {kind.name}, as {listing(negative)} must be positive. "
            "Do not quote its rate constants."
        )
    if others:
        sentences.append(
            f"Other values of {kind.name}, with all rates positive, draw exactly the same curve: "
            f"{'; or '.join(_changes(answers[0], one) for one in answers[1:])}. "
            "The data cannot tell which are true. Choose with bounds."
        )
    return Labellings(answers, " ".join(sentences), is_warning=bool(sentences))


def _allowed(kind: type[Kinetics], values: Values, known: Known) -> Iterable[Values]:
    """The labellings that keep to the bounds, and move nothing that is fixed, tied or has a prior."""
    for order in kind.orders(values):
        labelling = {**values, **order}
        if all(labelling[name] == values[name] or _admits(one, labelling[name]) for name, one in known):
            yield labelling


def _admits(known: Parameter, value: float) -> bool:
    low, high = -inf if known.min is None else known.min, inf if known.max is None else known.max
    return known.fixed is None and not (known.equals or known.prior) and low <= value <= high


def _quantity(kind: type[Kinetics], name: str, values: Values) -> float:
    if name in values:
        return values[name]
    with np.errstate(all="ignore"):
        return float(_parsed(kind.derived[name]).evaluate(values))


def _quantities(kind: type[Kinetics], values: Values) -> dict[str, float]:
    return {name: _quantity(kind, name, values) for name in (*values, *kind.derived)}


def _not_positive(kind: type[Kinetics], values: Values) -> list[str]:
    return [name for name in kind.rates if not _quantity(kind, name, values) > 0]


def _changes(own: Values, other: Values) -> str:
    changed = [name for name in own if not np.isclose(other[name], own[name], atol=0)]
    return listing([f"{name}={other[name]:.6g}" for name in changed], len(own))
