"""What a report says, and in what order: the answer first, then how it was reached."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fitkit.display.document import Block, Facts, Paragraph, Section
from fitkit.display.fits import FITTED, STATUS_WORDS, fit_blocks
from fitkit.errors import counted, listing
from fitkit.report import comparing, many
from fitkit.report.results import Curve, DataSet, trouble
from fitkit.report.room import Room, left_out, selection

_MOST_OTHER_MODELS = 200


@dataclass
class Pictures:
    """By the label of their data set; None is for those of several."""

    answers: dict[str | None, list[Block]] = field(default_factory=dict)
    further: dict[str | None, list[Block]] = field(default_factory=dict)


def story(results: Mapping[str, Any], sets: Sequence[DataSet], room: Room, pictures: Pictures) -> list[Block]:
    curves = [curve for data in sets for curve in data.curves]
    blocks: list[Block] = [Paragraph(results["description"])] if results.get("description") else []
    if len(sets) == 1:
        note = ""
        blocks += _data_set(sets[0], room, pictures, _MOST_OTHER_MODELS)
    else:
        note = f"{counted(len(sets), 'data set')}, {_tally(results['fits'])}."
        blocks += _several(sets, room, pictures)
    if len(curves) > 1:
        is_told = len(sets) <= room.data_sets and not room.folds
        untold = [curve for data in sets if data.is_grouped or not is_told for curve in data.curves]
        blocks += comparing.solver_summary(results["solvers"]["summary"], curves, untold, room)
    if room.folds:
        blocks += _appendix(sets, curves, room)
        blocks.append(Section("Provenance", [_provenance(results, room)]))
    return [Section(results["name"], blocks, note)]


def _appendix(sets: Sequence[DataSet], curves: Sequence[Curve], room: Room) -> list[Block]:
    """Every fit in one table; or, if each already has a row of its own, those with something to say."""
    title, fits = (
        "Every fit",
        sorted((fit for curve in curves for fit in curve.fits), key=lambda fit: fit["index"]),
    )
    if len(sets) == 1 and len(fits) == len(curves):
        title, fits = "Fits with notes", [fit for fit in fits if trouble(fit)]
    if len(fits) < 2:
        return []
    return [Section(title, [Section(_tally(fits), many.every_fit(fits, room), folded=True)])]


def _tally(fits: Sequence[Mapping[str, Any]]) -> str:
    counts = Counter(fit["status"] for fit in fits)
    parts = [f"{counts[status]:,} {words}" for status, words in STATUS_WORDS.items() if counts[status]]
    return f"{counted(len(fits), 'fit')}: {', '.join(parts)}"


def _source(data: DataSet) -> Block:
    return Paragraph(" ".join(filter(None, [data.entry.get("summary"), data.entry.get("credit")])), "quiet")


def _several(sets: Sequence[DataSet], room: Room, pictures: Pictures) -> list[Block]:
    single = [data.curves[0] for data in sets if not data.is_grouped]
    blocks = many.overview(single, room) if len(single) > 1 else []
    told = selection(
        sets, room.data_sets, lambda data: 4 if data.is_grouped else trouble(data.curves[0].best)
    )
    if not room.folds and len(sets) > room.data_sets:
        told = [data for data in sets if data.is_grouped][: room.data_sets]
    is_folded = room.folds and len(sets) > 4
    if is_folded or len(told) < len(sets):
        in_full = {data.label for data in told if data.is_grouped}
        rest = [curve for data in sets if data.label not in in_full for curve in data.curves]
        blocks += many.notes([(curve.name, curve.best) for curve in rest], room)
    blocks += pictures.answers.get(None, [])
    others = _MOST_OTHER_MODELS // max(len(told), 1)
    sections: list[Block] = [
        Section(data.label, _data_set(data, room, pictures, others), folded=is_folded) for data in told
    ]
    if not room.folds and len(told) < len(sets):
        sections.append(Paragraph("report.html and results.csv have each data set's parameters.", "quiet"))
    else:
        sections += left_out(len(told), len(sets), "data sets")
    return blocks + ([Section("Each data set", sections)] if is_folded else sections)


def _data_set(data: DataSet, room: Room, pictures: Pictures, most_others: int) -> list[Block]:
    answers, further = pictures.answers.get(data.label, []), pictures.further.get(data.label, [])
    if data.is_grouped:
        return [_source(data), *_grouped(data.curves, room, answers)]
    curve = data.curves[0]
    blocks = [_source(data), *_headline(curve), *fit_blocks(curve.best), *answers]
    blocks += [*comparing.ranking_section(curve, room), *comparing.solver_section(curve, room)]
    if further:
        blocks.append(Section("Plots", further))
    others = [fit for fit in curve.by_model.values() if fit is not curve.best and fit["status"] in FITTED]
    if room.folds and others[:most_others]:
        folded: list[Block] = [
            Section(fit["model"], fit_blocks(fit), STATUS_WORDS[fit["status"]], folded=True)
            for fit in others[:most_others]
        ]
        blocks.append(Section("The other models", folded + left_out(len(folded), len(others), "models")))
    return blocks


def _headline(curve: Curve) -> list[Block]:
    best, groups = curve.best, curve.ranking["groups"]
    if best["status"] != "converged":
        return [Paragraph(best["model"], "bad", "No converged fit" if curve.has_fit else "No fit")]
    if not groups or len(groups[0]["models"]) == 1:
        return [Paragraph(best["model"], "good", "Model")]
    return [Paragraph(best["model"], "good", "Best model"), Paragraph(groups[0]["verdict"])]


def _grouped(curves: Sequence[Curve], room: Room, answers: list[Block]) -> list[Block]:
    """Each curve stands once, under the model that is best for it."""
    models = list(dict.fromkeys(model for curve in curves for model in curve.by_model))
    wins = Counter(curve.best["model"] for curve in curves if curve.has_fit)
    winners = [model for model, _ in wins.most_common()] or models[:1]
    converged = sum(curve.best["status"] == "converged" for curve in curves)
    outcome = f"{converged:,} of {counted(len(curves), 'curve')} converged."
    shares = listing([f"{model} for {counted(count, 'curve')}" for model, count in wins.most_common()], 6)
    named, lead = (shares, "Best model") if len(models) > 1 and wins else (listing(models, 6), "Model")
    blocks: list[Block] = [Paragraph(f"{named}. {outcome}", "good" if converged else "bad", lead)]
    for model in winners:
        won = [curve for curve in curves if (curve.best["model"] if curve.has_fit else winners[0]) == model]
        table = many.curve_table(
            [(str(curve.group), curve.best) for curve in won], room.for_part(len(won), len(curves))
        )
        blocks += [Paragraph(counted(len(won), "curve"), lead=model), *table] if len(winners) > 1 else table
    blocks += [*many.notes([(str(curve.group), curve.best) for curve in curves], room), *answers]
    blocks += comparing.standings(curves, room)
    if room.folds and len(models) > 1:
        folded: list[Block] = []
        for model in models[: max(1, 2 * room.rows // len(curves))]:
            fits = [(str(curve.group), curve.by_model[model]) for curve in curves if model in curve.by_model]
            folded.append(Section(model, many.curve_table(fits, room), folded=True))
        blocks.append(
            Section("Each model on every curve", folded + left_out(len(folded), len(models), "models"))
        )
    return blocks


def _provenance(results: Mapping[str, Any], room: Room) -> Facts:
    facts = results["provenance"]
    pairs = [
        ("created", facts.get("created")),
        ("source", facts.get("origin")),
        ("seed", results["seed"]),
    ]
    for entry in results["data"][: room.notes]:
        digest = f"SHA-256 {entry['sha256'][:16]}" if entry.get("sha256") else None
        pairs.append((f"data: {entry['label']}", ", ".join(filter(None, [entry.get("file"), digest]))))
    plugins = [f"{name} {plugin.get('version') or ''}".strip() for name, plugin in facts["plugins"].items()]
    libraries = [f"{name} {version}" for name, version in facts["libraries"].items()]
    pairs += [
        ("code", ", ".join(plugins)),
        ("libraries", ", ".join(libraries)),
        ("platform", facts.get("platform")),
    ]
    return Facts([(name, str(value)) for name, value in pairs if value not in (None, "")], listed=True)
