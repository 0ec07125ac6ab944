"""The commands that read a finished run."""

import heapq
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from itertools import chain, islice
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
from fitkit.errors import FitError, listing
from fitkit.text import visible

if TYPE_CHECKING:
    from fitkit.runs.predicting import Prediction

_ROWS_AT_ONCE = 50_000


def choice_options(command: Any) -> Any:
    """Which of a run's fits is meant."""
    for option in (
        plugin_option,
        click.option("--solver", metavar="LABEL", help="The solver.  [default: the best one]"),
        click.option("-m", "--model", metavar="LABEL", help="The model.  [default: the recommended one]"),
        click.option("--data", metavar="LABEL", help="The data set, if the run has several."),
    ):
        command = option(command)
    return command


def table_options(command: Any) -> Any:
    """How a table of new rows is read, and which curve each row gets."""
    for option in reversed(
        (
            click.option(
                "--group", metavar="LABEL", help="One curve for every row.  [default: the row's own, or each]"
            ),
            click.option(
                "--by",
                multiple=True,
                metavar="COLUMN",
                help="The group column, if its name differs from the fit's.",
            ),
            click.option(
                "--level",
                type=click.FloatRange(0, 1, min_open=True, max_open=True),
                default=0.95,
                show_default=True,
                metavar="P",
                help="The level of the limits.",
            ),
            click.option("--sheet", metavar="NAME", help="A workbook's sheet."),
            set_option("An option for reading FILE, as in --set date_order=dmy."),
            choice_options,
        )
    ):
        command = option(command)
    return command


@click.command(short_help="Predict from a run folder or a saved fit.")
@click.argument("run", type=PATH)
@click.argument("file")
@click.option(
    "-x", multiple=True, metavar="COLUMN", help="The predictors, if their names differ from the fit's."
)
@click.option("--subject", metavar="COLUMN", help="The subject column, if its name differs from the fit's.")
@table_options
@json_option
def predict(
    run: Path,
    file: str,
    x: tuple[str, ...],
    subject: str | None,
    by: tuple[str, ...],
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
    from fitkit.readers.options import Source
    from fitkit.runs.predicting import predict_table

    load_plugins(plugins)
    given = {"path": file, "x": list(x) or None, "by": list(by) or None, "sheet": sheet, "subject": subject}
    source = Source.parse(given | parse_settings(settings), "--set")
    with redirect_stdout(sys.stderr):
        made, cells = predict_table(run, labels, source, level)
    _announce(made)
    if as_json:
        print_json({"format": 1, "level": level, "predictions": list(map(_as_json, made))})
    else:
        _print_csv(made, cells)


def _announce(predictions: Sequence["Prediction"]) -> None:
    """Each remark once, with the curves to which it applies."""
    remarks: dict[str, list[str]] = {}
    for one in predictions:
        for line in [f"Predicting {one.data.y_label} with {one.model}."] * bool(one.model) + one.notes:
            remarks.setdefault(line, []).extend(filter(None, [one.group]))
    for line, groups in remarks.items():
        say(f"{listing(groups, most=5)}: {line}" if groups else line)


def _known(cells: Iterable[Any]) -> list[Any]:
    return [cell if isinstance(cell, str) or isfinite(cell) else None for cell in cells]


def _as_json(one: "Prediction") -> dict[str, Any]:
    x = dict(zip(one.data.names, map(_known, one.predictor_cells(slice(None)))))
    columns = {name: _known(column.tolist()) for name, column in one.columns.items()}
    rows = {} if one.rows is None else {"rows": (one.rows + 1).tolist()}
    return {"group": one.group, "model": one.model, **rows, "x": x, **columns, "notes": one.notes}


def _print_csv(predictions: Sequence["Prediction"], others: Sequence[tuple[str, list[str]]]) -> None:
    from fitkit.runs.predicting import apart_from

    def lines_of(one: "Prediction") -> Iterator[list[Any]]:
        group = [] if one.group is None else [visible(one.group)]
        for start in range(0, one.x.shape[1], _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            columns = one.predictor_cells(rows) + [column[rows].tolist() for column in one.columns.values()]
            numbers = (range(one.x.shape[1]) if one.rows is None else one.rows.tolist())[rows]
            columns += [[visible(cells[number]) for number in numbers] for _, cells in others]
            yield from ([*group, *(cell if cell == cell else None for cell in row)] for row in zip(*columns))

    first = predictions[0]
    header = ["group"] * (first.group is not None) + [*map(visible, first.data.names), *first.columns]
    header += apart_from([name for name, _ in others], header)
    numbered = [zip(one.rows, lines_of(one)) for one in predictions if one.rows is not None]
    in_file_order = (line for _, line in heapq.merge(*numbered, key=lambda pair: pair[0]))
    _print_lines(
        chain([header], in_file_order if numbered else chain.from_iterable(map(lines_of, predictions)))
    )


def _print_lines(lines: Iterator[Sequence[Any]]) -> None:
    from fitkit.experiment.spreadsheet import csv_text

    while some := list(islice(lines, _ROWS_AT_ONCE)):
        click.echo(csv_text(some).replace("\r\n", "\n"), nl=False)


@click.command(short_help="Read unknowns off a standard curve.")
@click.argument("run", type=PATH)
@click.argument("file")
@click.option(
    "-y",
    multiple=True,
    metavar="COLUMN",
    help="The readings; several are replicates.  [default: the fit's y]",
)
@click.option("--sample", multiple=True, metavar="COLUMN", help="Average the rows that agree in this column.")
@click.option("--dilution", metavar="COLUMN", help="What each result is multiplied by, as 10 for 1 in 10.")
@table_options
def invert(
    run: Path,
    file: str,
    y: tuple[str, ...],
    sample: tuple[str, ...],
    dilution: str | None,
    by: tuple[str, ...],
    level: float,
    sheet: str | None,
    settings: tuple[str, ...],
    plugins: tuple[Path, ...],
    **labels: str | None,
) -> None:
    """Print FILE as CSV, with the x at which the curve of RUN reaches each reading, and its interval."""
    from fitkit.readers.options import Source
    from fitkit.runs.inverting import invert_table

    load_plugins(plugins)
    source = Source.parse(
        {"path": file, "by": list(by) or None, "sheet": sheet} | parse_settings(settings), "--set"
    )
    with redirect_stdout(sys.stderr):
        found = invert_table(run, labels, source, level, y, sample, dilution)
    for remark in found.remarks:
        say(remark)
    rows = ([visible(cell) if isinstance(cell, str) else cell for cell in row] for row in found.rows)
    _print_lines(chain([found.header], rows))


@click.command(short_help="Write a fit as Python, C, an Excel formula or LaTeX.")
@click.argument("run", type=PATH)
@click.option(
    "--to", type=click.Choice(["python", "c", "excel", "latex"], case_sensitive=False), required=True
)
@click.option("--group", metavar="LABEL", help="The curve, if the data set has several.")
@choice_options
def export(run: Path, to: str, plugins: tuple[Path, ...], **labels: str | None) -> None:
    """Print the fitted curve of RUN, a run folder or a saved fit, as code or as an equation."""
    from fitkit.export.sheet import legend
    from fitkit.runs.predicting import fits_in

    load_plugins(plugins)
    with redirect_stdout(sys.stderr):
        (_, fit), *others = (fits := fits_in(run, labels)[0]).items()
    if others or fit is None:
        raise FitError(
            f"The run has several curves. Choose one with --group: {listing(list(map(repr, fits)))}."
        )
    for line in [f"Exporting {fit.label}.", *fit.warnings]:
        say(line)
    text = fit.export(to)
    if to == "excel":
        say(legend(fit.data))
    click.echo(text.rstrip("\n"))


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
        from fitkit.runs import reproducing

        load_plugins(plugins)
        found = reproducing.reproduce(run, jobs, scheduler, progress)
    if as_json:
        print_json(found.to_dict())
    else:
        click.echo(visible(found, keep_lines=True))
    raise click.exceptions.Exit(int(found.verdict == "different"))
