"""The course of a search: on which points and scales it runs, and when it stops."""

from math import inf
from operator import itemgetter
from typing import NamedTuple

from fitkit.plugin import Data, Objective
from fitkit.plugin.numerics import Leftover
from fitkit_discover.choosing import Discovery, chosen
from fitkit_discover.patterns import Patterns
from fitkit_discover.sample import Sample, Units, spread_sample
from fitkit_discover.scales import Transform, other_scales
from fitkit_discover.search import FormulaSearch
from fitkit_discover.simplifying import simplified


class Budget(NamedTuple):
    steps: int
    patience: float
    """Once only noise is left: the steps that a shorter formula is waited for, for each unit of `excess`."""
    points: int
    """On so many the search runs. Its leaders are then compared on ten times as many."""
    steps_per_scale: int
    """Before the other scales of y are ranked. With 0 they are not tried."""


BUDGETS = {
    "low": Budget(6, 0.1, 200, 0),
    "medium": Budget(60, 0.6, 250, 2),
    "high": Budget(300, 2.5, 600, 8),
}
_LEAST_WAIT = 2
_PLAIN_EXCESS = 20.0
"""That of one function or bracket. No other scale is likely to give a shorter formula."""
_STEPS_PER_FOCUS = 4
_PURSUED_SCALES, _PURSUIT = 2, 6
"""The best few scales get so many times more steps."""
_ROUGH_WORTH = 40.0
"""A search that has hardly begun is judged as if there were so few points, which favours short formulas."""
_CLEAR_LEAD = 0.5
"""A smaller one is the same formula, found again."""
_ADOPTED = 5
_FINALISTS = 24
_REFITTING_STEPS = 10


def find(data: Data, objective: Objective, kinds: frozenset[int], most: int, effort: str) -> Discovery:
    budget = BUDGETS[effort]
    large = spread_sample(data, 10 * budget.points)
    small, units = spread_sample(large, budget.points), Units.of(large)
    whole = Sample(large, units, large)
    sample = whole if small is large else Sample(small, units, large)
    search = FormulaSearch(sample, objective, kinds, min(most, max(small.n // 2, 1)))
    search.begin()
    if budget.steps_per_scale:
        _run(search, budget.steps // 3, budget.patience)
        if search.best.excess > _PLAIN_EXCESS or search.leaves_structure():
            _try_other_scales(search, budget)
    _run(search, budget.steps, budget.patience)
    if sample is not whole:
        whole.reweigh(whole.working_factors(search.best, objective, search.is_rough()))
    best = whole.fit(search.best.formula, _REFITTING_STEPS)
    if (best is None or Patterns(whole).left_by(best) == Leftover.STRUCTURE) and search.keep_to_plain_waves():
        _run(search, budget.steps // 3, budget.patience)
    if sample is not whole:
        search.move_to(whole, _FINALISTS)
        _run(search, budget.steps // 10, 0.0)
    return chosen(search, data)


def _run(search: FormulaSearch, steps: int, patience: float) -> None:
    """Go on while structure is left, and then for longer the more a shorter formula could save."""
    for step in range(steps):
        best = search.best
        is_exact = best.cost <= search.sample.floor
        is_settled = search.waited >= _LEAST_WAIT + patience * best.excess / (3 if is_exact else 1)
        if is_settled or step % _STEPS_PER_FOCUS == 1:
            search.refocus()
        if is_settled and search.waited and not search.leaves_structure():
            return
        search.step()


def _try_other_scales(search: FormulaSearch, budget: Budget) -> None:
    """Once the law seems found, a scale is pursued only once it has a formula that beats the best."""

    def promise(scale: Transform, other: FormulaSearch) -> float:
        found = search.sample.fit(simplified(scale.restored(other.best.formula)), _REFITTING_STEPS)
        return inf if found is None else search.score(found, _ROUGH_WORTH)

    begun, is_rough = [], search.is_rough()
    bar = inf if is_rough else search.score(search.best, _ROUGH_WORTH) - _CLEAR_LEAD
    for scale in other_scales(search.sample, search.kinds):
        other = FormulaSearch(scale.sample, Objective(), search.kinds, search.most)
        other.begin()
        _run(other, budget.steps_per_scale // (1 if is_rough else 2), budget.patience)
        begun.append((promise(scale, other), scale, other))
    for rank, (score, scale, other) in enumerate(sorted(begun, key=itemgetter(0))):
        if rank < _PURSUED_SCALES and score <= bar:
            _run(other, _PURSUIT * budget.steps_per_scale, budget.patience / 2)
        leaders = dict.fromkeys([*other.ranked()[:_ADOPTED], *other.ranked(_ROUGH_WORTH)[:_ADOPTED]])
        search.adopt(scale.restored(one.formula) for one in leaders)
