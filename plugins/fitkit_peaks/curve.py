"""A given number of peaks on a baseline."""

import re
from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from fitkit.formula import Formula, with_x_named
from fitkit.plugin import Array, Data, FormulaCurve, Indices, listing
from fitkit_peaks.shapes import (
    CENTRE,
    FWHM,
    HEIGHT,
    SHAPES,
    Baseline,
    formula_of_baseline,
    formula_of_peak,
)

SIGNS = {None: (1, -1), "positive": (1,), "negative": (-1,), "any": (0,)}
"""The signs to try for the heights. 0 leaves each to itself."""
_FEWEST_POINTS = 2
"""Within a peak's half maximum. With fewer, it may be one wild point."""


class PeaksCurve(FormulaCurve):
    """The values are each peak's parameters in turn, then the baseline's."""

    smooth = is_ordered = True
    warning_if_largest = (
        "The best fit has as many peaks as were tried. Check the shape and the baseline, or raise max_count."
    )

    def __init__(self, count: int, shape: str, baseline: Baseline, sign: str | None) -> None:
        self.count, self.shape, self.baseline, self.sign = count, shape, baseline, sign
        kind, numbers = SHAPES[shape], range(1, count + 1)
        self.size = len(kind.parameters)
        self._parts = {f"peak{number}": formula_of_peak(kind.formula, number) for number in numbers}
        if baseline.terms or not count:
            self._parts["baseline"], self.background = formula_of_baseline(baseline), ("baseline",)
        names = (*[f"peak{number}_{name}" for number in numbers for name in kind.parameters], *baseline.terms)
        first, *others = (part.root for part in self._parts.values())
        text = " + ".join(part.text for part in self._parts.values())
        super().__init__(Formula(text, sum(others, first), ("x", *names)), ["x"], names)
        self.derived = {
            f"peak{number}_{name}": formula_of_peak(text, number)
            for number in numbers
            for name, text in kind.derived.items()
        }
        limits = baseline.limits
        if sign in ("positive", "negative"):
            limits["height"] = (0.0, np.inf) if sign == "positive" else (-np.inf, 0.0)
        self.bounds = {name: limits[end] for name in names if (end := name.partition("_")[2]) in limits}
        self.landmarks = tuple(f"peak{number}_centre" for number in numbers)
        self.searched, self.candidate = count, {"count": count}

    def peaks(self, values: Array) -> Array:
        """A view with a row for each peak."""
        return values[: self.count * self.size].reshape(self.count, self.size)

    def components(self, x: Array, values: Array) -> Mapping[str, Array]:
        known = self.variables(x, values)
        return {name: np.full(x.shape[1], part.evaluate(known)) for name, part in self._parts.items()}

    def predict(self, x: Array, values: Array) -> Array:
        if np.isnan(values).any():  # a count that the search did not reach
            return np.full(x.shape[1], np.nan)
        return super().predict(x, values)

    def jacobian(self, x: Array, values: Array, wanted: Indices) -> Array:
        rows = np.empty((len(values), x.shape[1]))
        import_module("fitkit_peaks.slopes").slopes_of(self.shape, self.peaks(values), x[0], rows)
        rows[self.count * self.size :] = self.baseline.design(x[0])
        return rows[wanted]

    def with_jacobian(self, x: Array, values: Array, wanted: Indices) -> tuple[Array, Array]:
        every = np.arange(len(values))
        rows, is_linear = self.jacobian(x, values, every), every % self.size == HEIGHT
        is_linear[self.count * self.size :] = True
        return (values * is_linear) @ rows, rows[wanted]

    def linear_in(self, wanted: Indices) -> bool:
        return not (wanted[wanted < self.count * self.size] % self.size).any()

    def start(self, data: Data) -> Array:
        search = import_module("fitkit_peaks.search")
        spectrum = search.Spectrum(data, self.shape, self.baseline)
        found = search.search(spectrum, SIGNS[self.sign], self.count, self.count)
        return np.asarray(found.fits[self.count].values)

    def conventional(self, values: Array) -> Array:
        ordered, peaks = values.copy(), self.peaks(values)
        self.peaks(ordered)[:] = peaks[np.argsort(peaks[:, CENTRE], kind="stable")]
        return values if (ordered == values).all() else ordered

    def lacks(self, name: str) -> bool:
        found = re.fullmatch(r"peak(\d+)_(\w+)", name)
        known = (*SHAPES[self.shape].parameters, *SHAPES[self.shape].derived)
        return found is not None and int(found[1]) > self.count and found[2] in known

    def save(self) -> dict[str, Any]:
        return {"count": self.count, "range": list(self.baseline[1:])}

    def equation(self, values: Array, data: Data) -> str:
        return with_x_named(super().equation(values, data), data.names[0])

    def details(self, values: Array, data: Data, stderr: Mapping[str, float]) -> Mapping[str, Any]:
        origin = {"origin": self.baseline.origin} if self.baseline.origin else {}
        return {"count": self.count, "formula": self.formula.text} | origin

    def warnings(self, values: Array, data: Data) -> list[str]:
        x = np.unique(data.x[0])
        unseen = [
            f"peak{number}"
            for number, peak in enumerate(self.peaks(values), 1)
            if not peak[HEIGHT] or np.count_nonzero(abs(x - peak[CENTRE]) <= peak[FWHM] / 2) < _FEWEST_POINTS
        ]
        message = (
            f"The points do not resolve {listing(unseen)}: fewer than {_FEWEST_POINTS} lie within the half "
            "maximum. Try fewer peaks or another baseline, or remove any spikes."
        )
        return [message] if unseen else []


curve_of = lru_cache(maxsize=512)(PeaksCurve)
"""One object for equal arguments, so that its programs are prepared once."""
