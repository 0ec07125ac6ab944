"""Keep a search from stalling in a function that iterates, as an integrator does at values that are stiff.

Work is counted in Python's own calls and not in seconds, so that results do not depend on the machine.
"""

import sys
from copy import copy
from statistics import median
from time import monotonic
from typing import Any

import numpy as np

from fitkit.plugin import Array, Curve
from fitkit_iterative.multistart.constants import (
    COSTLY,
    FIRST_ALLOWANCE,
    LEAST_ALLOWANCE,
    PATIENCE,
    QUIET_SECONDS,
)

_WATCHED = 16
"""Calls from which the usual work is learnt."""


class _Abandoned(BaseException):
    """No Exception, which the function might catch."""


class Meter:
    """`curve` is the given one, but undefined where it would take far longer than it usually does."""

    def __init__(self, curve: Curve, is_started: bool) -> None:
        self._predict, self._is_started = curve.predict, is_started
        self.curve = copy(curve)
        self.curve.predict = self.predict  # type: ignore[method-assign]
        self._works: list[int] = []
        self._allowance: float | None = FIRST_ALLOWANCE
        self._calls = self._abandoned = 0
        self._began = monotonic()
        self._next_word = QUIET_SECONDS

    @property
    def thrift(self) -> float:
        """What the search's effort is multiplied by."""
        usual = median(self._works) if len(set(self._works)) > 2 else 0
        return max((COSTLY / max(usual, COSTLY)) ** 0.5, 0.25)

    def predict(self, x: Array, values: Array) -> Array:
        self._calls += 1
        if (seconds := monotonic() - self._began) > self._next_word:
            self._next_word = 2 * seconds
            print(
                f"fitkit: still searching, after {self._calls:,} calls of the function in {seconds:.0f} s. "
                "Starts or bounds would shorten this.",
                file=sys.stderr,
            )
        if self._allowance is None:
            return self._predict(x, values)
        work, allowance, before = 0, self._allowance, sys.gettrace()

        def count(*_: Any) -> None:
            nonlocal work
            work += 1
            if work > allowance:
                raise _Abandoned

        sys.settrace(count)
        try:
            fitted = self._predict(x, values)
        except _Abandoned:
            fitted = None
        finally:
            sys.settrace(before)
        self._learn(None if fitted is None else work)
        return np.full(x.shape[1], np.nan) if fitted is None else fitted

    def _learn(self, work: int | None) -> None:
        """The first call may import or compile, and is no guide. The second is at the start, if any."""
        assert self._allowance is not None
        self._abandoned = self._abandoned + 1 if work is None else 0
        if self._calls == 1:
            self._allowance = FIRST_ALLOWANCE if self._is_started else LEAST_ALLOWANCE
        elif work is None:
            self._allowance *= 2 if self._abandoned % _WATCHED == 0 else 1
        elif len(self._works) < _WATCHED:
            works = self._works = [*self._works, work]
            self._allowance = max(PATIENCE * max(median(works), works[0] * self._is_started), LEAST_ALLOWANCE)
            if len(works) == _WATCHED and max(works) < COSTLY / PATIENCE:
                self._allowance = None
