"""A problem whose curve has blocks, as one small problem for each. Like blocks are stored as one batch."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.batch import Batch
from fitkit.core.curve import Curve
from fitkit.core.problem import Problem
from fitkit.data.columns import Data
from fitkit.lazy import lazy


@dataclass(eq=False)
class LikeBlocks:
    """They differ only in their data, their starts and fixed values, and where their own values lie."""

    problem: Problem
    """Of the first."""
    members: list[int]
    """The numbers of the blocks."""
    datas: list[Data]
    places: Indices
    """A row for each member, with the place of each of its values among those of the whole."""
    own: Indices
    """Those of the curve's free values that no other block uses."""
    common: Indices
    columns: Indices
    """Where the `common` ones are among all that are common."""

    @lazy
    def _batch(self) -> Batch:
        return Batch.of_data(self.problem, self.datas, np.zeros(self.places.shape[1]))

    def batch(self, every: Array) -> Batch:
        """At all the values of the whole."""
        return self._batch.take(slice(None), every[self.places])

    @lazy
    def _held(self) -> Problem:
        return self.problem.replace(hold=dict.fromkeys(self.common.tolist(), 0.0))

    def held_batch(self, every: Array) -> Batch:
        """The same in the members' own values, with the common ones held."""
        return replace(self.batch(every), problem=self._held)


class SplitProblem(NamedTuple):
    whole: Problem
    groups: list[LikeBlocks]
    common: Indices
    """The places of the free values that several blocks use."""
    owners: Indices
    """For each value, the first block that uses it. A prior on the value is in that block."""
    homes: list[tuple[LikeBlocks, int]]
    """For each block, its group and its place in that."""

    def places(self, number: int) -> Indices:
        group, member = self.homes[number]
        return np.asarray(group.places[member])

    def block(self, number: int) -> Problem:
        """With the starts and fixed values of the whole."""
        group, member = self.homes[number]
        own, given = (
            group.problem.replace(data=group.datas[member]),
            self.whole.layout.given[group.places[member]],
        )
        is_same = given.tobytes() == own.layout.given.tobytes()
        return own if is_same else own.with_layout(own.layout.changed(given=given))

    def held(self, number: int, every: Array) -> Problem:
        """A block in its own values, starting from those among all of the whole's."""
        values, common = every[self.places(number)], self.homes[number][0].common
        return self.block(number).replace(start=values, hold=dict(zip(common.tolist(), values[common])))


def split(whole: Problem) -> SplitProblem:
    blocks, layout, size = whole.curve.known_blocks(whole.data), whole.layout, len(whole.curve.names)
    used, owners = np.concatenate([block.places for block in blocks]), np.zeros(size, dtype=np.int64)
    owners[used[::-1]] = np.repeat(np.arange(len(blocks)), [len(block.places) for block in blocks])[::-1]
    common = np.flatnonzero((np.bincount(used, minlength=size) > 1) & layout.is_free)
    column_of, priors = np.full(size, -1), np.zeros((2, size))
    column_of[common] = np.arange(len(common))
    if whole.priors:
        priors[:, whole.priors.places] = whole.priors.means, whole.priors.deviations
    traits = np.array([layout.low, layout.high, layout.is_free, np.isnan(layout.given), column_of])

    def group_of(members: list[int], places: Indices) -> LikeBlocks:
        problem, first = whole.of_block(blocks[members[0]]), places[0]
        means, deviations = priors[:, first] * (owners[first] == members[0])
        if whole.priors and len(at := np.flatnonzero(deviations)):
            own = replace(whole.priors, places=tuple(at.tolist()))
            problem = problem.with_block(
                replace(own, means=tuple(means[at]), deviations=tuple(deviations[at]))
            )
        is_own, datas = column_of[first[problem.free]] < 0, [blocks[member].data for member in members]
        shared = problem.free[~is_own]
        return LikeBlocks(
            problem, members, datas, places, problem.free[is_own], shared, column_of[first[shared]]
        )

    by_curve: dict[Curve, list[int]] = {}
    for number, block in enumerate(blocks):
        by_curve.setdefault(block.curve, []).append(number)
    groups = []
    for numbers in map(np.array, by_curve.values()):
        places = np.array([blocks[number].places for number in numbers.tolist()])
        rows = np.hstack([*traits[:, places], *priors[:, places] * (owners[places] == numbers[:, None])])
        for alike in _equal_rows(rows):
            groups.append(group_of(numbers[alike].tolist(), places[alike]))
    homes = {number: (group, at) for group in groups for at, number in enumerate(group.members)}
    return SplitProblem(whole, groups, common, owners, [homes[number] for number in range(len(blocks))])


def _equal_rows(rows: Array) -> list[list[int]]:
    if (rows == rows[0]).all():
        return [list(range(len(rows)))]
    found: dict[bytes, list[int]] = {}
    for at, row in enumerate(rows + 0.0):
        found.setdefault(row.tobytes(), []).append(at)
    return list(found.values())
