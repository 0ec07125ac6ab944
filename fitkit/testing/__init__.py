"""The plugin contracts as checks that anyone can run. The built-ins pass them all."""

from fitkit.testing.checks import Check, Outcome, require_all
from fitkit.testing.models import check_model, model_checks
from fitkit.testing.noises import check_noise, noise_checks
from fitkit.testing.solvers import check_solver, solver_checks

__all__ = [
    "Check",
    "Outcome",
    "check_model",
    "check_noise",
    "check_solver",
    "model_checks",
    "noise_checks",
    "require_all",
    "solver_checks",
]
