"""Models that are linear in their parameters, and the direct solvers for them."""

from fitkit.plugin import Model, Solver, hookimpl
from fitkit_linear.irls import IRLS
from fitkit_linear.polynomials import Polynomial, Surface
from fitkit_linear.solvers import QR, NormalEquation
from fitkit_linear.terms import Linear


@hookimpl
def fitkit_models() -> list[type[Model]]:
    return [Linear, Polynomial, Surface]


@hookimpl
def fitkit_solvers() -> list[type[Solver]]:
    return [NormalEquation, QR, IRLS]
