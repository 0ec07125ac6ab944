"""What a table says of its errors beyond a column: limits such as <0.1, and a covariance matrix."""

from pathlib import Path

import numpy as np

from fitkit.arrays import Array
from fitkit.errors import FitError
from fitkit.options import OptionError
from fitkit.readers.choosing import Variable
from fitkit.readers.opening import open_table
from fitkit.readers.options import Source
from fitkit.readers.reading import Columns, ParsedColumn, Reading, numbers_of


def take_limits(reading: Reading, columns: Columns) -> None:
    """Put the limits among y's cells in their places, and mark them as `censored`."""
    ys = columns["y"]
    if not any(reading.parsed[key].limits for y in ys for key in y.keys):
        return
    given, columns["censored"] = columns.get("censored"), []
    for at, y in enumerate(ys):
        sides = _with_limits(reading, y)
        sides = np.where(sides, sides, numbers_of(given[at])) if given else sides
        columns["censored"].append(
            ParsedColumn(Variable("censored"), [], sides, given[at].flaws if given else [])
        )


def _with_limits(reading: Reading, y: ParsedColumn) -> Array:
    """An expression passes a limit on only if it rises, or falls, with that column throughout."""
    parts, formula = [reading.parsed[key] for key in y.keys], y.choice.formula
    sides = np.zeros((len(parts), reading.table.row_count))
    inputs = {name: part.values.copy() for name, part in zip(y.choice.positions, parts)}
    for own, values, part in zip(sides, inputs.values(), parts):
        for row, (side, limit) in part.limits.items():
            own[row], values[row] = side, limit
    reading.fill(y, list(inputs.values()))
    if formula and formula.is_complex:
        sides[:] = 0
    elif formula:
        for own, slopes in zip(sides, formula.gradient(inputs, inputs)):
            own *= int(np.any(slopes > 0)) - int(np.any(slopes < 0))
    agreed = np.sign(sides.max(axis=0, initial=0) + sides.min(axis=0, initial=0))
    y.flaws = [
        (key[0], {row: why for row, why in part.unreadable.items() if not (own[row] and agreed[row])})
        for key, part, own in zip(y.keys, parts, sides)
    ]
    return np.asarray(agreed)


def covariance_of(source: Source, folder: Path) -> Array | None:
    """Written out, or a table of its own, whose header and labels are passed over."""
    given = source.covariance
    if not isinstance(given, str):
        if given is not None and len({len(row) for row in given}) > 1:
            raise OptionError("The rows of `covariance` differ in length.", ("covariance",))
        return None if given is None else np.array(given, dtype=np.float64)
    try:
        with open_table(own := Source(path=given), folder, None) as table:
            reading = Reading(table, own)
            positions = [at for at in range(len(table.names)) if table.kind(at) == "numbers"]
            columns = [reading.want_choice(reading.finder.at(at), "covariance") for at in positions]
            reading.run()
            for column in columns:
                reading.refuse_unreadable(column, None)
            # pandas numbers the rows in a first column without a name
            has_index = len(columns) == table.row_count + 1 and table.has_header and not table.is_named[0]
            return np.array(list(map(numbers_of, columns[has_index:]))).T
    except FitError as error:
        raise OptionError(f"`covariance`, {given}: {error}", ("covariance",)) from None
