"""Fit one candidate: Levenberg-Marquardt with the outer coefficients solved exactly, then round exponents.

A formula is a table of nodes, each before those that it holds; node 0 is the whole. A term's row of
`values` is its coefficient and its powers, and a factor's begins with its exponent.
"""

import math

from fitkit.kernels import dot, exp_into, log_into, sin_into
from fitkit.plugin import Array, Indices
from fitkit.plugin.jit import kernel
from fitkit_discover.grammar import ARCTAN, BRACKET, COS, COSH, EXP, LOG, SIN, SINC, SINH, TAN, TANH, TERM

HELD, FITTED, OUTER, ROUNDABLE = range(4)
"""What a value may be. An outer coefficient enters linearly."""
INNER, LOG_BASE, LOG_SLOPE, EFFECT = range(4)
"""The layers of `work`. A node's effect is the slope by a sum's value, or by the logarithm of a term's."""
_RIDGE, _TINY = 1e-13, 1e-30
_SETTLED = 0.02
"""A step that promises less deviance than this is not taken."""

Room = tuple[Indices, Array, Array, Array, Array]
"""Space for the places of the fitted values, two copies of `values`, `work`, `rows` and `inverse`."""

inner_kernel = kernel(internal=True, _nrt=False, fastmath={"contract"})


@inner_kernel
def _function(kind: int, inner: Array, base: Array, slope: Array, count: int) -> bool:
    """A function and its derivative. False if it has a pole among the points."""
    if kind == BRACKET:
        for i in range(count):
            base[i], slope[i] = inner[i], 1.0
    elif kind == LOG:
        log_into(base, inner, count)
        for i in range(count):
            slope[i] = 1 / inner[i]
    elif kind in (SIN, COS, TAN):
        sin_into(base, inner, count, int(kind == COS))
        sin_into(slope, inner, count, int(kind != COS))
        for i in range(count if kind != SIN else 0):
            if kind == COS:
                slope[i] = -slope[i]
            elif slope[i] * math.copysign(1.0, math.cos(inner[0])) <= 0:
                return False
            else:
                base[i], slope[i] = base[i] / slope[i], 1 / slope[i] ** 2
    elif kind == SINC:
        sin_into(base, inner, count, 0)
        sin_into(slope, inner, count, 1)
        for i in range(count):
            base[i] = base[i] / inner[i] if inner[i] else 1.0
            slope[i] = (slope[i] - base[i]) / inner[i] if inner[i] else 0.0
    elif kind in (SINH, COSH, TANH):
        exp_into(slope, inner, count)
        for i in range(count):
            sinh, cosh = (slope[i] - 1 / slope[i]) / 2, (slope[i] + 1 / slope[i]) / 2
            if kind == TANH:
                base[i], slope[i] = 1 - 2 / (slope[i] ** 2 + 1), 1 / cosh**2
            else:
                base[i], slope[i] = (sinh, cosh) if kind == SINH else (cosh, sinh)
    else:
        for i in range(count):
            if kind == ARCTAN:
                base[i], slope[i] = math.atan(inner[i]), 1 / (1 + inner[i] ** 2)
            else:
                base[i], slope[i] = math.asin(inner[i]), 1 / math.sqrt(1 - inner[i] ** 2)
    return True


@inner_kernel
def _forward(nodes: Indices, values: Array, logs: Array, signs: Array, work: Array) -> bool:
    """Each node's inner value: a sum, or a term less its coefficient. False where undefined."""
    count, base, spare = logs.shape[1], work[INNER, 0], work[LOG_BASE, 0]
    for node in range(1, len(nodes)):
        inner, is_term = work[INNER, node], nodes[node, 0] == TERM
        for i in range(count):
            inner[i], spare[i] = 0.0, 0.0
        for row in range(len(logs) if is_term else 0):
            power = values[node, 1 + row]
            for i in range(count if power else 0):
                spare[i] += power * logs[row, i]
        exp_into(inner, spare, count if is_term else 0)
        for row in range(len(logs) if is_term else 0):
            for i in range(count if values[node, 1 + row] % 2 == 1 else 0):
                inner[i] *= signs[row, i]
    for node in range(len(nodes) - 1, 0, -1):
        kind, value, inner = nodes[node, 0], values[node, 0], work[INNER, node]
        outer, log_base, slope = work[INNER, nodes[node, 1]], work[LOG_BASE, node], work[LOG_SLOPE, node]
        if kind == TERM:
            for i in range(count):
                outer[i] += value * inner[i]
            continue
        if kind == EXP:
            exp_into(base, inner, count)
            for i in range(count):
                outer[i] *= base[i]
                slope[i] = 1.0
            continue
        if not _function(kind, inner, base, slope, count):
            return False
        negatives = 0
        for i in range(count):
            base[i] = base[i] if base[i] else _TINY
            negatives += 1 if base[i] < 0 else 0
            slope[i] /= base[i]
            spare[i] = abs(base[i])
        if negatives and (value % 1 or (value < 0 and negatives < count)):
            return False
        log_into(log_base, spare, count)
        for i in range(count):
            spare[i] = value * log_base[i]
        exp_into(work[EFFECT, 0], spare, count)
        flip = -1.0 if value % 2 == 1 else 1.0
        for i in range(count):
            outer[i] *= work[EFFECT, 0, i] * (flip if base[i] < 0 else 1.0)
    return True


@inner_kernel
def _invert(rows: Array, size: int, outer: int, damping: float, inverse: Array) -> None:
    """Sweep the Gram matrix of some rows and the one after them. Column `size` then holds the step."""
    for a in range(size + 1):
        for b in range(a + 1):
            inverse[a, b] = inverse[b, a] = dot(rows[a], rows[b], rows.shape[1])
        inverse[size + 1, a] = inverse[a, a] * _RIDGE + 1e-200
    for a in range(size):
        pivot = max(inverse[a, a], 0.0) + inverse[size + 1, a]
        if a == outer:  # the others are damped by what the outer coefficients cannot do for them
            for b in range(outer, size):
                inverse[b, b] *= 1 + damping
            pivot *= 1 + damping
        for b in range(size + 1):
            inverse[a, b] /= pivot
        for other in range(size + 1):
            if other != a:
                share = inverse[other, a]
                for b in range(size + 1):
                    inverse[other, b] -= share * inverse[a, b]
                inverse[other, a] = -share / pivot
        inverse[a, a] = 1 / pivot


@inner_kernel
def _cost(
    nodes: Indices, values: Array, points: Array, work: Array, rows: Array, inverse: Array, residuals: Array
) -> float:
    """With the outer coefficients set to their best."""
    width, count, outer = values.shape[1] - 1, points.shape[1], 0
    if not _forward(nodes, values, points[:width], points[width : 2 * width], work):
        return math.inf
    for node in range(1, len(nodes)):
        if nodes[node, 1] == 0:
            for i in range(count):
                rows[outer, i] = work[INNER, node, i] * points[-1, i]
            outer += 1
    for i in range(count):
        residuals[i] = rows[outer, i] = points[-2, i] * points[-1, i]
    _invert(rows, outer, outer, 0.0, inverse)
    done = 0
    for node in range(1, len(nodes)):
        if nodes[node, 1] == 0:
            coefficient = values[node, 0] = inverse[done, outer]
            for i in range(count):
                residuals[i] -= coefficient * rows[done, i]
            done += 1
    cost = dot(residuals, residuals, count)
    return cost if cost < math.inf else math.inf


@inner_kernel
def _jacobian(
    nodes: Indices, values: Array, places: Indices, size: int, points: Array, work: Array, rows: Array
) -> None:
    count = points.shape[1]
    for i in range(count):
        work[EFFECT, 0, i] = points[-1, i]
    for node in range(1, len(nodes)):
        source = work[INNER if nodes[node, 0] == TERM else LOG_SLOPE, node]
        effect, outer, value = work[EFFECT, node], work[EFFECT, nodes[node, 1]], values[node, 0]
        for i in range(count):
            effect[i] = outer[i] * value * source[i]
    for index in range(size):
        node, column, row = places[index, 0], places[index, 1], rows[index]
        first = work[EFFECT, node if column else nodes[node, 1]]
        second = points[column - 1] if column else work[INNER if nodes[node, 0] == TERM else LOG_BASE, node]
        for i in range(count):
            row[i] = first[i] * second[i]


@inner_kernel
def _copy(target: Array, source: Array) -> None:
    for node in range(min(len(source), len(target))):
        for column in range(source.shape[1]):
            target[node, column] = source[node, column]


@inner_kernel
def _list_places(roles: Indices, places: Indices) -> tuple[int, int]:
    """The outer coefficients, then the other fitted values, then the roundable ones. Counts all, outer."""
    size = outer = 0
    for role in (OUTER, FITTED, ROUNDABLE):
        for node in range(len(roles)):
            for column in range(roles.shape[1]):
                if roles[node, column] == role:
                    places[size, 0], places[size, 1] = node, column
                    size += 1
        outer = size if role == OUTER else outer
    return size, outer


@inner_kernel
def _minimise(
    nodes: Indices, values: Array, size: int, outer: int, points: Array, steps: int, floor: float, room: Room
) -> float:
    places, saved, work, rows, inverse = room
    count, residuals, kept = points.shape[1], work[LOG_SLOPE, 0], saved[0]
    cost, damping = math.inf, 1e-3
    for step in range(steps + 2):
        trial = _cost(nodes, values, points, work, rows, inverse, residuals)
        if trial > cost:
            if step >= steps or damping > 1e3:
                _copy(values, kept)
                cost, steps = math.inf, 0  # one more turn restores the Jacobian
                continue
            damping = max(damping * 30, 0.01)
            for index in range(size):
                node, column = places[index, 0], places[index, 1]
                values[node, column] = 0.7 * kept[node, column] + 0.3 * values[node, column]
            continue
        if trial == math.inf:
            break
        is_settled = (cost - trial) * count < _SETTLED * trial and damping < 0.1
        cost, damping = trial, damping / 8
        _jacobian(nodes, values, places, size, points, work, rows)
        for i in range(count):
            rows[size, i] = residuals[i]
        if is_settled or step >= steps or cost <= floor or size == outer:
            break
        _invert(rows, size, outer, damping, inverse)
        if not (cost - inverse[size, size]) * count > _SETTLED * cost:
            break
        _copy(kept, values)
        for index in range(size):
            values[places[index, 0], places[index, 1]] += inverse[index, size]
    return max(cost, floor)


@inner_kernel
def _best_rounding(
    values: Array, roles: Indices, size: int, savings: Array, cost: float, worth: float, room: Room
) -> tuple[int, float, float]:
    """By Wald's test, which value to round, to what, and what that saves. -1 if none pays."""
    places, _, _, rows, inverse = room
    _invert(rows, size, size, 0.0, inverse)
    best, chosen, target, saving = 0.0, -1, 0.0, 0.0
    for index in range(size):
        node, column = places[index, 0], places[index, 1]
        for option in range(len(savings) if roles[node, column] == ROUNDABLE else 0):
            rise = (values[node, column] - savings[option, 0]) ** 2 / inverse[index, index]
            saves = savings[option, 1 if column else 2]
            gain = saves - worth * math.log1p(rise / cost)
            if gain > best:
                best, chosen, target, saving = gain, index, savings[option, 0], saves
    return chosen, target, saving


@kernel(_nrt=False)
def fit(
    nodes: Indices,
    values: Array,
    roles: Indices,
    points: Array,
    steps: int,
    floor: float,
    savings: Array,
    worth: float,
    room: Room,
) -> float:
    """The least cost within so many steps. Leaves the Jacobian and then the residuals in the room's rows.

    points: log|x|, the signs of x, y and the root weights.
    savings: a row for each round exponent, with what it saves as a predictor's power and as a factor's.
    worth: the deviance that a fall in the cost by a factor of e is worth. If 0, nothing is rounded.
    """
    places, saved, _, _, inverse = room
    cost, allowed, node, column = math.inf, math.inf, 0, 0
    for _ in range(2 * roles.size):
        size, outer = _list_places(roles, places)
        cost = _minimise(nodes, values, size, outer, points, steps, floor, room)
        if cost > allowed:
            _copy(values, saved[1])
            roles[node, column], allowed = FITTED, math.inf
            continue
        if not worth or cost == math.inf:
            break
        chosen, target, saving = _best_rounding(values, roles, size, savings, cost, worth, room)
        if chosen < 0:
            break
        _copy(saved[1], values)
        node, column = places[chosen, 0], places[chosen, 1]
        shift = (target - values[node, column]) / inverse[chosen, chosen]
        for index in range(size):
            values[places[index, 0], places[index, 1]] += shift * inverse[index, chosen]
        values[node, column], roles[node, column] = target, HELD
        allowed = cost * math.exp(saving / worth)
    return cost
