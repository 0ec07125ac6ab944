"""Fit models to data with no starting values, and know when to trust the answer."""

from importlib import import_module
from typing import TYPE_CHECKING

from fitkit.errors import FitError, FitWarning

if TYPE_CHECKING:
    from fitkit.engine import (
        Comparison,
        Fit,
        Fits,
        Ranking,
        compare,
        fit,
        fit_joint,
        fit_many,
        load,
        model,
        rank,
    )
    from fitkit.runs import Run, run

__version__ = "0.2.0"
__all__ = [
    "Comparison",
    "Fit",
    "FitError",
    "FitWarning",
    "Fits",
    "Ranking",
    "Run",
    "compare",
    "fit",
    "fit_joint",
    "fit_many",
    "load",
    "model",
    "rank",
    "run",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that `fitkit --help` imports no numerical library.
        if name not in __all__:
            raise AttributeError(f"module 'fitkit' has no attribute {name!r}")
        home = "fitkit.runs" if name in ("Run", "run") else "fitkit.engine"
        value = globals()[name] = getattr(import_module(home), name)
        return value


def __dir__() -> list[str]:
    return __all__
