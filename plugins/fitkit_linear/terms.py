"""The `linear` model: a coefficient for each predictor or chosen term."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from fitkit.formula import Formula, Node, Op, combination, parse, quote, substitute
from fitkit.plugin import Array, Coding, Curve, Data, FitError, LinkOptions, Model, ModelTerm
from fitkit.plugin.numerics import predictor_rows
from fitkit.plugin.report import Part, Record, suggest
from fitkit_linear.double_double import DoubleDouble
from fitkit_linear.ratios import ratio_table
from fitkit_linear.rebased import Number, RebasedCurve, saved_numbers

MAX_TERMS = 2000


class LinearOptions(LinkOptions):
    intercept: bool = Field(True, description="Whether there is a constant term.")
    terms: list[str] | None = Field(
        None,
        min_length=1,
        max_length=MAX_TERMS,
        description="Formulas in the predictors, such as x1^2 or log(x), in the place of the predictors.",
    )

    @field_validator("terms", mode="before")
    @classmethod
    def _terms_parse(cls, terms: Any) -> Any:
        if not isinstance(terms, list | tuple):
            return terms
        terms = [str(term).strip() if isinstance(term, str | int | float) else term for term in terms]
        for term in terms[:MAX_TERMS]:
            if isinstance(term, str) and terms.count(term) > 1:
                raise ValueError(f"The term {term!r} is listed twice.")
        return terms


class Linear(Model):
    """A line, a plane, or any sum of chosen terms."""

    name = "linear"
    Options = LinearOptions
    options: LinearOptions
    depends_on_y = False
    takes_categories = True

    def curve(self, data: Data) -> Curve:
        return TermsCurve(self.options, data)

    def restore(self, saved: Mapping[str, Any], data: Data) -> Curve:
        curve = TermsCurve(self.options, data)
        curve.centres = saved_numbers(saved, "centres", len(curve.centres))
        return curve

    def common_options(self, datas: Sequence[Data], shared: Sequence[str]) -> Mapping[str, Any]:
        for name in (datas[0].levels or ()) if shared and datas else ():
            if len({(data.levels or {}).get(name) for data in datas}) > 1:
                raise FitError(f"To share parameters, every curve needs the same levels of {name!r}.")
        return {}

    def testable_terms(self, data: Data) -> Sequence[ModelTerm]:
        curve = TermsCurve(self.options, data)
        texts = [text for text in self.options.terms or () if not (self.options.intercept and text == "1")]
        texts = texts if self.options.terms else list(data.names)
        names = np.array(curve.names[curve.constants :], dtype=object)
        owners = curve.coding.terms if curve.coding else np.arange(len(names))
        return [
            ModelTerm(text, curve.parsed(text), tuple(names[owners == at])) for at, text in enumerate(texts)
        ]

    def options_for_terms(self, names: Sequence[str]) -> Mapping[str, Any]:
        if not (names or self.options.intercept):
            return {"terms": ["1"], "intercept": True, "params": {"intercept": {"fixed": 0}}}
        # A predictor's name is a term as it stands, unless that would be read as another.
        if not self.options.terms:
            names = [quote(name) if name == "1" or name != name.strip() else name for name in names]
        return {"terms": list(names) or ["1"]}

    @classmethod
    def summary(cls, record: Record) -> Sequence[Part]:
        return ratio_table(record)

    @classmethod
    def guesses(cls, data: Data) -> Iterable[Mapping[str, Any]]:
        """With categories and one other predictor: a few shapes, each parallel and separate."""
        categories = [quote(name) for name in data.names if name in (data.levels or ())]
        others = [name for name in data.names if name not in (data.levels or ())]
        if not categories or len(others) != 1:
            return [{}]
        x, column = quote(others[0]), data.x[data.names.index(others[0])]
        size = Coding.size(data)
        shapes = [[x], *[[f"log({x})"]] * bool(column.min() > 0), [x, f"{x}^2"]]
        distinct = len(np.unique(column[:: max(1, data.n // 5000)]))
        guesses: list[Mapping[str, Any]] = [{}]
        for shape in shapes[: 1 if distinct < 3 else None]:
            if shape != [x] and data.n >= size + len(shape) + 3:
                guesses.append({"terms": [*shape, *categories]})
            if 1.5 * size * (len(shape) + 1) <= min(data.n, MAX_TERMS):
                products = [f"{category}*{term}" for category in categories for term in shape]
                guesses.append({"terms": [*shape, *categories, *products]})
        return guesses


class TermsCurve(RebasedCurve):
    """With an intercept each term is centred, so that an offset in it costs no digits."""

    def __init__(self, options: LinearOptions, data: Data) -> None:
        self.rows = predictor_rows(data.names)
        self.constants = int(options.intercept)
        self.formulas: list[Formula] | None = None
        names, shown = list(data.names), [quote(name) for name in data.names]
        if options.terms is not None:
            # With an intercept, a term "1" is that intercept.
            names = [term for term in options.terms if not (options.intercept and term == "1")]
            self.formulas = [self.parsed(term) for term in names]
            shown = [_as_factor(formula) for formula in self.formulas]
        self.coding = Coding(data, self.formulas, options.intercept) if data.levels else None
        if coding := self.coding:
            names = list(coding.names)
            shown = [
                name if coding.is_coded[term] else shown[term] for name, term in zip(names, coding.terms)
            ]
        if len(names) > MAX_TERMS:
            raise FitError(f"There are {len(names):,} predictors; the limit is {MAX_TERMS:,}.")
        if options.intercept and "intercept" in names:
            raise FitError("A predictor is called 'intercept'. Rename it, or set intercept: false.")
        super().__init__(
            ["intercept"] * self.constants + names, [""] * self.constants + shown, options.params
        )
        if not (self.constants and 0 in self._pinned):  # any other parameter is a value already
            self._pinned = []
        self.has_baseline |= bool(coding and coding.spans_constant)
        self.centres = np.zeros(len(names))
        self._tiled_centres = np.empty((0, len(names)))
        if options.intercept:
            some = slice(None, None, max(1, data.n // 1000))
            sample = self._terms(data.x[:, some])
            with np.errstate(all="ignore"):
                # From the first point, so that a constant column centres to exactly 0.
                offsets = sample - sample[:, :1]
                if data.root_weights is None:
                    centres = sample[:, 0] + np.add.reduce(offsets, 1) / sample.shape[1]
                else:  # so that a weight acts as repeated rows do, also where many answers fit equally
                    weights = data.root_weights[some] ** 2
                    centres = sample[:, 0] + offsets @ weights / weights.sum()
            self.centres = np.where(np.isfinite(centres), centres, 0.0)
            if coding:  # their zeros are worth keeping
                self.centres[coding.is_coded[coding.terms]] = 0.0

    def parsed(self, term: str) -> Formula:
        formula = parse(quote(term) if term in self.rows else term, declared=self.rows)
        for name in formula.names:
            if name not in self.rows:
                raise FitError(
                    f"The term {term!r} uses {name!r}, which is not a predictor. {suggest(name, self.rows)}"
                )
        return formula

    def _terms(self, x: Array) -> Array:
        if self.coding:
            return self.coding.dense(x)
        if self.formulas is None:
            return x
        columns = {name: x[row] for name, row in self.rows.items()}
        terms = np.empty((len(self.formulas), x.shape[1]))
        for row, formula in zip(terms, self.formulas):
            row[:] = formula.evaluate(columns)
        return terms

    def raw_terms(self, x: Array) -> Array:
        return np.vstack([np.ones((self.constants, x.shape[1])), self._terms(x)])

    def basis(self, x: Array) -> Array:
        terms = self._terms(x)
        basis = np.empty((len(self.names), x.shape[1]))
        basis[: self.constants] = 1.0
        np.subtract(terms, self.centres[:, None], out=basis[self.constants :])
        return basis

    def design_after_constant(self, x: Array) -> Array | None:
        if not self.constants or self._pinned:
            return None
        terms = self._terms(x)
        if terms.strides[0] != terms.itemsize:
            return terms - self.centres[:, None]
        # A row for each point: NumPy's overhead is for each row, unless the centres come as a block too.
        if len(self._tiled_centres) < x.shape[1]:
            self._tiled_centres = np.tile(self.centres, (x.shape[1], 1))
        return np.asarray(terms.T - self._tiled_centres[: x.shape[1]]).T

    def sparse_design(self, x: Array) -> Any:
        if not self.coding or self._pinned:
            return None
        return self.coding.sparse(x, self.centres, self.constants)

    def term_offsets(self) -> Array | None:
        if not self.constants:
            return None
        offsets = np.zeros(len(self.names))
        np.abs(self.centres, out=offsets[1:])
        return np.asarray(offsets @ np.abs(self._to_basis)) if self._pinned else offsets

    def precise_basis(self, x: Array) -> DoubleDouble:
        return DoubleDouble(self.raw_terms(x)) - np.append(np.zeros(self.constants), self.centres)[:, None]

    def conversion(self, number: Number) -> Any:
        matrix = np.eye(len(self.names), dtype=float if number is float else object)
        if self.constants:
            matrix[0, 1:] = [-number(centre) for centre in self.centres.tolist()]
        return matrix

    def closed_forms(self, x: Sequence[Node], values: Array) -> Iterable[Node]:
        terms = self.coding.graphs(x) if self.coding else list(x)
        if self.formulas is not None and not self.coding:
            named = {name: x[row] for name, row in self.rows.items()}
            terms = [substitute(formula.root, named) for formula in self.formulas]
        ones: list[Node | float] = [1.0] * self.constants
        yield combination(self.report(values)[0], [*ones, *terms])
        yield combination(
            self.in_basis(values), [*ones, *(term - at for term, at in zip(terms, self.centres))]
        )

    def save(self) -> dict[str, Any]:
        return {"centres": self.centres.tolist()}


def _as_factor(formula: Formula) -> str:
    binds_tightly = formula.root.op not in (Op.ADD, Op.SUBTRACT, Op.NEGATE) and formula.text[0] != "-"
    return formula.text if binds_tightly and not set(formula.text) & set("<>=&|") else f"({formula.text})"
