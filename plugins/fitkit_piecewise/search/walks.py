"""Moves through the placements of a constrained line: downhill from a start, or through all of them.

Position 2s is on stop s and 2s + 1 in the gap after it. Jumps take only the gaps.
"""

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_piecewise.search.lines import inner, outer
from fitkit_piecewise.search.placements import CROSSING, Setting, settle, upto

GAIN = 1 - 1e-12
WHOLE, ZOOM = 64, 16
"""How many positions a scan tries across the data, and then in each narrower window."""


@inner
def place(stops: Array, position: int) -> float:
    return float((stops[position // 2] + stops[(position + 1) // 2]) / 2)


@inner
def keep_if_lower(s: Setting, trial: Array, best: Array, cost: float) -> float:
    lower = settle(s, trial, cost * GAIN)
    if not lower < cost * GAIN:
        return cost
    for j in range(len(best)):
        best[j] = trial[j]
    return lower


@outer
def descend(s: Setting, knots: Array, spare: Array, far: bool) -> float:
    """Move `knots` downhill and return the cost. With `far`, a knot may even pass its neighbours."""
    trial, origin, count, last = spare[0], spare[1], len(knots) - 1, 2 * len(s.stops) - 2
    cost = settle(s, knots, np.inf)
    for _ in range(50):
        before = cost
        for moving in range(1, count):
            if s.ranges[0, moving - 1] == s.ranges[1, moving - 1]:
                continue
            for j in range(count + 1):
                origin[j] = knots[j]
            here = 2 * upto(s.stops, knots[moving]) - 1
            centre, reach = here, last if far else ZOOM // 2
            stride = (last // WHOLE) | 1 if far and last > 4 * WHOLE else 1
            while True:
                for position in range(centre - reach // stride * stride, centre + reach + 1, stride):
                    position |= not s.continuous
                    if not 0 < position < last:
                        continue
                    j, knot = moving, place(s.stops, position)
                    for other in range(count + 1):
                        trial[other] = origin[other]
                    while trial[j - 1] > knot:
                        trial[j], j = trial[j - 1], j - 1
                    while trial[j + 1] < knot:
                        trial[j], j = trial[j + 1], j + 1
                    trial[j] = knot
                    lower = keep_if_lower(s, trial, knots, cost)
                    if lower < cost:
                        cost, here = lower, position
                if stride == 1:
                    break
                centre, reach, stride = here, stride, (2 * stride // ZOOM) | 1
        for _ in range(8 if s.continuous and cost < np.inf else 0):
            for j in range(count + 1):
                trial[j] = knots[j]
                if 0 < j < count and s.ranges[0, j - 1] < trial[j] < s.ranges[1, j - 1]:
                    trial[j] = place(s.stops, 2 * upto(s.stops, knots[j]) - 1)
            settle(s, trial, np.inf)
            for j in range(count + 1):
                trial[j] = s.ends[CROSSING, j]
            previous, cost = cost, keep_if_lower(s, trial, knots, cost)
            if cost == previous:
                break
        if not cost < before * GAIN:
            break
    return cost


@outer
def try_all(
    s: Setting, knots: Array, cost: float, spare: Array, limits: Indices, positions: Indices
) -> float:
    """Improve `knots` by every ascending choice of positions within `limits`."""
    trial, count, j = spare[0], len(knots) - 1, 1
    stride = 1 if s.continuous else 2
    positions[0], positions[1] = 0, limits[0, 0] - stride
    while j:
        positions[j] += stride
        if positions[j] > limits[1, j - 1]:
            j -= 1
        elif j < count - 1:
            j += 1
            positions[j] = max(positions[j - 1] + stride, limits[0, j - 1]) - stride
        else:
            trial[0], trial[count] = knots[0], knots[count]
            for k in range(1, count):
                trial[k] = min(max(place(s.stops, positions[k]), s.ranges[0, k - 1]), s.ranges[1, k - 1])
            cost = keep_if_lower(s, trial, knots, cost)
    return cost
