"""The quick way through a large file: pandas, for a block of lines with nothing odd about it.

Anything else (a comment, a short row, a cell of text) is left to the general reader, which alone
decides what it means.
"""

import io
from functools import reduce
from typing import Any

import numpy as np

from fitkit.readers.cells import MISSING_SPELLINGS
from fitkit.readers.table import Wanted


def read_clean_block(
    text: str, count: int, delimiter: str, length: int, wanted: Wanted
) -> dict[int, Any] | None:
    """The wanted columns of `count` lines of `length` cells each, or None."""
    content = text.encode()
    numbers = {at: mark for at, mark in wanted.items() if mark in (".", ",")}
    marks, last = set(numbers.values()) or {"."}, max(wanted, default=length)
    if len(marks) > 1 or delimiter in marks or not delimiter.isascii() or last >= length:
        return None
    if b"#" in content or b"\0" in content or not _is_regular(content, count, delimiter, length):
        return None

    import pandas as pd

    # Before pandas 3.1, the default parser is often wrong in the last bit.
    is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    options: dict[str, Any] = {"na_values": dict.fromkeys(numbers, MISSING_SPELLINGS)}
    options |= {} if is_exact else {"float_precision": "round_trip"}
    try:
        frame: Any = pd.read_csv(
            io.BytesIO(content),
            sep=r"\s+" if delimiter == " " else delimiter,
            header=None,
            usecols=sorted(wanted),
            dtype={at: np.float64 if at in numbers else object for at in wanted},
            decimal=marks.pop(),
            keep_default_na=False,
            skipinitialspace=delimiter != "\t",
            low_memory=False,
            **options,
        )
    except ValueError:
        return None
    columns = {
        at: column.to_numpy() if at in numbers else list(map(str.strip, column.tolist()))
        for at, column in frame.items()
    }
    # A row with no number at all may be blank, and then it is no row.
    is_blank = numbers and reduce(np.logical_and, (np.isnan(columns[at]) for at in numbers)).any()
    return None if len(frame) != count or is_blank else columns


def _is_regular(content: bytes, count: int, delimiter: str, length: int) -> bool:
    """Whether every line has `length` cells, which pandas does not check."""
    if delimiter == " ":
        codes = np.frombuffer(content, dtype=np.uint8)
        is_space = (codes == ord(" ")) | (codes == ord("\t")) | (codes == ord("\n"))
        cell_ends = np.flatnonzero(is_space[1:] & ~is_space[:-1])
        before_each_break = np.searchsorted(cell_ends, np.flatnonzero(codes == ord("\n")))
        return b'"' not in content and np.array_equal(before_each_break, length * np.arange(1, count + 1))
    mark = delimiter.encode()
    punctuation = content.translate(None, bytes(set(range(256)) - set(mark + b'"\n')))
    return punctuation.replace(b'""', b"") == (mark * (length - 1) + b"\n") * count
