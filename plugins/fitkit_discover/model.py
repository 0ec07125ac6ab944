"""The discover model, and the curve that it finds."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from fitkit.plugin import (
    Array,
    Curve,
    Data,
    FitError,
    FormulaCurve,
    Model,
    ModelOptions,
    Objective,
    Problem,
)
from fitkit.plugin.report import listing
from fitkit_discover.grammar import BRACKET, FUNCTIONS, SINC

if TYPE_CHECKING:
    from fitkit.plugin.report import Part

MAX_PREDICTORS = 6
_FEWEST_POINTS = 4
Function = Literal["exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arctan", "arcsin"]


class DiscoverOptions(ModelOptions):
    max_parameters: int = Field(10, ge=1, le=20, description="The most parameters that the formula may have.")
    functions: tuple[Function, ...] | None = Field(
        None, description="The functions that it may use, beside arithmetic and powers. By default all."
    )
    effort: Literal["low", "medium", "high"] = Field("medium", description="How many formulas are tried.")


class FoundCurve(FormulaCurve):
    """A formula, with what the search learnt."""

    def __init__(self, found: Mapping[str, Any], predictors: Sequence[str]) -> None:
        super().__init__(found["formula"], predictors, list(found["start"]))
        self.found, self.description_cost = found, found["description_cost"]

    def start(self, data: Data) -> Array:
        return np.array(list(self.found["start"].values()))

    def save(self) -> dict[str, Any]:
        return dict(self.found)

    def details(self, values: Array, data: Data, stderr: Mapping[str, float]) -> Mapping[str, Any]:
        return {key: self.found[key] for key in ("formula", "front", "noise") if self.found[key]}

    def warnings(self, values: Array, data: Data) -> list[str]:
        advice = (
            "No formula was found that explains these data: the best one leaves a pattern in the residuals. "
            "Raise effort, or fit a spline."
        )
        return [*[advice] * self.found["leaves_structure"], *self.found.get("warnings", [])]


class Discover(Model):
    """Search for a short formula in up to six predictors."""

    name = "discover"
    takes_subjects = False
    guess_round = 3
    Options = DiscoverOptions
    options: DiscoverOptions
    default_solver = "levenberg_marquardt"
    example: ClassVar[Mapping[str, Any]] = {"effort": "low"}
    _last: tuple[bytes, Curve] | None = None

    def curve(self, data: Data) -> Curve:
        if len(data.names) > MAX_PREDICTORS:
            raise FitError(f"{self.name} takes up to {MAX_PREDICTORS} predictors, not {len(data.names)}.")
        if data.n < _FEWEST_POINTS:
            raise FitError(f"{self.name} needs at least {_FEWEST_POINTS} points, but the data have {data.n}.")
        if further := [*(data.extras or ()), *(["covariance"] if data.correlations else [])]:
            raise FitError(
                f"{self.name} cannot honour {listing(further)} in its search. "
                "Search without, then fit the formula that it finds."
            )
        objective = self.objective_for(data)
        objective.noise.check(data)
        # One fit may pose its problem more than once.
        digest = sha256(repr((data.names, data.y_name, data.has_sigma, data.counted_by)).encode())
        for column in (data.x, data.y, data.root_weights):
            digest.update(b"" if column is None else np.ascontiguousarray(column).data)
        last = self._last
        if last is None or last[0] != digest.digest():
            last = self._last = digest.digest(), self._found(data, objective)
        return last[1]

    def _found(self, data: Data, objective: Objective) -> Curve:
        from fitkit_discover.finding import find

        options = self.options
        allowed = FUNCTIONS if options.functions is None else options.functions
        kinds = frozenset([BRACKET, *(FUNCTIONS[name] for name in allowed)])
        kinds |= {SINC} if "sin" in allowed else set()
        with np.errstate(all="ignore"):
            finding = find(data, objective, kinds, options.max_parameters, options.effort)
        found = finding._asdict() | {"formula": finding.formula.text, "start": finding.formula.values}
        return FoundCurve(found, data.names)

    def problem(self, curve: Curve, data: Data) -> Problem:
        noise = curve.found["noise"] if isinstance(curve, FoundCurve) else None
        objective = Objective.named(self.options.loss, noise, is_auto=True) if noise else self.objective
        return Problem(curve, data, self.layout(curve), objective)

    @classmethod
    def guesses(cls, data: Data) -> Iterable[Mapping[str, Any]]:
        return (
            [{"effort": "low"}] if len(data.names) <= MAX_PREDICTORS and data.n >= 2 * _FEWEST_POINTS else []
        )

    @classmethod
    def guesses_within(cls, data: Data, parameters: int) -> Iterable[Mapping[str, Any]]:
        return [{**guess, "max_parameters": parameters} for guess in cls.guesses(data)]

    def as_found(self, guess: Mapping[str, Any], curve: Curve) -> dict[str, Any]:
        assert isinstance(curve, FoundCurve)
        starts = {name: float(f"{value:.8g}") for name, value in curve.found["start"].items()}
        return {"name": curve.found["formula"], "params": starts}

    def common_options(self, datas: Sequence[Data], shared: Sequence[str]) -> Mapping[str, Any]:
        if shared:
            raise FitError(
                f"{self.name} may find another formula for each curve, so it cannot honour shared. "
                "Fit the formula that it finds for one of them to all."
            )
        return {}

    def restore(self, saved: Mapping[str, Any], data: Data) -> Curve:
        return FoundCurve(saved, data.names)

    @classmethod
    def summary(cls, record: Mapping[str, Any]) -> Sequence["Part"]:
        from fitkit_discover.presenting import front_table

        return front_table(record["details"])

    @classmethod
    def plot_kinds(cls, record: Mapping[str, Any]) -> Mapping[str, str]:
        return {"front": "the best formula of each size"}

    @classmethod
    def draw(cls, record: Mapping[str, Any], kind: str, figure: Any) -> None:
        from fitkit_discover.presenting import draw_front

        draw_front(figure, record["details"])
