"""Peaks on a baseline, and the search for how many there are."""

from fitkit.plugin import Model, Solver, hookimpl
from fitkit_peaks.model import Peaks
from fitkit_peaks.solver import PeakSearch


@hookimpl
def fitkit_models() -> list[type[Model]]:
    return [Peaks]


@hookimpl
def fitkit_solvers() -> list[type[Solver]]:
    return [PeakSearch]
