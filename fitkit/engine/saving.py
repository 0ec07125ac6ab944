"""Saved fits: versioned JSON that holds the data and the figures, and names no code."""

from pathlib import Path
from typing import Any

from fitkit.data.saving import data_to_json
from fitkit.engine.result import FitResult
from fitkit.files import json_text, write_whole
from fitkit.lazy import plain
from fitkit.registry import registry

FORMAT = 2
READABLE_FORMATS = range(1, FORMAT + 1)


def to_saved(fit: FitResult) -> dict[str, Any]:
    """All of a saved fit but its data, which a run folder keeps once for many fits."""
    if "_saved" in fit.__dict__:
        return dict(fit.__dict__["_saved"])
    model = fit.model.to_dict() | {"name": registry().name_of("model", type(fit.model))}
    return {
        "format": FORMAT,
        "model": model,
        "seed": fit.seed,
        "result": fit.to_dict(),
        "state": plain(fit.estimate.saved_state()),
    }


def save(fit: FitResult, path: Path) -> None:
    text = json_text(to_saved(fit) | {"data": data_to_json(fit.data)})
    write_whole(path, text.encode())
