"""Where figures come from, and how they become files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BytesIO
from threading import RLock
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from fitkit.plots.style import WIDTH

SCREEN_DPI = 192
_PADDING: dict[str, Any] = {"w_pad": 0.09, "h_pad": 0.06, "hspace": 0.0}
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_SETTINGS = RLock()  # matplotlib's are global, and two threads would restore each other's


class ShownOnce(Figure):
    """A notebook would show a pyplot figure twice: as the cell's value, and again when the cell ends."""

    def _repr_html_(self) -> Any:
        from matplotlib import pyplot

        if "inline" in pyplot.get_backend():
            pyplot.close(self)
        return super()._repr_html_()


@contextmanager
def drawing_on(figure: Figure | None) -> Iterator[Figure]:
    """The figure given, or a new one that `pyplot.show` will show unless the drawing fails."""
    with ExitStack() as on_failure:
        if figure is None:
            from matplotlib import pyplot

            figure = pyplot.figure(figsize=(WIDTH, 4.8), FigureClass=ShownOnce, layout="none")
            on_failure.callback(pyplot.close, figure)
        if figure.get_layout_engine() is None:
            figure.set_layout_engine("constrained", **_PADDING)
        yield figure
        on_failure.pop_all()


def render(draw: Callable[..., object], formats: Sequence[str]) -> dict[str, bytes]:
    """A drawing's file in each format, without pyplot. The same drawing gives the same bytes."""
    with _SETTINGS, matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({"svg.hashsalt": "fitkit", "svg.fonttype": "none"})
        figure = Figure(figsize=(WIDTH, 4.8), dpi=SCREEN_DPI)
        FigureCanvasAgg(figure)
        draw(figure=figure)
        if layout := figure.get_layout_engine():
            # Once for all formats. Left to savefig, each would be laid out and then drawn twice.
            layout.execute(figure)
            figure.set_layout_engine(None)
        return {suffix: _saved(figure, suffix) for suffix in formats}


def _saved(figure: Figure, suffix: str) -> bytes:
    content = BytesIO()
    dpi = SCREEN_DPI if suffix == "png" else 300
    figure.savefig(content, format=suffix, dpi=dpi, metadata=_UNDATED.get(suffix))
    return content.getvalue()
