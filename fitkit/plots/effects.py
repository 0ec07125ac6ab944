"""Each subject's value of the parameters that vary, and how the effects go together."""

from itertools import combinations
from math import ceil, inf
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from fitkit.arrays import Array, Indices
from fitkit.core.distributions import critical_value
from fitkit.engine.result import FitResult
from fitkit.plots.curves import Key
from fitkit.plots.points import draw_points
from fitkit.plots.style import BLUE, COLOURS, GREY, INK, WIDTH, add_key, fitted_text, literal, name_axes, tidy
from fitkit.subjects.effects import parameters_of
from fitkit.subjects.estimate import MixedEstimate

_MOST_NAMED = 30
_MOST_PAIRS = 6
_COLUMNS = 3


class _Level(NamedTuple):
    """One parameter that an effect moves, and the subjects whose curves have it."""

    name: str
    population: float
    subjects: Indices


def draw_effects(figure: Figure, fit: FitResult, level: float, title: str | None, legend: bool) -> None:
    estimate, details = fit.estimate, fit.details
    assert isinstance(estimate, MixedEstimate)
    names, labels = estimate.effects.names, next(iter(fit.subjects.values()))
    effects = dict(zip(names, estimate.mixed.curves.basis @ estimate.modes.T))
    varying = [name for name in names if details["random_sd"][name]]
    pairs = list(combinations(varying, 2)) if details["correlated"] else []
    pairs = sorted(pairs, key=lambda pair: -abs(details["random_correlation"][pair[0]][pair[1]]))[
        :_MOST_PAIRS
    ]
    columns = (len(names) if len(names) <= _COLUMNS + 1 else _COLUMNS) + (len(names) == 2 and len(pairs))
    tall = max(2.6, 0.135 * len(labels) + 0.9) if len(labels) <= _MOST_NAMED else 3.0
    rows = ceil(len(names) / columns)
    below = 0 if len(names) == 2 else ceil(len(pairs) / columns)
    figure.set_size_inches(max(WIDTH, 2.7 * columns), rows * tall + 2.5 * below + 0.5 + 0.3 * bool(title))
    grid = figure.add_gridspec(rows + below, columns, height_ratios=[tall] * rows + [2.5] * below)
    key: Key = []
    for at, name in enumerate(names):
        axes = tidy(figure.add_subplot(grid[at]), 8)
        key += _draw_ordered(axes, fit, name, effects[name], _levels(estimate, name), level)
    for at, pair in enumerate(pairs, rows * columns if below else len(names)):
        _draw_pair(tidy(figure.add_subplot(grid[at]), 8), fit, pair, effects)
    if title:
        text = fitted_text(title, 80, 1)
        figure.suptitle(text, x=0.02, ha="left", **literal(text, 11))
    key += [
        (Line2D([], [], marker="o", linestyle="none", markersize=4, color=INK), "subject"),
        (Line2D([], [], color=BLUE), "population"),
        (Patch(color=BLUE, alpha=0.12, linewidth=0), f"{100 * level:g}% of subjects"),
    ]
    if legend:
        add_key(figure, key)


def _levels(estimate: MixedEstimate, effect: str) -> list[_Level]:
    names = estimate.curve.names
    places = parameters_of(effect, names)
    return [
        _Level(names[place], float(estimate.parameters[place]), np.flatnonzero(applies))
        for place, applies in zip(places.tolist(), estimate.mixed.curves.applies(places).T)
    ]


def _draw_ordered(
    axes: Axes, fit: FitResult, name: str, effects: Array, levels: list[_Level], level: float
) -> Key:
    """From the lowest value up, level by level."""
    is_lognormal = name in fit.details.get("lognormal", ())
    reach = critical_value(level, inf) * fit.details["random_sd"][name]
    labels, shown, key = next(iter(fit.subjects.values())), list[str](), Key()

    def moved(population: float, by: Array) -> Array:
        return population * np.exp(by) if is_lognormal else population + by

    if is_lognormal and reach > 1 and all(one.population > 0 for one in levels):
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=6))
    else:
        axes.locator_params(axis="x", nbins=4)
    for at, one in enumerate(levels):
        values, colour = moved(one.population, effects[one.subjects]), COLOURS[at % len(COLOURS)]
        order, ends = np.argsort(values, kind="stable"), [len(shown) + 0.5, len(shown) + len(values) + 0.5]
        limits = moved(one.population, np.array([-reach, reach]))
        axes.fill_betweenx(ends, *limits, color=colour, alpha=0.12, linewidth=0, gid="range")
        axes.plot([one.population] * 2, ends, color=colour, linewidth=1.3, gid="population")
        ranks = len(shown) + np.arange(1, len(values) + 1, dtype=np.float64)
        handle = draw_points(axes, values[order], ranks, colour=colour if len(levels) > 1 else INK)
        key += [(handle, one.name)] * (1 < len(levels) <= len(COLOURS))
        shown += labels[one.subjects[order]].tolist()
    axes.set_ylim(0.5, len(shown) + 0.5)
    if len(shown) <= _MOST_NAMED:
        texts = [fitted_text(label, 14, 1) for label in shown]
        axes.set_yticks(range(1, len(shown) + 1), texts, **literal("".join(texts), 7))
    subject = fit.estimate.data.subject_name + ", in order" * (len(shown) > _MOST_NAMED)
    name_axes(axes, fitted_text(name, 26, 1), subject if axes.get_subplotspec().is_first_col() else None)  # type: ignore[union-attr]
    return key


def _draw_pair(axes: Axes, fit: FitResult, pair: tuple[str, str], effects: dict[str, Array]) -> None:
    look: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "zorder": 1}
    axes.axhline(0, **look)
    axes.axvline(0, **look)
    draw_points(axes, effects[pair[0]], effects[pair[1]])
    axes.locator_params(nbins=4)
    lognormal = fit.details.get("lognormal", ())
    name_axes(axes, *(fitted_text(f"effect on {'log ' * (name in lognormal)}{name}", 26, 1) for name in pair))
    correlation = fit.details["random_correlation"][pair[0]][pair[1]]
    axes.set_title(f"correlation {correlation:z.2f}", fontsize=9)
