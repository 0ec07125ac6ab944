"""A given number of peaks on a baseline."""

import re
from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from fitkit.formula import Formula, with_x_named
from fitkit.plugin import Array, Data, FormulaCurve, Indices
from fitkit.plugin.report import listing
from fitkit_peaks.apex import Apex, apex_of_tailing
from fitkit_peaks.shapes import CENTRE, HEIGHT, SHAPES, Baseline, added, formula_of_baseline, sum_of_peaks

SIGNS = {None: (1, -1), "positive": (1,), "negative": (-1,), "any": (0,)}
"""The signs to try for the heights. 0 leaves each to itself."""
_FEWEST_POINTS = 2
"""Within a peak's half maximum. With fewer, it may be one wild point."""
_OTHER_SHAPE = 4.0
"""Prior odds of 7 to 1 for the Gaussian, lest noise pick the shape of a weak peak."""


class PeaksCurve(FormulaCurve):
    """The values are each peak's parameters in turn, then the baseline's."""

    smooth = is_ordered = True
    warning_if_largest = ""  # each shape has a largest count, so `warnings` tells

    def __init__(
        self,
        count: int,
        shape: str,
        baseline: Baseline,
        sign: str | None,
        is_shape_chosen: bool = False,
        is_largest: bool = False,
    ) -> None:
        self.count, self.shape, self.baseline, self.sign = count, shape, baseline, sign
        self.is_largest = is_largest
        self.size, self._sum = len(SHAPES[shape].parameters), sum_of_peaks(shape, count)
        whole, terms = self._sum.formula, baseline.terms
        names = (*whole.names, *terms)
        if terms or not count:
            self.background, whole = ("baseline",), added(whole, formula_of_baseline(baseline))
        super().__init__(Formula(whole.text, whole.root, ("x", *names)), ["x"], names)
        self.derived, self.landmarks = self._sum.derived, self._sum.formula.names[CENTRE :: self.size]
        limits = baseline.limits
        if sign in ("positive", "negative"):
            limits["height"] = (0.0, np.inf) if sign == "positive" else (-np.inf, 0.0)
        self.limits = [limits[name] for name in SHAPES[shape].parameters]
        """Of each peak's parameters."""
        self.bounds = dict(zip(names, self.limits * count))
        self.searched, self.candidate = count, {"count": count}
        if is_shape_chosen:
            self.candidate = {"count": count, "shape": shape}
            self.description_cost = 0.0 if shape == "gaussian" else _OTHER_SHAPE

    def peaks(self, values: Array) -> Array:
        """A view with a row for each peak."""
        return values[: self.count * self.size].reshape(self.count, self.size)

    def components(self, x: Array, values: Array) -> Mapping[str, Array]:
        known = self.variables(x, values)
        parts = dict(self._sum.parts) | dict.fromkeys(self.background, formula_of_baseline(self.baseline))
        return {name: np.full(x.shape[1], part.evaluate(known)) for name, part in parts.items()}

    def predict(self, x: Array, values: Array) -> Array:
        if np.isnan(values).any():  # a count that the search did not reach
            return np.full(x.shape[1], np.nan)
        return super().predict(x, values)

    def jacobian(self, x: Array, values: Array, wanted: Indices) -> Array:
        rows = np.empty((len(values), x.shape[1]))
        import_module("fitkit_peaks.jacobian").fill_jacobian(self.shape, self.peaks(values), x[0], rows)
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
        return {"count": self.count, "shape": self.shape, "range": list(self.baseline[1:])}

    def equation(self, values: Array, data: Data) -> str:
        return with_x_named(super().equation(values, data), data.names[0])

    def details(self, values: Array, data: Data, stderr: Mapping[str, float]) -> Mapping[str, Any]:
        origin = {"origin": self.baseline.origin} if self.baseline.origin else {}
        details = {"count": self.count, "shape": self.shape, "formula": self.formula.text} | origin
        if self.shape == "tailing":
            details["apexes"] = [apex._asdict() for apex in self._apexes(values)]
        return details

    def _apexes(self, values: Array) -> list[Apex]:
        rows = self.peaks(values).tolist()
        return [apex_of_tailing(*row) if self.shape == "tailing" else Apex(*row[:3]) for row in rows]

    def warnings(self, values: Array, data: Data) -> list[str]:
        x = np.unique(data.x[0])
        unseen = [
            f"peak{number}"
            for number, apex in enumerate(self._apexes(values), 1)
            if not apex.height or np.count_nonzero(abs(x - apex.position) <= apex.fwhm / 2) < _FEWEST_POINTS
        ]
        message = (
            f"The points do not resolve {listing(unseen)}: fewer than {_FEWEST_POINTS} lie within the half "
            "maximum. Try fewer peaks or another baseline, or remove any spikes."
        )
        largest = "The best fit has as many peaks as were tried. Check the baseline, or raise max_count."
        return [largest] * self.is_largest + [message] * bool(unseen)


curve_of = lru_cache(maxsize=1024)(PeaksCurve)
"""One object for equal arguments, so that its programs are prepared once."""
