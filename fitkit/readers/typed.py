"""Tables that come with their names and types: Parquet, and columns written in an experiment."""

import datetime
from collections.abc import Iterator
from decimal import Decimal
from numbers import Real
from typing import Any, BinaryIO

import numpy as np

from fitkit.data.values import Moments
from fitkit.errors import FitError, listing
from fitkit.options import OptionError
from fitkit.readers.cells import Stored
from fitkit.readers.options import Source
from fitkit.readers.table import Chunk, SourceTable, Wanted, block_of


def cell_of(value: Any) -> str:
    """A typed value as a cell that reads back exactly."""
    if isinstance(value, str):
        return value if type(value) is Stored else value.strip()
    if isinstance(value, float):
        return Stored(repr(float(value)).removesuffix(".0"))
    if value is None:
        return ""
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        return Stored(value) if isinstance(value, int | Decimal) else cell_of(float(value))
    if isinstance(value, datetime.timedelta):
        minutes, rest = divmod(abs(value), datetime.timedelta(minutes=1))
        sign = "-" * (value.days < 0)
        return f"{sign}{minutes // 60}:{minutes % 60:02}:{rest.seconds:02}.{rest.microseconds:06}"
    return str(value)


class InlineTable(SourceTable):
    def __init__(self, columns: dict[str, list[Any]], source: Source) -> None:
        if len({len(values) for values in columns.values()}) != 1:
            lengths = listing([f"{name!r} has {len(values):,}" for name, values in columns.items()])
            message = f"The columns must be equally long, but {lengths or 'there are none'}."
            raise OptionError(message, ("columns",))
        for name, values in columns.items():
            if any(isinstance(value, list | dict) for value in values):
                raise OptionError(f"Column {name!r} must be a flat list of values.", ("columns", name))
        rows = enumerate((list(map(cell_of, values)) for values in zip(*columns.values())), 1)
        self._rows = [row for row in rows if any(row[1])]
        super().__init__(list(columns), self._rows, source)

    def blocks(self, wanted: Wanted) -> Iterator[Chunk]:
        yield block_of(self._rows, wanted)


class ParquetTable(SourceTable):
    def __init__(self, file: BinaryIO, source: Source) -> None:
        try:
            import pyarrow.parquet
        except ImportError:
            raise FitError("Reading Parquet needs pyarrow: pip install pyarrow.") from None
        try:
            self._file = pyarrow.parquet.ParquetFile(file)
            schema = self._file.schema_arrow
            self._fields = [one.name for one in schema if not _is_row_number(one)]
            first = next(self._file.iter_batches(batch_size=200, columns=self._fields), None)
            sample = zip(*map(_cells, first.columns)) if first is not None else ()
            rows = list(enumerate(map(list, sample), 1))
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as failure:
            raise FitError(f"The Parquet file cannot be read: {failure}") from None
        super().__init__(self._fields, rows, source)

    def blocks(self, wanted: Wanted) -> Iterator[Chunk]:
        import pyarrow

        names = {at: self._fields[at] for at in wanted}
        count = 0
        try:
            for batch in self._file.iter_batches(batch_size=500_000, columns=sorted(set(names.values()))):
                columns = {at: _column(batch.column(name), wanted[at]) for at, name in names.items()}
                yield Chunk(range(count + 1, count + batch.num_rows + 1), columns)
                count += batch.num_rows
        except (pyarrow.ArrowException, OSError, KeyError, ValueError, OverflowError) as failure:
            raise FitError(f"The Parquet file cannot be read: {failure}") from None


def _is_row_number(field: Any) -> bool:
    """The unnamed index that pandas saves."""
    return bool(field.name.startswith("__index_level_") and str(field.type).startswith("int"))


def _cells(column: Any) -> list[str]:
    return list(map(cell_of, column.to_pylist()))


def _column(column: Any, form: str) -> Any:
    from pyarrow import types

    kind = column.type
    if form in (".", ",") and (types.is_floating(kind) or types.is_integer(kind)):
        return column.to_numpy(zero_copy_only=False).astype(np.float64)
    if form == "dates" and (types.is_timestamp(kind) or types.is_date(kind)):
        return Moments(column.to_numpy(zero_copy_only=False), getattr(kind, "tz", None) is not None)
    return _cells(column)
