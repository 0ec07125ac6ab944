"""Profiles where the curve has breakpoints: of all at once, or of a long series a stretch at a time."""

from collections.abc import Mapping, Sequence

import numpy as np

from fitkit.arrays import Array
from fitkit.core.noise import Limits
from fitkit.core.problem import ProfileWindow
from fitkit.inference import intervals
from fitkit.inference.breakpoint_profile import Sweep
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.methods import Wald
from fitkit.inference.options import BandKind
from fitkit.lazy import lazy


class BreakpointProfiles(Wald):
    """`positions` are those to profile, if not all."""

    def __init__(self, estimate: Estimate, refit: Refit, level: float, positions: Sequence[int] = ()) -> None:
        super().__init__(estimate, refit, level)
        self._positions = positions

    @lazy
    def _sweep(self) -> Sweep:
        return Sweep(self.estimate, self.refit, self.level, self._positions)

    @lazy
    def textbook_limits(self) -> Array:
        def measure(held: Estimate) -> tuple[Array, Array]:
            return held.quantities, np.hypot.reduce(np.abs(held.spread(held.quantity_jacobian)), axis=1)

        limits = np.column_stack(self._sweep.widest(measure))
        for index, ends in self._sweep.limits.items():
            limits[index] = ends
        return intervals.within_bounds(self.estimate, limits, self.estimate.problem.free)

    def t_at_zero(self, tested: Mapping[str, int]) -> dict[str, float]:
        found = self._sweep.t_at_zero()
        return {name: float(found[index]) for name, index in tested.items()}

    def textbook_band(self, x: Array, predicted: Array) -> Limits:
        is_kinked = self.estimate.curve.continuous
        return self._sweep.widest(lambda held: (held.linear_predictor_at(x), held.curve_errors(x)), is_kinked)


class WindowedProfiles(Wald):
    """Each window has a method of its own, and so the noise that it shows."""

    def __init__(
        self, estimate: Estimate, refit: Refit, level: float, windows: Sequence[tuple[ProfileWindow, Wald]]
    ) -> None:
        super().__init__(estimate, refit, level)
        self._windows = windows

    def limits(self, is_symmetric: bool = False) -> Array:
        limits, centres = super().limits(True), self.estimate.quantities
        rows = {name: at for at, name in enumerate(self.estimate.quantity_names)}
        for window, part in self._windows:
            for name, ends in zip(part.estimate.quantity_names, part.limits()):
                if (row := rows.get(window.names.get(name, ""))) is not None:
                    limits[row] = min(ends[0], centres[row]), max(ends[1], centres[row])
        return limits

    def p_values(self) -> dict[str, float]:
        found = super().p_values()
        for window, part in self._windows:
            own = part.p_values().items()
            found |= {window.names[name]: p for name, p in own if window.names.get(name) in found}
        return found

    def band(self, x: Array, kind: BandKind, relative_variance: Array | None) -> Limits:
        edges = [window.until for window, _ in self._windows[:-1]]
        owners, limits = np.searchsorted(edges, x[self.estimate.curve.along]), np.empty((2, x.shape[1]))
        for owner in np.unique(owners).tolist():
            own = owners == owner
            variance = None if relative_variance is None else relative_variance[own]
            limits[:, own] = self._windows[owner][1].band(x[:, own], kind, variance)
        fitted = self.estimate.predict(x)
        return np.minimum(limits[0], fitted), np.maximum(limits[1], fitted)
