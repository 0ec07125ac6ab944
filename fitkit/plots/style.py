"""The look that all plots share. It is set on each artist, so matplotlib's own settings stay as they were."""

import textwrap
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitkit.text import shortened, visible

# Okabe and Ito's colours, less their yellow. Lines differ in their dashes too, for print in grey.
BLUE, VERMILION = "#0072b2", "#d55e00"
INK, GREY = "#2b2b2b", "#808080"
COLOURS = (BLUE, VERMILION, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)))
_MARKERS = "os^Dv"

WIDTH = 6.4
"""Inches."""
SMALL = 9
_LIKELY_FONTS = ("noto sans cjk sc", "source han sans", "pingfang", "yahei", "wenquanyi", "cjk", "unicode")


def line_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def marker_style(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def literal(text: str, size: float = 10) -> dict[str, Any]:
    """The properties that draw `text` as it is: not as mathematics, and in fonts that have its letters."""
    families = list(rcParams["font.family"])
    if not text.isascii():
        families += _fallbacks(frozenset(text) - {"\n"}, font_manager.findfont(font_manager.FontProperties()))
    return {"parse_math": False, "usetex": False, "fontfamily": families, "fontsize": size}


@lru_cache(maxsize=256)
def _fallbacks(characters: frozenset[str], usual_font: str) -> list[str]:
    def lacking(path: str, wanted: frozenset[str]) -> frozenset[str]:
        font = font_manager.get_font(path)
        return frozenset(character for character in wanted if not font.get_char_index(ord(character)))

    missing, families = lacking(usual_font, characters), []
    for name, path in _installed_fonts().items() if missing else ():
        try:
            left = lacking(path, missing)
        except (OSError, RuntimeError):  # uninstalled since matplotlib listed it
            continue
        if left != missing:
            families.append(name)
        if not (missing := left):
            break
    return families


@cache
def _installed_fonts() -> dict[str, str]:
    """An upright face of each family, those that suit Chinese first."""

    def preference(font: Any) -> tuple[int, bool, str]:
        likely = (rank for rank, part in enumerate(_LIKELY_FONTS) if part in font.name.lower())
        return next(likely, len(_LIKELY_FONTS)), "Sans" not in font.name, font.name

    fonts = [font for font in font_manager.fontManager.ttflist if font.style == "normal"]
    # The others hold TeX's symbols in the places of letters, or a box for every character.
    usable = [font for font in fonts if not font.name.startswith(("cm", "STIX", "Last Resort"))]
    return {font.name: font.fname for font in sorted(usable, key=preference)}


def fitted_text(text: str, width: int, lines: int = 2) -> str:
    """Users' text in about so many lines of so many Latin letters."""
    text = visible(text)
    wide = sum(character >= "\u2e80" for character in text)
    width = max(6, round(width / (1 + 0.8 * wide / max(len(text), 1))))
    if lines == 1:
        return shortened(text, width)
    return textwrap.fill(shortened(text, (width - 4) * lines), width)


def name_axes(axes: Axes, x: str | None = None, y: str | None = None) -> None:
    for axis, name, width in ((axes.xaxis, x, 54), (axes.yaxis, y, 36)):
        if name is not None:
            text = fitted_text(name, width)
            axis.set_label_text(text, **literal(text))


def set_title(axes: Axes, title: str, width: int = 62) -> None:
    text = fitted_text(title, width)
    axes.set_title(text, loc="left", **literal(text, 11))


def tidy(axes: Axes, size: float = SMALL) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(which="both", labelsize=size, direction="out")
    for axis in (axes.xaxis, axes.yaxis):
        axis.get_offset_text().set_fontsize(size)
    return axes


def key_columns(width: float, labels: Sequence[str]) -> int:
    """How many entries of a legend fit side by side in so many inches."""
    room, lengths = int(width * 14), [len(fitted_text(label, 80, 1)) + 7 for label in labels]
    return len(labels) if sum(lengths) <= room else max(1, room // max(lengths))


def add_key(owner: Figure | Axes, entries: Sequence[tuple[Artist, str]]) -> None:
    """A figure's legend goes beneath its plots, where it hides no data."""
    labels = [fitted_text(label, 80, 1) for _, label in entries]
    place: dict[str, Any] = {}
    if isinstance(owner, Figure):
        columns = key_columns(owner.get_figwidth(), labels)
        place = {"loc": "outside lower center", "ncols": columns, "columnspacing": 1.4}
    # The labels are set afterwards, since matplotlib would drop one that begins with an underscore.
    handles, blanks = [handle for handle, _ in entries], ["entry"] * len(entries)
    legend = owner.legend(handles, blanks, frameon=False, fontsize=SMALL, handletextpad=0.5, **place)
    for text, label in zip(legend.get_texts(), labels):
        text.set(text=label, **literal(label, SMALL))
