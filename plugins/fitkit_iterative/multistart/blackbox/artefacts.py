"""The artefacts of a curve that can only be called."""

import numpy as np

from fitkit.plugin import Array
from fitkit_iterative.multistart.artefacts import Artefact, ArtefactFinder, fast_wave
from fitkit_iterative.multistart.blackbox.reduced import ReducedBlackBox


class BlackBoxArtefacts(ArtefactFinder):
    """Looks between the points of a single predictor, if the curve may be called there."""

    reduced: ReducedBlackBox

    def artefact(self, values: Array) -> Artefact | None:
        if self.reduced.rows is not None or len(self.axes) > 1 or len(self.axes[0].levels) < 3:
            return None
        try:
            return super().artefact(values)
        except (ArithmeticError, ValueError):  # the curve is defined only at the data's points
            return None

    def frequency(self, values: Array) -> Artefact | None:
        """Counts the curve's changes of bend over a few spacings, on a grid that no wave can match."""
        axis, spacings = self.whole[0], 8
        if axis.span < spacings * axis.spacing:
            spacings = 2
        rates = []
        for share in (0.0, 0.45, 1.0):
            first = axis.levels[0] + share * (axis.span - spacings * axis.spacing)
            offsets = (np.arange(192) + 0.8 * np.sin(np.arange(192) ** 2.0) ** 2) * (spacings / 193)
            x = first + offsets * axis.spacing
            curve = self.curve.predict(x[None], values)
            bends = np.diff(np.diff(curve) / np.diff(offsets))
            is_clear = np.abs(bends) > 1e-2 * np.ptp(
                self.data.y
            )  # or it is only rounding, or an integrator's error
            turns = offsets[1:-1][is_clear][np.flatnonzero(np.diff(bends[is_clear] > 0))]
            rates.append((len(turns) - 1) / np.ptp(turns) if len(turns) > spacings - 1 > 0 else 0.0)
        excess = float(np.median(rates))
        if not excess > 1.005:
            return None
        # Rounding and an integrator's error wiggle too, so the function may have no frequency at all.
        wave = fast_wave(axis, excess, self.is_bounded(self.reduced.nonlinear.tolist()))
        return wave._replace(text="wiggles that are finer than the spacing of the points")

    def pole(self, values: Array) -> Artefact | None:
        curve = self.curve.predict(self.grid, values)
        kinks = np.abs(np.diff(curve, 2))
        top = int(np.nan_to_num(kinks).argmax())
        if kinks[top] < 8 * np.median(kinks[max(top - 8, 0) : top + 9]):
            return None
        return self.pole_within(values, self.grid[:, top], self.grid[:, top + 2])

    def terms(self, values: Array, x: Array) -> Array:
        reduced = self.reduced
        base = values.copy()
        base[reduced.linear] = np.clip(0.0, reduced.low, reduced.high)[reduced.linear]
        rest = self.curve.predict(x, base)
        rows = np.zeros((len(reduced.linear), x.shape[1]))
        for row, index in enumerate(reduced.linear):
            point = base.copy()
            point[index] = values[index]
            if point[index] != base[index]:
                rows[row] = (self.curve.predict(x, point) - rest) / (1 - base[index] / point[index])
        return rows
