"""Several curves as one, over one set of values and the points of them all."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.curve import Curve, CurveBlock
from fitkit.core.differences import slopes_of
from fitkit.data.columns import Data
from fitkit.formula import Formula, Node, by_level, substitute, variable
from fitkit.lazy import lazy

_MOST_EQUATIONS = 40


class JointCurve(Curve):
    """The last row of x is the number of each point's part. Values of equal `names` are one value.

    `predictors` has the rows of x that each part takes, and `derived` its quantities if not the curve's own.
    """

    has_blocks = True

    def __init__(
        self,
        parts: Sequence[Curve],
        labels: Sequence[str],
        names: Sequence[Sequence[str]],
        predictors: Sequence[Sequence[int]],
        derived: Sequence[Mapping[str, Formula]] = (),
    ) -> None:
        self._derived = derived or [part.derived for part in parts]
        self.parts, self.labels, self.predictors, self._own_names = parts, labels, predictors, names
        found: dict[str, int] = {}
        self.places = [
            np.array([found.setdefault(name, len(found)) for name in own], np.int64) for own in names
        ]
        self.names = tuple(found)
        self.smooth, self.continuous = all(one.smooth for one in parts), all(one.continuous for one in parts)
        self.pointwise = all(one.pointwise for one in parts) or None
        self.has_baseline, self.log_x = parts[0].has_baseline, all(one.log_x for one in parts)
        self.along, self.least_x = predictors[0][parts[0].along], min(one.least_x for one in parts)

    @lazy
    def searched(self) -> int:
        """A breakpoint that parts share was searched for once."""
        sought = [
            places[list(part.positions)] for part, places in zip(self.parts, self.places) if part.searched
        ]
        return (
            sum(part.searched for part in self.parts)
            - sum(map(len, sought))
            + len({*np.concatenate([[], *sought])})
        )

    @lazy
    def landmarks(self) -> tuple[str, ...]:
        parts = zip(self.parts, self._own_names)
        return tuple(
            dict.fromkeys(
                new for part, names in parts for old, new in zip(part.names, names) if old in part.landmarks
            )
        )

    @lazy
    def derived(self) -> Mapping[str, Formula]:
        """A quantity that differs between the parts gets each one's label."""
        by_name: dict[str, dict[str, Formula]] = {}
        for part, label, names, derived in zip(self.parts, self.labels, self._own_names, self._derived):
            renamed = {old: variable(new) for old, new in zip(part.names, names)} if derived else {}
            for name, formula in derived.items():
                root = substitute(formula.root, renamed)
                by_name.setdefault(name, {})[label] = Formula(formula.text, root, tuple(names))
        found: dict[str, Formula] = {}
        for name, each in by_name.items():
            is_one = len({formula.root for formula in each.values()}) == 1
            found |= {name if is_one else f"{name}[{label}]": formula for label, formula in each.items()}
        return found

    def _points(self, x: Array) -> list[Indices]:
        order = np.argsort(x[-1], kind="stable")
        return np.split(order, x[-1, order].searchsorted(np.arange(len(self.parts)), "right"))[:-1]

    def _own_x(self, x: Array, number: int, points: Indices) -> Array:
        return np.ascontiguousarray(x[:, points][list(self.predictors[number])])

    def predict(self, x: Array, values: Array) -> Array:
        fitted = np.full(x.shape[1], np.nan)
        for number, points in enumerate(self._points(x)):
            if len(points):
                fitted[points] = self.parts[number].predict(
                    self._own_x(x, number, points), values[self.places[number]]
                )
        return fitted

    def jacobian(self, x: Array, values: Array, wanted: Indices) -> Array:
        slopes, row_of = np.zeros((len(wanted), x.shape[1])), np.full(len(values), -1)
        row_of[wanted] = np.arange(len(wanted))
        for number, points in enumerate(self._points(x)):
            places = self.places[number]
            own = np.flatnonzero(row_of[places] >= 0)
            if len(points) and len(own):
                found = slopes_of(self.parts[number], self._own_x(x, number, points), values[places], own)[0]
                slopes[np.ix_(row_of[places[own]], points)] = found
        return slopes

    def report(self, values: Array, remainder: Array | None = None) -> tuple[Array, Array | None]:
        parameters, conversion = values.copy(), None
        for part, places in zip(self.parts, self.places):
            parameters[places], slopes = part.report(values[places])
            if slopes is not None:
                conversion = np.eye(len(values)) if conversion is None else conversion
                conversion[np.ix_(places, places)] = slopes
        return parameters, conversion

    def values_for(self, parameters: Array) -> Array:
        values = parameters.copy()
        for part, places in zip(self.parts, self.places):
            values[places] = part.values_for(parameters[places])
        return values

    def blocks(self, data: Data) -> list[CurveBlock]:
        return [
            CurveBlock(part, data_of_part(data, points, rows), places)
            for part, places, rows, points in zip(
                self.parts, self.places, self.predictors, self._points(data.x)
            )
            if len(points)
        ]

    def equation(self, values: Array, data: Data) -> str:
        shown = zip(self.labels, self.blocks(data)[:_MOST_EQUATIONS])
        lines = [f"{label}: {part.equation(values[places], own)}" for label, (part, own, places) in shown]
        return "\n".join(
            lines + [f"... and {len(self.parts) - len(lines):,} more"] * (len(lines) < len(self.parts))
        )

    def as_written(self) -> tuple[str, Mapping[str, int]] | None:
        written, rows = self.parts[0].as_written(), self.predictors[0]
        if written is None or any(part.as_written() != written for part in self.parts):
            return None
        own_rows = {name: rows[row] for name, row in written[1].items()}
        return (written[0], own_rows) if all(own == rows for own in self.predictors) else None

    def closed_forms(self, x: Sequence[Node], values: Array) -> Iterable[Node]:
        forms = [
            list(part.closed_forms([x[row] for row in rows], values[places]))
            for part, rows, places in zip(self.parts, self.predictors, self.places)
        ]
        return [by_level(x[-1], [own[at] for own in forms]) for at in (0, -1) if all(forms)]

    def save(self) -> dict[str, Any]:
        return {"parts": [part.save() for part in self.parts], "predictors": self.predictors}


def data_of_part(data: Data, points: Indices, rows: Sequence[int]) -> Data:
    """Some of the points, with only some of the predictors."""
    names, part = tuple(data.names[row] for row in rows), data.take(points)
    levels = {name: own for name, own in (data.levels or {}).items() if name in names}
    if len(data.x) - 1 not in rows:
        part.y_form, part.level_sigma = "", ()
    return replace(part, names=names, x=np.ascontiguousarray(part.x[list(rows)]), levels=levels or None)


def stacked(datas: Sequence[Data], labels: Sequence[str], by: str) -> tuple[Data, list[list[int]]]:
    """The points of all the parts, told apart by the category `by`; and each part's rows of x."""
    first, counts = datas[0], [data.n for data in datas]
    names = list(dict.fromkeys(name for data in datas for name in data.names))
    by += "_" * (by in names)
    predictors = [[names.index(name) for name in data.names] for data in datas]
    x = np.zeros((len(names) + 1, sum(counts)))
    x[-1] = np.repeat(np.arange(len(datas)), counts)
    for data, rows, stop in zip(datas, predictors, np.cumsum(counts).tolist()):
        x[rows, stop - data.n : stop] = data.x
    whole = replace(
        first, names=(*names, by), x=x, y=np.concatenate([data.y for data in datas]), correlations=None
    )
    whole.y_form, whole.level_sigma = "", ()
    whole.rows = (
        None
        if all(data.rows is None for data in datas)
        else np.concatenate([one.row_numbers for one in datas])
    )
    whole.levels, whole.dropped = (
        {**(first.levels or {}), by: tuple(labels)},
        sum(data.dropped for data in datas),
    )
    whole.extras = first.extras and {
        role: np.concatenate([(one.extras or {})[role] for one in datas]) for role in first.extras
    }
    if any(data.dates != first.dates for data in datas):
        whole.dates = None
    if any(data.y_name != first.y_name for data in datas):
        whole.y_name, whole.y_unit = "y", ""
    if any(data.root_weights is not None for data in datas):
        weights = [np.ones(data.n) if data.root_weights is None else data.root_weights for data in datas]
        whole.root_weights, whole.has_sigma = np.concatenate(weights), all(data.has_sigma for data in datas)
    return whole, predictors
