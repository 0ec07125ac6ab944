"""The spline model, its kind of problem, and its solver."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fitkit.plugin import LINKS, Curve, Data, FitError, Model, Objective, Problem, Solution, Solver, Verdict
from fitkit_spline.curve import SplineCurve, Unfitted
from fitkit_spline.options import SplineOptions

if TYPE_CHECKING:
    from fitkit.plugin.report import Part

_FEWEST_LEVELS, _FEWEST_POINTS = 3, 5
_FEWEST_TO_GUESS = 8
_LARGEST = 1e70
"""The cube of x's range, and the square of a weighted y, must be numbers."""


class SplineProblem(Problem):
    """Fit a spline as `options` ask, and return it as `Solution.curve`."""

    options: SplineOptions
    is_linear = False
    kind = "spline"
    solver_finds_nuisance = True

    def obstacle(self) -> str:
        return "a spline has a penalty and no named parameters, so it needs the reml solver"

    def check(self, solution: Solution) -> Verdict:
        from fitkit_spline.fitting import SplineFitter

        curve = solution.curve or self.curve
        if not isinstance(curve, SplineCurve):
            raise FitError("A solver of splines must return the fitted spline as Solution.curve.")
        with np.errstate(all="ignore"):
            return SplineFitter(self, self.options).judge(curve)


class Reml(Solver):
    """Fit a penalised spline, choosing its smoothness and noise by restricted maximum likelihood."""

    name = "reml"
    needs = "spline"
    is_local = False
    default_for = ("spline",)

    def solve(self, problem: Problem) -> Solution:
        from fitkit_spline.choice import best_spline

        assert isinstance(problem, SplineProblem)
        with np.errstate(all="ignore"):
            return best_spline(problem, problem.options)


class Spline(Model):
    """A smooth curve with no formula: a penalised cubic spline, as smooth as the data suggest."""

    name = "spline"
    takes_subjects = False
    Options = SplineOptions
    options: SplineOptions
    example: ClassVar[Mapping[str, Any]] = {"x": np.repeat(np.linspace(0.5, 6, 12), 4)}
    guess_round = 2

    @classmethod
    def guesses(cls, data: Data) -> Iterable[Mapping[str, Any]]:
        return [{}] if len(data.names) == 1 and len(np.unique(data.x[0])) >= _FEWEST_TO_GUESS else []

    def curve(self, data: Data) -> Curve:
        self.require_one_predictor(data)
        x = data.x[0]
        if data.n < _FEWEST_POINTS or not ((x > x.min()) & (x < x.max())).any():
            raise FitError(
                f"{self.name} needs at least {_FEWEST_POINTS} points, at {_FEWEST_LEVELS} or more values of "
                f"{data.names[0]}. For fewer, use linear."
            )
        weight = 1.0 if data.root_weights is None else data.root_weights.max()
        for name, size in (
            (data.names[0], float(x.max()) - float(x.min())),
            (data.y_name, np.abs(data.y).max() or 1.0),
            ("The weighting", weight),
        ):
            if not 1 / _LARGEST < size < _LARGEST:
                raise FitError(f"{name} is too large or small for a spline. Change its units.")
        return Unfitted()

    def objective_for(self, data: Data) -> Objective:
        objective = super().objective_for(data)
        if objective.noise.is_discrete and objective.link.is_identity and self.options.link is None:
            # On their own scale, empty bins weigh so much that they hold the whole curve straight.
            objective = objective._replace(link=LINKS["log"])
        is_normal = objective.squared.is_plain
        if objective.loss.is_robust and not is_normal:
            other = (
                f"noise: {self.options.noise}"
                if objective.link.is_identity
                else f"link: {objective.link.name}"
            )
            raise FitError(f"A spline cannot honour loss: {objective.loss.name} together with {other}.")
        if objective.keeps_sign and data.y.min() < 0:
            raise FitError(
                f"With noise: {objective.noise.name}, a spline needs a {data.y_name} that is not negative."
            )
        return objective

    def problem(self, curve: Curve, data: Data) -> Problem:
        problem = SplineProblem(curve, data, self.layout(curve), self.objective)
        problem.options = self.options
        return problem

    def restore(self, saved: Mapping[str, Any], data: Data) -> Curve:
        curve = SplineCurve.restore(saved)
        if not np.isin(curve.spikes, np.arange(data.n)).all():
            raise FitError("The saved spline is damaged.")
        return curve

    @classmethod
    def summary(cls, record: Mapping[str, Any]) -> Sequence["Part"]:
        from fitkit.plugin.report import Facts, general

        return [Facts([("smoothing", general(record["details"]["smoothing"], 3))])]
