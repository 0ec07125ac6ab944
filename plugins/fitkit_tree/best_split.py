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
def _factor(moments: Array, slot: int, work: Array) -> float:
    """The RSS, which is the last pivot of the cross products' factors U'DU.

    `work` gets U, with D on its diagonal; then a row of the means, and one of the sums of squares.
    """
    size = moments.shape[2]
    for row in range(size):
        work[size, row], work[size + 1, row] = moments[slot, size, row], moments[slot, row, row]
        for column in range(row + 1):
            work[column, row] = moments[slot, row, column]
    last = size - 1
    for row in range(last):
        if not work[row, row] > _REDUNDANT * work[size + 1, row]:
            work[row, row:] = 0.0
            continue
        inverse = 1 / work[row, row]
        for later in range(row + 1, size):
            ratio = work[row, later] * inverse
            for column in range(np.uint64(later), np.uint64(size)):  # unsigned, so that it is vectorised
                work[later, column] -= ratio * work[row, column]
            work[row, later] = ratio
    work[last, last] = max(work[last, last], 0.0)
    return float(work[last, last])


@kernel(internal=True)
def _add(work: Array, total: float, rows: Array, point: int, gap: Array) -> float:
    """Add a point to the factors of a set of weight `total`, by root-free Givens rotations; the new RSS."""
    size = work.shape[1]
    share = rows[point, size] / (total + rows[point, size])
    weight = total * share
    for column in range(size):
        gap[column] = rows[point, column] - work[size, column]
        work[size, column] += share * gap[column]
        work[size + 1, column] += weight * gap[column] ** 2
    for row in range(size):
        lead, before = gap[row], work[row, row]
        pivot = before + weight * lead * lead
        if before == 0 and pivot <= _REDUNDANT * work[size + 1, row]:
            continue
        keep, take = before / pivot, weight * lead / pivot
        work[row, row] = pivot
        weight *= keep
        for column in range(np.uint64(row + 1), np.uint64(size)):
            entry = work[row, column]
            work[row, column] = keep * entry + take * gap[column]
            gap[column] -= lead * entry
    return float(work[size - 1, size - 1])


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
    moments = np.zeros((2 * after, size + 2, size))
    gathered, work = np.empty((size + 2, length)), np.empty((size + 2, size))
    floors, costs, gap = np.empty(blocks), np.empty(length), np.empty(size)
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
            floors[block] = _factor(moments, block, work) + _factor(moments, after + block + 1, work)
            if floors[block] < floors[lowest]:
                lowest = block

        # The most promising block goes first, as a good cut rules out most others.
        for turn in range(blocks):
            block = (lowest + turn) % blocks
            start = block * length
            held = min(length, count - start)
            if floors[block] > best + tolerance or not cuttable[predictor, start : start + held].any():
                continue
            _factor(moments, after + block + 1, work)
            total = moments[after + block + 1, size + 1, 0]
            for cut in range(start + held - 1, start - 1, -1):
                costs[cut - start] = _add(work, total, rows, order[predictor, cut], gap)
                total += rows[order[predictor, cut], size]
            left, total = _factor(moments, block, work), moments[block, size + 1, 0]
            for cut in range(start, start + held):
                cost = left + costs[cut - start]
                is_earlier = predictor == best_predictor and cut < best_cut
                is_better = cost < best - tolerance or (is_earlier and cost <= best + tolerance)
                if is_better and cuttable[predictor, cut]:
                    best, best_predictor, best_cut = min(cost, best), predictor, cut
                left = _add(work, total, rows, order[predictor, cut], gap)
                total += rows[order[predictor, cut], size]
    return best_predictor, best_cut
