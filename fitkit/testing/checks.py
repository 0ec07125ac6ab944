"""What a check is, and the comparisons that the checks share."""

import random
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.data.columns import Data
from fitkit.engine import Fit
from fitkit.errors import FitError

_FITKIT = Path(__file__).parents[1]


class NotApplicable(Exception):
    """The plugin does not declare the capability that a check is about."""


class Outcome(NamedTuple):
    name: str
    status: Literal["passed", "skipped", "failed"]
    message: str = ""


@dataclass(frozen=True)
class Check:
    """One property of one model or solver. Calling it raises AssertionError if it does not hold."""

    name: str
    body: Callable[[], None]

    def run(self) -> Outcome:
        try:
            with np.errstate(all="ignore"):
                self.body()
        except NotApplicable as reason:
            return Outcome(self.name, "skipped", str(reason))
        except (Exception, SystemExit) as error:
            return Outcome(self.name, "failed", describe(error))
        return Outcome(self.name, "passed")

    def __call__(self) -> None:
        require_all([self])

    def __str__(self) -> str:
        return self.name


def require_all(checks: Iterable[Check]) -> list[Outcome]:
    """Run every check, then raise one AssertionError that names all that failed."""
    __tracebackhide__ = True
    outcomes = [check.run() for check in checks]
    if failed := [outcome for outcome in outcomes if outcome.status == "failed"]:
        raise AssertionError("\n".join(f"{outcome.name}: {outcome.message}" for outcome in failed))
    return outcomes


def describe(error: BaseException) -> str:
    """A crash is placed at the last line outside fitkit and the numerical libraries."""
    if isinstance(error, FitError) or (isinstance(error, AssertionError) and error.args):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame
        for frame in frames
        if not Path(frame.filename).is_relative_to(_FITKIT)
        and {"numpy", "scipy", "pydantic", "json", "functools.py"}.isdisjoint(Path(frame.filename).parts)
    ]
    frame = (own or frames)[-1]
    return f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"


def require(holds: Any, message: str) -> None:
    if not holds:
        raise AssertionError(message)


def agree(found: Array, expected: Array, tolerance: float) -> bool:
    """To within a share of the largest expected value."""
    if np.shape(found) != np.shape(expected):
        return False
    return bool(np.abs(found - expected).max(initial=0) <= tolerance * np.abs(expected).max(initial=0))


def require_converged(fit: Fit, case: str) -> None:
    require(fit.status == "converged", f"On {case}, {fit.solver} did not reach a minimum: {fit.reason}.")


def columns_of(data: Data) -> dict[str, Array | None]:
    return {"data.x": data.x, "data.y": data.y, "data.root_weights": data.root_weights}


@contextmanager
def untouched(arrays: Mapping[str, Array | None], culprit: str) -> Iterator[None]:
    """Fail if any of the arrays is changed within the block, and put it back for the other checks."""
    before = {name: (array, array.copy()) for name, array in arrays.items() if array is not None}
    try:
        yield
    finally:
        changed = [name for name, (now, then) in before.items() if now.tobytes() != then.tobytes()]
        for name in changed:
            np.copyto(*before[name])
        require(not changed, f"{culprit} changed {' and '.join(changed)} in place. Work on a copy.")


def require_repeatable(fits: Iterable[Callable[[], Fit]]) -> None:
    """The fits have the same bits, and none draws on a global random generator."""

    def generators() -> object:
        state: Any = np.random.get_state()
        return random.getstate(), state[1].tobytes(), state[2:]

    before, results = generators(), set()
    for make in fits:
        estimate = make().estimate
        results.add(estimate.values.tobytes() + estimate.fitted.tobytes())
    advice = "Keep no state between calls, and draw from numpy.random.default_rng(problem.seed)."
    require(len(results) == 1, f"The same data and seed gave different fits. {advice}")
    require(generators() == before, f"A global random generator was used. {advice}")
