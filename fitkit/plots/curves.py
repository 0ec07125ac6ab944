"""A fit against one predictor: the data, the curve, its bands and its breakpoints."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from fitkit.arrays import COMPLEX_PART, Array, Mask
from fitkit.data.categories import with_labels
from fitkit.data.columns import Data
from fitkit.engine.result import Fit
from fitkit.errors import FitError, counted
from fitkit.inference.options import BandKind
from fitkit.plots.points import HOLLOW, MOST_BARS, MOST_SINGLY, MOST_VECTOR, arrow, draw_points
from fitkit.plots.scale import Scale
from fitkit.plots.style import BLUE, GREY, INK, VERMILION, line_style, name_axes, tidy

Key = list[tuple[Artist, str]]

MOST_LEVELS = 14
"""More curves than this cannot be told apart."""
_FLATTENED, _MOST_RESPONSES = 0.1, 8
_MOST_NAMED_PARTS = 6  # one colour each
_MOST_RULED = 20
"""More breakpoints are marked along the axis, as lines would hide the data."""
_BAND_POINTS = 160
_JUMP = 30  # times the steps on either side


class Slice:
    """A fit along one predictor. Any others are held at their means, and the points moved to match.

    Further categories are not averaged: `by_level` gives a slice for each combination of their levels.
    """

    def __init__(self, fit: Fit, log_x: bool | None = None) -> None:
        self.fit, self.estimate = fit, fit.estimate
        data, curve = self.estimate.data, self.estimate.curve
        self.estimate.require_unchanged()
        numeric = data.numeric_rows
        self.row, self._is_on_data = curve.along if curve.along in numeric else next(iter(numeric), 0), False
        self._categories = [row for row in range(len(data.x)) if row not in (*numeric, self.row)]
        self.label, self.colour, self.dashes = "", "", "-"
        self.points: Mask | slice = slice(None)
        self.scale = Scale(data, self.row, log_x, curve.log_x)
        self.x, self.y, self.y_name = data.x[self.row], data.y, data.y_label
        self._means = data.x.mean(axis=1, keepdims=True)
        self.breakpoints = np.array(fit.details.get("breakpoints", ()), dtype=np.float64)
        if len(numeric) > 1:
            rows = self.predictors(self.x)
            rows[self._categories] = data.x[self._categories]
            self.y = self.estimate.predict(rows) + data.y - self.estimate.fitted
            self.y_name += ", other predictors at their means"

    def by_level(self) -> list["Slice"]:
        """Each draws in its own colour, and has all the data's `x` and `y`, of which `points` are its own."""
        data, rows, views = self.estimate.data, self._categories, []
        if not rows:
            return [self]
        levels = [(data.levels or {})[data.names[row]] for row in rows]
        for index, combination in enumerate(_combinations(data)):
            view, look = copy(self), line_style(index)
            view._means = self._means.copy()
            view._means[rows, 0] = combination
            view.points = (data.x[rows] == combination[:, None]).all(axis=0)
            names = [f"{data.names[row]} = {own[int(at)]}" for row, own, at in zip(rows, levels, combination)]
            names = [name.removeprefix(f"{COMPLEX_PART} = ") for name in names]
            if data.y_form:
                names[-1] = names[-1].removeprefix(f"{data.names[-1]} = ")
            view.label, view.colour, view.dashes = ", ".join(names), look["color"], look["linestyle"]
            views += [view] * bool(view.points[self.points].any())
        return views

    def by_response(self) -> list["Slice"]:
        """One for each response, if one y axis would flatten some of them; else just this."""
        data, views = self.estimate.data, []
        for level in np.unique(data.x[-1]).astype(np.int64).tolist() if data.y_form else ():
            view = copy(self)
            view.points, view.y_name = data.x[-1] == level, (data.levels or {})[data.names[-1]][level]
            views.append(view)
        is_flattened = any(np.ptp(self.y[view.points]) < _FLATTENED * np.ptp(self.y) for view in views)
        return views if is_flattened and len(views) <= _MOST_RESPONSES else [self]

    def predictors(self, x: Array) -> Array:
        rows = np.repeat(self._means, len(x), axis=1)
        rows[self.row] = np.rint(x) if self.scale.levels else x
        return rows

    def at(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            y = self.estimate.predict(self.predictors(x))
        return np.where(np.isfinite(y), y, np.nan)

    def trace(self, count: int = 600) -> tuple[Array, Array]:
        """The curve, with NaN at its jumps and poles."""
        if self.scale.levels:  # a short line across each level
            x = np.add.outer(np.arange(len(self.scale.levels)), [-0.3, 0.3, 0.3]).ravel()
            return x, self.at(x) + np.resize([0, 0, np.nan], len(x))
        try:
            return self._trace_anywhere(count)
        except FitError:
            self._is_on_data = True
            return self._on_data(self.x), self._on_data(self.estimate.fitted)

    def _on_data(self, column: Array) -> Array:
        """In order of x; or, for stacked responses, as the rows go, with a gap where x turns back."""
        order = np.argsort(self.x, kind="stable")
        if not np.diff(self.estimate.fitted[order])[np.diff(self.x[order]) == 0].any():
            return column[order]
        steps = np.diff(self.x)
        return np.insert(column, np.flatnonzero(steps * np.median(steps) < 0) + 1, np.nan)

    def _trace_anywhere(self, count: int) -> tuple[Array, Array]:
        """The data's own x catch narrow features."""
        scale = self.scale
        own = self.x[:: max(1, len(self.x) // (5 * count))]
        corners = [self.breakpoints, np.nextafter(self.breakpoints, np.inf)]
        x = np.unique(np.concatenate([scale.spread(count), own, *corners]))
        x = x[(x >= scale.low) & (x <= scale.high)]
        y = self.at(x)
        for _ in range(6):
            # Halving leaves a jump as large as it was, and shrinks every other step.
            steps = np.abs(np.diff(y))
            steep = np.flatnonzero(steps > _extent(y) / 100)
            if not 0 < len(steep) < 10 * count:
                break
            middles = (x[steep] + x[steep + 1]) / 2
            x, y = np.insert(x, steep + 1, middles), np.insert(y, steep + 1, self.at(middles))
        x, first = np.unique(x, return_index=True)
        y = y[first]
        steps = np.pad(np.diff(y), 1)
        here, before, after = steps[1:-1], steps[:-2], steps[2:]
        is_jump = np.abs(here) > np.maximum(
            _JUMP * np.maximum(np.abs(before), np.abs(after)), _extent(y) / 200
        )
        is_pole = (
            (np.abs(here) > _extent(y) / 2)
            & (np.sign(before) == np.sign(after))
            & (np.sign(here) == -np.sign(after))
        )
        gaps = np.flatnonzero(is_jump | is_pole)
        return np.insert(x, gaps + 1, x[gaps]), np.insert(y, gaps + 1, np.nan)

    def band(self, x: Array, y: Array, level: float, kind: BandKind) -> tuple[Array, Array] | None:
        """A band around a trace, found at fewer points: most where the curve moves most."""
        if self.scale.levels:
            limits = self.limits(x, level, kind)
            return limits and (limits[0] + 0 * y, limits[1] + 0 * y)
        if self._is_on_data:
            limits = self.limits(self.x, level, kind)
            return limits and (self._on_data(limits[0]), self._on_data(limits[1]))
        known = np.flatnonzero(np.isfinite(y))
        if not len(known):
            return None
        along = np.log(x[known]) if self.scale.log else x[known]
        reach = np.ptp(self.y)
        in_view = np.clip(y[known], self.y.min() - reach, self.y.max() + reach)
        moves = np.hypot(np.diff(along) / (np.ptp(along) or 1), np.diff(in_view) / (np.ptp(in_view) or 1))
        travelled = np.concatenate([[0], np.cumsum(moves)])
        evenly = [
            np.searchsorted(by, np.linspace(by[0], by[-1], _BAND_POINTS // 2)) for by in (travelled, along)
        ]
        beside = np.searchsorted(x[known], self.breakpoints)
        chosen = known[np.unique(np.clip(np.concatenate([*evenly, beside, beside + 1]), 0, len(known) - 1))]
        limits = self.limits(x[chosen], level, kind)
        if limits is None:
            return None
        low, high = (y + np.interp(x, x[chosen], limit - y[chosen]) for limit in limits)
        return low, high

    def limits(self, x: Array, level: float, kind: BandKind) -> tuple[Array, Array] | None:
        """None for a fit that has no band."""
        try:
            low, high = self.fit.band(with_labels(self.estimate.data, self.predictors(x)), level, kind)
        except FitError:
            return None
        return (low, high) if np.isfinite(high - low).any() else None


def has_slice(fit: Fit) -> bool:
    """Whether one predictor stands out to be drawn along."""
    data = fit.estimate.data
    stands_out = len(data.numeric_rows) == 1 or "breakpoints" in fit.details
    return len(data.x) == 1 or (stands_out and (not data.levels or len(_combinations(data)) <= MOST_LEVELS))


def _combinations(data: Data) -> Array:
    """A row of positions for each combination of levels that the data have."""
    return np.unique(np.delete(data.x, data.numeric_rows, axis=0).T, axis=0)


def flagged(label: str, fit: Fit) -> str:
    return label if fit.status == "converged" else f"{label} (not converged)"


def _extent(y: Array) -> float:
    known = y[np.isfinite(y)]
    return float(np.ptp(known)) if len(known) else 0.0


def downweighted(fit: Fit) -> Mask | None:
    if "downweighted" not in fit.details:
        return None
    return np.isin(fit.estimate.data.row_numbers, fit.details["downweighted"])


def sigma_of(fit: Fit) -> Array | None:
    data = fit.estimate.data
    return 1 / data.root_weights if data.has_sigma and data.root_weights is not None else None


def _draw_by_level(
    axes: Axes,
    view: Slice | None,
    x: Array,
    y: Array,
    sigma: Array | None,
    hollow: Mask | None,
    size: float,
    extras: dict[str, Array] | None = None,
) -> Artist:
    """A cloud too dense for single points stays grey."""
    views = view.by_level() if view else []
    is_whole = view is None or isinstance(view.points, slice)
    if is_whole and (len(x) > MOST_SINGLY or len(views) <= 1):
        return draw_points(axes, x, y, sigma, hollow, size, INK, extras)
    for one in views:
        bars = None if sigma is None else sigma[one.points]
        hollows = None if hollow is None else hollow[one.points]
        own = {role: column[one.points] for role, column in (extras or {}).items()}
        draw_points(axes, x[one.points], y[one.points], bars, hollows, size, one.colour, own)
    return Line2D([], [], marker="o", linestyle="none", markersize=4, color=INK)


def draw_data(axes: Axes, view: Slice, log_y: bool = False, small: bool = False) -> Key:
    """Set up the axes for the points, and draw them. No curve then changes the limits much."""
    y, sigma, hollow = view.y, sigma_of(view.fit), downweighted(view.fit)
    if log_y and not (y > 0).any():
        raise FitError(f"{view.y_name!r} has no positive value, so it cannot be drawn on a log axis.")
    view.scale.apply(axes, ticks=4 if small else 7)
    if log_y:
        axes.set_yscale("log")
    extras = dict(view.estimate.data.extras or {})
    if "sigma_x" in extras:
        extras["bars_x"] = np.column_stack(
            [view.scale.place(view.x + side * extras["sigma_x"]) for side in (-1, 1)]
        )
    handle = _draw_by_level(
        axes, view, view.scale.place(view.x), y, sigma, hollow, 0.65 if small else 1, extras
    )
    label = "data ± σ" if sigma is not None and len(y) <= MOST_BARS else "data"
    if log_y and (hidden := int((y <= 0).sum())):
        label += f" ({counted(hidden, 'point')} ≤ 0 not shown)"
    key: Key = [(handle, label)]
    if len(sides := np.trim_zeros(np.unique(extras.get("censored", 0)))):
        key.append((Line2D([], [], linestyle="none", color=INK, **arrow(sides[0], 3.5)), "censored"))
    if hollow is not None and hollow.any():
        key.append((Line2D([], [], marker="o", linestyle="none", markersize=4, **HOLLOW), "down-weighted"))
    return key


def draw_line(axes: Axes, view: Slice, x: Array, y: Array, **look: Any) -> Line2D:
    look = {"linewidth": 1.7, "zorder": 3, "gid": "curve", **look}
    if len(view.x) > MOST_VECTOR:  # A white edge lifts the line off a dark cloud.
        look["path_effects"] = [withStroke(linewidth=look["linewidth"] + 1.2, foreground="white")]
    if (zero := view.scale.zero) is not None:
        axes.plot(_around(view.scale, zero), view.at(np.zeros(2)), **look)[0].set_gid("curve-at-zero")
    return axes.plot(view.scale.place(x), y, **look)[0]


def _around(scale: Scale, zero: float) -> Array:
    return np.asarray(zero * (scale.low / zero) ** np.array([-0.2, 0.2]))


def draw_curve(
    axes: Axes, view: Slice, bands: Sequence[BandKind], level: float, small: bool = False
) -> tuple[Key, list[Array]]:
    """Returns the legend's entries, and the heights that were drawn."""
    drawn = [_draw_one_curve(axes, one, bands, level, small) for one in view.by_level()]
    key = [own[0] for own, _ in drawn] + drawn[0][0][1:]
    if marks := mark_breakpoints(axes, view):
        key.append((marks[0], "breakpoint" + "s" * (len(view.breakpoints) > 1)))
    return key, [height for _, heights in drawn for height in heights]


def _draw_one_curve(
    axes: Axes, view: Slice, bands: Sequence[BandKind], level: float, small: bool
) -> tuple[Key, list[Array]]:
    fit, scale, colour = view.fit, view.scale, view.colour or BLUE
    x, y = view.trace(150 if small else 600)
    is_sound = fit.status == "converged"
    look = (
        {"color": colour, "linestyle": view.dashes}
        if is_sound
        else {"color": view.colour or VERMILION, "linestyle": "--"}
    )
    line = draw_line(axes, view, x, y, linewidth=1.3 if small else 1.7, **look)
    key: Key = [(line, flagged(view.label or "fit", fit))]
    heights = [y]
    for kind in bands if is_sound else ():
        if (band := view.band(x, y, level, kind)) is None:
            continue
        alpha = (0.25 if kind == "confidence" else 0.1) * (0.6 if view.label else 1)
        shade = partial(axes.fill_between, color=colour, alpha=alpha, linewidth=0, zorder=1)
        key.append((shade(scale.place(x), *band, gid=kind), f"{100 * level:g}% {kind} band"))
        heights += band
        if scale.zero is not None and (limits := view.limits(np.zeros(2), level, kind)):
            shade(_around(scale, scale.zero), *limits)
    return key, heights


def draw_components(axes: Axes, view: Slice) -> tuple[Key, list[Array]]:
    """Each part of a sum, standing on the background if the curve has one."""
    estimate = view.estimate
    curve, heights = estimate.curve, []
    key: Key = []
    with np.errstate(all="ignore"):
        if len(curve.components(estimate.data.x[:, :1], estimate.values)) < 2 or estimate.data.levels:
            return [], []
        x = view.trace()[0]
        parts = curve.components(view.predictors(x), estimate.values)
        ground = sum((parts[name] for name in curve.background), np.zeros(len(x)))
        lines = {" + ".join(curve.background): ground} if curve.background else {}
        lines |= {name: part + ground for name, part in parts.items() if name not in curve.background}
        for index, (name, line) in enumerate(lines.items(), not curve.background):
            heights.append(estimate.objective.link.mean(line))
            look: dict[str, Any] = (
                line_style(index) if index and len(lines) <= _MOST_NAMED_PARTS else {"color": VERMILION}
            )
            look = look if index else {"color": INK, "linestyle": "--", "zorder": 2.9}
            look = {"linewidth": 1, "zorder": 2.8, "gid": "part", **look}
            drawn = axes.plot(view.scale.place(x), heights[-1], **look)
            key.append((drawn[0], name))
    if len(key) > _MOST_NAMED_PARTS:
        key = [*key[: bool(curve.background)], (key[-1][0], "parts")]
    return key, heights


def mark_breakpoints(axes: Axes, view: Slice) -> list[Line2D]:
    look: Any = {"color": VERMILION, "linestyle": ":", "linewidth": 1.1, "zorder": 2.5, "gid": "breakpoint"}
    places = view.scale.place(view.breakpoints)
    if len(places) <= _MOST_RULED:
        return [axes.axvline(place, **look) for place in places]
    look |= {
        "linestyle": "none",
        "marker": "|",
        "markeredgewidth": 0.5,
        "transform": axes.get_xaxis_transform(),
    }
    return axes.plot(places, np.full(len(places), 0.015), **look)


def limit_y(axes: Axes, view: Slice, heights: Sequence[Array]) -> None:
    """All the data, and as much of the curves and bands as does not flatten them."""
    is_log = axes.get_yscale() == "log"

    def ends(arrays: Sequence[Array]) -> tuple[float, float]:
        with np.errstate(all="ignore"):
            placed = [np.log10(array) if is_log else array for array in arrays]
        lows = [array.min(where=np.isfinite(array), initial=np.inf) for array in placed]
        highs = [array.max(where=np.isfinite(array), initial=-np.inf) for array in placed]
        return float(min(lows)), float(max(highs))

    y, sigma = view.y[view.points], sigma_of(view.fit)
    sigma = None if sigma is None else sigma[view.points]
    low, high = ends([y])
    extent = (high - low) or abs(high) / 10 or 1.0
    bars = [] if sigma is None or len(y) > MOST_BARS else [y - sigma, y + sigma]
    for drawn, reach in ((bars, 0.1 if is_log else 2.0), (heights, 0.3)):
        lowest, highest = ends([y[:1], *drawn])
        low = min(low, max(lowest, low - reach * extent))
        high = max(high, min(highest, high + reach * extent))
    margin = 0.05 * (high - low if high - low > 1e-12 * abs(high) else extent)
    limits = np.array([low - margin, high + margin])
    axes.set_ylim(*(10**limits if is_log else limits))


def draw_residuals(axes: Axes, fit: Fit, x: Array, view: Slice | None = None) -> None:
    """In standard deviations where the fit weighs its points, since that is what should look even."""
    estimate = fit.estimate
    data, objective = estimate.data, estimate.objective
    with np.errstate(all="ignore"):
        residuals, label = data.y - estimate.fitted, "residual"
        if data.root_weights is not None or not objective.noise.is_additive:
            residuals = residuals * objective.root_information(data, estimate.fitted)
            residuals = (
                estimate.standardized.copy()
                if objective.measurement and not objective.measurement.imputes
                else residuals
            )
            label = "residual / σ" if estimate.scale_is_known else "weighted\nresidual"
        residuals[~(np.abs(residuals) < 1e300)] = np.nan
    axes.axhline(0, color=BLUE if fit.status == "converged" else GREY, linewidth=1, zorder=3)
    _draw_by_level(axes, view, x, residuals, None, downweighted(fit), 0.85, dict(data.extras or {}))
    reach = 1.2 * float(np.abs(residuals).max(where=np.isfinite(residuals), initial=0)) or 1.0
    axes.set_ylim(-reach, reach)
    axes.locator_params(axis="y", nbins=4)
    axes.ticklabel_format(axis="y", scilimits=(-4, 5))
    axes.set_ylabel(label, fontsize=10)


def panels(figure: Figure, residuals: bool) -> tuple[Axes, Axes | None]:
    """The main axes, and those beneath them."""
    if not residuals:
        return tidy(figure.add_subplot()), None
    main, beneath = figure.subplots(2, sharex=True, height_ratios=[3.2, 1])
    figure.align_ylabels()
    return tidy(main), tidy(beneath)


def draw_slice(
    main: Axes, beneath: Axes | None, view: Slice, bands: Sequence[BandKind], level: float, log_y: bool
) -> Key:
    key = draw_data(main, view, log_y)
    curve_key, heights = draw_curve(main, view, bands, level)
    parts_key, parts = draw_components(main, view)
    limit_y(main, view, [*heights, *parts])
    name_axes(main, y=view.y_name)
    name_axes(beneath or main, x=view.scale.label)
    if beneath is not None:
        view.scale.apply(beneath)
        draw_residuals(beneath, view.fit, view.scale.place(view.x), view)
        mark_breakpoints(beneath, view)
    return key + curve_key + parts_key


def draw_responses(
    figure: Figure, whole: Slice, residuals: bool, bands: Sequence[BandKind], level: float, log_y: bool
) -> tuple[Axes, Key]:
    """A panel for each response, above the residuals of all. Returns the top one."""
    views = whole.by_response()
    heights = [1.6] * len(views) + [1.0] * residuals
    figure.set_figheight(max(figure.get_figheight(), sum(heights) + 1))
    every = [tidy(axes) for axes in figure.subplots(len(heights), sharex=True, height_ratios=heights)]
    figure.align_ylabels()
    key: dict[str, Artist] = {}
    for axes, view in zip(every, views):
        key |= {label: handle for handle, label in draw_slice(axes, None, view, bands, level, log_y)}
        axes.set_xlabel("")
    if residuals:
        whole.scale.apply(every[-1])
        draw_residuals(every[-1], whole.fit, whole.scale.place(whole.x), whole)
    name_axes(every[-1], x=whole.scale.label)
    return every[0], [(key[label], label) for label in sorted(key, key=lambda text: text.endswith(" band"))]
