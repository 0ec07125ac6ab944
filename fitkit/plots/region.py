"""Draw the joint confidence region of two parameters."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch

from fitkit.engine.result import FitResult
from fitkit.errors import FitError, listing
from fitkit.inference.region import confidence_region
from fitkit.plots.curves import Key
from fitkit.plots.style import BLUE, INK, name_axes


def draw_region(
    axes: Axes, fit: FitResult, parameters: Sequence[str] | None, level: float, room_for_key: bool
) -> Key:
    known = fit.estimate.curve.names
    names = known if parameters is None else [parameters] if isinstance(parameters, str) else list(parameters)
    if len(names) != 2 or names[0] == names[1]:
        raise FitError(f"A region needs two `parameters`. This fit has {listing(list(known))}.")
    if fit.status != "converged":
        raise FitError("A fit that did not converge has no confidence region.")
    region, shade = confidence_region(fit.uncertainty, (names[0], names[1]), level), to_rgba(BLUE, 0.2)
    mesh = region.first, region.second, region.rise
    filled = axes.contourf(*mesh, levels=[-1, 1], colors=[shade])
    axes.contour(*mesh, levels=[1], colors=[BLUE], linewidths=1.5).set_gid("region")
    quantities = {**fit.params, **fit.derived}
    best = [quantities[name] for name in names]
    (point,) = axes.plot(*best, "+", color=INK, markersize=9, gid="best-fit")
    inside = np.vstack([best, filled.get_paths()[0].vertices])
    margins = 0.08 * np.ptp(inside, axis=0)
    x_limits, y_limits = zip(
        inside.min(axis=0) - margins, inside.max(axis=0) + margins * (1, 1 + 2 * room_for_key)
    )
    axes.set(xlim=x_limits, ylim=y_limits)
    axes.locator_params(nbins=6)
    name_axes(axes, *names)
    label = f"{100 * level:g}% joint confidence region"
    label += (
        " (linear approximation)" * region.is_approximate + " (open where it has no outline)" * region.is_open
    )
    return [(point, "best fit"), (Patch(facecolor=shade, edgecolor=BLUE), label)]
