"""The call of a dose-response: active, partial, inactive, or beyond the doses that were tested."""

from collections.abc import Sequence
from math import inf, isfinite

import numpy as np

from fitkit.plugin import Array, Call, Evidence
from fitkit_curves.axes import Abscissa

UNDETERMINED = "undetermined"
_ACTIVE_SHARE = 0.5
"""Of a full effect. With less, a viability never reaches its absolute IC50."""
_COMPLETE_SHARE, _DOSES_TO_A_PLATEAU = 0.9, 2
"""A curve has levelled off if it covers this much of its span, with so many doses on each side of ec50."""
_UNDERSHOOT = 0.25
"""A signal whose floor is 0 may be fitted below it, by noise or a blank, by this share of its top."""


def proven_full_effect(evidence: Evidence, ceiling: float) -> float | None:
    """The way to a limit that y is known to have. `ceiling` is the noise's: 1 for a proportion."""
    data, fitted = evidence.data, evidence.fitted
    doses = _doses(evidence)
    first, last = fitted[doses.argmin()], fitted[doses.argmax()]
    if data.y_is_percent:
        return 100.0
    if last < first and fitted.min() >= -_UNDERSHOOT * fitted.max():
        return float(fitted.max())  # a signal that is being lost
    return float(ceiling - fitted.min()) if isfinite(ceiling) else None


def _doses(evidence: Evidence) -> Array:
    return Abscissa.restore(evidence.details).convert(evidence.data.x[0])


def dose_call(
    evidence: Evidence, potencies: Sequence[str], plateaus: Sequence[str], full_effect: float | None
) -> Call:
    """`potencies` are the quantities that are doses, ec50 first. `full_effect` is None if unknown."""
    values, fitted = evidence.values, evidence.fitted
    doses = np.unique(_doses(evidence))
    change, effect = evidence.change(), float(np.ptp(fitted))
    # Without a full effect, the size of a change only says whether its ec50 is worth showing.
    is_large = effect >= _ACTIVE_SHARE * (full_effect or float(np.abs(fitted).max()))
    words: dict[str, str | None]
    if change == "none":
        word, words = "inactive", dict.fromkeys(potencies, "none")
    elif not doses.any() or not (change == "clear" or (change == "untested" and is_large)):
        word, words = "unclear", dict.fromkeys(potencies, UNDETERMINED)
    else:
        by_size = "responds" if full_effect is None else "active" if is_large else "partial"
        word, midpoint = _of_midpoint(evidence, doses, plateaus, by_size, is_large)
        # The other potencies are shares of the way between the plateaus, so they need both.
        words = {"ec50": midpoint} | {
            name: UNDETERMINED if midpoint else _beyond(values[name], doses) or _unlimited(evidence, name)
            for name in potencies[1:]
        }
    words |= {f"log_{name}": UNDETERMINED for name in potencies if words[name] and f"log_{name}" in values}
    if words["ec50"]:
        unseen = [name for name in plateaus if np.abs(values[name] - fitted).min() > effect]
        words |= dict.fromkeys(unseen, "not reached")
        words["hill"] = UNDETERMINED if change != "clear" or not evidence.converged else None
    held = evidence.fixed
    return Call(word, potencies, {name: text for name, text in words.items() if text and name not in held})


def _of_midpoint(
    evidence: Evidence, doses: Array, plateaus: Sequence[str], word: str, is_large: bool
) -> tuple[str, str | None]:
    """The call of a curve that shows an effect, `word` if its ec50 is located; and any words for that."""
    ec50 = evidence.values["ec50"]
    if beyond := _beyond(ec50, doses):
        return beyond, beyond
    words = _unlimited(evidence, "ec50")
    if words is None and evidence.converged:
        return word, None
    # A step between two doses has no best slope, but its place is plain.
    span = abs(evidence.values[plateaus[0]] - evidence.values[plateaus[1]])
    is_flanked = min((doses < ec50).sum(), (doses > ec50).sum()) >= _DOSES_TO_A_PLATEAU
    if is_large and is_flanked and np.ptp(evidence.fitted) >= _COMPLETE_SHARE * span:
        return word, f"near {float(f'{ec50:.2g}'):g}"
    return "partial", words or UNDETERMINED


def _beyond(dose: float, doses: Array) -> str | None:
    lowest, highest = doses[doses > 0][0], doses[-1]
    return f"above {highest:g}" if dose > highest else f"below {lowest:g}" if dose < lowest else None


def _unlimited(evidence: Evidence, name: str) -> str | None:
    """A dose whose interval lacks an end is known only by the other."""
    if name not in evidence.intervals:
        return None if isfinite(evidence.values[name]) else UNDETERMINED
    low, high = evidence.intervals[name]
    if low > 0:
        return None if high < inf else f"above {low:.3g}"
    return f"below {high:.3g}" if high < inf else UNDETERMINED


def rule_of_calls(full_effect: float | None) -> str:
    full = (
        f"{full_effect:g}"
        if full_effect
        else "a full effect (100 for a percentage, or else a fall to 0 or a rise of a proportion to 1)"
    )
    return (
        "A curve was called inactive if neither an F test against a level line nor a test for a trend "
        f"showed a change; active if the fitted response changed by at least half of {full} and the EC50 "
        "was located within the tested doses; and partial if it changed less, or did not level off. "
        + "Where no full effect was known, a curve with such an EC50 was only said to respond. "
        * (not full_effect)
        + "An EC50 outside the tested doses is given only as above or below them."
    )
