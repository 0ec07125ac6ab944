"""The problem of a given number of peaks."""

from typing import NamedTuple

from fitkit.plugin import Array, Data, Objective, Problem
from fitkit_peaks.curve import PeaksCurve


class Found(NamedTuple):
    """Where a search ended, and the limits that it kept to."""

    values: Array
    low: Array
    high: Array


class PeaksProblem(Problem):
    kind = "peaks"
    untied: PeaksCurve
    """The curve before any ties."""
    posed: tuple[Data, Objective]
    """As the user gave them. For a choice, the engine changes both."""
    found: list[Found]
    """For the posed data. Copies share it, since a change of the noise or the loss needs no new search."""

    def as_general(self) -> Problem:
        return self
