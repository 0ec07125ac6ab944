"""The best split of one node, over every predictor and every threshold, from running sums.

A set of points is summed up in a (q + 2) by q matrix of "moments", for q columns of which the last
is the response: the centred cross products (lower triangle), a row of means, and the total weight.
Sets are only ever joined, never subtracted, so a far-off point spoils no sum that it is not in.

Adding points to a side can never lower its RSS. So no cut within a block of points costs less than
the RSS of all before the block plus that of all after it, and most blocks need no closer look.
"""

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit.plugin.jit import kernel

# A predictor of which the others leave less than this share of the variance adds only rounding error.
_REDUNDANT = 1e-12


@kernel(internal=True)
def _sum_block(gathered: Array, count: int, moments: Array, slot: int) -> None:
    """`gathered` has a row for each column and then the weights. It is overwritten."""
    size = moments.shape[2]
    total = 0.0
    for point in range(count):
        total += gathered[size, point]
    moments[slot, size + 1, 0] = total
    for row in range(size):
        # Measured from its first value, a constant column has a variance of exactly 0.
        first, shift = gathered[row, 0], 0.0
        for point in range(count):
            shift += gathered[size, point] * (gathered[row, point] - first)
        mean = first + shift / total
        moments[slot, size, row] = mean
        for point in range(count):
            gathered[row, point] -= mean
            gathered[size + 1, point] = gathered[row, point] * gathered[size, point]
        for column in range(row + 1):
            moments[slot, row, column] = _dot(gathered, size + 1, column, count)


@kernel(internal=True, fastmath={"reassoc", "contract"})
def _dot(rows: Array, one: int, other: int, count: int) -> float:
    total = 0.0
    for point in range(count):
        total += rows[one, point] * rows[other, point]
    return total


@kernel(internal=True)
def _join(moments: Array, one: int, other: int, into: int) -> None:
    """`into` may be either of the two. An empty set has means of 0."""
    size = moments.shape[2]
    weight, added = moments[one, size + 1, 0], moments[other, size + 1, 0]
    share = added / (weight + added)
    for row in range(size):
        gap = (moments[other, size, row] - moments[one, size, row]) * weight * share
        for column in range(row + 1):
            between = gap * (moments[other, size, column] - moments[one, size, column])
            moments[into, row, column] = moments[one, row, column] + moments[other, row, column] + between
    for row in range(size):
        moments[into, size, row] = moments[one, size, row] + share * (
            moments[other, size, row] - moments[one, size, row]
        )
    moments[into, size + 1, 0] = weight + added


@kernel(internal=True)
def _rss(moments: Array, slot: int, work: Array) -> float:
    """The last pivot of the cross products' LDL' factors. The last row of `work` holds 1/D."""
    size = moments.shape[2]
    pivot = 0.0
    for row in range(size):
        pivot = moments[slot, row, row]
        for column in range(row):
            entry = moments[slot, row, column]
            for earlier in range(column):
                entry -= work[size, earlier] * work[column, earlier]
            work[size, column] = entry
            work[row, column] = entry * work[size + 1, column]
            pivot -= entry * work[row, column]
        work[size + 1, row] = 1 / pivot if pivot > _REDUNDANT * moments[slot, row, row] else 0.0
    return max(pivot, 0.0)


@kernel
def best_split(
    rows: Array, order: Indices, cuttable: Array, ceiling: float, tolerance: float
) -> tuple[int, int]:
    """The predictor and the count of points going left with the least RSS; -1 if none beats `ceiling`.

    `rows` holds each point's predictors, response and weight. `order` lists the node's points sorted
    by each predictor, and `cuttable[predictor, k]` says whether the first k of them may go left.
    Of cuts that differ by less than `tolerance` the first wins, so that rounding decides nothing.
    """
    predictors, count = order.shape
    size = predictors + 1
    length = max(32, 2 * size)
    blocks = (count + length - 1) // length
    # Slot b sums the points before block b, and slot `after + b` those from block b on.
    after = blocks + 1
    running, single = 2 * after, 2 * after + 1
    moments = np.zeros((2 * after + 2, size + 2, size))
    gathered, work = np.empty((size + 2, length)), np.empty((size + 2, size))
    floors, costs = np.empty(blocks), np.empty(length)
    best, best_predictor, best_cut = ceiling, -1, 0

    for predictor in range(predictors):
        for block in range(blocks):
            held = min(length, count - block * length)
            for place in range(held):
                point = order[predictor, block * length + place]
                for column in range(size + 1):
                    gathered[column, place] = rows[point, column]
            _sum_block(gathered, held, moments, after + block)
            _join(moments, block, after + block, block + 1)
        lowest = blocks - 1
        for block in range(blocks - 1, -1, -1):
            _join(moments, after + block + 1, after + block, after + block)
            floors[block] = _rss(moments, block, work) + _rss(moments, after + block + 1, work)
            if floors[block] < floors[lowest]:
                lowest = block

        # The most promising block goes first, as a good cut rules out most others.
        for turn in range(blocks):
            block = (lowest + turn) % blocks
            if floors[block] > best + tolerance:
                continue
            start = block * length
            held = min(length, count - start)
            # Backwards for the right side of each cut, then forwards for the left.
            for step in range(2 * held):
                is_right = step < held
                place = held - 1 - step if is_right else step - held
                cut = start + place
                so_far = after + block + 1 if step == 0 else block if step == held else running
                if not is_right and cuttable[predictor, cut]:
                    cost = costs[place] + _rss(moments, so_far, work)
                    is_earlier = predictor == best_predictor and cut < best_cut
                    if cost < best - tolerance or (is_earlier and cost <= best + tolerance):
                        best, best_predictor, best_cut = min(cost, best), predictor, cut
                point = order[predictor, cut]
                for column in range(size):
                    moments[single, size, column] = rows[point, column]
                moments[single, size + 1, 0] = rows[point, size]
                _join(moments, so_far, single, running)
                if is_right and cuttable[predictor, cut]:
                    costs[place] = _rss(moments, running, work)
    return best_predictor, best_cut
