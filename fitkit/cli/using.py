"""`fitkit predict` and `fitkit reproduce`: the commands that read a finished run."""

from collections.abc import Iterable, Iterator
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fitkit.cli.common import (
    PATH,
    executor_options,
    json_option,
    load_plugins,
    parse_settings,
    plugin_option,
    print_json,
    say,
    set_option,
    working,
)

if TYPE_CHECKING:
    from fitkit.runs.predicting import Prediction

_ROWS_AT_ONCE = 50_000


@click.command(short_help="Predict from a run folder or a saved fit.")
@click.argument("run", type=PATH)
@click.argument("file")
@click.option(
    "-x", multiple=True, metavar="COLUMN", help="The predictors, if their names differ from the fit's."
)
@click.option("--data", metavar="LABEL", help="The data set, if the run has several.")
@click.option("--group", metavar="LABEL", help="One curve of a data set.  [default: each]")
@click.option("-m", "--model", metavar="LABEL", help="The model.  [default: the recommended one]")
@click.option("--solver", metavar="LABEL", help="The solver.  [default: the best one]")
@click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    metavar="P",
    help="The level of the bands.",
)
@click.option("--sheet", metavar="NAME", help="A workbook's sheet.")
@set_option("An option for reading FILE, as in --set date_order=dmy.")
@plugin_option
@json_option
def predict(
    run: Path,
    file: str,
    x: tuple[str, ...],
    level: float,
    sheet: str | None,
    settings: tuple[str, ...],
    plugins: tuple[Path, ...],
    as_json: bool,
    **labels: str | None,
) -> None:
    """Print, as CSV, the fitted curve and its bands at each row of FILE ('-' is standard input).

    RUN is a run folder, or a file that Fit.save wrote.
    """
    from fitkit.data.options import Source
    from fitkit.runs.predicting import fits_in, predictions

    load_plugins(plugins)
    given = {"path": file, "x": list(x) or None, "sheet": sheet} | parse_settings(settings)
    made = _announced(predictions(fits_in(run, labels), Source.parse(given, "--set"), level))
    if as_json:
        print_json({"format": 1, "level": level, "predictions": [_as_json(one) for one in made]})
    else:
        _print_csv(made)


def _announced(predictions: Iterable["Prediction"]) -> Iterator["Prediction"]:
    for one in predictions:
        prefix = f"{one.group}: " if one.group else ""
        for line in [f"Predicting {one.fit.data.y_name} with {one.fit.label}.", *one.notes]:
            say(prefix + line)
        yield one


def _known(cells: Iterable[Any]) -> list[Any]:
    return [cell if isinstance(cell, str) or isfinite(cell) else None for cell in cells]


def _as_json(one: "Prediction") -> dict[str, Any]:
    x = dict(zip(one.fit.data.names, map(_known, one.predictor_cells(slice(None)))))
    columns = {name: _known(column.tolist()) for name, column in one.columns.items()}
    return {"group": one.group, "model": one.fit.label, "x": x, **columns, "notes": one.notes}


def _print_csv(predictions: Iterable["Prediction"]) -> None:
    from fitkit.display.text import visible
    from fitkit.experiment.spreadsheet import csv_text

    def put(rows: Iterable[Any]) -> None:
        click.echo(csv_text(rows).replace("\r\n", "\n"), nl=False)

    for number, one in enumerate(predictions):
        group = [] if one.group is None else [visible(one.group)]
        if not number:
            put([["group"] * len(group) + [*map(visible, one.fit.data.names), *one.columns]])
        for start in range(0, one.x.shape[1], _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            columns = one.predictor_cells(rows) + [column[rows].tolist() for column in one.columns.values()]
            put([*group, *(cell if cell == cell else None for cell in row)] for row in zip(*columns))


@click.command(short_help="Fit a run again, and say whether it still holds.")
@click.argument("run", type=PATH)
@executor_options
@json_option
def reproduce(
    run: Path, jobs: int | None, scheduler: str | None, plugins: tuple[Path, ...], as_json: bool
) -> None:
    """Fit everything in the run folder RUN again, and compare with its results.json.

    The verdict is identical, equal within tolerance, or different (exit status 1).
    """
    with working("Fitting again") as progress:
        from fitkit.display.text import visible
        from fitkit.runs import reproducing

        load_plugins(plugins)
        found = reproducing.reproduce(run, jobs, scheduler, progress)
    if as_json:
        print_json(found.to_dict())
    else:
        click.echo(visible(found, keep_lines=True))
    raise click.exceptions.Exit(int(found.verdict == "different"))
