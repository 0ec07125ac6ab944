"""The problem of fitting a system."""

from dataclasses import replace

import numpy as np

from fitkit.plugin import Problem, Solution, Verdict
from fitkit_ode.curve import TOLERANCE, OdeCurve


class OdeProblem(Problem):
    untied: OdeCurve

    @property
    def kind(self) -> str:
        return "ode"

    def as_general(self) -> Problem:
        return self

    def check(self, solution: Solution) -> Verdict:
        """No step can be asked for that would gain less than the integrator's error moves the cost."""
        verdict = super().check(solution)
        if verdict.converged or not np.isfinite(verdict.cost) or verdict.lengths is None:
            return verdict
        factor = self.factor(solution.values)
        error = TOLERANCE * self.objective.size_of_y(self.data)
        gain = np.sum((factor[:-1, -1] @ factor[:-1, :-1] @ verdict.root) ** 2)
        if gain <= 2 * error * np.sqrt(verdict.cost / self.data.n) + error**2:
            return replace(verdict, converged=True, reason="")
        return verdict
