"""Lay parts out as HTML that needs no other file."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fitkit.document import Part
from fitkit.text import visible


def as_fragment(parts: Sequence[Part]) -> str:
    """For a notebook: no script, and styles that reach nothing outside it."""
    return _templates().get_template("fragment.html").render(parts=parts, is_page=False)


def as_page(title: str, parts: Sequence[Part]) -> str:
    return _templates().get_template("page.html").render(title=title, parts=parts, is_page=True)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("fitkit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else visible(value, keep_lines=True),
    )
    environment.filters["kind"] = lambda part: type(part).__name__
    environment.filters["base64"] = lambda content: Markup(b64encode(content).decode())
    # A PNG's header holds its width, then its height.
    environment.filters["pixels"] = lambda png: (int.from_bytes(png[16:20]), int.from_bytes(png[20:24]))
    return environment
