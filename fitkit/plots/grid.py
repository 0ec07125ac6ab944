"""A small plot for each of many fits."""

from collections.abc import Sequence
from math import ceil, sqrt
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fitkit.display.fits import FITTED, STATUS_WORDS
from fitkit.plots.curves import Profile, draw_curve, draw_data, has_profile, limit_y
from fitkit.plots.predictors import draw_agreement
from fitkit.plots.style import GREY, VERMILION, fitted_text, literal, tidy

if TYPE_CHECKING:
    from fitkit.engine.result import Fit

# Inches. The margins are fixed, since measuring every panel's labels would double the time.
_PANEL_WIDTH, _PANEL_HEIGHT = 2.0, 1.6
_LEFT, _BELOW, _ABOVE = 0.5, 0.3, 0.32
_EDGE = 0.3


def draw_grid(
    figure: Figure,
    fits: Sequence["Fit"],
    labels: Sequence[str],
    columns: int | None,
    bands: Sequence[str],
    log_x: bool | None,
    log_y: bool,
) -> None:
    columns = columns or (
        len(fits) if len(fits) <= 3 else 2 if len(fits) == 4 else max(3, ceil(sqrt(len(fits))))
    )
    rows = ceil(len(fits) / columns)
    zoom = 1.4 if columns <= 2 else 1.0
    across, down = _PANEL_WIDTH * zoom, _PANEL_HEIGHT * zoom
    width, height = columns * across + _EDGE + 0.15, rows * down + _EDGE
    figure.set_layout_engine(None)
    figure.set_size_inches(width, height)
    names = set()
    for index, (fit, label) in enumerate(zip(fits, labels)):
        row, column = divmod(index, columns)
        left, bottom = _EDGE + column * across + _LEFT, height - (row + 1) * down + _BELOW
        box = (left / width, bottom / height, (across - _LEFT) / width, (down - _BELOW - _ABOVE) / height)
        axes = tidy(figure.add_axes(box), 7)
        # A given y spares matplotlib from measuring the ticks to place the title.
        axes.set_title(text := fitted_text(label, int(22 * zoom), 1), y=1, pad=3, **literal(text, 8.5))
        axes.xaxis.set_label_coords(0.5, -0.2)
        axes.yaxis.set_label_coords(-0.2, 0.5)
        if fit.status in FITTED:
            names.add(_draw_panel(axes, fit, bands, log_x, log_y))
        else:
            axes.set(xticks=[], yticks=[])
            axes.text(0.5, 0.5, STATUS_WORDS[fit.status], ha="center", va="center", color=GREY, fontsize=9)
        if fit.status == "not_converged":
            axes.text(
                1, 1, "not converged", ha="right", va="top", color=VERMILION, size=7, transform=axes.transAxes
            )
    x_names, y_names = ({pair[side] for pair in names} for side in (0, 1))
    if len(x_names) == 1:
        figure.supxlabel(
            text := fitted_text(x_names.pop(), int(width * 11), 1), y=0.06 / height, **literal(text)
        )
    if len(y_names) == 1:
        figure.supylabel(
            text := fitted_text(y_names.pop(), int(height * 11), 1), x=0.08 / width, **literal(text)
        )


def _draw_panel(
    axes: Axes, fit: "Fit", bands: Sequence[str], log_x: bool | None, log_y: bool
) -> tuple[str, str]:
    axes.tick_params(length=2.5, pad=2)
    if has_profile(fit):
        profile = Profile(fit, log_x)
        draw_data(axes, profile, log_y, small=True)
        limit_y(axes, profile, draw_curve(axes, profile, bands, 0.95, small=True)[1])
        names = profile.scale.label, profile.y_name
    else:
        draw_agreement(axes, None, fit, small=True)
        axes.locator_params(axis="x", nbins=3)
        names = "predicted", "observed"
    if axes.get_yscale() == "linear":
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(axis="y", scilimits=(-3, 5))
    axes.minorticks_off()
    return names
