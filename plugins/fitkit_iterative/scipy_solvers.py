"""SciPy's curve_fit and Nelder-Mead, set up so that no tolerance depends on the units."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from pydantic import Field

from fitkit.plugin import Array, Options, Problem, Solution, Solver
from fitkit_iterative.line_search import out_of_iterations

# A simplex that has flattened, or has run far in its first units, only crawls; a new one does better.
_STINT = 300  # steps for each value


def _units(problem: Problem, values: Array) -> Array:
    """For each value, a change that moves the curve by about the size of the residuals."""
    smooth = problem
    if not problem.objective.loss.is_smooth:
        smooth = problem.replace(objective=problem.objective.squared)
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(smooth.factor(values), axis=0)
        units = lengths[-1] / lengths[:-1]
    size = np.abs(values)
    if not problem.is_linear:
        units = np.where(size > 0, np.minimum(units, size), units)
    return np.where((units > 0) & np.isfinite(units), units, np.where(size > 0, size, 1.0))


def _remembering(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """SciPy asks about the start several times over."""
    latest = lru_cache(maxsize=1)(lambda key: function(np.frombuffer(key)))
    return lambda values: latest(values.tobytes())


class CurveFitOptions(Options):
    max_iterations: int = Field(5000, ge=1, le=10**9, description="The most evaluations to spend.")


class CurveFit(Solver):
    """SciPy's curve_fit: MINPACK's Levenberg-Marquardt, or the reflective trust region under bounds."""

    name = "curve_fit"
    Options = CurveFitOptions
    options: CurveFitOptions
    handles_bounds = True

    def solve(self, problem: Problem) -> Solution:
        from scipy.optimize import least_squares, leastsq

        best, least = problem.start, problem.cost(problem.start)
        if not 0 < least < np.inf:
            return Solution(best)
        problem.record(best, least)
        size = np.sqrt(least)
        units = _units(problem, best) if problem.layout.bounded else np.ones(len(best))

        @_remembering
        def residuals(scaled: Array) -> Array:
            nonlocal best, least
            values = np.clip(scaled * units, problem.lower, problem.upper)
            found = problem.residuals(values)
            if found @ found < least:
                best, least = values, float(found @ found)
                problem.record(best, least)
            return np.asarray(np.nan_to_num(found / size, nan=1e100, posinf=1e100, neginf=-1e100))

        @_remembering
        def jacobian(scaled: Array) -> Array:
            return np.asarray(np.nan_to_num(problem.jacobian(scaled * units) * units / size))

        # curve_fit's own two calls. It would also warn about its covariance, which is not used.
        start, most = best / units, self.options.max_iterations
        tolerances = {"ftol": 1e-15, "xtol": 1e-15}
        with np.errstate(all="ignore"):
            if problem.layout.bounded:
                bounds = problem.lower / units, problem.upper / units
                result = least_squares(
                    residuals, start, jacobian, bounds, x_scale="jac", gtol=None, max_nfev=most, **tolerances
                )
                succeeded, message = result.success, result.message
            else:
                *_, message, status = leastsq(
                    residuals, start, Dfun=jacobian, full_output=True, maxfev=most, **tolerances
                )
                succeeded = status in (1, 2, 3, 4)
        if succeeded:
            return Solution(best)
        return Solution(
            best, f"SciPy says: Optimal parameters not found: {' '.join(message.split()).rstrip('.')}"
        )


class NelderMeadOptions(Options):
    max_iterations: int = Field(20_000, ge=1, description="The most steps to take, over all restarts.")


class NelderMead(Solver):
    """SciPy's simplex search, restarted until it gains no more. Derivatives only size the simplex."""

    name = "nelder_mead"
    Options = NelderMeadOptions
    options: NelderMeadOptions
    needs = "cost"
    handles_bounds = True

    def solve(self, problem: Problem) -> Solution:
        values = problem.start
        cost = problem.cost(values)
        problem.record(values, cost)
        left = self.options.max_iterations
        while 0 < cost < np.inf:
            found, iterations = self._search(problem, values, cost, min(left, _STINT * len(values)))
            left -= iterations
            before, found_cost = cost, problem.cost(found)
            if found_cost < cost:
                values, cost = found, found_cost
            if left <= 0:
                return Solution(values, out_of_iterations(self.options.max_iterations))
            if cost > before * (1 - 1e-13):
                break
        return Solution(values)

    @staticmethod
    def _search(problem: Problem, origin: Array, cost: float, most: int) -> tuple[Array, int]:
        from scipy.optimize import minimize

        units = _units(problem, origin)
        lower, upper = (problem.lower - origin) / units, (problem.upper - origin) / units
        # Each edge points to the side with more room, so that no bound flattens the simplex.
        edges = np.where(upper >= np.minimum(-lower, 0.25), np.minimum(upper, 0.25), np.maximum(lower, -0.25))

        def values_at(offsets: Array) -> Array:
            inside = np.clip(origin + offsets * units, problem.lower, problem.upper)
            return np.where(
                offsets <= lower, problem.lower, np.where(offsets >= upper, problem.upper, inside)
            )

        def record(intermediate_result: Any) -> None:
            problem.record(values_at(intermediate_result.x), intermediate_result.fun * cost)

        settings = {"maxiter": most, "xatol": 1e-9, "fatol": np.inf, "adaptive": len(origin) > 3}
        with np.errstate(all="ignore"):
            result = minimize(
                lambda offsets: problem.cost(values_at(offsets)) / cost,
                np.zeros(len(origin)),
                method="Nelder-Mead",
                bounds=list(zip(lower, upper)) if problem.layout.bounded else None,
                callback=None if problem.history is None else record,
                options=settings | {"initial_simplex": np.vstack([np.zeros(len(origin)), np.diag(edges)])},
            )
        return values_at(result.x), int(result.nit)
