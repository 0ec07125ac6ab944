"""Curves whose height at one x may depend on the other x: integrators, convolutions, stacked responses."""

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.curve import Curve
from fitkit.errors import FitError
from fitkit.lazy import lazy

_MOST_PROBES = 64
_INTEGRATION_ERROR = 1e-3
"""The share of its range by which a curve may move on another grid: `solve_ivp`'s default tolerance."""


def is_pointwise(curve: Curve, x: Array, values: Array, fitted: Array | None = None) -> bool:
    """What the curve declares, or else whether some points, alone and backwards, keep their heights."""
    if curve.pointwise is not None:
        return curve.pointwise
    fitted = _heights(curve, x, values) if fitted is None else fitted
    probes = _probes(x.shape[1])
    # A level curve, as at a start with an amplitude of 0, proves nothing.
    return bool(fitted.max() > fitted.min()) and all(
        _agree(_heights(curve, x[:, some], values), fitted[some], fitted, 1e-11)
        for some in (probes, probes[[len(probes) // 2]])
    )


class FittedGrid:
    """A curve that declares nothing, as it was on the data's x when it was fitted."""

    def __init__(self, curve: Curve, x: Array, values: Array, fitted: Array) -> None:
        self.curve, self.x, self.values, self.fitted = curve, x, values, fitted
        self._last: tuple[Array, tuple[Array, Indices]] | None = None

    @lazy
    def is_pointwise(self) -> bool:
        return is_pointwise(self.curve, self.x, self.values, self.fitted)

    def require_unchanged(self) -> None:
        some = _probes(len(self.fitted)) if self.is_pointwise else slice(None)
        if not _agree(
            _heights(self.curve, self.x[:, some], self.values), self.fitted[some], self.fitted, 1e-9
        ):
            raise FitError(
                "The model no longer gives the curve that was fitted: something that it reads, such as a "
                "global variable, has changed since. Put that back or fit again. To keep each fit's own "
                "value, bind it with functools.partial."
            )

    def embed(self, x: Array) -> tuple[Array, Indices | slice]:
        """A grid on which the curve is the fitted one, and where each of `x` is in it."""
        if x is self.x or self.is_pointwise or np.array_equal(x, self.x):
            return x, slice(None)
        last = self._last
        if last is None or not np.array_equal(x, last[0]):
            last = self._last = x.copy(), self._embed(x)
        return last[1]

    def _embed(self, x: Array) -> tuple[Array, Indices]:
        count = len(self.fitted)
        both = np.hstack([self.x, x])
        keys, axis = (both[0], None) if len(x) == 1 else (both, 1)
        _, firsts, group = np.unique(keys, return_index=True, return_inverse=True, axis=axis)
        first = firsts[group.ravel()]
        if not _agree(self.fitted[first[:count]], self.fitted, self.fitted, 1e-9):
            raise _known_only_on_data("it has several heights at one x")
        new = np.sort(firsts[firsts >= count])
        if not len(new):
            return self.x, first[count:]
        columns = np.concatenate([np.arange(count), new])
        for direction in (1, -1) if len(x) == 1 else ():
            if (direction * np.diff(self.x[0]) >= 0).all():
                columns = columns[np.argsort(direction * both[0, columns], kind="stable")]
                break
        places = np.empty(both.shape[1], dtype=np.int64)
        places[columns] = np.arange(len(columns))
        grid = np.ascontiguousarray(both[:, columns])
        # The new points must not move the old ones, nor get their own heights from the grid's spacing.
        finer = np.repeat(grid, 2, axis=1)[:, :-1]
        finer[:, 1::2] += np.diff(grid) / 2
        predicted = _heights(self.curve, grid, self.values)
        if not (
            _agree(predicted[places[:count]], self.fitted, self.fitted, _INTEGRATION_ERROR)
            and _agree(
                _heights(self.curve, finer, self.values)[::2], predicted, predicted, _INTEGRATION_ERROR
            )
        ):
            raise _known_only_on_data("its height at one x depends on which other x it is given")
        return grid, places[first[count:]]


class AtPoints(Curve):
    """A curve that is always given all of `x`, as seen at some of those points."""

    pointwise = False

    def __init__(self, curve: Curve, x: Array, points: Indices) -> None:
        self.curve, self.x, self.points = curve, x, points
        self.names, self.smooth = curve.names, curve.smooth

    def predict(self, x: Array, values: Array) -> Array:
        return self.curve.predict(self.x, values)[self.points]

    def jacobian(self, x: Array, values: Array, wanted: Indices) -> Array | None:
        jacobian = self.curve.jacobian(self.x, values, wanted)
        return None if jacobian is None else jacobian[:, self.points]

    def linear_in(self, wanted: Indices) -> bool:
        return self.curve.linear_in(wanted)


def _known_only_on_data(because: str) -> FitError:
    return FitError(
        f"This curve is known only at the data's own x, as {because}. "
        "For other x, call the function yourself with fit.params."
    )


def _probes(count: int) -> Indices:
    """Unevenly spaced and backwards, without the ends, from which a function may count."""
    inner = np.arange(count)[1:-1] if count > 2 else np.arange(count)[-1:]
    chosen = np.random.default_rng(0).choice(inner, min(_MOST_PROBES, len(inner) // 2 + 1), replace=False)
    return np.sort(chosen)[::-1]


def _heights(curve: Curve, x: Array, values: Array) -> Array:
    """NaN if the curve cannot take these x."""
    try:
        with np.errstate(all="ignore"):
            predicted = curve.predict(np.ascontiguousarray(x), values)
    except (ValueError, LookupError, ArithmeticError):
        return np.full(x.shape[1], np.nan)
    return predicted if np.shape(predicted) == x.shape[1:] else np.full(x.shape[1], np.nan)


def _agree(found: Array, expected: Array, whole: Array, share: float) -> bool:
    """To a share of the `whole` curve's range, or to rounding."""
    known = whole[np.isfinite(whole)]
    slack = share * float(np.ptp(known)) if len(known) else 0.0
    return bool(np.allclose(found, expected, rtol=1e-12, atol=slack, equal_nan=True))
