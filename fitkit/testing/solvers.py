"""The checks of a solver. Whether it reached a minimum is the engine's verdict, never its own."""

from functools import partial
from typing import Any

import numpy as np

from fitkit.engine.resolving import ModelLike, SolverLike
from fitkit.plugin import Batch, Solution
from fitkit.testing.cases import Case, Trials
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


def _required_cases(trials: Trials, claim: str, options: Any = lambda specimen: {}) -> list[Case]:
    try:
        return trials.cases(options)
    except NotApplicable as refusal:
        raise AssertionError(f"{claim}, but it refused every trial problem: {refusal}.") from None


def recovers_known_parameters(trials: Trials) -> None:
    for case in _required_cases(trials, f"It needs {trials.solver().needs}"):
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


def _limited(limit: str, specimen: Specimen) -> dict[str, Any]:
    """Options that keep one parameter well above its true value."""
    curve, values, _ = specimen.truth
    if not curve.names:
        raise NotApplicable("its problems have no parameters")
    index = min(1, len(values) - 1)
    value = float(curve.report(values)[0][index])
    return {"params": {curve.names[index]: {limit: value + 0.2 * (abs(value) or 1.0)}}}


def honours_fixed_parameters(trials: Trials) -> None:
    for case in trials.cases(partial(_limited, "fixed")):
        require_converged(case.fit(), f"{case.title} with a fixed parameter")


def honours_bounds(trials: Trials) -> None:
    options = partial(_limited, "min")
    is_claimed = trials.solver().handles_bounds
    for case in (
        _required_cases(trials, "handles_bounds is set", options) if is_claimed else trials.cases(options)
    ):
        require_converged(case.fit(), f"{case.title} with a bound")


def honours_losses_and_noise(trials: Trials) -> None:
    cases, refusal = [], ""
    for options in ({"loss": "huber"}, {"loss": "cauchy"}, {"noise": "poisson"}, {"noise": "ar1"}):
        try:
            cases += trials.cases(lambda specimen, options=options: options)  # type: ignore[misc]
        except NotApplicable as reason:
            refusal = str(reason)
    if not cases:
        raise NotApplicable(refusal)
    for case in cases:
        require_converged(case.fit(), case.title)


def honours_the_absolute_loss(trials: Trials) -> None:
    def options(specimen: Specimen) -> dict[str, Any]:
        return {"loss": "absolute"}

    if not trials.solver().handles_absolute_loss:
        raise NotApplicable("it does not declare handles_absolute_loss")
    for case in _required_cases(trials, "handles_absolute_loss is set", options):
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
                found, alone = (
                    member.cost(values[index][member.free]),
                    member.cost(case.solver.solve(member).values),
                )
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
