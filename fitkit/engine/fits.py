"""The results for many curves. Most are kept as arrays, and become a Fit only when asked for."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, overload

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.engine.as_one import as_one
from fitkit.engine.fitted import Fit
from fitkit.lazy import FrozenDict, lazy


@dataclass
class Tabulated:
    """Curves that converged with nothing to warn of. Each array has a row for each."""

    positions: Indices
    names: tuple[str, ...]
    figures: Callable[[str], Array | None]
    """Gives `params`, `stderr` or `rss`, where they are known without making a Fit."""
    make: Callable[[int], Fit]


class LazyFits(Sequence[Fit]):
    """Each Fit is built when it is first asked for."""

    _made: dict[int, Fit]

    @abstractmethod
    def build(self, index: int) -> Fit:
        """The fit, which is not kept here."""

    @overload
    def __getitem__(self, index: int) -> Fit: ...
    @overload
    def __getitem__(self, index: slice) -> list[Fit]: ...
    def __getitem__(self, index: int | slice) -> Fit | list[Fit]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[one] for one in chosen]
        if chosen not in self._made:
            self._made[chosen] = self.build(chosen)
        return self._made[chosen]

    def __iter__(self) -> Iterator[Fit]:
        return map(self.__getitem__, range(len(self)))


class Fits(LazyFits):
    """A Fit for each curve, in order. `params[name]`, `stderr[name]`, `rss` and `status` are arrays."""

    labels: Sequence[str] = ()
    """Each curve's name in `joint`. By default they are counted from 1."""
    joint_derived: Mapping[str, str] = FrozenDict()

    def __init__(self, count: int, fits: Mapping[int, Fit], tables: Sequence[Tabulated] = ()) -> None:
        self._count, self._made, self._tables = count, dict(fits), tables
        self._alone = sorted(fits)
        self._homes = np.full((count, 2), -1)
        for number, table in enumerate(tables):
            self._homes[table.positions, 0] = number
            self._homes[table.positions, 1] = np.arange(len(table.positions))

    def __len__(self) -> int:
        return self._count

    def build(self, index: int) -> Fit:
        table, row = self._homes[index].tolist()
        return self._tables[int(table)].make(row)

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            Fits,
            (self._count, dict(enumerate(self))),
            {"labels": self.labels, "joint_derived": self.joint_derived},
        )

    def _columns(self, figure: str) -> Mapping[str, Array]:
        columns: dict[str, Array] = {}

        def put(name: str, positions: Any, values: Any) -> None:
            if name not in columns:
                columns[name] = np.full(self._count, nan)
            columns[name][positions] = values

        one_by_one = list(self._alone)
        for table in self._tables:
            if (rows := table.figures(figure)) is None:
                one_by_one += table.positions.tolist()
                continue
            for name, column in zip([""] if figure == "rss" else table.names, rows.T):
                put(name, table.positions, column)
        for position in one_by_one:
            found = getattr(self[position], figure)
            for name, value in found.items() if isinstance(found, Mapping) else [("", found)]:
                put(name, position, value)
        for column in columns.values():
            column.flags.writeable = False
        return FrozenDict(columns)

    @lazy
    def params(self) -> Mapping[str, Array]:
        """NaN for a curve that failed."""
        return self._columns("params")

    @lazy
    def stderr(self) -> Mapping[str, Array]:
        return self._columns("stderr")

    @lazy
    def derived(self) -> Mapping[str, Array]:
        return self._columns("derived")

    @lazy
    def derived_stderr(self) -> Mapping[str, Array]:
        return self._columns("derived_stderr")

    @lazy
    def rss(self) -> Array:
        return self._columns("rss").get("", np.empty(0))

    @lazy
    def joint(self) -> Fit:
        """All the curves as one Fit. A parameter that is not shared has its curve's label, as in k[2]."""
        labels = self.labels or [str(number + 1) for number in range(len(self))]
        return as_one(dict(zip(labels, self)), self.joint_derived)

    @property
    def status(self) -> Any:
        status = np.full(self._count, "converged", dtype="U13")
        status[self._alone] = [self[position].status for position in self._alone]
        return status

    @property
    def troubled(self) -> list[int]:
        """The positions of the curves that failed or have warnings."""
        return [at for at in self._alone if self[at].warnings or self[at].status != "converged"]

    def plot(self, **options: Any) -> Any:
        """Draw a few curves on one pair of axes, and more in a grid. See `fitkit.plots.plot_groups`."""
        from fitkit.plots import plot_groups

        return plot_groups(self, **{"labels": self.labels or None, "overlay": None, **options})

    def __repr__(self) -> str:
        kinds, counts = np.unique(self.status, return_counts=True)
        return f"<Fits: {', '.join(f'{count:,} {kind}' for kind, count in zip(kinds, counts))}>"
