"""One entry becomes many by `sweep`, and each gets a label that tells it from the others."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from math import prod
from typing import Any

from fitkit.errors import FitError
from fitkit.options import OptionError

_LONGEST_VALUE = 60


def _axes(entry: Any) -> dict[str, list[Any]]:
    if not isinstance(entry, Mapping) or "sweep" not in entry:
        return {}
    sweep = entry["sweep"]
    if not isinstance(sweep, Mapping):
        raise OptionError("sweep maps options to lists of values, as in {degree: [2, 3, 4]}.", ("sweep",))
    for key, values in sweep.items():
        if not isinstance(values, list | tuple) or not values:
            raise OptionError(f"sweep: {key} needs a list of values, as in [2, 3, 4].", ("sweep", key))
        if key in entry or key == "sweep":
            raise OptionError(f"{key} is both given and swept. Keep one.", ("sweep", key))
    return dict(sweep)


def count(entry: Any) -> int:
    return prod(map(len, _axes(entry).values()))


def expand(entry: Any) -> Iterator[Any]:
    """The entry for each combination of its swept values."""
    if not isinstance(entry, Mapping):
        yield entry
        return
    axes = _axes(entry)
    for values in product(*axes.values()):
        variant = {key: value for key, value in entry.items() if key != "sweep"}
        for key, value in zip(axes, values):
            variant = with_option(variant, key, value)
        yield variant


def with_option(options: Mapping[str, Any], key: str, value: Any) -> dict[str, Any]:
    """A copy with one option set. A dotted key, such as params.k.start, reaches inside."""
    first, *inner = key.split(".", 8)
    changed = level = dict(options)
    for step in inner:
        level[first] = _spelled_out(level.get(first))
        level, first = level[first], step
    is_start = type(value) in (int, float) and isinstance(level.get(first), Mapping) and "params." in key
    level[first] = {**level[first], "start": value} if is_start else value
    return changed


def _spelled_out(given: Any) -> dict[str, Any]:
    """Where a mapping may stand, a bare number is a start and bare text is a name."""
    if given is None or isinstance(given, Mapping):
        return dict(given or {})
    return {"name" if isinstance(given, str) else "start": given}


@contextmanager
def blaming_sweep(entry: Any) -> Iterator[None]:
    """Points a mistake in a swept option at the sweep."""
    try:
        yield
    except FitError as error:
        place = getattr(error, "place", ())
        for key in _axes(entry) if place else ():
            if all(step == part for step, part in zip(place, key.split("."))):
                raise OptionError(str(error), ("sweep", key)) from None
        raise


def labels(entries: Sequence[tuple[str, Mapping[str, Any]]]) -> list[str]:
    """For (name, options) pairs: each name, with the options that differ among those of that name."""
    namesakes = defaultdict(list)
    flat = [dict(flattened(options)) for _, options in entries]
    for (name, _), options in zip(entries, flat):
        namesakes[name].append(options)
    telling = {name: _differing(group) for name, group in namesakes.items()}
    found, taken = [], defaultdict[str, int](int)
    for (name, _), options in zip(entries, flat):
        label = named(name, {key: value for key, value in options.items() if key in telling[name]})
        while taken[label]:
            taken[label] += 1
            label = f"{label} #{taken[label]}"
        taken[label] = 1
        found.append(label)
    return found


def named(name: str, options: Mapping[str, Any]) -> str:
    shown = [f"{key}={_shown(value)}" for key, value in flattened(options)]
    return f"{name}({', '.join(shown)})" if shown else name


def _differing(group: Sequence[Mapping[str, Any]]) -> set[str]:
    """The keys given unlike values; and those that only some entries give, if they are needed as well."""
    values = defaultdict(list)
    for options in group:
        for key, value in options.items():
            values[key].append(repr(value))
    unlike = {key for key, given in values.items() if len(set(given)) > 1}
    told_apart = {frozenset((key, repr(one[key])) for key in unlike & one.keys()) for one in group}
    if len(told_apart) == len(group):
        return unlike
    return unlike | {key for key, given in values.items() if len(given) < len(group)}


def flattened(options: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        text = f"[{', '.join(map(_shown, value[:_LONGEST_VALUE]))}]"
    else:
        text = value if isinstance(value, str) else json.dumps(value, default=str)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."
