"""How much a report shows, so that its length and its time stay bounded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from fitkit.document import Paragraph, Part

Item = TypeVar("Item")


@dataclass(frozen=True)
class Limits:
    rows: int
    """A table that has more than this..."""
    excerpt: int
    """...shows only so many."""
    notes: int
    data_sets: int
    """How many are told in full."""
    folds: bool
    """Whether more can be put behind a click."""

    def choose(self, items: Sequence[Item], matters: Callable[[Item], int] = lambda item: 0) -> list[Item]:
        return list(items) if len(items) <= self.rows else selection(items, self.excerpt, matters)

    def for_part(self, part: int, whole: int) -> "Limits":
        """For one of several tables, which together have `whole` rows."""
        share = max(3, self.excerpt * part // whole)
        return self if whole <= self.rows else replace(self, rows=share, excerpt=share)


TERMINAL = Limits(rows=400, excerpt=20, notes=12, data_sets=6, folds=False)
NOTEBOOK = Limits(rows=100, excerpt=20, notes=12, data_sets=6, folds=True)
PAGE = Limits(rows=2000, excerpt=2000, notes=40, data_sets=100, folds=True)


def selection(items: Sequence[Item], most: int, matters: Callable[[Item], int]) -> list[Item]:
    """The first few, in order, with up to half of the places kept for those that matter most."""
    urgent = sorted((-weight, index) for index, item in enumerate(items) if (weight := matters(item)))
    chosen = {index for _, index in urgent[: most // 2]}
    for index in range(len(items)):
        if len(chosen) >= most:
            break
        chosen.add(index)
    return [items[index] for index in sorted(chosen)]


def left_out(shown: int, total: int, what: str) -> list[Part]:
    text = f"{shown:,} of {total:,} {what} are shown; results.json (or --json) has all."
    return [Paragraph(text, "quiet")] if shown < total else []
