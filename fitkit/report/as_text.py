"""Lay parts out as lines of a given width."""

import re
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells

from fitkit.document import Code, Facts, Paragraph, Part, Section, Table
from fitkit.text import visible

Line = list[tuple[str, str]]
"""Pieces of text, each with its rich style."""

_STYLES = {"plain": "", "quiet": "dim", "good": "green", "warning": "yellow", "bad": "red"}
_GAP = 2
_NARROWEST_TEXT = 18
_ROOMY_TEXT = 32
_BETWEEN_WORDS = (r"(?<! )(?= )", r"(?<=[(/])")
_BETWEEN_TERMS = (r"(?<! )(?=  )", r"(?= [+-] )", r"(?<! )(?= )", r"(?<=[^eE(*^/ ])(?=[-+/])")


def as_text(parts: Sequence[Part], width: int = 80) -> str:
    return "\n".join("".join(text for text, _ in line).rstrip() for line in lines_of(parts, width))


def lines_of(parts: Sequence[Part], width: int, depth: int = 0) -> Iterator[Line]:
    previous = None
    for part in parts:
        lines = list(_part(part, width, depth))
        if lines:
            if previous and not _follows_closely(previous, part):
                yield []
            yield from lines
            previous = part


def _follows_closely(previous: Part, part: Part) -> bool:
    if not (isinstance(previous, Paragraph) and isinstance(part, Paragraph)):
        return False
    return bool(previous.lead) or not part.lead


def _part(part: Part, width: int, depth: int) -> Iterator[Line]:
    if isinstance(part, Section):
        yield from _section(part, width, depth)
    elif isinstance(part, Paragraph):
        yield from _paragraph(part, width)
    elif isinstance(part, Code):
        for line in visible(part.text, keep_lines=True).split("\n"):
            margin = min(2 + len(line) - len(line.lstrip(" ")), width // 2)
            for index, chunk in enumerate(wrap(line.lstrip(" "), width - margin, 4, _BETWEEN_TERMS)):
                yield [(" " * (margin + 4 * bool(index)) + chunk, "")]
    elif isinstance(part, Facts):
        yield from _facts(part, width)
    elif isinstance(part, Table) and part.rows:
        yield from _table(part, width)


def _section(section: Section, width: int, depth: int) -> Iterator[Line]:
    title = wrap(visible(section.title), width)
    yield from ([(chunk, "bold")] for chunk in title)
    if depth < 3:
        yield [("=-~"[depth] * max(map(cell_len, title)), "dim")]
    if section.note:
        yield from _paragraph(Paragraph(section.note, "quiet"), width)
        yield []
    yield from lines_of(section.parts, width, depth + 1)


def _paragraph(paragraph: Paragraph, width: int) -> Iterator[Line]:
    lead, style = f"{visible(paragraph.lead)}: " if paragraph.lead else "", _STYLES[paragraph.tone]
    hang = 2 * bool(lead)
    for index, chunk in enumerate(wrap(lead + visible(paragraph.text), width, hang)):
        if index == 0 and lead:
            yield [(chunk[: len(lead)], f"bold {style}"), (chunk[len(lead) :], "")]
        else:
            yield [(" " * hang + chunk, "" if lead else style)]


def _facts(facts: Facts, width: int) -> Iterator[Line]:
    if facts.listed:
        for name, value in facts.pairs:
            yield from _paragraph(Paragraph(value, lead=name), width)
        return
    line: Line = []
    for name, value in facts.pairs:
        pair = [(f"{visible(name)} ", "dim"), (visible(value), "")]
        if line and sum(cell_len(text) for text, _ in line + pair) + 3 > width:
            yield line
            line = []
        line += [("   " if line else "  ", ""), *pair]
    if line:
        yield line


def wrap(text: str, width: int, hang: int = 0, breaks: Sequence[str] = _BETWEEN_WORDS) -> list[str]:
    """Lines after the first are `hang` shorter. Wide characters count twice.

    `breaks` match the places to break at, the best first.
    """
    if cell_len(text) <= width:
        return [text]
    lines, used = [""], 0
    for piece in _pieces(text, max(2, width - hang), breaks):
        if used and used + cell_len(piece) > width - hang * (len(lines) > 1):
            lines.append("")
            used = 0
        piece = piece if used else piece.lstrip(" ")
        lines[-1] += piece
        used += cell_len(piece)
    return lines


def _pieces(text: str, width: int, breaks: Sequence[str]) -> list[str]:
    """They add up to the text, and each fits a line once its leading spaces are gone."""
    if cell_len(text.lstrip(" ")) <= width:
        return [text]
    if not breaks:
        return chop_cells(text, width)
    return [piece for chunk in re.split(breaks[0], text) for piece in _pieces(chunk, width, breaks[1:])]


def _table(table: Table, width: int) -> Iterator[Line]:
    """Too wide a table wraps its text, then drops optional columns, then goes on beneath itself."""
    columns = table.columns
    grid = [[visible(column.title) for column in columns]]
    grid += [[visible(cell) for cell in row.cells] for row in table.rows]
    styles = ["dim", *(_STYLES[row.tone] for row in table.rows)]
    natural = [max(cell_len(cells[index]) for cells in grid) for index in range(len(columns))]

    def widths(shown: list[int], cap: int) -> list[int]:
        caps = [cap if columns[index].is_text else width // 2 - 2 * _GAP for index in shown]
        return [min(natural[index], most) for index, most in zip(shown, caps)]

    def fits(shown: list[int], cap: int) -> bool:
        return sum(widths(shown, cap)) + _GAP * len(shown) <= width

    shown = list(range(len(columns)))
    for index in reversed(range(len(columns))):
        if columns[index].is_optional and not fits(shown, _ROOMY_TEXT):
            shown.remove(index)
    narrowest = min(_NARROWEST_TEXT, width // 3)
    chunks = [shown[:1]]
    runs: list[list[int]] = []
    for index in shown[1:]:
        if runs and columns[index].is_attached and fits([*shown[:1], *runs[-1], index], narrowest):
            runs[-1].append(index)
        else:
            runs.append([index])
    for run in runs:
        if len(chunks[-1]) > 1 and not fits([*chunks[-1], *run], narrowest):
            chunks.append(shown[:1])
        chunks[-1] += run
    for number, chunk in enumerate(chunks):
        if number:
            yield []
        sizes = widths(
            chunk, next((cap for cap in range(width, narrowest, -1) if fits(chunk, cap)), narrowest)
        )
        sides = [columns[index].is_text for index in chunk]
        for cells, style in zip(grid, styles):
            yield from ([(line, style)] for line in _row([cells[index] for index in chunk], sizes, sides))


def _row(cells: list[str], sizes: list[int], left: list[bool]) -> Iterator[str]:
    stacks = [wrap(cell, size, hang=int(is_left)) for cell, size, is_left in zip(cells, sizes, left)]
    for level in range(max(map(len, stacks))):
        line = ""
        for stack, size, is_left in zip(stacks, sizes, left):
            text = " " * (is_left and level > 0) + stack[level] if level < len(stack) else ""
            padding = " " * (size - cell_len(text))
            line += " " * _GAP + (text + padding if is_left else padding + text)
        yield line.rstrip()
