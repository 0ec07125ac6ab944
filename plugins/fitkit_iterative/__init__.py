"""Solvers that walk downhill, and the search that gives them starts."""

from fitkit.plugin import Solver, hookimpl
from fitkit_iterative.gauss_newton import GaussNewton
from fitkit_iterative.gradient_descent import GradientDescent
from fitkit_iterative.levenberg_marquardt import LevenbergMarquardt
from fitkit_iterative.linear_program import LinearProgram
from fitkit_iterative.multistart import Multistart
from fitkit_iterative.scipy_solvers import CurveFit, NelderMead


@hookimpl
def fitkit_solvers() -> list[type[Solver]]:
    return [Multistart, LevenbergMarquardt, GaussNewton, GradientDescent, CurveFit, NelderMead, LinearProgram]
