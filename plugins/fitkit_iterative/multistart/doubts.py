"""What a search must tell of its answer."""

from collections.abc import Iterator, Sequence

from fitkit.plugin import Problem
from fitkit.plugin.numerics import Leftover, leftover
from fitkit.plugin.report import listing
from fitkit_iterative.multistart.constants import CLOSE, WORTH_MENTION
from fitkit_iterative.multistart.minimum import Minimum


def shown(problem: Problem, minimum: Minimum) -> str:
    parameters = problem.curve.report(minimum.values)[0]
    return listing([f"{problem.curve.names[index]}={parameters[index]:.6g}" for index in problem.free], 12)


def doubts(problem: Problem, best: Minimum, minima: Sequence[Minimum], is_users: bool) -> Iterator[str]:
    if best.artefact is not None and not best.is_natural:
        if not problem.layout.bounded:
            yield f"The search found no other minimum than this curve with {best.artefact.text}."
    elif best.hits < 2 and not is_users:
        yield (
            "The search reached this minimum only once, so a better one may exist. "
            "Give starts or bounds, or raise the effort of the solver multistart."
        )
    others = sorted((one for one in minima if one is not best), key=lambda one: one.cost)
    for other in others:
        artefact, lead = other.artefact, other.lead_over(best)
        if artefact is None or other.is_natural or lead <= WORTH_MENTION:
            continue
        if not (artefact.is_spike and problem.objective.loss.is_robust):  # which expects wild points
            yield (
                f"A curve with {artefact.text} fits better, by {lead:.3g} in chi-square, and was set aside. "
                f"If you mean it, start from {shown(problem, other)}."
            )
            break
    if close := next((one for one in others if _fits_as_well(problem, best, one)), None):
        yield (
            f"A different curve fits about as well (chi-square differs by {best.lead_over(close):+.2g}), "
            f"at {shown(problem, close)}. The errors do not allow for it; bounds can rule one out."
        )
    if leftover(problem, best.values[problem.free]) is Leftover.STRUCTURE:
        yield (
            "The residuals keep a pattern that is not noise, at the best values that the search found. "
            "The model may lack a term, or a better minimum may need starts or more effort. Plot the fit."
        )


def _fits_as_well(problem: Problem, best: Minimum, other: Minimum) -> bool:
    lead = best.lead_over(other)
    if lead + other.penalty - best.penalty > CLOSE or other.cost == best.cost or not other.is_natural:
        return False
    squared = problem.replace(objective=problem.objective.squared)
    here, there = (squared.residuals(one.values[problem.free]) for one in (best, other))
    # Within one basin the curves' distance equals the difference in chi-square.
    return bool((here - there) @ (here - there) > best.variance * (CLOSE + 2 * max(lead, 0)))
