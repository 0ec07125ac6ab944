"""The model whose parts are other models, each with points of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fitkit.core.curve import Curve
from fitkit.core.joint_curve import JointCurve, data_of_part
from fitkit.core.model import Model, ModelOptions
from fitkit.core.objective import Objective
from fitkit.core.parameters import Layout
from fitkit.core.problem import Part, Problem
from fitkit.core.ties import TiedCurve
from fitkit.data.columns import Data
from fitkit.engine.fitting import derived_of
from fitkit.engine.resolving import ModelLike, resolve_model, spelled_out
from fitkit.errors import FitError
from fitkit.formula import Node, in_order, substitute, variable


class JointModel(Model):
    """Several models as one. The last predictor of its data is the category that names each point's part.

    `shared` None makes equal names one parameter. Otherwise only those are, and the rest get a label.
    """

    name = "joint"
    takes_categories = True
    depends_on_y = False

    def __init__(
        self, parts: Mapping[str, Model], shared: Sequence[str] | None, options: ModelOptions
    ) -> None:
        super().__init__(options)
        self.parts, self.shared = parts, shared

    def with_options(self, changes: Mapping[str, Any]) -> Model:
        parts = {label: part.with_options(changes) for label, part in self.parts.items()}
        return JointModel(parts, self.shared, self._options_with(changes))

    def joined(self, curves: Sequence[Curve], predictors: Sequence[Sequence[int]]) -> JointCurve:
        labels, shared = list(self.parts), self.shared
        names = [
            [name if shared is None or name in shared else f"{name}[{label}]" for name in curve.names]
            for curve, label in zip(curves, labels)
        ]
        return JointCurve(
            curves, labels, names, predictors, list(map(derived_of, self.parts.values(), curves))
        )

    def objective_for(self, data: Data) -> Objective:
        """The parts all have the same noise, loss and link."""
        return next(iter(self.parts.values())).objective_for(data)

    def layout(self, curve: Curve) -> Layout:
        """Each part's `params`. A parameter keeps to the limits of all its parts."""
        curve = curve.untied if isinstance(curve, TiedCurve) else curve
        assert isinstance(curve, JointCurve)
        ties: dict[str, Node] = {}
        given, low, high = (np.full(len(curve.names), fill) for fill in (np.nan, -np.inf, np.inf))
        is_fixed = np.zeros(len(given), dtype=bool)
        for model, part, places in zip(self.parts.values(), curve.parts, curve.places):
            own = model.layout(part)
            renamed = {
                old: variable(curve.names[place]) for old, place in zip(part.names, places) if own.ties
            }
            ties |= {renamed[name].name: substitute(root, renamed) for name, root in own.ties.items()}
            fixes = np.isin(np.arange(len(places)), own.free, invert=True)
            for place in places[fixes & is_fixed[places] & (own.given != given[places])]:
                raise FitError(f"Two parts fix {curve.names[place]} at different values.")
            given[places] = np.where(fixes | np.isnan(given[places]), own.given, given[places])
            low[places], high[places] = np.maximum(low[places], own.low), np.minimum(high[places], own.high)
            is_fixed[places] |= fixes
        for place in np.flatnonzero(low > high):
            raise FitError(f"The parts' limits on {curve.names[place]} have no value in common.")
        ties |= Layout.of(curve, self.options.params).ties
        ties = {name: substitute(root, ties) for name, root in ties.items()}
        if looped := [node.name for node in in_order(list(ties.values())) if node.name in ties]:
            raise FitError(f"The tie of {looped[0]} leads through several parts. Give the ties to the whole.")
        is_tied = np.isin(curve.names, list(ties))
        given[is_tied], low[is_tied], high[is_tied] = 1.0, -np.inf, np.inf
        return Layout(given, low, high, np.flatnonzero(~(is_fixed | is_tied)), ties)

    def problem(self, curve: Curve, data: Data) -> Problem:
        problem = _PartsProblem(curve, data, self.layout(curve), self.objective)
        problem.models = list(self.parts.values())
        return problem

    def restore(self, saved: Mapping[str, Any], data: Data) -> Curve:
        curves = [
            model.restore(own, data_of_part(data, np.flatnonzero(data.x[-1] == number), rows))
            for number, (model, own, rows) in enumerate(
                zip(self.parts.values(), saved["parts"], saved["predictors"], strict=True)
            )
        ]
        return self.joined(curves, saved["predictors"])

    def to_dict(self) -> dict[str, Any]:
        """Parts that have one model name it once."""
        models = list({id(model): model for model in self.parts.values()}.values())
        spelled = [
            spelled_out("model", model) for model in (models if len(models) == 1 else self.parts.values())
        ]
        return super().to_dict() | {"labels": list(self.parts), "parts": spelled, "shared": self.shared}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], functions: ModelLike | None) -> "JointModel":
        """`functions` are the user's own, for all the parts that had one or by label."""
        labels, models = saved["labels"], []
        for label, part in zip(labels, saved["parts"]):
            options = {key: value for key, value in part.items() if key != "name"}
            given = functions.get(label) if isinstance(functions, Mapping) else functions
            if part["name"] == "function" and given is None:
                raise FitError(
                    f"The part {label!r} is your own function. Give it again, as in model={{{label!r}: f}}."
                )
            models.append(
                resolve_model(given if part["name"] == "function" and given else part["name"], options)
            )
        options = {
            key: value for key, value in saved.items() if key not in ("name", "labels", "parts", "shared")
        }
        parts = dict(zip(labels, models * len(labels) if len(models) == 1 else models, strict=True))
        return cls(parts, saved["shared"], ModelOptions.parse(options, cls.name))


class _PartsProblem(Problem):
    """Each block is the kind of problem that its own model poses."""

    models: Sequence[Model]

    def as_general(self) -> Problem | None:
        return None if self.curve.searched else self

    def split(self) -> list[Part]:
        posed = []
        for number, (plain, places) in zip(np.unique(self.data.x[-1]).astype(np.int64), super().split()):
            own = self.models[number].problem(plain.curve, plain.data)
            posed.append(
                Part(own.replace(objective=self.objective, seed=self.seed).with_layout(plain.layout), places)
            )
        return posed
