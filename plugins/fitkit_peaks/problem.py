"""The problem of a given number of peaks."""

from typing import NamedTuple

from fitkit.plugin import Array, Data, Problem
from fitkit_peaks.curve import PeaksCurve


class Found(NamedTuple):
    """Where a search of these data ended, and the limits that it kept to."""

    data: Data
    values: Array
    low: Array
    high: Array


class PeaksProblem(Problem):
    kind = "peaks"
    untied: PeaksCurve
    """The curve before any ties."""
    found: list[Found]
    """Shared by copies, since a change of the noise or the loss needs no new search."""

    def as_general(self) -> Problem:
        return self
