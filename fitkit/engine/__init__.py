"""Data + model + solver -> Fit."""

from fitkit.engine.batch import fit_group
from fitkit.engine.fits import Fits
from fitkit.engine.fitting import Unsuitable, fit, fit_data, model
from fitkit.engine.joint import fit_shared
from fitkit.engine.loading import from_saved, load
from fitkit.engine.many import fit_many
from fitkit.engine.ranking import Ranking, rank
from fitkit.engine.resolving import resolve_model, resolve_solver
from fitkit.engine.result import Fit, NoFit
from fitkit.engine.saving import to_saved

__all__ = [
    "Fit",
    "Fits",
    "NoFit",
    "Ranking",
    "Unsuitable",
    "fit",
    "fit_data",
    "fit_group",
    "fit_many",
    "fit_shared",
    "from_saved",
    "load",
    "model",
    "rank",
    "resolve_model",
    "resolve_solver",
    "to_saved",
]
