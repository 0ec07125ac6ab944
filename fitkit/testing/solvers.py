"""The checks of a solver. Whether it reached a minimum is the engine's verdict, never its own."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fitkit.arrays import Array
from fitkit.core.problem import GENERAL_KINDS
from fitkit.data.columns import Data
from fitkit.engine import Fit, fit_data, resolve_solver
from fitkit.engine.posing import pose
from fitkit.engine.resolving import ModelLike, SolverLike
from fitkit.errors import FitError
from fitkit.plugin import (
    Batch,
    Curve,
    FormulaCurve,
    FunctionCurve,
    LinearCurve,
    LinkOptions,
    Model,
    Problem,
    Solution,
    Solver,
)
from fitkit.registry import registry
from fitkit.testing.checks import (
    Check,
    NotApplicable,
    Outcome,
    agree,
    columns_of,
    require,
    require_all,
    require_converged,
    require_repeatable,
    untouched,
)
from fitkit.testing.specimens import Specimen

LADDER = ("design", "residuals", "cost")
_X = np.random.default_rng(0).permutation(np.linspace(0, 4, 30))


class _Waves(LinearCurve):
    names = ("a", "k", "c")

    def design(self, x: Array) -> Array:
        return np.array([np.sin(x[0]), np.cos(2 * x[0]), np.ones(x.shape[1])])


def _decay(x: Array, a: float, k: float, c: float) -> Array:
    return a * np.exp(-k * x) + c


def _specimen(title: str, make: Callable[[Data], Curve], **options: Any) -> Specimen:
    class Trial(Model):
        name, Options = title, LinkOptions

        def curve(self, data: Data) -> Curve:
            curve = make(data)
            curve.start = lambda data: np.array([1.5, 1.0, 4.5])  # type: ignore[method-assign]
            return curve

    return Specimen(Trial, {"x": _X, "truth": {"a": 2.0, "k": 1.3, "c": 4.0}} | options)


def _limited(limit: str, specimen: Specimen) -> dict[str, Any]:
    """Options that keep one parameter well above its true value."""
    curve, values, _ = specimen.truth
    if not curve.names:
        raise NotApplicable("its problems have no parameters")
    index = min(1, len(values) - 1)
    value = float(curve.report(values)[0][index])
    return {"params": {curve.names[index]: {limit: value + 0.2 * (abs(value) or 1.0)}}}


class Trials:
    """A solver, and the specimens on which it is tried: one for each rung, or those of its own kind."""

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
        if "generalised" in self.solver().default_for:
            return [_specimen("a linear curve with a link", lambda data: _Waves(), link="log")]
        # A solver of residuals may still be written for a plugin's kind of problem.
        own = [kind for kind in self.solver().default_for if kind not in (*GENERAL_KINDS, "refit")]
        needs = own[0] if own and needs in LADDER else needs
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

    def cases(self, limit: str = "", claim: str = "", **options: Any) -> list["Case"]:
        """The specimens that the solver takes, with these options and one parameter "fixed" or given a "min".

        A solver for the absolute loss alone gets that loss, unless the options name one.
        To take none is a failure if the solver makes a `claim` to them.
        """
        taken, refusal = [], "no model takes these options"
        for specimen in self.specimens:
            wanted = options | (_limited(limit, specimen) if limit else {})
            for variant in (wanted, {"loss": "absolute"} | wanted):
                with suppress(FitError):
                    case = Case(specimen, variant, self.solver())
                    if not (reason := case.refusal()):
                        taken.append(case)
                        break
                    refusal = reason if variant is wanted else refusal
        require(taken or not claim, f"{claim}, but it refused every trial problem: {refusal}.")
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


def solver_checks(solver: SolverLike, model: ModelLike | None = None) -> list[Check]:
    """The checks for a solver, given as to `fitkit.fit` or as a class.

    `model` replaces the usual problems, for a solver that takes only particular ones.
    """
    trials = Trials(solver, model)
    return [Check(check.__name__, partial(check, trials)) for check in _CHECKS]


def check_solver(solver: SolverLike, model: ModelLike | None = None) -> list[Outcome]:
    """Run `solver_checks`, and raise an AssertionError that names each failure."""
    __tracebackhide__ = True
    return require_all(solver_checks(solver, model))


def recovers_known_parameters(trials: Trials) -> None:
    for case in trials.cases(claim=f"It needs {trials.solver().needs}"):
        solution = case.solver.solve(case.problems()[-1])
        require(
            isinstance(solution, Solution), f"solve must return a Solution, not {type(solution).__name__}."
        )
        exact = case.specimen.truth.data
        fit = case.fit(exact)
        require(
            agree(fit.estimate.fitted, exact.y, 1e-6),
            f"On exact data for {case.title}, it stopped at a sum of squares of {fit.rss:.3g}.",
        )


def reaches_the_minimum(trials: Trials) -> None:
    for case in trials.cases():
        require_converged(case.fit(), case.title)


def does_not_depend_on_units(trials: Trials) -> None:
    """The commonest fault of a solver is an absolute tolerance, which a tiny cost meets at once."""
    for case in trials.cases():
        for scale in (1e-9, 1e9):
            data = case.specimen.noisy
            data.root_weights = np.full(data.n, scale)
            require_converged(case.fit(data), f"{case.title} with residuals of about {scale:g}")


def is_deterministic(trials: Trials) -> None:
    for case in trials.cases():
        require_repeatable([case.fit] * 3)
        require(vars(case.solver).keys() == vars(trials.solver()).keys(), "solve stored state on the solver.")


def leaves_inputs_alone(trials: Trials) -> None:
    for case in trials.cases():
        data = case.specimen.noisy
        data.root_weights = np.linspace(1, 2, data.n)
        problem = case.problems(data)[-1]
        inputs = {f"problem.{name}": getattr(problem, name) for name in ("lower", "upper", "free")}
        with untouched(columns_of(data) | inputs | {"problem.layout": problem.layout.given}, "solve"):
            case.solver.solve(problem)


def honours_weights(trials: Trials) -> None:
    for case in trials.cases():
        data = case.specimen.noisy
        data.root_weights = np.random.default_rng(2).uniform(0.3, 3, data.n)
        require_converged(case.fit(data), f"{case.title} with weights")


def honours_fixed_parameters(trials: Trials) -> None:
    for case in trials.cases("fixed"):
        require_converged(case.fit(), f"{case.title} with a fixed parameter")


def honours_bounds(trials: Trials) -> None:
    for case in trials.cases("min", "handles_bounds is set" if trials.solver().handles_bounds else ""):
        require_converged(case.fit(), f"{case.title} with a bound")


def honours_losses_and_noise(trials: Trials) -> None:
    cases, refusal = [], ""
    for options in ({"loss": "huber"}, {"loss": "cauchy"}, {"noise": "poisson"}, {"noise": "ar1"}):
        try:
            cases += trials.cases(**options)
        except NotApplicable as reason:
            refusal = str(reason)
    if not cases:
        raise NotApplicable(refusal)
    for case in cases:
        require_converged(case.fit(), case.title)


def honours_the_absolute_loss(trials: Trials) -> None:
    if not trials.solver().handles_absolute_loss:
        raise NotApplicable("it does not declare handles_absolute_loss")
    for case in trials.cases(claim="handles_absolute_loss is set", loss="absolute"):
        require_converged(case.fit(), case.title)


def batches_match_single_fits(trials: Trials) -> None:
    for case in trials.cases():
        problem = case.fit().estimate.problem.replace()
        if not len(problem.free):
            raise NotApplicable("its problems have no parameters")
        data, start = problem.data, problem.expand(problem.start)
        responses = data.y + 0.01 * np.ptp(data.y) * np.random.default_rng(3).normal(size=(3, data.n))
        parts = [data.take(np.arange(skipped, data.n)) for skipped in (0, 1, 4)]
        for batch in (Batch.of_responses(problem, responses, start), Batch.of_data(problem, parts, start)):
            with untouched(
                {"batch.x": batch.x, "batch.y": batch.y, "batch.values": batch.values}, "solve_batch"
            ):
                values, costs = case.solver.solve_batch(batch)
            for index in range(len(batch)):
                member = batch.member(index)
                found = member.cost(values[index][member.free])
                alone = member.cost(case.solver.solve(member).values)
                require(found <= alone * (1 + 1e-6), f"On {case.title}, solve_batch did worse than solve.")
                require(
                    abs(costs[index] - found) <= 1e-6 * found,
                    "solve_batch gave costs that are not its values'.",
                )


def candidates_match_single_fits(trials: Trials) -> None:
    for case in trials.cases():
        problems = case.problems()[:3]
        solutions = case.solver.solve_candidates(problems)
        require(len(solutions) == len(problems), "solve_candidates must return a solution for each problem.")
        for problem, solution in zip(problems, solutions):
            together, alone = (problem.check(found).cost for found in (solution, case.solver.solve(problem)))
            require(
                together <= alone * (1 + 1e-6), f"On {case.title}, solve_candidates did worse than solve."
            )


def describes_itself(trials: Trials) -> None:
    solver = trials.solver()
    require(type(solver).__doc__, "The class needs a docstring: it is the help text.")
    saved = {key: value for key, value in solver.to_dict().items() if key != "name"}
    require(solver.Options.parse(saved, solver.name) == solver.options, "Its options do not survive JSON.")


_CHECKS = (
    recovers_known_parameters,
    reaches_the_minimum,
    does_not_depend_on_units,
    is_deterministic,
    leaves_inputs_alone,
    honours_weights,
    honours_fixed_parameters,
    honours_bounds,
    honours_losses_and_noise,
    honours_the_absolute_loss,
    batches_match_single_fits,
    candidates_match_single_fits,
    describes_itself,
)
