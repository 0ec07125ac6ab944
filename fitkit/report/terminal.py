"""What `fitkit run` and `fitkit fit` print."""

import sys
from collections.abc import Mapping
from typing import Any, TextIO

from fitkit.report.as_text import as_text, lines_of
from fitkit.report.limits import TERMINAL
from fitkit.report.run_summary import run_parts

_WIDEST = 120


def text(results: Mapping[str, Any], width: int = 80) -> str:
    return as_text(run_parts(results, TERMINAL, {}), width)


def show(results: Mapping[str, Any], file: TextIO | None = None) -> None:
    """On a terminal in colour and at its width; anywhere else as plain text of 80 columns."""
    file = file or sys.stdout
    encoding = getattr(file, "encoding", None) or "utf-8"

    def writable(piece: str) -> str:
        if not "±".encode(encoding, "ignore"):
            piece = piece.replace(" ± ", "+/-")
        return piece.encode(encoding, "backslashreplace").decode(encoding)

    if not file.isatty():
        file.write(writable(text(results)) + "\n")
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=file)
    lines = lines_of(run_parts(results, TERMINAL, {}), max(40, min(console.width, _WIDEST)))
    styled = (Text.assemble(*((writable(piece), style) for piece, style in line)) for line in lines)
    console.print(Text("\n").join(styled), soft_wrap=True)
