"""Finding a source's bytes, and telling its format from them rather than from its name."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fitkit.errors import FitError, suggest
from fitkit.options import OptionError
from fitkit.readers.options import Source
from fitkit.readers.table import SourceTable
from fitkit.readers.text import open_text

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def open_table(source: Source, folder: Path, content: bytes | None) -> Iterator[SourceTable]:
    if source.columns is not None:
        from fitkit.readers.typed import InlineTable

        yield InlineTable(source.columns, source)
        return
    if source.path is None:
        raise OptionError("Give the data's `path`, or its `columns`.")
    with _open(source.path, folder) if content is None else io.BytesIO(content) as file:
        signature = file.read(8)
        file.seek(0)
        if signature[:4] in _WORKBOOK_SIGNATURES:
            from fitkit.readers.workbooks import open_sheet

            yield open_sheet(file, source)
        elif source.sheet is not None:
            raise OptionError("`sheet` is given, but this is not a workbook.", ("sheet",))
        elif re.match(rb"PAR1.{0,3}[\0-\x08\x0e-\x1f]", signature):  # Not a header that begins so.
            from fitkit.readers.typed import ParquetTable

            yield ParquetTable(file, source)
        elif signature[:2] == b"\x1f\x8b":
            raise FitError("The file is compressed. Unpack it first, or pipe it in: zcat FILE | fitkit fit -")
        else:
            yield open_text(file, source)


def _open(given: str, folder: Path) -> BinaryIO:
    """A file that can be read twice: a pipe is read into memory."""
    if given == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise OptionError("The path '-' means standard input, but nothing is piped in.", ("path",))
        return io.BytesIO(sys.stdin.buffer.read())
    path = folder / given
    try:
        path = folder / Path(given).expanduser()
        if path.is_char_device():
            raise OSError("it is a device, not a file")
        file = path.open("rb")
        if file.seekable():
            return file
        with file:
            return io.BytesIO(file.read())
    except FileNotFoundError:
        hint = suggest(path.name, [other.name for other in path.parent.glob("*.*")])
        near = f" {hint}" if hint.startswith("Did") else ""
        raise OptionError(f"There is no such file in {path.parent.absolute()}.{near}", ("path",)) from None
    except (OSError, ValueError, RuntimeError) as failure:
        reason = getattr(failure, "strerror", None) or failure
        raise OptionError(f"The file cannot be opened: {reason}.", ("path",)) from None
