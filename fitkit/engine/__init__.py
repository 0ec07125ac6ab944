"""Data + model + solver -> Fit."""

from fitkit.engine.api import fit, model
from fitkit.engine.fitting import Unsuitable, fit_data
from fitkit.engine.resolving import resolve_model, resolve_solver
from fitkit.engine.result import Fit, NoFit
from fitkit.engine.saving import from_saved, load, to_saved

__all__ = [
    "Fit",
    "NoFit",
    "Unsuitable",
    "fit",
    "fit_data",
    "from_saved",
    "load",
    "model",
    "resolve_model",
    "resolve_solver",
    "to_saved",
]
