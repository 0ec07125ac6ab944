"""Parameters that are formulas in the others. A tied value is not free, and its own entry is never read."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.curve import Curve, CurveTraits
from fitkit.core.formula_curve import FormulaCurve
from fitkit.data.columns import Data
from fitkit.formula import Formula, Node, evaluate, gradient, in_order, is_linear, substitute

_FACTS = [name for name in vars(CurveTraits) if name[0] != "_" and not callable(getattr(CurveTraits, name))]


class TiedCurve(Curve):
    """Any curve, with its tied values computed before each use."""

    def __init__(self, untied: Curve, ties: Mapping[str, Node]) -> None:
        self.untied, self.ties = untied, ties
        self.names, self.pointwise, self.derived = untied.names, untied.pointwise, untied.derived
        self.places = np.array([self.names.index(name) for name in ties])
        for fact in (*_FACTS, "log_x", "warning_if_largest", "background"):
            if not isinstance(getattr(Curve, fact), property):
                vars(self)[fact] = getattr(untied, fact)

    @property
    def hidden_parameters(self) -> float:
        return self.untied.hidden_parameters

    def completed(self, values: Array) -> Array:
        """The values of the untied curve."""
        whole = np.array(values, dtype=np.float64)
        whole[self.places] = evaluate(list(self.ties.values()), dict(zip(self.names, values)))
        return whole

    def _slopes(self, values: Array) -> Array:
        """d completed / d values."""
        slopes, named = np.eye(len(values)), dict(zip(self.names, values))
        slopes[self.places] = [evaluate(gradient(root, self.names), named) for root in self.ties.values()]
        return slopes

    def predict(self, x: Array, values: Array) -> Array:
        return self.untied.predict(x, self.completed(values))

    def jacobian(self, x: Array, values: Array, wanted: Indices) -> Array | None:
        moved = np.union1d(wanted, self.places)
        slopes = self.untied.jacobian(x, self.completed(values), moved)
        return None if slopes is None else self._slopes(values)[np.ix_(moved, wanted)].T @ slopes

    def linear_in(self, wanted: Indices) -> bool:
        names = [self.names[index] for index in wanted]
        are_linear = all(is_linear(root, names) for root in self.ties.values())
        return are_linear and self.untied.linear_in(np.union1d(wanted, self.places))

    def report(self, values: Array, remainder: Array | None = None) -> tuple[Array, Array]:
        parameters, conversion = self.untied.report(self.completed(values))
        return parameters, self._slopes(values) if conversion is None else conversion @ self._slopes(values)

    def values_for(self, parameters: Array) -> Array:
        return self.untied.values_for(self.completed(parameters))

    def save(self) -> dict[str, Any]:
        return self.untied.save()

    def start(self, data: Data) -> Array | None:
        return self.untied.start(data)

    def conventional(self, values: Array) -> Array:
        chosen = self.untied.conventional(self.completed(values)).copy()
        if not np.allclose(self.completed(chosen), chosen, rtol=1e-12, atol=0):
            return values
        chosen[self.places] = values[self.places]
        return chosen

    def lacks(self, name: str) -> bool:
        return self.untied.lacks(name)

    def components(self, x: Array, values: Array) -> Mapping[str, Array]:
        return self.untied.components(x, self.completed(values))

    def equation(self, values: Array, data: Data) -> str:
        return self.untied.equation(self.completed(values), data)

    def as_written(self) -> tuple[str, Mapping[str, int]] | None:
        return self.untied.as_written()

    def closed_forms(self, x: Sequence[Node], values: Array) -> Iterable[Node]:
        return self.untied.closed_forms(x, self.completed(values))

    def details(self, values: Array, data: Data, stderr: Mapping[str, float]) -> Mapping[str, Any]:
        return self.untied.details(self.completed(values), data, stderr)

    def warnings(self, values: Array, data: Data) -> list[str]:
        return self.untied.warnings(self.completed(values), data)


class TiedFormula(TiedCurve, FormulaCurve):
    """The ties are written into the formula, which keeps the compiled path and the global search."""

    def __init__(self, untied: FormulaCurve, ties: Mapping[str, Node]) -> None:
        root = substitute(untied.formula.root, ties)
        used = tuple(node.name for node in in_order([root]) if node.name)
        FormulaCurve.__init__(self, Formula(untied.formula.text, root, used), [], untied.names)
        TiedCurve.__init__(self, untied, ties)
        self.predictors = untied.predictors

    def jacobian(self, x: Array, values: Array, wanted: Indices) -> Array:
        return FormulaCurve.jacobian(self, x, values, wanted)

    def linear_in(self, wanted: Indices) -> bool:
        return FormulaCurve.linear_in(self, wanted)


@lru_cache(maxsize=128)
def _tied_formula(curve: FormulaCurve, ties: tuple[tuple[str, Node], ...]) -> TiedFormula:
    return TiedFormula(curve, dict(ties))


def tied(curve: Curve, ties: Mapping[str, Node]) -> Curve:
    """The curve under the ties of a `Layout`."""
    if not ties or isinstance(curve, TiedCurve):
        return curve
    return (
        _tied_formula(curve, tuple(ties.items()))
        if isinstance(curve, FormulaCurve)
        else TiedCurve(curve, ties)
    )
