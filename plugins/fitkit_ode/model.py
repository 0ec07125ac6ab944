"""The ode model: its options, and what each column of the data is to it."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from numbers import Real
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from fitkit.formula import parse, quote
from fitkit.plugin import Array, Curve, Data, FitError, Model, ModelOptions, Problem, require_free_names
from fitkit.plugin.report import listing, suggest
from fitkit_ode.curve import OdeCurve, Rows
from fitkit_ode.magnitudes import log_sizes
from fitkit_ode.problem import OdeProblem
from fitkit_ode.runs import require_separate_runs
from fitkit_ode.system import System

_INDEXED = re.compile(r"(\w+)\[(.+)\]")
_MOST_STATES = 200


def _formula(given: Any) -> str:
    if isinstance(given, Real) and not isinstance(given, bool) and np.isfinite(float(given)):
        return repr(float(given)).removesuffix(".0")
    if not isinstance(given, str):
        raise ValueError("Give a formula or a finite number.")
    return _checked(given)


@lru_cache(maxsize=1024)
def _checked(text: str) -> str:
    return parse(text).text


def _by_name(given: Any) -> Any:
    if isinstance(given, str):
        given = [given]
    return {name: quote(str(name)) for name in given} if isinstance(given, list | tuple) else given


Formulas = dict[str, Annotated[str, BeforeValidator(_formula, json_schema_input_type=str | float)]]


class OdeOptions(ModelOptions):
    equations: Formulas = Field(
        min_length=1, max_length=_MOST_STATES, description='Each state\'s rate of change, as in {A: "-k*A"}.'
    )
    initial: Formulas = Field(description="Each state at t0: a number, or a formula in parameters.")
    t0: float = Field(0.0, description="The time of the initial values.")
    observe: Annotated[
        Formulas | None, BeforeValidator(_by_name, json_schema_input_type=Formulas | list[str] | str | None)
    ] = Field(None, description='What can be measured, as in {conc: "B/V"}. By default the states.')
    separate_runs: bool = Field(
        False,
        description="Each value of a further predictor is a run of its own from t0, even where the "
        "values follow each other in time.",
    )

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        for state in self.equations:
            if quote(state) != state:
                raise ValueError(f"equations: name the state alone, as in {{A: -k*A}}, and not as {state!r}.")
        for state in self.initial:
            if state not in self.equations:
                raise ValueError(f"initial: {state!r} has no equation. {suggest(state, self.equations)}")
        if absent := [state for state in self.equations if state not in self.initial]:
            raise ValueError(
                f"initial needs {listing(absent)}. If a value is unknown, name a parameter for it, "
                f"as in {{{absent[0]}: {absent[0]}0}}."
            )
        return self


class _StartedCurve(OdeCurve):
    def start(self, data: Data) -> Array:
        return np.asarray(np.exp(log_sizes(self, data, np.full(len(self.names), np.nan))[0]))


class Ode(Model):
    """Ordinary differential equations, fitted to one measured quantity or several."""

    name = "ode"
    Options = OdeOptions
    options: OdeOptions
    depends_on_y = False
    takes_categories = True
    example: ClassVar[Mapping[str, Any]] = {
        "equations": {"y": "a - k*y"},
        "initial": {"y": "y0"},
        "truth": {"a": 1.0, "k": 0.7, "y0": 5.0},
    }

    def __init__(self, options: ModelOptions | None = None) -> None:
        super().__init__(options)
        own = self.options
        observe = own.observe or _by_name(list(own.equations))
        self.responses = tuple(observe)
        self._texts = tuple(tuple(part.items()) for part in (own.equations, own.initial, observe))
        self._used = _names_used(self._texts)
        self._columns = {
            found[0]: found[2].strip(" `") for found in map(_INDEXED.fullmatch, self._used) if found
        }
        self.grouping = tuple(dict.fromkeys(self._columns.values()))

    def candidates(self, data: Data) -> Sequence[Curve]:
        """With the checks that a new fit needs, and a saved one is spared."""
        curve = self.curve(data)
        system = curve.system
        meanings = _meanings(system)
        if self.options.t0 and "t0" not in self.options.params:
            meanings["t0"] = (
                "t0 is an option, which a formula cannot use. Write its value, or rename the parameter."
            )
        require_free_names(system.formulas, system.parameters, data, self.options.params, meanings)
        if not self.options.separate_runs:
            require_separate_runs(curve, data)
        return [curve]

    def curve(self, data: Data) -> OdeCurve:
        levels, time = data.levels or {}, self._time(data)
        constants = tuple(name for name in data.names if name not in levels and name != time)
        clocks = (time, *(name for name in "tx" if name not in (*self.options.params, *constants)))
        system = _system(self._texts, clocks, constants, tuple(self.options.params))
        response = data.names.index(data.parts[0]) if data.parts else None
        for name in levels:
            if name not in self.grouping and name not in data.parts:
                raise _unused_category(name)
        for name, column in self._columns.items():
            if column not in levels:
                raise FitError(f"{name} needs the column {column!r} among x. {suggest(column, data.names)}")
        columns = [self._columns.get(name) for name in system.parameters]
        rows = Rows(
            data.names.index(time),
            tuple(map(data.names.index, constants)),
            tuple(column and data.names.index(column) for column in columns),  # type: ignore[misc]
            response,
            self._responses_of(data, response is not None),
        )
        names = [
            [f"{name.partition('[')[0]}[{level}]" for level in levels[column]] if column else [name]
            for name, column in zip(system.parameters, columns)
        ]
        curve = _StartedCurve(system, self.options.t0, rows, names)
        if len(set(curve.names)) < len(curve.names):
            raise FitError("Two parameters of the equations have one name and levels in common. Rename one.")
        return curve

    def _time(self, data: Data) -> str:
        numeric = [name for name in data.names if name not in (data.levels or ())]
        unused = [
            name for name in numeric if name not in self._used or name in (*self.options.equations, "t")
        ]
        if len(numeric) == 1 or len(unused) == 1:
            return (unused or numeric)[0]
        raise FitError(
            f"ode needs one predictor to be the time, but was given {listing(numeric) or 'only categories'}. "
            "Write the time as t in the formulas, and use each other predictor in them by its name."
        )

    def _responses_of(self, data: Data, is_stacked: bool) -> tuple[int, ...]:
        names = data.part_labels if is_stacked else (data.y_name,)
        if len(self.responses) == 1 and not is_stacked:
            return (0,)
        for name in names:
            if name in self.responses:
                continue
            raise FitError(
                f"The system can be observed as {listing(self.responses)}, but y is named {name!r}. "
                f"Give y under those names, as in {{{self.responses[0]}: ...}}, or define it in observe."
            )
        return tuple(map(self.responses.index, names))

    def problem(self, curve: Curve, data: Data) -> Problem:
        assert isinstance(curve, OdeCurve)
        problem = OdeProblem(curve, data, self.layout(curve), self.objective)
        problem.untied = curve
        return problem


def _unused_category(name: str) -> FitError:
    return FitError(
        f"{name!r} is a category that the equations do not use. Give a parameter a value for each of its "
        f"levels, as in k[{name}], or fit a curve for each (`by`, or fit_many)."
    )


def _meanings(system: System) -> dict[str, str]:
    """The names that the system gives a meaning, but that its formulas cannot use."""
    meanings = {
        name: f"{name} is listed in observe, so it is neither a state nor a parameter. In the formulas, "
        f"write out what it stands for in the states, {listing(system.states)}."
        for name in system.responses
        if name not in system.states
    }
    if "dt" in system.parameters:
        meanings |= {
            f"d{state}": f"d{state}/dt is a rate, which a formula cannot name. Write out its equation."
            for state in system.states
        }
    return meanings


Texts = tuple[tuple[tuple[str, str], ...], ...]


@lru_cache(maxsize=64)
def _names_used(texts: Texts) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for part in texts for _, text in part for name in parse(text).names))


@lru_cache(maxsize=64)
def _system(
    texts: Texts, clocks: tuple[str, ...], constants: tuple[str, ...], declared: tuple[str, ...]
) -> System:
    equations, initial, observe = map(dict, texts)
    return System(equations, initial, observe, clocks, constants, declared)
