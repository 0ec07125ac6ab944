"""A best-first search over formulas. Every budget is a count, so the result never depends on a clock."""

from collections.abc import Iterable
from itertools import chain, count, takewhile
from math import inf, log
from typing import Any

import numpy as np

from fitkit.plugin import Objective
from fitkit.plugin.numerics import Leftover
from fitkit_discover import seeds
from fitkit_discover.focusing import Focus
from fitkit_discover.grammar import (
    CURVED,
    Sum,
    describe,
    factors_in,
    form,
    has_plain_waves,
    is_readable,
)
from fitkit_discover.growing import Child, grown
from fitkit_discover.patterns import Patterns
from fitkit_discover.pieces import Pieces
from fitkit_discover.rewriting import reduced, varied, with_phases
from fitkit_discover.sample import ALL, NONE, OUTERMOST, POWERS, Contender, Sample
from fitkit_discover.simplifying import shortest, simplified

_SCREENING_STEPS, _STEPS = 7, 25
_CHILDREN, _POLISHED = 24, 7
_WORTHS = (inf, 6.0, 40.0, 15.0)
"""Parents are picked in turn as if there were so few points, which favours short ones that fit less well."""
_BROAD_WORTH = 25.0
_SHARE_OF_PRECISION, _MOST_EXTRA_PENALTY = 0.35, 3.0
"""Precise data need more digits of each parameter than BIC allows for: up to log(signal / noise) more."""
_NEAR_BEST = 15.0
"""A formula whose score is so near the best one's may be the one that leads to the law."""
_PATCHED_EXCESS = 45.0
"""A longer formula has more likely hidden its misfit than found the law."""
_REFITTED = 60
_NEW_WEIGHTS = 0.25
"""The standard deviation of the change in the weights' logarithms at which candidates are fitted anew."""


class FormulaSearch:
    def __init__(self, sample: Sample, objective: Objective, kinds: frozenset[int], most: int) -> None:
        self.sample, self.objective, self.kinds, self.most = sample, objective, kinds, most
        self.pool: dict[Any, Contender] = {}
        self._expanded: set[Any] = set()
        self._expanded_in_full: set[Any] = set()
        self._reduced: set[Any] = set()
        self._focused: set[Any] = set()
        self._pieces: Pieces | None = None
        self._patterns: Patterns | None = None
        self._turns = count()
        self._leader = (0, 0)
        self.waited = 0
        """Steps since the best formula last changed its size."""
        self._allows_any_wave = True

    @property
    def pieces(self) -> Pieces:
        self._pieces = self._pieces or Pieces(self.sample, self.kinds)
        return self._pieces

    @property
    def patterns(self) -> Patterns:
        self._patterns = self._patterns or Patterns(self.sample)
        return self._patterns

    def leaves_structure(self) -> bool:
        return self.patterns.left_by(self.best) == Leftover.STRUCTURE

    def is_rough(self) -> bool:
        """Whether the best formula is unlikely to be the law, and so its residuals to be the noise."""
        return self.best.excess > _PATCHED_EXCESS or self.leaves_structure()

    def total_penalty(self, parameters: int, penalty: float) -> float:
        """For the parameters and the form."""
        return self.sample.by_parameters[parameters] + penalty

    def score(self, candidate: Contender, worth: float = inf) -> float:
        misfit = min(worth, self.sample.n) * log(candidate.cost) + self.sample.chance_penalty(candidate)
        return misfit + self.total_penalty(candidate.parameters, candidate.penalty)

    def ranked(self, worth: float = inf) -> list[Contender]:
        return sorted(self.pool.values(), key=lambda candidate: self.score(candidate, worth))

    @property
    def best(self) -> Contender:
        return min(self.pool.values(), key=self.score)

    def _accepts(self, formula: Sum) -> bool:
        return is_readable(formula, self.kinds) and (self._allows_any_wave or has_plain_waves(formula))

    def keep_to_plain_waves(self) -> bool:
        """Where no law is found, a wave that changes its pitch can chase anything. Says if the best did."""
        was_plain, self._allows_any_wave = has_plain_waves(self.best.formula), False
        others = [one.formula for one in self.ranked()[:_REFITTED] if not has_plain_waves(one.formula)]
        self.pool = {key: one for key, one in self.pool.items() if has_plain_waves(one.formula)}
        for formula in others:
            self._keep(self.sample.fit(with_phases(formula), _STEPS))
        if not was_plain:
            self._start_afresh()
        return not was_plain

    def begin(self) -> None:
        for formula in seeds.simplest(self.sample):
            self._keep(self.sample.fit(formula, _STEPS))
            self._keep(self.sample.fit(formula, _STEPS, OUTERMOST, min(self.sample.n, _WORTHS[-1])))
        self.reweigh()
        found = seeds.transformed(self.sample, seeds.Dictionary.of(self.pieces))
        if len(self.sample.x) == 1:
            found = chain(
                found,
                seeds.rational(self.sample),
                seeds.pairs(self.pieces),
                seeds.single_functions(self.pieces),
            )
        self._try((Child(formula) for formula in found), _WORTHS[-1], 2 * _POLISHED)
        self._settle()

    def step(self) -> None:
        """Try the neighbours of a promising formula that has not had its turn."""
        turn, self.waited = next(self._turns), self.waited + 1
        parent, worth = None if turn % 2 else self._simplest_leader(), _BROAD_WORTH
        if parent is None:
            worth = _WORTHS[turn // 2 % len(_WORTHS)]
            # What a low worth passed over may yet pay at the full one.
            done = self._expanded_in_full if worth == inf else self._expanded
            waiting = [one for key, one in self.pool.items() if key not in done]
            parent = min(waiting or self.pool.values(), key=lambda candidate: self.score(candidate, worth))
        # Those that draw the same curve are mostly the same formula in other words.
        alike = {key for key, one in self.pool.items() if abs(one.cost / parent.cost - 1) < 1e-4}
        self._expanded |= alike
        self._expanded_in_full |= alike if worth >= self.sample.n else set()
        worth = min(max(worth, _WORTHS[-1]), self.sample.n)
        self._reduce(parent, worth)
        children = [Child(formula) for formula in varied(parent.formula, self.sample)]
        # Far from the data the score test misleads, so a single term is tried with every kind of piece.
        of_each = {0: 4, 1: 1}.get(len(list(factors_in(parent.formula))), 0) * (len(parent.formula) == 1)
        children += grown(parent, self.pieces, worth, _CHILDREN, of_each)
        self._try(children, worth, _POLISHED + 4 * of_each, of_each > 1)
        self._settle()

    def refocus(self) -> None:
        """Take a leader that has not had its turn. Use its parts in other ways, and heed its residuals."""
        ranked = self.ranked()
        near = takewhile(lambda one: self.score(one) < self.score(ranked[0]) + _NEAR_BEST, ranked)
        rivals = (one for one in near if one.parameters <= ranked[0].parameters)
        leader = next((one for one in rivals if form(one.formula) not in self._focused), None)
        if leader is None:
            return
        self._focused.add(form(leader.formula))
        products = (one for one in ranked if len(one.formula) == 1 and not one.formula[0].factors)
        worth = min(self.sample.n, _WORTHS[2])
        focus = Focus(self.pieces, self.patterns, worth, self._focused)
        for children in focus.batches(leader, next(products, leader)):
            self._try(children, worth, 2 * _POLISHED, True)
        self._try(focus.rivals(leader), self.sample.n, 2 * _POLISHED)
        self._settle()

    def adopt(self, formulas: Iterable[Sum]) -> None:
        """Take in what another search has found."""
        self._try(map(Child, formulas), self.sample.n, _POLISHED, True)
        self._settle()

    def _simplest_leader(self) -> Contender | None:
        """Of the best formulas with each number of terms and factors, the first that awaits its turn."""
        leaders: dict[tuple[int, int], Contender] = {}
        ranked = self.ranked(_BROAD_WORTH)
        for one in ranked:
            leaders.setdefault((len(one.formula), len(list(factors_in(one.formula)))), one)
        longest = self.total_penalty(*ranked[0][2:])
        for size in sorted(leaders, key=lambda size: (sum(size), size)):
            one = leaders[size]
            if form(one.formula) not in self._expanded and self.total_penalty(*one[2:]) <= longest:
                return one
        return None

    def _settle(self) -> None:
        """Shorten the best formula while that pays, and weigh the points as its residuals ask."""
        if self._reduce(self.best, self.sample.n):
            while self._reduce(self.best, self.sample.n):
                pass
            self.reweigh()
        if (leader := (self.best.parameters, round(self.best.penalty))) != self._leader:
            self._leader, self.waited = leader, 0

    def _reduce(self, parent: Contender, worth: float) -> bool:
        if (key := form(parent.formula)) in self._reduced:
            return False
        self._reduced.add(key)
        self._keep(self.sample.fit(parent.formula, _STEPS, ALL, worth))
        self._try(map(Child, reduced(parent.formula, self.sample)), worth, _POLISHED // 2, True)
        return True

    def _try(self, children: Iterable[Child], worth: float, kept: int, is_thorough: bool = False) -> None:
        """Fit each briefly, and the best of them to the end."""
        sample, screened = self.sample, {}
        for formula, loosened in children:
            formula = simplified(formula)
            if not self._accepts(formula):
                continue
            cost, values = sample.screen(formula, _SCREENING_STEPS, loosened)
            if cost < inf:
                score = min(worth, sample.n) * log(cost) + self.total_penalty(*describe(formula))
                screened[round(score, 2)] = (cost, formula, loosened, values)
        for score in sorted(screened)[:kept]:
            cost, formula, loosened, values = screened[score]
            moved = sample.candidate(formula, values, cost).formula
            self._keep(sample.fit(moved if loosened in (NONE, POWERS) else formula, _STEPS, NONE, worth))
            self._keep(sample.fit(moved, _STEPS, OUTERMOST, worth))
            if is_thorough and any(factors_in(moved)):
                self._keep(sample.fit(moved, _STEPS, ALL, worth))

    def _keep(self, candidate: Contender | None) -> None:
        if candidate is None:
            return
        formula = shortest(candidate.formula)
        key = form(formula)
        known = self.pool.get(key)
        if known is not None and known.cost <= candidate.cost * (1 + 1e-6):
            return
        if formula != candidate.formula:
            candidate = self.sample.fit(formula, _SCREENING_STEPS)
        if candidate is None or not self._accepts(formula):
            return
        if known is None or candidate.cost < known.cost:
            if candidate.parameters <= self.most:
                self.pool[key] = candidate
            if known is not None and candidate.cost < 0.8 * known.cost:
                self._expanded.discard(key)
                self._expanded_in_full.discard(key)
                self._reduced.discard(key)

    def reweigh(self) -> None:
        """Set the weights and the penalty of a parameter by what the best formula leaves."""
        precision = log(max(self.sample.total / self.best.cost, 1.0))
        self.sample.penalise_parameters(min(_SHARE_OF_PRECISION * precision, _MOST_EXTRA_PENALTY))
        for _ in range(3):
            sample = self.sample
            factors = sample.working_factors(self.best, self.objective, self.is_rough())
            if not np.log(factors / sample.factors).std() > _NEW_WEIGHTS:
                return
            sample.reweigh(factors)
            self._refit(_REFITTED)

    def move_to(self, sample: Sample, kept: int) -> None:
        """Go on with other points."""
        self.sample, self._pieces, self._patterns = sample, None, None
        self._start_afresh()
        self._refit(kept)
        self.reweigh()

    def _start_afresh(self) -> None:
        self._expanded, self._expanded_in_full, self._reduced, self._turns = set(), set(), set(), count(1)
        self.waited = 0

    def _refit(self, kept: int) -> None:
        leaders = [self.ranked(worth)[: kept // len(_WORTHS)] for worth in _WORTHS]
        leaders += [
            self.front(),
            [one for one in self.pool.values() if one.parameters <= 2 and one.penalty < 2 * CURVED],
        ]
        formulas: list[Sum] = [one.formula for one in chain(*leaders)]
        self.pool = {}
        for formula in dict.fromkeys(formulas):
            self._keep(self.sample.fit(formula, _STEPS))

    def front(self) -> list[Contender]:
        """Each formula that fits better than all shorter ones, shortest first."""
        found: list[Contender] = []
        for one in sorted(self.pool.values(), key=lambda one: (self.total_penalty(*one[2:]), one.cost)):
            if not found or one.cost < found[-1].cost * (1 - 0.5 / self.sample.n):
                found.append(one)
        return found
