"""What a report says of a fit to subjects: what varies between them, and how that was found."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fitkit.document import Column, Paragraph, Part, Record, Row, Table
from fitkit.errors import counted, listing
from fitkit.experiment.subject_tables import (
    Deviation,
    correlations_of,
    deviations_of,
    effects_of,
    has_subjects,
)
from fitkit.report.numbers import decimals, general, significant, span

_RIVALS = 3
_MANY_DOF = 1000


def dof_text(dof: float | None) -> str:
    """Beyond a thousand, Student's distribution is the normal one."""
    return (
        "" if dof is None else f">{_MANY_DOF}" if dof > _MANY_DOF else f"{round(dof, 1 if dof < 20 else 0):g}"
    )


def deviation_text(one: Deviation) -> str:
    return significant(one.value, 3) if (one.value or 0) < 999 else general(one.value, 4)


def deviation_interval(one: Deviation) -> str:
    return span(one.interval[0], one.interval[1], one.value or None) if one.interval else ""


def variation(record: Record, interval_title: str) -> list[Part]:
    """A row for each effect and for the noise, and never one for each subject."""
    effects, deviations = effects_of(record), deviations_of(record)
    correlations, rows = correlations_of(record), []
    noise = (record.get("score") or {}).get("noise", "normal")
    kind = f"{noise.replace('_', ' ')} " * (noise != "normal")  # its sigma may then be relative
    for one in deviations:
        name = (
            f"{kind}noise (sigma)" if one.effect is None else one.effect + " (lognormal)" * one.is_lognormal
        )
        pairs = [(other, one.effect or "") for other in effects[:-1]]
        cells = [decimals(correlations[pair], 2) if pair in correlations else "" for pair in pairs]
        rows.append(Row([name, deviation_text(one), deviation_interval(one), *cells]))
    columns = [Column(f"varies by {record['details']['subject']}", is_text=True), Column("std. dev.")]
    columns += [Column(interval_title), *(Column(f"corr. {name}") for name in effects[:-1])]
    notes = ["A lognormal effect's deviation is that of its logarithm."] * any(
        one.is_lognormal for one in deviations
    )
    if rows and record.get("intervals") and "random_intervals" not in record:
        notes.append(
            "Intervals of the deviations are slow here: use random_interval(), or interval: profile."
        )
    parts: list[Part] = [Table(columns, rows).filled()] if rows else []
    return parts + [Paragraph(" ".join(notes), "quiet")] * bool(notes) + _choice(record["details"])


def variation_by_curve(fits: Sequence[tuple[str, Record]], interval_title: str) -> list[Part]:
    """The same with a row for each curve. An effect that a curve does not have is blank."""
    own = [(label, fit, {one.title: one for one in deviations_of(fit)}) for label, fit in fits]
    titles = dict.fromkeys(title for *_, found in own for title in found)
    names, rows = sorted(titles, key=lambda title: title == "sigma"), []
    for label, fit, found in own:
        shown = (deviation_text, deviation_interval)
        cells = [text(found[name]) if name in found else "" for name in names for text in shown]
        rows += [Row([label, *cells])] * has_subjects(fit)
    heads = [head for name in names for head in (Column(name), Column(interval_title, is_attached=True))]
    return [Table([Column("curve", is_text=True), *heads], rows).filled()] if names else []


def effects_text(record: Record) -> str:
    return _effects_in_words(effects_of(record), bool(record["details"].get("correlated")))


def _effects_in_words(names: Sequence[str], is_correlated: bool) -> str:
    kind = "correlated" if is_correlated else "independent"
    return (" + ".join(names) or "none") + f" ({kind})" * (len(names) > 1)


def _set_in_words(score: Record) -> str:
    names = ["lognormal " * (name in score.get("lognormal", ())) + name for name in score["random"]]
    return _effects_in_words(names, score["correlated"])


def _choice(details: Record) -> list[Part]:
    if len(scores := details.get("random_scores", ())) < 2:
        return []
    best, *others = map(_set_in_words, scores[: _RIVALS + 1])
    rivals = [f"{name} by {decimals(one['behind'], 1)}" for name, one in zip(others, scores[1:])]
    return [Paragraph(f"{best}. Behind it: {'; '.join(rivals)}.", "quiet", "Random effects chosen by BIC")]


def figures(record: Record) -> list[tuple[str, str]]:
    """In place of the sums of squares, which fall whenever the subjects get more freedom."""
    details = record["details"]
    pairs = [("subjects", f"{details['subjects']:,}"), ("points", f"{record['n']:,}")]
    likelihood = "REML log likelihood" if details.get("reml") else "log likelihood"
    pairs.append((likelihood, decimals(record.get("log_likelihood"), 2)))
    pairs += [("AICc", decimals(record["aicc"], 1)), ("BIC", decimals(record["bic"], 1))]
    pairs += [("link", record["link"])] if record.get("link") else []
    if not effects_of(record):
        pairs.append(("method", "pooled"))
    elif not details["reml"]:
        pairs.append(("method", "maximum likelihood"))
    return pairs + ([("intervals", str(interval_name(record)))] if record.get("intervals") else [])


def interval_name(record: Record) -> str | None:
    method: str | None = record.get("interval_method")
    if not has_subjects(record) or method not in ("wald", "bootstrap"):
        return method
    if method == "bootstrap":
        return "bootstrap of subjects"
    return "Satterthwaite" if effects_of(record) else "cluster-robust (CR2)"


def interval_words(record: Record, resamples: int) -> str:
    """For a methods paragraph."""
    if record["interval_method"] == "bootstrap":
        return f"the bootstrap of whole subjects, with {resamples:,} resamples"
    if not effects_of(record):
        return "Wald's method with cluster-robust errors (CR2) and Bell and McCaffrey's degrees of freedom"
    if record["interval_method"] == "profile":
        return "the profile likelihood with Satterthwaite's degrees of freedom"
    raised = " and with the errors raised to those of REML" * (not record["details"]["reml"])
    return f"Wald's method with Satterthwaite's degrees of freedom{raised}"


def method_sentences(fits: Sequence[Record]) -> Iterator[str]:
    """Of one model's fits, which may each have chosen other effects."""
    counts, details = sorted({fit["details"]["subjects"] for fit in fits}), fits[0]["details"]
    fewest = f"{counts[0]:,} to " * (len(counts) > 1)
    each = " for each curve" * (len(fits) > 1)
    yield f"The points came from {fewest}{counted(counts[-1], 'subject')} ({details['subject']}){each}."
    for structure, count in Counter(map(_structure, fits)).most_common():
        opening = f"For {counted(count, 'curve')}, the" if count < len(fits) else "The"
        yield f"{opening} {structure}."
    if "random_scores" in details:
        yield "The random effects were chosen stepwise by BIC; intervals do not allow for that choice."
    mixed = [fit for fit in fits if effects_of(fit)]
    if any(fit.get("is_laplace") for fit in mixed):
        yield "The effects were integrated out by Laplace's approximation with Gauss-Newton curvature (FOCE)."
    if any("random_intervals" in fit for fit in mixed):
        yield "Intervals of the standard deviations were found by the profile likelihood."


def _structure(record: Record) -> str:
    if not (effects := effects_of(record)):
        return "subjects were pooled, with no random effects"
    lognormal = record["details"].get("lognormal", ())
    kinds = {
        "normal": [name for name in effects if name not in lognormal],
        "lognormal": [name for name in effects if name in lognormal],
    }
    told = " and ".join(f"{kind} for {listing(names, 12)}" for kind, names in kinds.items() if names)
    if len(effects) == 1:
        return f"random effect was {told}"
    covariance = "a full" if record["details"]["correlated"] else "a diagonal"
    return f"random effects were {told}, with {covariance} covariance matrix"
