"""Larger formulas worth fitting. A score test says what each piece would gain at each place in a formula."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf, tau
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array
from fitkit_discover.grammar import BRACKET, EXP, SIN, Factor, InnerSum, Sum, Term, constant, sites
from fitkit_discover.pieces import Pieces, PieceTable
from fitkit_discover.sample import NONE, OUTERMOST, Contender
from fitkit_iterative.periodogram import strongest_sine

_PER_FAMILY = 4
_CROWDING = 0.15
"""A test is rough, so each family's runners-up lose this share of their gain to make room for others."""
_MOST_CYCLES = 512
_SLOWEST_CYCLES = 3
"""Slower waves are among the pieces."""


class Child(NamedTuple):
    formula: Sum
    loosened: int = NONE


class _Offer(NamedTuple):
    promise: float
    make: Callable[[], list[Sum]]
    loosened: int
    rank: int
    """Within its family, at its place."""


def grown(parent: Contender, pieces: Pieces, worth: float, count: int, of_each: int) -> Iterator[Child]:
    """The children from the best `count` pieces, and from the best `of_each` of every family.

    `worth` is the deviance that a fall in the cost by a factor of e is worth.
    """
    sample, formula = pieces.sample, parent.formula
    may_loosen = len(formula) == 1 or len(sample.x) > 1
    linear = sample.linearised(formula, OUTERMOST if may_loosen else NONE)
    if linear is None:
        return
    sizes = np.linalg.norm(linear.jacobian, axis=1, keepdims=True)
    basis = np.linalg.qr((linear.jacobian / np.where(sizes > 0, sizes, 1.0)).T)[0].T
    residuals, whole = linear.residuals.copy(), sample.y * sample.weights - linear.residuals
    ratios = sample.y * sample.weights / whole
    # For a product, the test is exact in logarithms.
    relative = whole * np.log(ratios) if len(formula) == 1 and (ratios > 0).all() else residuals
    offers: list[_Offer] = []

    def test(
        table: PieceTable, effect: Array, target: Array, make: Callable[[Term, float], list[Sum]]
    ) -> None:
        products = table.values @ (np.vstack([basis, target]) * effect).T
        norms, along = table.squares @ effect**2, basis @ target
        for size in {min(linear.strict, len(basis)), len(basis)}:
            spanned = products[:, :size]
            left = norms - np.einsum("ij,ij->i", spanned, spanned)
            overlap = np.where(left > 1e-11 * norms, products[:, -1] - spanned @ along[:size], 0.0)
            steps = overlap / np.maximum(left, 1e-300)
            remaining = 1 - (along[:size] @ along[:size] + steps * overlap) / (target @ target)
            gains = -worth * np.log(np.maximum(remaining, 1e-6))
            promises = np.where(np.abs(overlap) > 0, gains - table.penalties, -np.inf)
            loosened = OUTERMOST if size > linear.strict else NONE
            for block in table.blocks:
                own = promises[block.rows].reshape(-1, len(block.arguments))
                tops = own.max(axis=0)
                places = (-tops).argsort(kind="stable")[: _PER_FAMILY * (2 if block.start == 0 else 1)]
                rows = own[:, places].argmax(axis=0) * own.shape[1] + places
                for rank, (top, row) in enumerate(zip(tops[places].tolist(), rows.tolist())):
                    if top > -inf:
                        promise = top - _CROWDING * min(rank, 2) * gains.item(block.start + row)
                        build = partial(_built, make, block.piece, row, steps.item(block.start + row))
                        offers.append(_Offer(promise, build, loosened, rank))

    places = sites(formula)
    effects = [(site, linear.effects[site.node].copy(), linear.effects[site.term_nodes]) for site in places]
    for site, of_sum, of_terms in effects:
        test(pieces.plain, of_sum, residuals, partial(_added, site))
        for index, term in enumerate(site.terms):
            if term.factors or (len(formula) == 1 and site.kind is None and not term.is_constant):
                test(pieces.plain, of_terms[index], residuals, partial(_multiplied, site, index))
            if site.kind is None or not term.is_constant:
                test(pieces.logs, of_terms[index], relative, partial(_with_power, site, index))
    if len(formula) > 1:
        site = sites((constant(1.0, len(sample.x)).with_factors(Factor(BRACKET, formula)),))[0]
        test(pieces.logs, whole, residuals, partial(_with_power, site, 0))
        test(pieces.plain, whole, residuals, partial(_multiplied, site, 0))
    offers.sort(key=lambda offer: -offer.promise)
    for loosened in (NONE, OUTERMOST):
        for place, offer in enumerate(offer for offer in offers if offer.loosened == loosened):
            if place < count // (1 + may_loosen) or offer.rank < of_each:
                yield from (Child(one, loosened) for one in offer.make())
    if SIN in pieces.kinds:
        for piece in _waves(pieces, residuals * sample.weights):
            yield Child((*formula, piece))
        if len(formula) == 1 and not formula[0].is_constant:
            for piece in _waves(pieces, sample.y * sample.weights * whole):
                yield Child((formula[0].times(piece),), OUTERMOST)


def _built(
    make: Callable[[Term, float], list[Sum]], piece: Callable[[int], Term], row: int, step: float
) -> list[Sum]:
    return make(piece(row), step)


def _added(site: InnerSum, piece: Term, step: float) -> list[Sum]:
    """Within a function a whole step may leave its domain, so a short one is tried too."""
    shares = [1.0] if site.kind is None else [1.0, 0.1]
    return [site.replaced((*site.terms, piece.scaled(step * share))) for share in shares]


def _multiplied(site: InnerSum, index: int, piece: Term, step: float) -> list[Sum]:
    term, one = site.terms[index], constant(1.0, len(piece.powers))
    modulated = term.with_factors(Factor(BRACKET, (one, piece.scaled(step))))
    return [site.with_term(index, each) for each in (term.times(piece), modulated)]


def _with_power(site: InnerSum, index: int, piece: Term, step: float) -> list[Sum]:
    term, factor = site.terms[index], piece.factors[0]
    if factor.kind == EXP:
        return [site.with_term(index, term.with_factors(Factor(EXP, (factor.inner[0].scaled(step),))))]
    nearest = min((1.0, -1.0, 0.5, -0.5, 2.0, -2.0), key=lambda exponent: abs(exponent - step))
    exponents = (nearest, float(np.clip(step, -4.1, 4.1)))
    return [site.with_term(index, term.with_factors(factor._replace(exponent=one))) for one in exponents]


def _waves(pieces: Pieces, signal: Array) -> Iterator[Term]:
    """Along each predictor, or each argument in focus, the wave at the top of the periodogram."""
    for index in pieces.located:
        argument, places = pieces.arguments[index], pieces.bare[index]
        span, fastest = (
            argument.high - argument.low,
            min(pieces.sample.most_cycles(argument.term), _MOST_CYCLES),
        )
        if fastest <= _SLOWEST_CYCLES or not span < inf:
            continue
        if found := strongest_sine(places, signal, tau * _SLOWEST_CYCLES / span, tau * fastest / span):
            rate, phase = found
            yield argument.applied(SIN, argument.number(phase), argument.times(rate))
