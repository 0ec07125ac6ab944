"""Data with a known answer, for a model of which nothing is known in advance."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.data.arrays import from_arrays
from fitkit.data.columns import Data
from fitkit.engine import Fit, fit_data, resolve_model
from fitkit.engine.posing import pose
from fitkit.engine.resolving import ModelLike
from fitkit.errors import FitError, listing
from fitkit.options import OptionError
from fitkit.plugin import Curve, Model
from fitkit.registry import registry
from fitkit.testing.checks import describe, require

_POINTS = 60
_NOISE = 0.01
_SHAPES: tuple[Callable[[Array], Array], ...] = (
    lambda t: 1 + 4 * np.exp(-4 * t),
    lambda t: 1 + 5 * t / (0.2 + t),
    lambda t: 1 + 4 / (1 + np.exp(-12 * (t - 0.45))),
    lambda t: 0.3 + 4 * np.exp(-((t - 0.45) ** 2) / 0.03),
    lambda t: 3 + 2 * np.sin(17 * t + 1) * np.exp(-t),
    lambda t: 1 + 5 * np.abs(t - 0.4),
    lambda t: 0.5 + 3 * np.exp(-25 * t) + 2 * np.exp(-3 * t),
    lambda t: 1 + 4 * np.exp(-((t - 0.25) ** 2) / 0.01) + 3 * np.exp(-((t - 0.7) ** 2) / 0.02),
    lambda t: 1 + 3 * t,
)
_ADVICE = "If the model needs particular x or parameters, give them as x and truth in its `example`."


class Truth(NamedTuple):
    curve: Curve
    values: Array
    data: Data
    """Points exactly on the curve."""


class Specimen:
    """A model, and a curve of its own to recover.

    Unless the curve is given, the model is fitted to common shapes, and its soundest fit is the truth.
    """

    def __init__(self, model: ModelLike, given: Mapping[str, Any]) -> None:
        self._model = model
        self._given = {**_example_of(model), **given}
        self._x, self._parameters = self._given.pop("x", None), self._given.pop("truth", None)

    def model(self, **options: Any) -> Model:
        """A new instance, with nothing cached."""
        try:
            model = resolve_model(self._model, self._given | options)
        except OptionError as error:
            if "is required" in str(error):
                raise AssertionError(f"{error} Give it in the model's `example`, or with --set.") from None
            raise
        return resolve_model(model, {"label": model.options.label})

    @property
    def truth(self) -> Truth:
        if isinstance(self._truth, Exception):
            raise self._truth
        curve, values, data = self._truth
        return Truth(curve, values.copy(), data.take(np.arange(data.n)))

    @property
    def noisy(self) -> Data:
        data = self.truth.data
        noise = np.random.default_rng(1).normal(size=data.n)
        return data.with_y(data.y + _NOISE * (np.ptp(data.y) or 1.0) * noise)

    def poses(self, kind: str) -> bool:
        """Whether the model makes problems of this kind. One that is broken makes none."""
        for data in self._probes()[:: len(_SHAPES)]:
            with suppress(Exception):
                return pose(self.model(), data, 0)[-1].kind == kind
        return False

    @cached_property
    def _truth(self) -> Truth | Exception:
        try:
            curve, values, data = self._declared() if self._parameters is not None else self._discovered()
            y = self.model().objective_for(data).link.mean(curve.predict(data.x.copy(), values.copy()))
            require(np.isfinite(y).all(), f"The curve is not finite at every point. {_ADVICE}")
            return Truth(curve, values, data.with_y(y))
        except Exception as error:
            return error

    def _probes(self) -> list[Data]:
        """Every shape, on unevenly spaced and unsorted x; then the same on more predictors."""
        random = np.random.default_rng(0)
        spread = np.linspace(0.3, 10, _POINTS) + random.uniform(-0.05, 0.05, _POINTS)
        columns = np.column_stack([random.permutation(spread) for _ in range(3)])
        probes = []
        for x in (columns[:, 0], columns[:, :2], columns) if self._x is None else (self._x,):
            count = len(next(iter(x.values())) if isinstance(x, Mapping) else x)
            data = from_arrays(x, np.zeros(count))
            shares = (data.x - data.x.min(axis=1)[:, None]) / np.ptp(data.x, axis=1)[:, None]
            for shape in _SHAPES:
                y = shape(shares[0]) * (1 + shares[1:].sum(axis=0))
                probes.append(data.with_y(y + random.normal(0, _NOISE, count)))
        return probes

    def _declared(self) -> Truth:
        model, data = self.model(), self._probes()[0]
        curves = model.candidates(data)
        curve = next((curve for curve in curves if set(curve.names) == set(self._parameters)), None)
        if curve is None:
            raise AssertionError(f"truth must give exactly these parameters: {listing(curves[0].names)}.")
        parameters = np.array([self._parameters[name] for name in curve.names], dtype=np.float64)
        return Truth(curve, curve.values_for(parameters), data)

    def _discovered(self) -> Truth:
        self.model()
        fits: list[tuple[Fit, Data]] = []
        errors: list[Exception] = []
        for data in self._probes():
            if fits and len(data.names) > len(fits[0][1].names):
                break
            try:
                fits.append((fit_data(self.model(), data.take(np.arange(data.n))), data))
            except Exception as error:
                errors.append(error)
        crashes = [error for error in errors if not isinstance(error, FitError)]
        if crashes:
            raise AssertionError(f"{describe(crashes[0])}. For data that do not suit it, raise FitError.")
        if not fits:
            raise AssertionError(f"No trial data could be fitted: {errors[0]} {_ADVICE}")
        fit, data = min(fits, key=lambda pair: _unsoundness(pair[0]))
        return Truth(fit.estimate.curve, fit.estimate.values, data)


def _example_of(model: ModelLike) -> Mapping[str, Any]:
    """What the class declares; its options only where the caller gave no model with options of its own."""
    if isinstance(model, str) and model.rpartition(":")[2].isidentifier():
        model = registry().find("model", model)
    if isinstance(model, type) and issubclass(model, Model):
        return model.example
    example = resolve_model(model).example
    return example if example.keys() <= {"x", "truth"} else {}


def _unsoundness(fit: Fit) -> tuple[bool, bool, bool, float]:
    """Sound fits first, and of those the closest."""
    verdict = fit.estimate.verdict
    is_loose = verdict.null is not None or bool(verdict.on_bound) or verdict.inflation > 1e4
    misfit = 1 - fit.r_squared
    return is_loose, not verdict.converged, bool(fit.warnings), misfit if misfit == misfit else np.inf
