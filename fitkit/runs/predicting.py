"""A fitted curve, with its bands, at the rows of a table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fitkit.data.source import Source, load_predictors
from fitkit.engine import Fit, load
from fitkit.errors import FitError, counted, listing
from fitkit.plugin import Array
from fitkit.runs.result import Run

BANDS = ("confidence", "prediction")


@dataclass(frozen=True)
class Prediction:
    group: str | None
    fit: Fit
    x: Array
    columns: dict[str, Array]
    """`predicted`, then the low and high edge of each band; NaN where there is none."""
    notes: list[str]

    def predictor_cells(self, rows: slice) -> list[list[Any]]:
        """Each predictor as the user would write it: dates as dates."""
        data = self.fit.data
        axes = [(data.dates or {}).get(name) for name in data.names]
        return [
            [axis.text(value) if value == value else value for value in row.tolist()]
            if axis
            else row.tolist()
            for axis, row in zip(axes, self.x[:, rows])
        ]


def fits_in(path: Path, labels: Mapping[str, str | None]) -> list[tuple[str | None, Fit]]:
    """A saved fit; or the recommended fit of each curve of one of a run's data sets."""
    if path.is_file() and path.name != "results.json":
        if any(labels.values()):
            raise FitError(f"{path} is one saved fit, so there is no {listing(list(labels))} to choose.")
        return [(None, load(path))]
    run = Run.open(path)
    rows = run.best_of_each_curve(**labels)
    names = list(dict.fromkeys(repr(row["data"]) for row in rows))
    if len(names) > 1:
        raise FitError(f"The run has several data sets. Choose one with --data: {listing(names)}.")
    return [(row["group"], run.fits.build(row["index"])) for row in rows]


def predictions(fits: Sequence[tuple[str | None, Fit]], source: Source, level: float) -> Iterator[Prediction]:
    x = load_predictors(source, Path(), fits[0][1].data)
    known = np.isfinite(x).all(axis=0)
    for group, fit in fits:
        given, notes = dict(zip(fit.data.names, x[:, known])), list(fit.warnings)
        found = {"predicted": fit.predict(given)} if known.any() else {}
        for kind in BANDS if known.any() else ():
            try:
                found[f"{kind}_low"], found[f"{kind}_high"] = fit.band(given, level, kind)  # type: ignore[arg-type]
            except FitError as refusal:
                notes.append(f"There is no {kind} band. {refusal}")
        with suppress(FitError):
            if known.any() and (outside := int(np.sum(fit.extrapolates(given)))):
                notes.append(
                    f"Outside the range of the fitted data, and so extrapolated: {counted(outside, 'row')}."
                )
        columns = {}
        for name in ("predicted", *(f"{kind}_{edge}" for kind in BANDS for edge in ("low", "high"))):
            columns[name] = np.full(x.shape[1], np.nan)
            columns[name][known] = found.get(name, np.nan)
        yield Prediction(group, fit, x, columns, notes)
