"""The problems on which a solver is tried: one for each rung of the ladder, or those of its own kind."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fitkit.arrays import Array
from fitkit.data.columns import Data
from fitkit.engine import Fit, fit_data, resolve_solver
from fitkit.engine.fitting import pose
from fitkit.engine.resolving import ModelLike, SolverLike
from fitkit.errors import FitError
from fitkit.plugin import Curve, FormulaCurve, FunctionCurve, LinearCurve, Model, Problem, Solver
from fitkit.registry import registry
from fitkit.testing.checks import NotApplicable, require
from fitkit.testing.specimens import Specimen

LADDER = ("design", "residuals", "cost")
_X = np.random.default_rng(0).permutation(np.linspace(0, 4, 30))


class _Waves(LinearCurve):
    names = ("a", "k", "c")

    def design(self, x: Array) -> Array:
        return np.array([np.sin(x[0]), np.cos(2 * x[0]), np.ones(x.shape[1])])


def _decay(x: Array, a: float, k: float, c: float) -> Array:
    return a * np.exp(-k * x) + c


def _specimen(title: str, make: Callable[[Data], Curve]) -> Specimen:
    class Trial(Model):
        name = title

        def curve(self, data: Data) -> Curve:
            curve = make(data)
            curve.start = lambda data: np.array([1.5, 1.0, 4.5])  # type: ignore[method-assign]
            return curve

    return Specimen(Trial, {"x": _X, "truth": {"a": 2.0, "k": 1.3, "c": 4.0}})


class Trials:
    """A solver, and the specimens on which it is tried."""

    def __init__(self, solver: SolverLike, model: ModelLike | None) -> None:
        self._solver, self._model = solver, model

    def solver(self) -> Solver:
        """A new instance."""
        solver = resolve_solver(self._solver)
        if solver is None:
            raise FitError("auto is no solver of its own. Name the one to check.")
        return type(solver)(solver.options)

    @cached_property
    def specimens(self) -> list[Specimen]:
        needs = self.solver().needs
        if self._model is not None:
            return [Specimen(self._model, {})]
        if needs in LADDER:
            return [
                _specimen("a linear curve", lambda data: _Waves()),
                _specimen("a formula", lambda data: FormulaCurve("a*exp(-k*x) + c", data.names)),
                _specimen("a Python function", lambda data: FunctionCurve(_decay)),
            ]
        found = [Specimen(entry.cls, {}) for entry in registry().entries("model")]
        found = [specimen for specimen in found if specimen.poses(needs)]
        require(
            found, f"needs is {needs!r}, which is no rung of the ladder, and no installed model poses it."
        )
        return found

    def cases(self, options: Callable[[Specimen], dict[str, Any]] = lambda specimen: {}) -> list["Case"]:
        """The specimens with these options that the solver takes.

        A solver for the absolute loss alone gets that loss, unless the options name one.
        """
        taken, refusal = [], "no model takes these options"
        for specimen in self.specimens:
            wanted = options(specimen)
            for variant in (wanted, {"loss": "absolute"} | wanted):
                with suppress(FitError):
                    case = Case(specimen, variant, self.solver())
                    if not (reason := case.refusal()):
                        taken.append(case)
                        break
                    refusal = reason if variant is wanted else refusal
        if not taken:
            raise NotApplicable(refusal)
        return taken


class Case:
    def __init__(self, specimen: Specimen, options: dict[str, Any], solver: Solver) -> None:
        self.specimen, self.solver = specimen, solver
        self.model = specimen.model(**options)
        self._data = specimen.noisy
        if options.get("noise") == "poisson":  # rates of whole counts, at an exposure of 100
            self._data = replace(
                self._data, y=np.round(self._data.y, 2), root_weights=np.full(self._data.n, 10.0)
            )
        self.title = self.model.name + "".join(
            f" with {key}: {value}" for key, value in options.items() if isinstance(value, str)
        )

    def problems(self, data: Data | None = None) -> list[Problem]:
        return pose(self.model, data or self._data, 0)

    def refusal(self) -> str | None:
        return next(filter(None, map(self.solver.refusal, self.problems())), None)

    def fit(self, data: Data | None = None) -> Fit:
        return fit_data(self.model, data or self._data, self.solver)
