"""A run's report with its plots: as a page, and for notebooks."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from fitkit.document import Paragraph, Part, Picture, Record
from fitkit.files import json_bytes, write_whole
from fitkit.report.as_html import as_fragment, as_page
from fitkit.report.limits import NOTEBOOK, PAGE
from fitkit.report.results import GetFit, data_sets
from fitkit.report.run_summary import Pictures, run_parts

_DRAWN = ".fitkit-plots.json"
"""The checksum of each plot, so that the next run removes no file of the user's."""


def write(
    folder: Path,
    results: Record,
    get_fit: GetFit,
    formats: Sequence[str] = ("png",),
    every: bool = False,
) -> None:
    """Write report.html, and each plot into plots/ in each of `formats`. With no format, nothing is drawn.

    `get_fit(i)` is the Fit of `results["fits"][i]`. `every` lifts the bound on the number of plots.
    """
    plots = folder / "plots"
    with suppress(OSError, ValueError, AttributeError):
        drawn = json.loads((folder / _DRAWN).read_bytes())
        for path in plots.glob("*"):
            if path.name in drawn and drawn.get(path.name) == crc32(path.read_bytes()):
                path.unlink()
    pictures, files = _draw(results, get_fit, formats, every) if formats else ({}, {})
    if files:
        write_whole(folder / _DRAWN, json_bytes({name: crc32(content) for name, content in files.items()}))
    for name, content in files.items():
        plots.mkdir(exist_ok=True)
        write_whole(plots / name, content, durable=False)
    write_whole(folder / "report.html", as_page(results["name"], run_parts(results, PAGE, pictures)).encode())


def html(results: Record, get_fit: GetFit) -> str:
    """What a notebook shows of a run."""
    return as_fragment(run_parts(results, NOTEBOOK, _draw(results, get_fit, (), every=False)[0]))


def _draw(
    results: Record, get_fit: GetFit, formats: Sequence[str], every: bool
) -> tuple[Pictures, dict[str, bytes]]:
    from fitkit.plots.canvas import render
    from fitkit.report.figures import drawings

    pictures, files = defaultdict[tuple[str | None, bool], list[Part]](list), dict[str, bytes]()
    for number, drawing in enumerate(drawings(data_sets(results), get_fit, every), 1):
        part: Part
        try:
            contents = render(drawing.draw, list(dict.fromkeys(["png", *formats])))
        except Exception as error:  # A plugin's curve runs here, and a lost plot must not lose the report.
            part = Paragraph(f"{drawing.description}: {error}", "warning", "Not drawn")
        else:
            part = Picture(contents["png"], drawing.description)
            files |= {f"{drawing.stem(number)}.{suffix}": contents[suffix] for suffix in formats}
        pictures[drawing.data, drawing.is_answer].append(part)
    return pictures, files
