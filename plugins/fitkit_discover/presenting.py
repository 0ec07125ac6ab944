"""The best formula of each size, as a table and as a plot."""

from collections.abc import Mapping
from typing import Any

from fitkit.plugin.report import Column, Paragraph, Part, Row, Table, decimals, general


def front_table(details: Mapping[str, Any]) -> list[Part]:
    columns = [Column("parameters"), Column("best formula", is_text=True), Column("RMSE"), Column("score")]
    rows = [
        Row(
            [str(row["parameters"]), row["formula"], general(row["rmse"], 3), decimals(row["score"], 1)],
            "good" if row["formula"] == details["formula"] else "plain",
        )
        for row in details["front"]
    ]
    note = "The score adds a formula's length to its misfit. Intervals do not cover the choice of formula."
    return [Table(columns, rows), Paragraph(note)]


def draw_front(figure: Any, details: Mapping[str, Any]) -> None:
    from fitkit.plugin.plots import BLUE, GREY, VERMILION, fitted_text, literal, name_axes, tidy

    front, axes = details["front"], tidy(figure.add_subplot())
    places, errors = range(len(front)), [row["rmse"] for row in front]
    colours = [VERMILION if row["formula"] == details["formula"] else BLUE for row in front]
    axes.plot(errors, places, color=GREY, linewidth=1, zorder=1)
    axes.scatter(errors, places, color=colours, zorder=2)
    if min(errors) > 0 and max(errors) > 10 * min(errors):
        axes.set_xscale("log")
    axes.set_yticks(places, [str(row["parameters"]) for row in front])
    axes.set_ylim(len(front) - 0.5, -0.5)
    for place, row, colour in zip(places, front, colours):
        text = fitted_text(row["formula"], 44)
        style: dict[str, Any] = literal(text, 9) | ({"color": colour} if colour == VERMILION else {})
        axes.text(1.03, place, text, va="center", transform=axes.get_yaxis_transform(), **style)
    name_axes(axes, "root mean square error", "parameters")
