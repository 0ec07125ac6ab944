"""results.xlsx: a run's fits for people, with words in place of the numbers that would mislead."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from math import floor, log10
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from xlsxwriter import Workbook

from fitkit.document import Record
from fitkit.engine.comparison import allowance
from fitkit.experiment.fit_table import MOST_NAMES, FitRow, FitTable
from fitkit.experiment.subject_tables import VariationColumns, subject_rows
from fitkit.files import write_whole
from fitkit.report.comparisons import statistic_of
from fitkit.report.fit_summary import ADJUSTED
from fitkit.report.methods import methods
from fitkit.report.results import DataSet, data_sets
from fitkit.report.subjects import interval_name
from fitkit.text import FITTED, STATUS_WORDS, shortened, visible

Cell = str | float | None
NO_LIMIT = "no limit"
_LONGEST_TEXT, _MOST_ROWS = 32_767, 2**20 - 1  # Excel's own limits
_NARROWEST, _WIDEST, _PROSE = 12, 50, 120
_LINE, _TALLEST = 16, 409  # in points
_ROWS_FOR_WIDTHS = 1000
_FIGURES = {"n": "points", "r_squared": "R^2", "rss": "RSS", "aicc": "AICc"}


class Sheet(NamedTuple):
    name: str
    header: Sequence[str]
    rows: Iterable[Sequence[Cell]]
    numeric: range = range(0)
    """The columns of numbers, whose titles and words are set right too."""
    frozen: int = 1
    """How many columns stay in view."""
    is_prose: bool = False
    """Whether the last column wraps."""


def write(folder: Path, results: Record) -> None:
    sets = data_sets(results)
    sheets = [_fits(results, sets), *_between(results["fits"]), *_subjects(results["fits"])]
    about = [(data.label, [data.entry.get("summary"), methods(results, data)]) for data in sets]
    lines = [(label, text) for label, texts in about for text in texts if text]
    sheets.append(Sheet("Methods", ["data", "what was read, and what was done"], lines, is_prose=True))
    write_whole(folder / "results.xlsx", partial(_save, sheets))


def _limits(ends: Sequence[float | None] | None) -> list[Cell]:
    return [NO_LIMIT if end is None else end for end in ends] if ends else [None, None]


def _limit_titles(fit: Record) -> list[str]:
    return [f"{100 * fit.get('level', 0.95):g}% {side}" for side in ("low", "high")]


def _fits(results: Record, sets: Sequence[DataSet]) -> Sheet:
    """The labels that vary come first, to stay in view. Those that do not come last."""
    fits, table = results["fits"], FitTable(results["fits"])
    titles = {"data": "data", "group": "curve", "model": "model", "solver": "solver"}
    leading = [key for key in titles if any(fit[key] != fits[0][key] for fit in fits)] or ["model"]
    trailing = [key for key in titles if key not in leading and fits[0][key] is not None]
    names = table.judged_first(table.names[:MOST_NAMES])
    curves = [curve for data in sets for curve in data.curves]
    best = {curve.best["index"] for curve in curves if curve.best["status"] == "converged"}
    has_rivals, has_calls = len(fits) > len(curves), any(row.call.word for row in table.rows)
    header = [*map(titles.get, leading), *["recommended"] * has_rivals, *["call"] * has_calls, "flags"]
    figures = [*_limit_titles(results), "std. error", *[ADJUSTED] * table.is_adjusted]
    width = 1 + len(figures)
    variation = VariationColumns(fits, [f" {title}" for title in _limit_titles(results)])
    numeric = range(len(header), len(header) + width * len(names) + len(variation.titles) + len(_FIGURES))
    for name in names:
        header += [name, *(f"{name} {title}" for title in figures)]
    header += variation.titles
    header += [*_FIGURES.values(), "status", "intervals", *map(titles.get, trailing), "notes"]
    columns = {name: width * at for at, name in enumerate(names)}

    def cells(index: int, row: FitRow) -> list[Cell]:
        fit = row.record
        line: list[Cell] = [fit[key] for key in leading]
        line += ["yes" if index in best else None] * has_rivals
        line += [row.call.word] * has_calls + [", ".join(row.flags)]
        estimates: list[Cell] = [None] * (width * len(names))
        for name, one in row.quantities().items():
            if (at := columns.get(name)) is None:
                continue
            if one.words:
                estimates[at : at + 3] = [one.words, *_limits(one.interval)]
            elif one.is_fixed:
                estimates[at : at + 4] = [one.value, None, None, "fixed"]
            else:
                known = [one.value, *_limits(one.interval), one.stderr, one.adjusted_stderr]
                estimates[at : at + width] = known[:width]
        line += [*estimates, *variation.of(fit, NO_LIMIT)]
        line += [*(fit[key] if fit["status"] in FITTED else None for key in _FIGURES)]
        line += [STATUS_WORDS[fit["status"]], interval_name(fit)]
        return [*line, *(fit[key] for key in trailing), row.notes]

    lines = map(cells, range(len(fits)), table.rows)
    return Sheet("Fits", list(map(str, header)), lines, numeric, len(leading))


def _between(fits: Sequence[Record]) -> Iterator[Sheet]:
    rows: list[list[Cell]] = []
    records = [fit for fit in fits if "across_curves" in fit]
    quantities = (one for fit in records for one in fit["across_curves"]["quantities"].values())
    is_adjusted = any(one.get("adjusted_stderr") for one in quantities)
    errors = {"stderr": "std. error"} | ({"adjusted_stderr": ADJUSTED} if is_adjusted else {})
    for fit in records:
        found, blank = fit["across_curves"], [None] * (3 + len(errors))
        own: list[list[Cell]] = [
            [name, one["value"], *_limits(one["interval"]), *map(one.get, errors), None, None, None]
            for name, one in found["quantities"].items()
        ]
        own += [
            [
                f"difference in {', '.join(one['parameters'])}",
                *blank,
                statistic_of(one)[1],
                one["p_value"],
                statistic_of(one)[0] + allowance(one),
            ]
            for one in found["tests"]
        ]
        own += [[note, *blank, None, None, None] for note in found["notes"]]
        rows += [[*row, fit["data"], fit["model"], fit["solver"]] for row in own]
    if rows:
        titles = ["quantity", "value", *_limit_titles(fit), *errors.values(), "statistic", "p", "test"]
        yield Sheet(
            "Between the curves", [*titles, "data", "model", "solver"], rows, range(1, len(titles) - 1)
        )


def _subjects(fits: Sequence[Record]) -> Iterator[Sheet]:
    """Of the labels of the fits, only those that tell them apart."""
    header, *rows = [*islice(subject_rows(fits), _MOST_ROWS + 1)] or [[]]
    if not rows:
        return
    place = header.index("subject")
    kept = [at for at in range(len(header)) if at >= place or any(row[at] != rows[0][at] for row in rows)]
    lines = [[row[at] for at in kept] for row in rows]
    if len(lines) == _MOST_ROWS:
        lines[-1] = ["The sheet is full; subjects.csv has every row."]
    titles = ["curve" if at < place and header[at] == "group" else header[at] for at in kept]
    labels = kept.index(place) + 1
    yield Sheet("Subjects", titles, lines, range(labels, len(kept)), labels)


def _save(sheets: Sequence[Sheet], file: BinaryIO) -> None:
    with Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
        for sheet in sheets:
            _add(book, sheet)


def _add(book: Workbook, sheet: Sheet) -> None:
    """A cell holds every digit, and shows four."""
    page = book.add_worksheet(sheet.name)
    sides: list[dict[str, Any]] = [{"align": "left", "indent": 1}, {"align": "right"}]
    wrapped = {"text_wrap": True, "valign": "top"}
    headings = [book.add_format(side | wrapped | {"bold": True, "bottom": 1}) for side in sides]
    texts = [book.add_format(side | wrapped if sheet.is_prose else side) for side in sides]
    by_size = [book.add_format({"num_format": f"0{'.' * bool(places)}{'0' * places}"}) for places in range(7)]
    scientific = book.add_format({"num_format": "0.000E+00"})
    widths = [max(map(len, title.split()), default=0) + 3 for title in sheet.header]

    def write_text(row: int, column: int, words: str, styles: Sequence[Any]) -> None:
        style = styles[column in sheet.numeric]
        page.write_string(row, column, shortened(visible(words), _LONGEST_TEXT), style)

    page.set_row(0, 2 * _LINE)
    for column, title in enumerate(sheet.header):
        write_text(0, column, title, headings)
    row = 0
    for row, cells in enumerate(sheet.rows, 1):
        if sheet.is_prose:
            page.set_row(row, min(_LINE * (len(str(cells[-1])) // _PROSE + 2), _TALLEST))
        for column, cell in enumerate(cells):
            if isinstance(cell, float):
                size = floor(log10(abs(cell))) if cell else 3
                page.write_number(
                    row, column, cell, by_size[max(0, 3 - size)] if -4 < size < 7 else scientific
                )
            elif isinstance(cell, int):
                page.write_number(row, column, cell)
            elif cell:
                write_text(row, column, cell, texts)
                if row <= _ROWS_FOR_WIDTHS:
                    widths[column] = max(widths[column], len(cell) + 3)
    for column, width in enumerate(widths):
        is_last = column == len(widths) - 1
        page.set_column(column, column, min(max(width, _NARROWEST), _PROSE if is_last else _WIDEST))
    page.freeze_panes(1, sheet.frozen)
    if not sheet.is_prose:
        page.autofilter(0, 0, row, len(widths) - 1)
