"""Other values that draw the pooled curve, or nearly, with the parameters in other roles.

The labels that a pooled fit gives to like terms, or to the two ends of a sigmoid, are arbitrary. Those of
the random effects are not.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.batch import Batch
from fitkit.core.batch_evaluators import examine_batch, is_quick
from fitkit.core.differences import jacobian_of
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.rivals import exact_problem
from fitkit.subjects.effects import Effects, parameters_of

_MOST_VALUES, _POINTS = 8, 40
_SAME_CURVE, _PROMISING, _MOST_DESCENTS = 1e-9, 1.0, 10
"""The first two are squared distances from the pooled curve, as shares of its own variation."""
_AS_GOOD = 1.1
"""In the pooled cost."""
_SAME_SPAN = 0.05
"""The sine of the angle within which two sets of effects change the curve alike."""


class Relabellings(NamedTuple):
    exact: list[Array]
    """The pooled values and their exchanges, with the first value largest first."""
    near: list[Array]
    """Exchanges, perhaps with one sign changed, from which a descent may reach as good a curve."""

    @classmethod
    def of(cls, pooled: Estimate) -> "Relabellings":
        problem, values, names = pooled.problem, pooled.values, pooled.curve.names
        free = [at for at in problem.free.tolist() if not names[at].endswith("]")]  # levels keep their places
        if pooled.curve.is_ordered or not 1 < len(free) <= _MOST_VALUES:
            return cls([values], [])
        starts = np.array(list(_exchanged(values, free)))
        starts = starts[((problem.layout.low <= starts) & (starts <= problem.layout.high)).all(axis=1)]
        if not len(starts):
            return cls([values], [])
        exact = exact_problem(problem, _some_x(pooled), values)
        if is_quick(batch := Batch.of_starts(exact, starts)):
            costs = examine_batch(batch).measures[:, 0]
        else:
            costs = np.array([exact.cost(start[problem.free]) for start in starts])
        shares = costs / (exact.data.n * exact.data.y.var())
        is_exact = (shares < _SAME_CURVE) & (np.sort(starts) == np.sort(values)).all(axis=1)
        near = [at for at in np.argsort(shares) if shares[at] < _PROMISING and not is_exact[at]]
        exchanges = sorted([values, *starts[is_exact]], key=lambda one: tuple(-one))
        return cls(exchanges, list(starts[near[:_MOST_DESCENTS]]))

    def others(self, pooled: Estimate, effects: Effects, refit: Refit) -> list[Array]:
        """Than the first: one for each other way in which the effects can change the curve."""
        found, x = list(self.exact), _some_x(pooled)
        if self.near and len(effects.names) < len(pooled.problem.free):
            reached, costs = refit.batch(Batch.of_starts(pooled.problem, np.array(self.near)))
            found += list(reached[costs < _AS_GOOD * pooled.verdict.cost])
        if len(found) == 1:
            return []
        kept: list[tuple[Array, list[Array]]] = []
        for values in found:
            spans = [_span(pooled, x, values, names) for names in (effects.names, effects.lognormal) if names]
            if not any(all(map(_are_alike, spans, known)) for _, known in kept):
                kept.append((values, spans))
        return [values for values, _ in kept[1:]]


def _some_x(pooled: Estimate) -> Array:
    x = pooled.data.x
    spread = x[0].argsort()[:: x.shape[1] // _POINTS + 1] if pooled.is_pointwise else slice(None)
    return np.ascontiguousarray(x[:, spread])


def _exchanged(values: Array, free: list[int]) -> Iterator[Array]:
    for pairs in islice(_pairings(free), 1, None):
        moved, exchanged = [*chain(*pairs)], values.copy()
        exchanged[moved] = values[[*chain(*map(reversed, pairs))]]
        yield exchanged
        for turned in (at for at in free if at not in moved and len(pairs) == 1):
            yield np.where(np.arange(len(values)) == turned, -exchanged, exchanged)


def _pairings(places: list[int]) -> Iterator[list[tuple[int, int]]]:
    """Each set of pairs that share no place, the empty one first."""
    if len(places) < 2:
        yield []
        return
    first, *rest = places
    yield from _pairings(rest)
    for other in rest:
        yield from ([(first, other), *pairs] for pairs in _pairings([at for at in rest if at != other]))


def _span(pooled: Estimate, x: Array, values: Array, effects: Sequence[str]) -> Array:
    places = np.concatenate([parameters_of(name, pooled.curve.names) for name in effects])
    return np.asarray(np.linalg.qr(np.nan_to_num(jacobian_of(pooled.curve, x, values, places)[0].T))[0])


def _are_alike(span: Array, other: Array) -> bool:
    return bool(np.linalg.norm(span - other @ (other.T @ span)) < _SAME_SPAN)
