"""Draw data points, a dozen or millions."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.path import Path

from fitkit.arrays import Array, Mask
from fitkit.plots.style import GREY, INK

Replicates = Literal["points", "sd", "sem"]

MOST_BARS = 500
MOST_VECTOR = 2_000
MOST_SINGLY = 20_000
HOLLOW: dict[str, Any] = {"color": INK, "markerfacecolor": "white", "markeredgewidth": 0.8}
_CELLS_PER_INCH = 75
_SHADES = ("#b4b4b4", "#969696", "#787878", "#5a5a5a")


def draw_points(
    axes: Axes,
    x: Array,
    y: Array,
    sigma: Array | None = None,
    hollow: Mask | None = None,
    size: float = 1,
    colour: str = INK,
    extras: Mapping[str, Array] | None = None,
    marker: str = "o",
) -> Artist:
    """Returns the points' entry for a legend. The axes' scales and x limits must be set already."""
    count = len(x)
    diameter = size * float(np.interp(np.log10(max(count, 1)), [1.3, 2, 3, 4], [4.5, 3.4, 2.2, 1.4]))
    look: dict[str, Any] = {"marker": marker, "linestyle": "none", "markeredgewidth": 0, "zorder": 2}
    key = Line2D([], [], color=colour if count <= MOST_SINGLY else GREY, markersize=max(diameter, 3), **look)
    if count > MOST_SINGLY:
        _draw_density(axes, x, y, look)
        return key
    if sigma is not None and count <= MOST_BARS:
        # One line with gaps is much quicker than errorbar's line for each point.
        ends = np.column_stack([y - sigma, y + sigma, np.full(count, np.nan)]).ravel()
        shade = GREY if colour == INK else colour
        axes.plot(np.repeat(x, 3), ends, color=shade, linewidth=0.8 * size, zorder=1.9, gid="error-bars")
    if extras and "bars_x" in extras and count <= MOST_BARS:
        ends = np.column_stack([extras["bars_x"], np.full(count, np.nan)]).ravel()
        axes.plot(ends, np.repeat(y, 3), color=GREY, linewidth=0.8 * size, zorder=1.9, gid="error-bars-x")
    look |= {"markersize": diameter, "rasterized": count > MOST_VECTOR}
    solid = np.ones(count, dtype=bool) if hollow is None else ~hollow
    sides = extras["censored"] if extras and "censored" in extras else np.zeros(count)
    for side in np.unique(sides[sides != 0]):
        at = sides == side
        axes.plot(x[at], y[at], color=colour, gid="censored", **look | arrow(side, diameter))
    alpha = float(np.interp(np.log10(max(count, 1)), [1.5, 3.5], [0.9, 0.35]))
    measured = solid & (sides == 0)
    axes.plot(x[measured], y[measured], color=colour, alpha=alpha, gid="points", **look)
    if not solid.all():
        axes.plot(x[~solid], y[~solid], gid="downweighted", **look | HOLLOW)
    return key


def averaged(x: Array, y: Array, bars: Replicates) -> tuple[Array, Array, Array]:
    """Each distinct x, the mean of its y, and the length of its error bar: NaN for a single point."""
    places, which, counts = np.unique(x, return_inverse=True, return_counts=True)
    means = np.bincount(which, y) / counts
    with np.errstate(all="ignore"):
        variances = np.bincount(which, (y - means[which]) ** 2) / np.where(counts > 1, counts - 1, np.nan)
    return places, means, np.sqrt(variances / counts if bars == "sem" else variances)


def arrow(side: float, diameter: float) -> dict[str, Any]:
    """A marker that begins at a limit, and points to where the value lies."""
    corners = [(-0.3, 0), (0.3, 0), (0, 0), (0, 1), (-0.25, 0.6), (0, 1), (0.25, 0.6)]
    shape = Path(
        np.array(corners) * (1, side),
        [Path.MOVETO, Path.LINETO, Path.MOVETO, Path.LINETO, Path.MOVETO, Path.LINETO, Path.LINETO],
    )
    return {"marker": shape, "markersize": 4.5 * diameter, "markeredgewidth": 0.9, "markerfacecolor": "none"}


def _draw_density(axes: Axes, x: Array, y: Array, look: dict[str, Any]) -> None:
    """One real point for each occupied spot, darker where there are more. So no outlier is lost."""
    with np.errstate(all="ignore"):
        u = np.log(x) if axes.get_xscale() == "log" else x
        v = np.log(y) if axes.get_yscale() == "log" else y
    if not (drawable := np.isfinite(u) & np.isfinite(v)).all():
        x, y, u, v = x[drawable], y[drawable], u[drawable], v[drawable]
        if not len(x):
            return
    across, up = (max(40, int(pixels / axes.figure.dpi * _CELLS_PER_INCH)) for pixels in axes.bbox.size)
    cell = _bin(u, across) * up + _bin(v, up)
    counts = np.bincount(cell)
    example = np.empty(len(counts), dtype=np.intp)
    example[cell] = np.arange(len(cell))
    example, counts = example[counts > 0], counts[counts > 0]
    shades = np.minimum(np.sqrt(counts / np.quantile(counts, 0.98)) * len(_SHADES), len(_SHADES) - 1).astype(
        int
    )
    for level, colour in enumerate(_SHADES):
        chosen = example[shades == level]
        axes.plot(x[chosen], y[chosen], color=colour, markersize=1.9, rasterized=True, gid="points", **look)


def _bin(values: Array, count: int) -> Any:
    low, high = values.min(), values.max()
    return ((values - low) * ((count - 0.001) / (high - low) if high > low else 0)).astype(np.intp)
