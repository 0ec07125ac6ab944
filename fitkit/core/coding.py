"""Categories as the indicator columns of a linear model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from math import prod
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.formula_curve import predictor_rows
from fitkit.data.columns import Data
from fitkit.errors import FitError
from fitkit.formula import Formula, Op, in_order
from fitkit.formula.graph import ONE, Node, apply, substitute, variable
from fitkit.formula.operations import evaluate
from fitkit.formula.tokens import tokenize

MAX_COLUMNS = 2000
# Below these a dense product is as quick, and SciPy need not be imported.
_LEAST_SPARSE_SIZE, _LEAST_COLUMNS_PER_TERM = 2_000_000, 4


class _Term(NamedTuple):
    factor: Node
    """What its indicators are multiplied by."""
    rows: tuple[int, ...]
    """Those of its categories, in x."""
    columns: Indices
    """For each combination of their levels, its column; -1 for none."""


class Coding:
    """The columns that stand for some terms; by default, for the predictors.

    A term with a category has a column for each level, named `site[north]`. The first level has none
    if the term without that category is in the model already, as the intercept is for a category alone.
    """

    def __init__(self, data: Data, terms: Sequence[Formula] | None = None, intercept: bool = True) -> None:
        self._rows, levels = predictor_rows(data.names), data.levels or {}
        formulas = terms if terms is not None else [Formula("", variable(one), (one,)) for one in data.names]
        self._categories = {
            name: levels[data.names[at]] for name, at in self._rows.items() if data.names[at] in levels
        }
        parts = [self._parts(formula) for formula in formulas]
        spanned = {(frozenset[str](), ())} if intercept else set[Any]()
        chosen = {}
        for at in sorted(range(len(parts)), key=lambda at: len(parts[at][0])):
            chosen[at] = self._combinations(*parts[at], spanned)
        self.spans_constant = (frozenset(), ()) in spanned
        self.is_coded = np.array([bool(categories) for categories, _ in parts], dtype=bool)
        """For each term, whether it has a category."""
        self.terms = np.repeat(np.arange(len(parts)), [len(chosen[at]) for at in range(len(parts))])
        """The term of each column."""
        self._terms: list[_Term] = []
        names: list[str] = []
        for at, (formula, (categories, _)) in enumerate(zip(formulas, parts)):
            columns = np.full([len(self._categories[name]) for name in categories], -1)
            for combination in chosen[at]:
                columns[combination] = len(names)
                own = {name: self._categories[name][level] for name, level in zip(categories, combination)}
                names.append(_named(formula, own))
            factor = substitute(formula.root, dict.fromkeys(categories, ONE))
            self._terms.append(_Term(factor, tuple(self._rows[name] for name in categories), columns))
        self.names = tuple(names)

    @staticmethod
    def size(data: Data) -> int:
        """How many columns the predictors take, beside an intercept."""
        return len(data.numeric_rows) + sum(len(levels) - 1 for levels in (data.levels or {}).values())

    def _parts(self, formula: Formula) -> tuple[list[str], tuple[Node, ...]]:
        """A term's categories, and what tells its other factors from those of another term."""
        factors = factors_of(formula.root)
        categories = [node.name for node in factors if node.name in self._categories]
        others = [node for node in factors if node.name not in self._categories]
        misused = [node.name for node in in_order(others) if node.name in self._categories]
        for name in misused + [name for name in categories if categories.count(name) > 1]:
            raise FitError(
                f"{name!r} is a category, so it can only be a term or multiply one: not {formula.text!r}."
            )
        return categories, tuple(sorted(others, key=id))

    def _combinations(self, categories: list[str], others: Any, spanned: set[Any]) -> list[tuple[int, ...]]:
        """The levels that get a column. Adds to `spanned` the terms that are then in the model."""
        own = frozenset(categories)
        firsts = [int((own - {name}, others) in spanned) for name in categories]
        ranges = [range(first, len(self._categories[name])) for name, first in zip(categories, firsts)]
        if (count := prod(len(self._categories[name]) for name in categories)) > MAX_COLUMNS:
            raise FitError(
                f"{' by '.join(map(repr, categories))} has {count:,} levels; the limit is {MAX_COLUMNS:,}."
            )
        is_one_too_many = bool(categories) and not any(firsts) and (frozenset(), others) in spanned
        spanned |= {(own, others), (frozenset(), others), *((own - {name}, others) for name in own)}
        return list(product(*ranges))[is_one_too_many:]

    def _entries(self, x: Array) -> list[tuple[Any, Any]]:
        """For each term, the one column in which each point is not 0, and its value there."""
        predictors = {name: x[row] for name, row in self._rows.items()}
        entries = []
        for term, value in zip(self._terms, evaluate([term.factor for term in self._terms], predictors)):
            positions = x[list(term.rows)]
            is_missing = np.isnan(positions).any(axis=0)
            columns = term.columns[tuple(np.nan_to_num(positions).astype(np.intp))]
            if is_missing.any():
                columns, value = (
                    np.where(is_missing, term.columns.max(), columns),
                    np.where(is_missing, np.nan, value),
                )
            entries.append((columns, value))
        return entries

    def dense(self, x: Array) -> Array:
        """A row for each of `names`, and a column for each point."""
        matrix, points = np.zeros((len(self.names) + 1, x.shape[1])), np.arange(x.shape[1])
        for columns, values in self._entries(x):
            matrix[columns, points] = values
        return matrix[:-1]

    def graphs(self, x: Sequence[Node]) -> list[Node]:
        """Each of `names` in terms of the predictors."""
        named, found = {name: x[row] for name, row in self._rows.items()}, {}
        for term in self._terms:
            for levels, column in np.ndenumerate(term.columns):
                tests = [apply(Op.EQUAL, x[row], level) for row, level in zip(term.rows, levels)]
                found[int(column)] = reduce(mul, tests, substitute(term.factor, named))
        return [found[column] for column in range(len(self.names))]

    def applied(self, data: Data) -> Data:
        """The same points, with these columns as predictors of numbers."""
        return replace(data, names=self.names, x=self.dense(data.x), levels=None)

    def sparse(self, x: Array, centres: Array, constants: int) -> Any:
        """For `LinearCurve.sparse_design`: `constants` columns of 1, then these less their `centres`."""
        count, width, size = x.shape[1], len(self._terms) + constants, len(self.names) + constants
        if count * size < _LEAST_SPARSE_SIZE or size < _LEAST_COLUMNS_PER_TERM * width:
            return None
        from scipy.sparse import csr_array

        kind = np.int32 if count * width < 2**31 else np.int64
        indices, entries = np.zeros((count, width), kind), np.ones((count, width))
        for at, (columns, values) in enumerate(self._entries(x), constants):
            indices[:, at] = np.maximum(columns + constants, 0)
            entries[:, at] = np.where(columns < 0, 0.0, values - centres[columns])
        starts = np.arange(0, count * width + 1, width, dtype=kind)
        matrix = csr_array((entries.ravel(), indices.ravel(), starts), shape=(count, size))
        matrix.eliminate_zeros()
        return matrix


def factors_of(root: Node) -> list[Node]:
    """What a term is a product of. A divisor counts as its inverse."""
    factors, waiting = [], [root]
    while waiting:
        node = waiting.pop()
        if node.op is Op.MULTIPLY:
            waiting += node.args[::-1]
        elif node.op is Op.DIVIDE and node.args[0] is not ONE:
            waiting += [1 / node.args[1], node.args[0]]
        elif node is not ONE:
            factors.append(node)
    return factors


def _named(term: Formula, levels: dict[str, str]) -> str:
    """The term's text, with a level after each category."""
    if name := term.root.name:
        return f"{name}[{levels[name]}]" if levels else name
    text = term.text
    for token in reversed(tokenize(text)):
        if token.kind in ("name", "quoted") and token.text in levels:
            text = f"{text[: token.end]}[{levels[token.text]}]{text[token.end :]}"
    return text
