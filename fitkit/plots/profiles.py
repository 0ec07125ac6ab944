"""Dolan and Moré's performance profiles."""

from collections.abc import Mapping, Sequence
from math import inf

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fitkit.plots.canvas import drawing_on
from fitkit.plots.style import WIDTH, add_key, line_style, name_axes, tidy

_LABELS = ("cost over the best", "time over the quickest")
_WIDEST = 5e3


def draw_profiles(
    problems: Sequence[Mapping[str, tuple[float, float]]], figure: Figure | None = None
) -> Figure:
    """Each problem has each solver's ratio of cost and of time."""
    solvers = list(dict.fromkeys(solver for problem in problems for solver in problem))
    ratios = np.array([[problem.get(solver, (inf, inf)) for problem in problems] for solver in solvers])
    with drawing_on(figure) as figure:
        figure.set_size_inches(1.2 * WIDTH, 3.9)
        for side, label in enumerate(_LABELS):
            axes, own, key = tidy(figure.add_subplot(1, 2, side + 1)), ratios[:, :, side], []
            last = 2 * min(own.max(where=own < inf, initial=5.0), _WIDEST)
            for number, (solver, row) in enumerate(zip(solvers, own)):
                factors = np.unique(np.clip([1, *row, last], 1, last))
                shares = np.sort(row).searchsorted(factors, "right") / len(row)
                key.append((axes.step(factors, shares, where="post", **line_style(number))[0], solver))
            axes.set(xscale="log", xlim=(1, last), ylim=(0, 1.03))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            name_axes(axes, label, "" if side else "problems within that factor")
        add_key(figure, key)
    return figure
