"""The ranking, for fits made in Python."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fitkit.data.columns import Data
from fitkit.engine.fits import Fits
from fitkit.engine.fitted import Fit
from fitkit.engine.function_model import FunctionModel
from fitkit.errors import FitError, listing
from fitkit.inference.options import Criterion, InferenceOptions
from fitkit.lazy import FrozenDict, plain
from fitkit.options import checked_seed


class Ranked(NamedTuple):
    """One model's place in a ranking."""

    label: str
    fit: Fit
    score: float
    delta: float
    """How far the score is behind the best."""
    weight: float | None
    """The Akaike weight; None under cross-validation."""
    parameters: float
    tied: bool
    """Whether the data cannot tell it from the best."""


@dataclass(frozen=True, repr=False)
class Ranking:
    """Models from the best score down. `recommended` is the simplest that cannot be told from the best."""

    criterion: str
    entries: tuple[Ranked, ...]
    recommended: Fit
    verdict: str
    unranked: Mapping[str, str]
    """Why each of the other models has no place."""

    def __iter__(self) -> Iterator[Ranked]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, place: int) -> Ranked:
        return self.entries[place]

    def __repr__(self) -> str:
        width = max(len("model"), *(len(entry.label) for entry in self))
        lines = [f"  {'model':<{width}}  parameters  {self.criterion:>10}  {'delta':>9}  weight"]
        for entry in self:
            mark = "*" if entry.fit is self.recommended else " "
            weight = "" if entry.weight is None else f"{entry.weight:8.3f}"
            figures = f"{entry.parameters:10g}  {entry.score:10.6g}  {entry.delta:9.3g}{weight}"
            lines.append(f"{mark} {entry.label:<{width}}  {figures}")
        left_out = [f"{label} is not ranked: {reason}" for label, reason in self.unranked.items()]
        return "\n".join([*lines, self.verdict, *left_out])


def rank(
    fits: Iterable[Fit] | Mapping[str, Fit], rank_by: Criterion = "aicc", folds: int = 10, seed: int = 0
) -> Ranking:
    """Rank fits of the same data. Fits of one model by several solvers count once, by the best.

    fits: a list, or a mapping from labels. A result of `fit_many` counts as one fit.
    rank_by: aicc, aic, bic or cv. Fits with a robust loss always rank by cross-validated absolute error.
    folds, seed: for cross-validation.
    """
    from fitkit.engine.assessment import score
    from fitkit.selection.ranking import rank_records

    options = InferenceOptions.parse({"rank_by": rank_by, "folds": folds}, "rank")
    given = list(fits.values() if isinstance(fits, Mapping) else fits) if isinstance(fits, Iterable) else []
    given = [one.joint if isinstance(one, Fits) else one for one in given]
    if not given or not all(isinstance(fit, Fit) for fit in given):
        raise FitError("rank needs a list of fits, or a mapping from labels to fits.")
    firsts: dict[int, Data] = {}
    scores = [
        score(fit.estimate, fit.refit, options, checked_seed(seed), True, firsts.setdefault(fit.n, fit.data))
        if fit.status == "converged"
        else None
        for fit in given
    ]
    kinds = {entry["comparable"]: entry["description"] for entry in scores if entry}
    if len(kinds) > 1:
        described = set(kinds.values())
        difference = (
            " against ".join(sorted(described))
            if len(described) > 1
            else "their y, errors or row order differ"
        )
        raise FitError(f"Only fits of the same rows, weights and loss can be ranked together: {difference}.")
    labels = [str(label) for label in fits] if isinstance(fits, Mapping) else _labels(given)
    records = [
        {"model": label, "solver": fit.solver, "status": fit.status, "reason": fit.reason, "score": entry}
        | plain({"cost": fit.cost, "bic": fit.bic})
        for label, fit, entry in zip(labels, given, scores)
    ]
    result = rank_records(records)
    unranked = FrozenDict({entry["model"]: entry["reason"] for entry in result["unranked"]})
    if not result["groups"]:
        raise FitError(
            f"No fit can be ranked. {listing([f'{label}: {why}' for label, why in unranked.items()], 3)}"
        )
    group = result["groups"][0]
    entries = tuple(
        Ranked(row["model"], given[row["index"]], *(row[field] for field in Ranked._fields[2:]))
        for row in group["models"]
    )
    recommended = next(entry.fit for entry in entries if entry.label == group["recommended"])
    return Ranking(group["criterion"], entries, recommended, group["verdict"], unranked)


def _predictors(fit: Fit) -> tuple[Any, ...]:
    """A line in x and a line in log(x) are two models, although both call their predictor x."""
    return (fit.data.names, hash(fit.data.x.tobytes())) if fit.n else ()


def _labels(fits: list[Fit]) -> list[str]:
    """Each model's label, with the options that tell it from its namesakes, or else a number."""
    settings = [fit.model.options.model_dump(mode="json", by_alias=True, exclude_none=True) for fit in fits]
    identities: list[Any] = [
        (
            fit.label,
            repr(options),
            isinstance(fit.model, FunctionModel) and fit.model.function,
            _predictors(fit),
        )
        for fit, options in zip(fits, settings)
    ]
    labels: dict[Any, str] = {}
    used: Counter[str] = Counter()
    for fit, own, identity in zip(fits, settings, identities):
        if identity in labels:
            continue
        namesakes = [
            options
            for other, options in zip(fits, settings)
            if other.label == fit.label and options.get("formula") == own.get("formula")
        ]
        differing = [key for key in own if any(options.get(key) != own[key] for options in namesakes)]
        label = own["formula"] if "formula" in own and not own.get("label") else fit.label
        if shown := ", ".join(
            f"{key}={own[key]}" for key in differing if key != "formula" and own[key] != {}
        ):
            label = f"{label} ({shown})"
        used[label] += 1
        labels[identity] = label if used[label] == 1 else f"{label} #{used[label]}"
    return [labels[identity] for identity in identities]
