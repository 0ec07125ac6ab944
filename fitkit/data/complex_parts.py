"""Complex y is held as twice as many real points, with a further predictor that says which part each is."""

from dataclasses import replace
from typing import Any

import numpy as np

from fitkit.arrays import COMPLEX_PART, Array
from fitkit.data.columns import Data
from fitkit.errors import FitError

IMAGINARY = "imaginary"
"""Also the key among `Data.extras` until `as_parts` has run."""


def with_both_parts(x: Array) -> Array:
    return np.vstack([np.tile(x, 2), np.repeat([0.0, 1.0], x.shape[1])])


def as_parts(data: Data) -> Data:
    others = [role for role in data.extras or () if role != IMAGINARY]
    others += filter(None, [data.counted_by, "covariance" if data.correlations else ""])
    if others:
        raise FitError(f"A complex y cannot go with `{others[0]}`.")
    return replace(
        data.take(np.tile(np.arange(data.n), 2)),
        names=(*data.names, COMPLEX_PART),
        x=with_both_parts(data.x),
        y=np.concatenate([data.y, data.extra(IMAGINARY)]),
        levels={**(data.levels or {}), COMPLEX_PART: ("real", IMAGINARY)},
        extras=None,
    )


def without_parts(data: Data) -> Data:
    """As far as the predictors go: those that the user gave."""
    levels = {name: own for name, own in (data.levels or {}).items() if name != COMPLEX_PART}
    return replace(data, names=data.names[:-1], x=data.x[:-1], levels=levels or None)


def as_complex(values: Array) -> Any:
    """Of values at `with_both_parts`."""
    return np.ascontiguousarray(values.reshape(2, -1).T).view(np.complex128)[:, 0]
