"""Fits of several predictors: a surface for two, and observed against predicted for any number."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fitkit.engine.result import FitResult
from fitkit.plots.curves import Key
from fitkit.plots.panels import draw_residuals
from fitkit.plots.points import MOST_VECTOR, draw_points
from fitkit.plots.scale import Scale, mark_dates
from fitkit.plots.slices import downweighted, flagged, sigma_of
from fitkit.plots.style import BLUE, GREY, INK, VERMILION, WIDTH, fitted_text, literal, name_axes

_HEIGHTS = LinearSegmentedColormap.from_list("heights", ["#dcf0fb", "#56b4e9"])
_MOST_STEMS = 150
_MOST_IN_SPACE = 4_000


def draw_agreement(main: Axes, beneath: Axes | None, fit: FitResult, small: bool = False) -> Key:
    data, fitted = fit.estimate.data, fit.estimate.fitted
    fitted = np.where(np.abs(fitted) < 1e300, fitted, np.nan)
    handle = draw_points(main, fitted, data.y, sigma_of(fit), downweighted(fit), 0.65 if small else 1)
    ends = [data.y.min(), data.y.max()]
    line = main.plot(ends, ends, color=BLUE if fit.status == "converged" else VERMILION, zorder=3)[0]
    if not small:
        own = ", by each subject's own curve" * bool(data.subjects and fit.estimate.further_parameters)
        name_axes(main, y=f"observed {data.y_label}")
        name_axes(beneath or main, x=f"predicted {data.y_label}{own}")
    if beneath is not None:
        draw_residuals(beneath, fit, fitted)
    return [(handle, "data"), (line, flagged("perfect prediction", fit))]


def draw_surface(figure: Figure, fit: FitResult) -> tuple[Axes, Key]:
    """The surface is translucent, and each point is drawn before or behind it by the side it lies on."""
    estimate = fit.estimate
    estimate.require_unchanged()
    data, scales = estimate.data, [Scale(estimate.data, row) for row in (0, 1)]
    axes: Any = figure.add_subplot(projection="3d", computed_zorder=False)
    figure.set_size_inches(WIDTH, 5.2)
    count = 31 if estimate.curve.smooth else 61
    mesh = np.meshgrid(*(scale.spread(count) for scale in scales))
    with np.errstate(all="ignore"):
        heights = estimate.predict(np.stack([side.ravel() for side in mesh]))
        reach = np.ptp(data.y) or abs(data.y[0]) or 1.0
        is_near = (heights > data.y.min() - reach) & (heights < data.y.max() + reach)
    heights = np.where(is_near, heights, np.nan).reshape(count, count)
    if is_near.reshape(count, count)[:-1, :-1].any():
        places = [scale.place(side) for scale, side in zip(scales, mesh)]
        look = {"cmap": _HEIGHTS, "alpha": 0.7, "linewidth": 0, "gid": "surface"}
        axes.plot_surface(*places, heights, rcount=count, ccount=count, **look)
        step = (count - 1) // 10
        axes.plot_wireframe(
            *places, heights, rstride=step, cstride=step, color=BLUE, linewidth=0.4, alpha=0.7
        )
    key: Key = _draw_cloud(axes, fit, scales)
    key.append((Patch(color="#56b4e9", alpha=0.6), flagged("fit", fit)))
    names = [scales[0].label, scales[1].label, data.y_label]
    for axis, name in zip((axes.xaxis, axes.yaxis, axes.zaxis), names):
        text = fitted_text(name, 32)
        axis.set_label_text(text, **literal(text))
        axis.set_pane_color((0, 0, 0, 0.03))
        axis.get_major_locator().set_params(nbins=5)
    for axis, scale in zip((axes.xaxis, axes.yaxis), scales):
        if scale.time:
            mark_dates(axis, 4)
    axes.tick_params(labelsize=8, pad=1)
    axes.grid(False)
    axes.view_init(elev=22, azim=_facing(heights))
    axes.set_box_aspect((4, 4, 3), zoom=1.02)
    return axes, key


def _facing(heights: Any) -> float:
    """The view from the lowest corner, from which a slope shows its face and not its edge."""
    corners = np.nan_to_num([heights[0, -1], heights[0, 0], heights[-1, 0], heights[-1, -1]], nan=np.inf)
    return (-55.0, -125.0, 125.0, 55.0)[int(np.argmin(corners))]


def _draw_cloud(axes: Any, fit: FitResult, scales: list[Scale]) -> Key:
    data, fitted, residuals = fit.estimate.data, fit.estimate.fitted, fit.residuals
    chosen = np.arange(data.n)
    if data.n > _MOST_IN_SPACE:
        worst = np.argpartition(np.abs(residuals), -20)[-20:]
        chosen = np.union1d(
            np.random.default_rng(0).choice(data.n, _MOST_IN_SPACE - 20, replace=False), worst
        )
    size = float(np.interp(np.log10(len(chosen)), [1.5, 3.6], [4.2, 1.3]))
    for side, colour, order in ((residuals[chosen] >= 0, INK, 4), (~(residuals[chosen] >= 0), GREY, 0.5)):
        points = chosen[side]
        x, y = (scale.place(row[points]) for scale, row in zip(scales, data.x))
        look = {"color": colour, "zorder": order, "rasterized": len(chosen) > MOST_VECTOR}
        axes.plot(x, y, data.y[points], "o", markersize=size, markeredgewidth=0, gid="points", **look)
        if data.n <= _MOST_STEMS and fit.status == "converged":
            stems = np.column_stack([data.y[points], fitted[points], np.full(len(points), np.nan)]).ravel()
            axes.plot(np.repeat(x, 3), np.repeat(y, 3), stems, linewidth=0.6, **look)
    shown = "" if len(chosen) == data.n else f" ({len(chosen):,} of {data.n:,} shown in all)"
    marks = [
        Line2D([], [], marker="o", linestyle="none", markersize=4, color=colour) for colour in (INK, GREY)
    ]
    return [(marks[0], "data above"), (marks[1], f"data below{shown}")]
