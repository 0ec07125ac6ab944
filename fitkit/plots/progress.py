"""How a fit was arrived at: the score of each candidate, and each solver's descent."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, MaxNLocator

from fitkit.engine.result import FitResult
from fitkit.plots.curves import Key
from fitkit.plots.slices import flagged
from fitkit.plots.style import BLUE, SMALL, VERMILION, fitted_text, line_style, literal, name_axes
from fitkit.selection.candidates import labels_of
from fitkit.text import CRITERION_NAMES

_FLOOR = 1e-12


def draw_scores(axes: Axes, details: Mapping[str, Any]) -> Key:
    """Above the best score, on a scale that is linear near zero, where the choice is made."""
    title, labels, chosen = labels_of(details)
    is_numeric = all(type(label) in (int, float) for label in labels)
    places = np.array(labels if is_numeric else range(len(labels)))
    scores = np.array([entry["score"] for entry in details["scores"]], dtype=np.float64)
    scores[~np.isfinite(scores)] = np.nan
    criterion = details.get("criterion", "score")
    name = CRITERION_NAMES.get(criterion, criterion)
    if criterion != "cv":
        scores -= scores.min(where=np.isfinite(scores), initial=np.inf)
        name += " above the best"
        if (scores > 100).any():
            axes.set_yscale("symlog", linthresh=10, linscale=0.7)
            steps = [1, 2, 5] if np.nanmax(scores) < 3000 else [1]
            ticks = [0, 5, *np.outer(10.0 ** np.arange(1, 12), steps).ravel()]
            axes.yaxis.set_major_locator(FixedLocator(ticks))
            axes.yaxis.set_major_formatter("{x:,.0f}")
    elif (scores > 0).all() and scores.max() > 30 * scores.min():
        axes.set_yscale("log")
    line = axes.plot(
        places, scores, "o-" if is_numeric else "o", color=BLUE, markersize=4.5, linewidth=1.3, clip_on=False
    )[0]
    ring: dict[str, Any] = {"fillstyle": "none", "markersize": 11, "markeredgewidth": 1.6, "clip_on": False}
    mark = axes.plot(places[chosen], scores[chosen], "o", color=VERMILION, **ring)[0]
    if criterion != "cv":
        axes.set_ylim(-1.5, max(12.0, scores.max(where=np.isfinite(scores), initial=0) * 1.3))
    if is_numeric:
        axes.xaxis.set_major_locator(MaxNLocator(15, integer=places.dtype.kind == "i", min_n_ticks=1))
    else:
        texts = [fitted_text(str(label), 24, 1) for label in labels]
        axes.set_xticks(places, texts, rotation=30, ha="right", **literal("".join(texts), SMALL))
    name_axes(axes, title, name)
    return [(line, "best fit of each"), (mark, f"chosen: {labels[chosen]}")]


def draw_histories(axes: Axes, fits: Sequence[tuple[FitResult, str]], styled: Sequence[str]) -> Key:
    """Each cost as its excess over the lowest that any of `fits` reached, so that the last digits show.

    A label's place in `styled` gives its line's style.
    """
    paths = [np.array([(step["iteration"], step["cost"]) for step in fit.history], float) for fit, _ in fits]
    costs = [*(fit.cost for fit, _ in fits), *(cost for path in paths for _, cost in path)]
    lowest = min((cost for cost in costs if np.isfinite(cost)), default=1.0)
    unit = lowest or 1.0
    key: Key = []
    starts = []
    for (fit, label), path in zip(fits, paths):
        if len(path) < min(2, max(map(len, paths))):
            continue
        with np.errstate(all="ignore"):
            steps, excess = path[:, 0], np.clip((path[:, 1] - lowest) / unit, _FLOOR, 1e200)
        look = line_style(styled.index(label))
        line = axes.plot(steps, excess, linewidth=1.5, **look)[0]
        end = "o" if fit.status == "converged" else "X"
        axes.plot(steps[-1:], excess[-1:], end, color=look["color"], markersize=5.5)
        key.append((line, flagged(label, fit)))
        starts += [excess[0]] if np.isfinite(excess[0]) else []
    longest = max(path[-1, 0] for path in paths if len(path))
    # Limits come first: a diverging path would otherwise ask for more decades than there are.
    axes.set_ylim(_FLOOR / 5, max([1.0, *starts]) * 300)
    axes.set_yscale("log")
    if longest > 60:
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.set_xlim(-0.15, longest * 1.4)
        axes.xaxis.set_major_formatter("{x:,.0f}")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.get_major_locator().set_params(numticks=7)  # type: ignore[call-arg]
    name_axes(axes, "iteration", "cost / lowest cost − 1" if lowest else "cost")
    return key
