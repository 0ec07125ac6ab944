"""A formula in which a parameter such as vmax[state] has a value for each level of a category."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fitkit.formula import Node, by_level, constant, parse, substitute, without_response
from fitkit.plugin import Array, Curve, CurveBlock, Data, FitError, FormulaCurve, Indices
from fitkit.plugin.numerics import data_of_part, predictor_rows
from fitkit.plugin.report import suggest

_INDEXED = re.compile(r"(\w+)\[(.+)\]")
_MOST_EQUATIONS = 40


def grouping_columns(text: str, predictors: Collection[str] = ()) -> dict[str, str]:
    """The column of each parameter that has one. A name in backticks is a column's, brackets and all."""
    names = (
        name
        for name in parse(without_response(text)).names
        if name not in predictors and f"`{name}`" not in text
    )
    return {found[0]: found[2].strip(" `") for found in map(_INDEXED.fullmatch, names) if found}


class GroupedFormula(Curve):
    """Each combination of levels is a block, whose curve is the plain formula."""

    pointwise = has_blocks = True

    def __init__(self, text: str, data: Data, declared: Collection[str]) -> None:
        levels: Mapping[str, tuple[str, ...]] = data.levels or {}
        if data.is_complex:  # the formula itself tells the parts apart
            levels = {name: own for name, own in levels.items() if name != data.names[-1]}
        self.numeric = [row for row, name in enumerate(data.names) if name not in levels]
        predictors = [data.names[row] for row in self.numeric]
        formula = parse(without_response(text), declared={*data.names, *declared})
        columns = grouping_columns(text, data.names)
        for name in formula.names:
            if name in levels:
                raise FitError(
                    f"{name} is a category, so it has no value in a formula. "
                    f"For a parameter of each of its levels, write a[{name}]."
                )
            if name in columns and columns[name].isdigit() and columns[name] not in levels:
                raise FitError(f"{name}: formulas take no index. Write a predictor by its name, such as x1.")
            if name in columns and columns[name] not in levels:
                raise FitError(
                    f"{name} needs the column {columns[name]!r} among x. {suggest(columns[name], data.names)}"
                )
        self.plain = FormulaCurve(
            formula, predictors, [name for name in formula.names if name not in predictor_rows(predictors)]
        )
        self.rows = [
            data.names.index(columns[name]) if name in columns else None for name in self.plain.names
        ]
        """For each of the plain formula's parameters, the row of x that chooses among its values."""
        names = [
            [f"{name.partition('[')[0]}[{level}]" for level in levels[columns[name]]]
            if name in columns
            else [name]
            for name in self.plain.names
        ]
        self.names = tuple(name for some in names for name in some)
        if len(set(self.names)) < len(self.names):
            raise FitError("Two parameters of the formula have one name and levels in common. Rename one.")
        self.firsts = np.cumsum([0, *map(len, names[:-1])])
        self.smooth, self.along = self.plain.smooth, self.numeric[0] if self.numeric else 0

    def _places(self, x: Array) -> Indices:
        """For each plain parameter, the place of its value at each point."""
        codes = [np.zeros(x.shape[1]) if row is None else np.nan_to_num(x[row]) for row in self.rows]
        return np.asarray(np.array(codes, dtype=np.int64) + self.firsts[:, None])

    def _variables(self, x: Array, values: Array, places: Indices) -> dict[str, Any]:
        is_known = np.isfinite(x[[row for row in self.rows if row is not None]]).all(axis=0)
        return self.plain.variables(x[self.numeric], np.where(is_known, values[places], np.nan))

    def predict(self, x: Array, values: Array) -> Array:
        return np.array(
            np.broadcast_to(
                self.plain.formula.evaluate(self._variables(x, values, self._places(x))), x.shape[1]
            )
        )

    def jacobian(self, x: Array, values: Array, wanted: Indices) -> Array:
        places, jacobian = self._places(x), np.zeros((len(values), x.shape[1]))
        for own, derivative in zip(
            places, self.plain.formula.gradient(self._variables(x, values, places), self.plain.names)
        ):
            jacobian[own, np.arange(x.shape[1])] = derivative
        return jacobian if len(wanted) == len(values) else jacobian[wanted]

    def blocks(self, data: Data) -> list[CurveBlock]:
        places, cells = self._places(data.x), np.zeros(data.n, dtype=np.int64)
        for row in {row for row in self.rows if row is not None}:
            codes = data.x[row].astype(np.int64)
            cells = np.unique(cells * (codes.max() + 1) + codes, return_inverse=True)[1]
        members = np.split(np.argsort(cells, kind="stable"), np.cumsum(np.bincount(cells))[:-1])
        return [
            CurveBlock(self.plain, data_of_part(data, points, self.numeric), places[:, points[0]])
            for points in members
        ]

    def closed_forms(self, x: Sequence[Node], values: Array) -> Iterable[Node]:
        named = {name: x[self.numeric[row]] for name, row in self.plain.predictors.items()}
        for name, row, own in zip(self.plain.names, self.rows, np.split(values, self.firsts[1:])):
            named[name] = constant(own[0]) if row is None else by_level(x[row], list(map(constant, own)))
        return [substitute(self.plain.formula.root, named)]

    def as_written(self) -> tuple[str, Mapping[str, int]] | None:
        rows = {name: self.numeric[row] for name, row in self.plain.predictors.items()}
        return self.plain.formula.text, rows

    def equation(self, values: Array, data: Data) -> str:
        rows, lines = sorted({row for row in self.rows if row is not None}), []
        blocks = self.known_blocks(data)
        for plain, own, places in blocks[:_MOST_EQUATIONS]:
            codes = {row: place - first for row, place, first in zip(self.rows, places, self.firsts)}
            label = ", ".join((data.levels or {})[data.names[row]][codes[row]] for row in rows)
            lines.append(f"{label}: " * bool(label) + plain.equation(values[places], own))
        return "\n".join(lines + [f"... and {len(blocks) - len(lines):,} more"] * (len(lines) < len(blocks)))
