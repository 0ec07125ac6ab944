"""The best place for one knot between two others, exactly, with all the other pieces free to follow.

A polynomial's least-squares `state` is a triangle that takes one point at a time, by Gentleman's rotations.
Its diagonal holds weights, its last column y, and its last entry the RSS. All that the data on one side of a
knot say about the height there is one weighted point: a message (weight, height, RSS so far).

`points` has a row (x, y, weight) for each distinct x, ascending. `knots` includes the first and last x.
"""

from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit.plugin.jit import kernel
from fitkit_piecewise.range_sums import count_upto, inner

Message = tuple[float, float, float]
inlined = kernel(internal=True, _nrt=False, forceinline=True)

_SHARES = (0.0, 0.33, 0.67, 0.999)
"""Where in each gap a knot is tried. The last shows whether the cost falls towards the next point."""
_ZOOMS = 25


class ScanSpace(NamedTuple):
    x: Array
    points: Array
    powers: tuple[int, ...]
    """Its length is known to the compiler, which unrolls the loops over it."""
    is_joined: bool
    least: int
    states: Array
    """A row for each point, then three spare ones."""
    row: Array


@inlined
def add(work: ScanSpace, state: int, offset: float, y: float, weight: float) -> None:
    terms, table, row = len(work.powers), work.states, work.row
    power = 1.0
    for i in range(terms):
        row[i] = power
        power *= offset
    row[terms], at = y, 0
    for i in range(terms):
        pull = weight * row[i]
        total = table[state, at] + pull * row[i]
        if total > 0.0:
            keep, take = table[state, at] / total, pull / total
            table[state, at] = total
            weight *= keep
            for k in range(i + 1, terms + 1):
                old = table[state, at + k - i]
                table[state, at + k - i] = keep * old + take * row[k]
                row[k] -= row[i] * old
        at += terms + 1 - i
    table[state, at] += weight * row[terms] * row[terms]


@inner
def height_at(work: ScanSpace, state: int, offset: float) -> tuple[float, float]:
    """The polynomial's height, and its variance, which is infinite if the points leave it open."""
    terms, table, row = len(work.powers), work.states, work.row
    power, height, variance, at = 1.0, 0.0, 0.0, 0
    for i in range(terms):
        row[i] = power
        power *= offset
    for i in range(terms):
        if row[i] != 0.0:
            variance += row[i] * row[i] / table[state, at]
        height += row[i] * table[state, at + terms - i]
        for k in range(i + 1, terms):
            row[k] -= row[i] * table[state, at + k - i]
        at += terms + 1 - i
    return height, variance


@inlined
def copy(work: ScanSpace, source: int, target: int) -> None:
    for at in range(work.states.shape[1]):
        work.states[target, at] = work.states[source, at]


@inner
def begin(work: ScanSpace, state: int, message: Message) -> None:
    table = work.states
    for at in range(table.shape[1]):
        table[state, at] = 0.0
    table[state, 0], table[state, len(work.powers)], table[state, -1] = message


@inner
def pass_on(work: ScanSpace, knots: Array, since: int, until: int, message: Message) -> Message:
    """The message across one piece, either way. The piece's state is left in the last row."""
    state, points, first = len(work.states) - 1, work.points, min(since, until)
    start, stop = count_upto(work.x, knots[first]) if first else 0, count_upto(work.x, knots[first + 1])
    begin(work, state, message)
    for step in range(stop - start):
        at = start + step if since < until else stop - 1 - step
        add(work, state, points[at, 0] - knots[since], points[at, 1], points[at, 2])
    height, variance = height_at(work, state, knots[until] - knots[since])
    return 1 / variance if work.is_joined else 0.0, height, work.states[state, -1]


@inner
def mismatch(work: ScanSpace, left: int, right: int, place: float, ends: tuple[float, float]) -> float:
    """The signed root of what it costs to make two pieces meet at a place."""
    one, other = height_at(work, left, place - ends[0]), height_at(work, right, place - ends[1])
    return float((one[0] - other[0]) / np.sqrt(one[1] + other[1]))


@inner
def scan(
    work: ScanSpace, ends: tuple[float, float], behind: Message, ahead: Message, near: float
) -> tuple[float, float]:
    """The RSS and place of the best knot between the `ends`; in the gaps beside `near`, unless that is NaN.

    A split s puts the knot on point s - 1 or in the gap after it.
    """
    x, points, table, joined = work.x, work.points, work.states, work.is_joined
    start, stop = count_upto(x, ends[0]) if ends[0] > x[0] else 0, count_upto(x, ends[1])
    first = start + work.least - (1 if joined and start > 0 and x[start - 1] == ends[0] else 0)
    last = limit = stop - work.least + (1 if joined else 0)
    if near == near:
        upto = count_upto(x, near)
        first, last = max(first, upto - (1 if x[upto - 1] == near else 0)), min(last, upto)
    if first > last:
        return np.inf, np.nan
    left, kept = len(table) - 1, len(table) - 2
    begin(work, left, ahead)
    for at in range(stop - 1, first - 1, -1):
        add(work, left, points[at, 0] - ends[1], points[at, 1], points[at, 2])
        copy(work, left, at)
    begin(work, left, behind)
    best = np.inf
    chosen, share = first, 0.0
    for split in range(start + 1, last + 1):
        add(work, left, points[split - 1, 0] - ends[0], points[split - 1, 1], points[split - 1, 2])
        apart = table[left, -1] + table[split, -1]
        if split < first or apart >= best:
            continue
        excess, where, previous = np.inf if joined else 0.0, 0.0, 0.0
        for trial in range((len(_SHARES) if split < limit else 1) if joined else 0):
            place = x[split - 1] + _SHARES[trial] * (x[split] - x[split - 1])
            miss = mismatch(work, left, split, place, ends)
            if miss * previous < 0.0:
                excess, where = 0.0, _SHARES[trial] - 0.165
            elif miss * miss < excess:
                excess, where = miss * miss, _SHARES[trial]
            previous = miss
        if apart + excess < best:
            best, chosen, share = apart + excess, split, where
            copy(work, left, kept)
    low, high = x[chosen - 1], x[chosen]
    if not joined or best == np.inf:
        return best, low + (high - low) / 2
    centre, reach = low + share * (high - low), (high - low) / 3
    place, excess = centre, np.inf
    for _ in range(_ZOOMS if chosen < limit else 1):
        for step in range(-3, 4):
            trial_place = min(max(centre + step * reach / 4, low), high if chosen < limit else low)
            miss = abs(mismatch(work, kept, chosen, trial_place, ends))
            if miss < excess:
                place, excess = trial_place, miss
        centre, reach = place, reach / 4
    return table[kept, -1] + table[chosen, -1] + excess * excess, place


@kernel(_nrt=False)
def survey(
    work: ScanSpace, knots: Array, span: int, moving: Indices, is_local: bool, aheads: Array, found: Array
) -> float:
    """Row j of `found` gets the RSS and place of the best single knot between knots j and j + `span`.

    So a span of 1 adds a knot and one of 3 drops one. With 2, each knot that is `moving` goes there at once.
    With 0, row j gets the state of piece j in the whole fit. Returns the RSS.
    """
    count, nothing = len(knots) - 1, (0.0, 0.0, 0.0)
    message = nothing
    for j in range(count, 0, -1):
        aheads[j, 0], aheads[j, 1], aheads[j, 2] = message
        message = pass_on(work, knots, j, j - 1, message)
    rss, behind = message[2], nothing
    for j in range(count):
        if span and j + span <= count and (span != 2 or moving[j]):
            ahead = aheads[j + span, 0], aheads[j + span, 1], aheads[j + span, 2]
            near = knots[j + 1] if is_local else np.nan
            found[j, 0], found[j, 1] = scan(work, (knots[j], knots[j + span]), behind, ahead, near)
            if span == 2 and found[j, 0] < rss:
                rss, knots[j + 1] = found[j, 0], found[j, 1]
        behind = pass_on(work, knots, j, j + 1, behind)
        if span == 0:
            add(work, len(work.states) - 1, knots[j + 1] - knots[j], aheads[j + 1, 1], aheads[j + 1, 0])
            for at in range(found.shape[1]):
                found[j, at] = work.states[-1, at]
    return behind[2]
