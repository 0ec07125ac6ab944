"""From the ways in which a user names a model or solver to the object."""

import pickle
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from types import FunctionType
from typing import Any

from fitkit.core.model import Model
from fitkit.core.problem import GENERAL_KINDS, Problem
from fitkit.core.solver import GENERAL_NEEDS, Solver
from fitkit.data.columns import Data
from fitkit.engine.function_model import FunctionModel
from fitkit.errors import FitError
from fitkit.options import OptionError
from fitkit.registry import Role, registry

ModelLike = str | Mapping[str, Any] | Callable[..., Any] | Model
SolverLike = str | Mapping[str, Any] | Solver | type[Solver]

_NAME = re.compile(r"(?:[\w.-]+:)?[^\W\d]\w*")
_SYMBOL = re.compile(r"[^\W\d_]_?\d*")
_MOST_PREPARED = 64
_prepared: dict[tuple[Any, bytes], Model] = {}


def resolve_model(given: ModelLike, options: Mapping[str, Any] | None = None) -> Model:
    """The model for a name, formula, mapping, function, Model class or Model, with further options."""
    if not isinstance(given, str | FunctionType):
        return _resolve(given, dict(options or {}))
    # Preparing a model costs more than a small fit, so a loop that names it each time pays once.
    try:
        key = (given, pickle.dumps(options))
    except (pickle.PickleError, TypeError, AttributeError):
        return _resolve(given, dict(options or {}))
    model = _prepared.get(key)
    if model is None:
        model = _resolve(given, dict(options or {}))
        built_in = registry().built_in
        is_ours = isinstance(model, FunctionModel) or type(model) in built_in["model"].values()
        if is_ours and model.options.noise in (
            "auto",
            *built_in["noise"],
        ):  # another's class may be defined anew
            if len(_prepared) >= _MOST_PREPARED:
                _prepared.clear()
            _prepared[key] = model
    return model


def for_all(model: Model, datas: Iterable[Data | FitError], shared: Sequence[str] = ()) -> Model:
    """The model with what it would read from each data set settled once for all of them."""
    usable = [data for data in datas if isinstance(data, Data)]
    return resolve_model(model, model.common_options(usable, shared)) if usable else model


def _resolve(given: ModelLike, options: dict[str, Any]) -> Model:
    if isinstance(given, Model):
        return given.with_options(options) if options else given
    if isinstance(given, Mapping):
        options = dict(given) | options
        if "name" not in options and "formula" not in options:
            raise OptionError("A model needs a name, as in {name: polynomial, degree: 2}.")
        given = options.pop("name" if "name" in options else "formula")
    if isinstance(given, str):
        cls, implied = _read(given.strip(), options.get("params"))
        options = dict(implied) | options
    elif isinstance(given, type) and issubclass(given, Model):
        cls = given
    elif callable(given):
        return FunctionModel(given, FunctionModel.Options.parse(options, "model"))
    else:
        raise OptionError(
            f"A model is a name, a formula, a mapping or a function, not {type(given).__name__}."
        )
    return cls(cls.Options.parse(options, cls.name))


def _read(text: str, params: Any) -> tuple[type[Model], Mapping[str, Any]]:
    """A lone word is a model's name, lest a misspelt one become a constant; c or b0 is a parameter."""
    if _NAME.fullmatch(text):
        try:
            return _find("model", text), {}
        except OptionError:
            if not (_SYMBOL.fullmatch(text) or (isinstance(params, Mapping) and text in params)):
                raise
    built_in = registry().built_in["model"]
    for cls in built_in.values():
        if (implied := cls.read(text, built_in)) is not None:
            return cls, implied
    return _find("model", text), {}  # it raises, and names any plugin that could not be loaded


def _find(role: Role, name: str) -> Any:
    try:
        return registry().find(role, name)
    except FitError as error:
        raise OptionError(str(error), ("name",)) from None


def resolve_solver(given: SolverLike) -> Solver | None:
    """The solver for a name, mapping, Solver class or Solver; None for `auto`."""
    if isinstance(given, str):
        return None if given == "auto" else _with_defaults(_find("solver", given))
    if isinstance(given, Solver):
        return given
    if isinstance(given, type) and issubclass(given, Solver):
        return given()
    if not isinstance(given, Mapping) or not isinstance(given.get("name"), str):
        raise OptionError(
            "A solver is a name, or a mapping such as {name: nelder_mead, max_iterations: 5000}."
        )
    options = {key: value for key, value in given.items() if key != "name"}
    if given["name"] == "auto":
        if options:
            key = next(iter(options))
            raise OptionError(f"auto takes no options, but was given {key!r}. Name the solver.", (key,))
        return None
    cls: type[Solver] = _find("solver", given["name"])
    return cls(cls.Options.parse(options, cls.name))


def spelled_out(role: Role, chosen: Model | Solver) -> dict[str, Any]:
    """As an experiment file names it, by a name that no other plugin has."""
    return chosen.to_dict() | {"name": registry().name_of(role, type(chosen))}


def default_solver(model: Model, problem: Problem) -> Solver:
    """What `auto` means. Only built-ins can claim it, so installing a package changes no experiment."""
    if (name := model.model_of(problem.curve).default_solver) is not None:
        own = _with_defaults(_find("solver", name))
        if own.needs in GENERAL_NEEDS or problem.kind not in GENERAL_KINDS:
            return own
    return default_for(problem.kind)


def default_for(kind: str, **options: Any) -> Solver:
    """The built-in solver of a kind of problem: `nonlinear` for the global one, `refit` for the local."""
    solver = _claimant(kind)
    return type(solver)(solver.Options.parse(options, solver.name)) if options else solver


@cache
def _claimant(kind: str) -> Solver:
    known = registry().built_in["solver"].values()
    claims = (cls for one in (kind, "nonlinear", "refit") for cls in known if one in cls.default_for)
    return _with_defaults(next(claims))


@cache
def _with_defaults(cls: type[Solver]) -> Solver:
    return cls(cls.Options.parse({}, cls.name))
