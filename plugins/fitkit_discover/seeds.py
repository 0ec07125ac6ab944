"""First formulas: those that are linear after a change of y, and so can be found by regression."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array
from fitkit_discover.grammar import BRACKET, EXP, Factor, Sum, Term, axes, base_of, constant
from fitkit_discover.pieces import Pieces
from fitkit_discover.sample import Sample

_MOST_TERMS, _BEAM, _KEPT = 4, 6, 2
_MOST_PAIRED = 300
_MOST_DEGREE = 3
_UNROUND = 1.1
"""An exponent that is not round is fitted."""
_RIDGE = 1e-10
"""Terms may be copies of each other, as the powers of a predictor with two values are."""
_WORTH, _TERM_PENALTY = 40, 4.0
"""The regressions are rough, so a term must pay as if there were only so many points."""


def simplest(sample: Sample) -> Iterator[Sum]:
    """A constant, lines, and a product of powers."""
    width = len(sample.x)
    one = constant(1.0, width)
    each = axes(width)
    yield from [(one,), (one, *each), *((one, axis) for axis in each), *((axis,) for axis in each)]
    size = np.abs(sample.y) + 1e-3
    rows = [row for row in range(width) if not sample.is_signed[row]]
    weights = np.minimum(size * sample.weights, np.median(size * sample.weights)) * sample.x[rows].all(axis=0)
    design = np.vstack([np.ones(sample.n), sample.points[rows]]) * weights
    powers = np.zeros(width)
    powers[rows] = np.linalg.lstsq(design.T, np.log(size) * weights)[0][1:]
    yield (Term(1.0, tuple(powers.tolist())),)
    for row in np.flatnonzero(sample.is_signed):
        yield (Term(1.0, tuple(powers.tolist())).times(each[row]),)


class Dictionary(NamedTuple):
    """Terms of which a sum may be made, cheapest first, with a row of values for each."""

    terms: list[Term]
    values: Array
    penalties: Array

    @classmethod
    def of(cls, pieces: Pieces) -> "Dictionary":
        return cls([one.term for one in pieces.arguments], pieces.bare, pieces.penalties)

    def beside(self, factor: Factor, x: Array) -> "Dictionary":
        """The cheapest terms, both alone and times a factor."""
        terms, values, penalties = (
            column[: _MOST_PAIRED // 2] for column in (self.terms, self.values, self.penalties)
        )
        return Dictionary(
            [*terms, *(term.with_factors(factor) for term in terms)],
            np.vstack([values, values * base_of(factor, x) ** factor.exponent]),
            np.tile(penalties, 2),
        )


def transformed(sample: Sample, dictionary: Dictionary) -> Iterator[Sum]:
    """Short sums for y, 1/y, y^2, 1/y^2, the root of y and log y."""
    one, sign = constant(1.0, len(sample.x)), np.sign(np.median(sample.y))
    yield from _sums(dictionary, sample.y, sample.weights)
    is_usable = sample.y * sign > 0
    if is_usable.mean() < 0.75:
        return
    y = np.where(is_usable, sample.y * sign, 1.0)
    for power in (-1.0, 2.0, -2.0, 0.5, 0.0):
        weights = sample.weights * is_usable * y ** (1 - power)
        for terms in _sums(dictionary, y**power if power else np.log(y), weights):
            yield (one.with_factors(Factor(BRACKET, terms, 1 / power) if power else Factor(EXP, terms)),)


def _sums(dictionary: Dictionary, target: Array, weights: Array) -> Iterator[Sum]:
    """The best of all pairs, and then a beam search."""
    rows, target = dictionary.values * weights, target * weights
    sizes = np.linalg.norm(rows, axis=1)
    sizes[sizes == 0] = np.inf
    rows, total, worth = rows / sizes[:, None], float(target @ target), min(len(target), _WORTH)
    if not (0 < total < np.inf and np.isfinite(rows).all()):
        return
    terms, _, penalties = dictionary
    predictors = len(terms[0].powers)
    plain = [(row, term.powers) for row, term in enumerate(terms) if not term.factors]

    def regressed(chosen: list[int]) -> Sum:
        values = np.linalg.lstsq(rows[chosen].T, target)[0] / sizes[chosen]
        return tuple(terms[row].scaled(value) for row, value in zip(chosen, values.tolist()))

    for power in (1, 2, -1) if predictors > 2 else ():  # a term for each predictor
        if alike := [row for row, powers in plain if [*filter(None, powers)] == [power]]:
            yield regressed(alike)
    quadratic = [row for row, term in enumerate(terms) if _is_quadratic(term.powers)]
    if predictors > 1 and 4 * len(quadratic) < len(target):
        yield regressed(_after_elimination(rows, target, quadratic, worth))
    first = slice(_MOST_PAIRED)
    beam = _best_pairs(rows[first], target, penalties[first], worth)[:_BEAM]
    for size in range(2, min(_MOST_TERMS, len(target) // 3) + 1):
        found: dict[tuple[int, ...], float] = {}
        for rank, chosen in enumerate(beam):
            if rank < _KEPT:
                yield regressed(list(chosen))
            if size < _MOST_TERMS:
                basis = np.linalg.qr(rows[list(chosen)].T)[0]
                residuals = target - basis @ (target @ basis)
                gains = (rows @ residuals) ** 2 / np.maximum(1 - ((rows @ basis) ** 2).sum(axis=1), 1e-9)
                scores = worth * np.log(np.maximum(residuals @ residuals - gains, 1e-14 * total)) + penalties
                for row in scores.argsort(kind="stable")[:3].tolist():
                    if row not in chosen:
                        found[tuple(sorted((*chosen, row)))] = scores[row] + penalties[list(chosen)].sum()
        beam = sorted(found, key=found.__getitem__)[:_BEAM]


def _is_quadratic(powers: tuple[float, ...]) -> bool:
    return set(powers) <= {0, 1, 2} and sum(powers) <= 2


def _after_elimination(rows: Array, target: Array, chosen: list[int], worth: float) -> list[int]:
    """Backward elimination finds terms that only help together, as those of a square do."""
    rows, is_kept = rows[chosen], np.ones(len(chosen), bool)
    inverse = np.linalg.inv(rows @ rows.T + _RIDGE * np.eye(len(rows)))
    while is_kept.sum() > 1:
        values = inverse @ (rows @ target)
        rises = np.where(is_kept, values**2 / np.maximum(inverse.diagonal(), 1e-300), np.inf)
        if worth * rises[least := rises.argmin()] > _TERM_PENALTY * np.sum((target - values @ rows) ** 2):
            break
        inverse -= np.outer(inverse[least], inverse[least]) / inverse[least, least]
        is_kept[least] = False
    return [row for row, stays in zip(chosen, is_kept) if stays]


def _best_pairs(rows: Array, target: Array, penalties: Array, worth: float) -> list[tuple[int, ...]]:
    """Of rows of unit length: each with its best partner, best first."""
    along, cosines, total = rows @ target, rows @ rows.T, float(target @ target)
    gains = (along - cosines * along[:, None]) ** 2 / np.maximum(1 - cosines**2, 1e-9)
    left = np.maximum(total - along[:, None] ** 2 - gains, 1e-14 * total)
    scores = np.where(
        np.tri(len(left), dtype=bool), np.inf, worth * np.log(left) + penalties + penalties[:, None]
    )
    partners = scores.argmin(axis=1)
    return [(int(row), int(partners[row])) for row in scores.min(axis=1).argsort(kind="stable")[:-1]]


def pairs(pieces: Pieces) -> Iterator[Sum]:
    """Each family's best piece on a constant; and its best two, such as decays, which may fit badly alone."""
    sample, table = pieces.sample, pieces.plain
    level, target = sample.weights / np.linalg.norm(sample.weights), sample.y * sample.weights
    for block in table.blocks[1:]:
        rows = table.values[block.rows] * sample.weights
        rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-100)
        varying = rows - np.outer(rows @ level, level)
        gains = (varying @ target) ** 2 / np.maximum((varying**2).sum(axis=1), 1e-9)
        yield constant(1.0, 1), block.piece(int(gains.argmax()))
        # The predictor itself is the first argument, and far the likeliest.
        own, penalties = slice(None, None, len(block.arguments)), table.penalties[block.rows]
        for pair in _best_pairs(rows, target, penalties, sample.n)[:1]:
            yield tuple(map(block.piece, pair))
        for pair in _best_pairs(rows[own], target, penalties[own], sample.n)[:1]:
            yield tuple(block.piece(row * own.step) for row in pair)
        centred = varying[own] / np.maximum(np.linalg.norm(varying[own], axis=1, keepdims=True), 1e-100)
        for pair in _best_pairs(centred, target - level * (level @ target), penalties[own], sample.n)[:1]:
            yield constant(1.0, 1), *(block.piece(row * own.step) for row in pair)


def single_functions(pieces: Pieces) -> Iterator[Sum]:
    """Of a lone predictor: a power on a constant, and each function of it, or of a power of it, alone.

    The score test can miss these, as it starts from a power law that may be far from them.
    """
    yield from ((constant(1.0, 1), Term(1.0, (power,))) for power in (_UNROUND, -_UNROUND))
    for block in pieces.logs.blocks[1:]:
        family, x = block.family, block.arguments[0]
        if not family.is_located:
            for argument in (x, x._replace(term=x.term.raised(_UNROUND))):
                piece = family.make(argument, *family.settings[len(family.settings) // 2])
                yield from ((piece.raised(exponent),) for exponent in (1.0, -1.0, _UNROUND))


def rational(sample: Sample) -> Iterator[Sum]:
    """Ratios of polynomials in a lone predictor, by Sanathanan and Koerner's reweighting."""
    powers = sample.x[0] ** np.arange(_MOST_DEGREE + 1)[:, None]
    for below in range(1, _MOST_DEGREE + 1):
        for above in range(max(below - 1, 1), min(below + 1, _MOST_DEGREE) + 1):
            design = np.vstack([powers[: above + 1], -sample.y * powers[1 : below + 1]])
            weights = sample.weights
            for _ in range(4):
                values = np.linalg.lstsq((design * weights).T, sample.y * weights)[0]
                divisor = np.abs(1 + values[above + 1 :] @ powers[1 : below + 1])
                weights = sample.weights / np.maximum(divisor, 1e-6)
            top, bottom = (
                tuple(Term(value, (float(power),)) for power, value in enumerate(part))
                for part in (values[: above + 1].tolist(), [1.0, *values[above + 1 :].tolist()])
            )
            yield (Term(1.0, (0.0,), (Factor(BRACKET, top), Factor(BRACKET, bottom, -1.0))),)
