"""What varies between the subjects of a fit, and the table of a run's subjects, from plain records."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from fitkit.document import Record

_LABELS = ("data", "group", "model", "solver")


class Deviation(NamedTuple):
    """The standard deviation of a random effect, or of the noise."""

    effect: str | None
    """None for the noise."""
    value: float | None
    interval: Sequence[float | None] | None
    is_lognormal: bool = False

    @property
    def title(self) -> str:
        """As it stands beside the parameters."""
        return "sigma" if self.effect is None else f"sd({'log ' * self.is_lognormal}{self.effect})"


def has_subjects(record: Record) -> bool:
    return bool(record.get("subjects"))


def effects_of(record: Record) -> list[str]:
    """The parameters that vary between subjects."""
    return list(record["details"]["random_sd"]) if has_subjects(record) else []


def deviations_of(record: Record) -> list[Deviation]:
    """Those of the effects, and then that of the noise if it was estimated with them."""
    if not (effects := effects_of(record)):
        return []
    details, intervals = record["details"], record.get("random_intervals") or {}
    found = [
        Deviation(name, details["random_sd"][name], intervals.get(name), name in details.get("lognormal", ()))
        for name in effects
    ]
    noise = Deviation(None, details["sigma"], intervals.get("sigma" + "_" * ("sigma" in effects)))
    return found if record.get("sigma_is_known", details["sigma"] == 1) else [*found, noise]


def correlations_of(record: Record) -> dict[tuple[str, str], float | None]:
    """Of each pair of effects, if they were estimated. An effect that does not vary has none."""
    if not (effects := effects_of(record)) or not record["details"]["correlated"]:
        return {}
    matrix = record["details"]["random_correlation"]
    return {(first, second): matrix[first][second] for first, second in combinations(effects, 2)}


class VariationColumns:
    """What a table with a row for each fit gains from those that have subjects."""

    def __init__(self, records: Sequence[Record], sides: Sequence[str]) -> None:
        """`sides` are what the titles of an interval's two columns end in."""
        self._sides = sides
        rows = [self._cells(record) for record in records if has_subjects(record)]
        self.titles = list(dict.fromkeys(title for row in rows for title in row))

    def _cells(self, record: Record, endless: str | None = None) -> dict[str, Any]:
        cells = {"subjects": record["details"]["subjects"]}
        for one in deviations_of(record):
            cells[one.title] = one.value
            ends = [endless if end is None else end for end in one.interval] if one.interval else [None, None]
            cells |= {one.title + side: end for side, end in zip(self._sides, ends)}
        pairs = correlations_of(record).items()
        return cells | {f"correlation({first}, {second})": value for (first, second), value in pairs}

    def of(self, record: Record, endless: str | None = None) -> list[Any]:
        """`endless` stands for the open end of an interval."""
        cells = self._cells(record, endless) if has_subjects(record) else {}
        return [cells.get(title) for title in self.titles]


def subject_rows(records: Sequence[Record]) -> Iterator[list[Any]]:
    """The header, and a row for each subject of each fit. Nothing if no fit has subjects."""
    fits = [record for record in records if has_subjects(record)]
    names = list(dict.fromkeys(name for fit in fits for name in list(fit["subjects"])[2:]))
    header = [*_LABELS, "subject", "points"]
    if fits:
        yield header + [f"param_{name}" if name in header else name for name in names]
    for fit in fits:
        labels, points, *values = fit["subjects"].values()
        own, blank = dict(zip(list(fit["subjects"])[2:], values)), [None] * len(labels)
        columns = [own.get(name, blank) for name in names]
        yield from ([*(fit[key] for key in _LABELS), *row] for row in zip(labels, points, *columns))
