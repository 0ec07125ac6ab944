"""Results as text and as HTML."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from fitkit.display.document import Block, Section
from fitkit.display.fits import STATUS_WORDS, fit_blocks

if TYPE_CHECKING:
    from fitkit.engine.result import Fit

__all__ = ["fit_html", "fit_text"]

_QUICK_TO_ASSESS = 200_000  # points times parameters


def fit_text(fit: "Fit") -> str:
    """What `print(fit)` shows."""
    from fitkit.display.as_text import as_text

    return as_text(_blocks(fit))


def fit_html(fit: "Fit") -> str:
    """What a notebook shows."""
    from fitkit.display.as_html import as_fragment

    return as_fragment(_blocks(fit))


def _blocks(fit: "Fit") -> list[Block]:
    from fitkit.engine.assessment import assess
    from fitkit.errors import FitError
    from fitkit.inference.options import InferenceOptions

    record = fit.to_dict()
    is_quick = fit.n * len(fit.params) <= _QUICK_TO_ASSESS
    try:
        record["time_axes"] = {name: asdict(axis) for name, axis in (fit.estimate.data.dates or {}).items()}
        record |= assess(
            fit, InferenceOptions(interval="auto" if is_quick else "none"), fit.seed, ranked=False
        )
    except FitError:
        pass  # The fit has no curve, or was loaded without its function; its own figures still show.
    return [Section(f"{fit.label}: {STATUS_WORDS[fit.status]}", fit_blocks(record))]
