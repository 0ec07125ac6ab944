"""Data + model + solver -> Fit."""

from fitkit.engine.anova import anova as _anova
from fitkit.engine.batch import fit_group
from fitkit.engine.comparison import Comparison, compare
from fitkit.engine.fits import Fits
from fitkit.engine.fitted import Fit, NoFit
from fitkit.engine.fitting import fit, fit_data, model
from fitkit.engine.joint_fit import fit_joint
from fitkit.engine.loading import from_saved, load
from fitkit.engine.many import fit_many
from fitkit.engine.posing import Unsuitable
from fitkit.engine.ranking import Ranking, rank
from fitkit.engine.resolving import resolve_model, resolve_solver
from fitkit.engine.saving import to_saved
from fitkit.engine.sharing import fit_shared

Fit._anova = _anova

__all__ = [
    "Comparison",
    "Fit",
    "Fits",
    "NoFit",
    "Ranking",
    "Unsuitable",
    "compare",
    "fit",
    "fit_data",
    "fit_group",
    "fit_joint",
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
