"""A model's own judgement of a fit, in the words of its field."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from fitkit.arrays import Array
from fitkit.data.columns import Data
from fitkit.lazy import FrozenDict

Change = Literal["clear", "doubtful", "none", "unexplained", "untested"]
"""Whether y changes as the curve does. It is `unexplained` if y changes, but not as the curve can."""


class Evidence(NamedTuple):
    """What a model judges a fit by."""

    data: Data
    fitted: Array
    """The curve at each point."""
    values: Mapping[str, float]
    """The parameters, then the derived quantities."""
    fixed: Sequence[str]
    intervals: Mapping[str, tuple[float, float]]
    """Those that were found. An open end is infinite."""
    details: Mapping[str, Any]
    converged: bool
    change: Callable[[], Change]
    """Tests the curve against a level line."""


class Call(NamedTuple):
    """What every table says of a fit, beside its numbers."""

    word: str
    about: Sequence[str] = ()
    """The quantities that matter most, which tables put first."""
    instead: Mapping[str, str] = FrozenDict()
    """The words to show in place of each number that would mislead."""
