"""The data that a search runs on: in one order, weighted to mimic the objective, and thinned if large."""

from dataclasses import replace

import numpy as np

from fitkit.plugin import Array, Data, Indices, Objective, Problem

_MEDIAN_TO_DEVIATION = 1.4826


def canonical_order(data: Data) -> Indices | None:
    """An order of the points that does not depend on the order of the rows; None if they are in it."""
    if (data.x[0, 1:] > data.x[0, :-1]).all():
        return None
    order = np.argsort(data.x[0])
    ascending = data.x[0, order]
    if (ascending[1:] > ascending[:-1]).all():
        return order
    weights = [] if data.root_weights is None else [data.root_weights]
    return np.lexsort([*weights, data.y, *data.x[::-1]])


def reweighted(data: Data, factors: Array) -> Data:
    return replace(data, root_weights=factors if data.root_weights is None else factors * data.root_weights)


def with_noise_weights(data: Data, objective: Objective) -> Data:
    """Weights under which least squares is close to a noise model that follows the curve."""
    if objective.noise == "poisson":
        level = data.y if len(data.x) > 1 else (data.y + running_median(data.y, 2)) / 2
        least = min(1.0, float(data.y.mean())) or 1.0
        return reweighted(data, 1 / np.sqrt(level + least))
    if objective.noise == "proportional":
        level = np.abs(data.y)
        return reweighted(
            data, 1 / (level if len(data.x) > 1 else np.maximum(level, running_median(level, 1)))
        )
    return data


def running_median(y: Array, reach: int) -> Array:
    padded = np.pad(y, reach, mode="reflect")
    return np.asarray(np.sort(np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1))[:, reach])


def without_outliers(data: Data, fitted: Array | None = None, least_scale: float = 0.0) -> Data:
    """Little weight for the points far from a fit or, with none, far from their neighbours."""
    if fitted is None:
        reach = min(max(data.n // 12, 2), 5)
        fitted = running_median(data.y, reach) if len(data.x) == 1 else np.full(data.n, np.median(data.y))
    distances = np.abs(Objective().weigh(data, data.y - fitted))
    apart = distances[distances > 0]
    if not len(apart):
        return data
    scale = max(_MEDIAN_TO_DEVIATION * float(np.median(apart)), least_scale)
    return reweighted(data, 1 / (1 + np.minimum(distances / (4 * scale), 1e6) ** 2))


def least_squares_on(problem: Problem, data: Data) -> Problem:
    return problem.replace(data=data, objective=Objective())


def thinned(data: Data, size: int, can_average: bool, rng: np.random.Generator) -> tuple[Data, Indices]:
    """Up to about `size` points that stand for all, and which they are.

    A series is cut into bins, finer where y changes fast, so that a narrow peak keeps its points. Each
    bin gives its mean, which keeps a faint signal too, or else one of its points, which keeps a fast one.
    """
    weights = np.ones(data.n) if data.root_weights is None else data.root_weights**2
    if len(data.x) > 1:
        distances = np.abs(data.y - np.median(data.y)) * np.sqrt(weights)
        extreme = np.argpartition(-distances, size // 8)[: size // 8]
        points = np.union1d(rng.choice(data.n, size, replace=False), extreme)
        return data.take(points), points
    starts = _bin_starts(data.y, weights, size // 2)
    points = starts + rng.integers(np.diff(starts, append=data.n))
    if not can_average:
        return data.take(points), points
    totals = np.add.reduceat(weights, starts)
    x, y = (np.add.reduceat(column * weights, starts) / totals for column in (data.x[0], data.y))
    return replace(data, x=x[None], y=y, root_weights=np.sqrt(totals), rows=None), points


def _bin_starts(y: Array, weights: Array, count: int) -> Indices:
    """Up to `count` even bins, and as many halvings of them, where the halves differ most."""
    totals, sums = weights, (y - y.mean()) * weights
    urgencies: list[Array] = []
    below, noise = np.zeros(len(y)), 0.0
    while len(totals) > count:
        if len(totals) % 2:
            totals, sums, below = (
                np.append(totals, 1e-9 * totals[-1]),
                np.append(sums, 1e-9 * sums[-1]),
                np.append(below, 0),
            )
        left, right = totals[::2], totals[1::2]
        totals = left + right
        gains = (sums[::2] / left - sums[1::2] / right) ** 2 * (left * right / totals)
        if not urgencies:
            noise = float(np.median(gains[:: len(gains) // 4096 + 1])) / 0.455
        sums = sums[::2] + sums[1::2]
        below = np.maximum(gains, np.maximum(below[::2], below[1::2]))  # a halving needs those above it
        urgencies.append(below)
    every = np.concatenate(urgencies)
    most = max(len(every) - count, 0)
    least = max(float(np.partition(every, most)[most]), 2 * np.log(len(y)) * noise)
    cuts = [(2 * np.flatnonzero(urgent > least) + 1) << level for level, urgent in enumerate(urgencies)]
    starts = np.unique(np.concatenate([np.arange(0, len(y), 1 << len(urgencies)), *cuts]))
    return np.asarray(starts[starts < len(y)], dtype=np.int64)
