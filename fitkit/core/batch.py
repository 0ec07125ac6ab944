"""Many problems that differ only in their starts, their fixed values or their data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.evaluators import whole_span
from fitkit.core.problem import Problem
from fitkit.data.columns import Data


@dataclass(eq=False)
class Batch:
    """Variations on `problem`. Member i starts from, and holds its fixed values at, `values[i]`."""

    problem: Problem
    values: Array
    """A row of all the curve's values for each member."""
    x: Array
    y: Array
    root_weights: Array
    """Laid out as `y`; empty if there are none."""
    spans: Indices
    """For each member: where its points begin in `x`, where in `y`, and how many they are."""
    patience: int | None = None
    """The most iterations worth spending on a member, where a cost near the minimum will do."""
    is_its_problem: bool = False
    """Whether it only stands for `problem`, at some values."""
    is_rough: bool = False
    """Whether a descent may stop once it is likely to pass the test of a minimum."""
    datas: Mapping[int, Data] | None = None
    """The members' own, if they were given, by where their points begin in `y`."""

    @classmethod
    def of_one(cls, problem: Problem, values: Array) -> "Batch":
        """`values` are the free ones."""
        return cls(
            problem, problem.expand(values)[None], *problem.columns(), whole_span(problem.data.n), None, True
        )

    @classmethod
    def of_starts(cls, problem: Problem, values: Array) -> "Batch":
        spans = np.zeros((len(values), 3), dtype=np.int64)
        spans[:, 2] = problem.data.n
        return cls(problem, np.array(values, dtype=np.float64, order="C"), *problem.columns(), spans)

    @classmethod
    def of_responses(cls, problem: Problem, responses: Array, values: Array) -> "Batch":
        """A member for each row of `responses`. `values` is one row for all, or a row for each."""
        batch = cls.of_starts(problem, np.broadcast_to(values, (len(responses), values.shape[-1])))
        batch.y = np.ascontiguousarray(responses, dtype=np.float64).ravel()
        batch.root_weights = np.tile(batch.root_weights, len(responses))
        batch.spans[:, 1] = problem.data.n * np.arange(len(responses))
        return batch

    @classmethod
    def of_data(cls, problem: Problem, datas: Sequence[Data], values: Array) -> "Batch":
        """A member for each data set. They are all weighted if the problem's own data are."""
        batch = cls.of_starts(problem, np.broadcast_to(values, (len(datas), values.shape[-1])))
        batch.x = np.ascontiguousarray(np.hstack(list(map(problem.points.inputs, datas))))
        batch.y = np.concatenate([data.y for data in datas])
        if len(batch.root_weights):
            batch.root_weights = np.concatenate([np.asarray(data.root_weights) for data in datas])
        batch.spans[:, 2] = [data.n for data in datas]
        batch.spans[:, 0] = batch.spans[:, 1] = np.cumsum(batch.spans[:, 2]) - batch.spans[:, 2]
        batch.datas = dict(zip(batch.spans[:, 1].tolist(), datas))
        return batch

    def __len__(self) -> int:
        return len(self.values)

    def take(self, members: Indices | slice, values: Array | None = None) -> "Batch":
        """Some members, from other starts if `values` is given."""
        chosen = np.array(self.values[members] if values is None else values, dtype=np.float64, order="C")
        return replace(
            self, values=chosen, spans=np.ascontiguousarray(self.spans[members]), is_its_problem=False
        )

    @property
    def has_one_design(self) -> bool:
        """Whether the members all have the problem's own x and weights."""
        data, weights = self.problem.data, self.root_weights
        if self.x is not data.x or self.spans[:, 0].any() or (self.spans[:, 2] != data.n).any():
            return False
        return not len(weights) or bool((weights.reshape(-1, data.n)[self._rows] == data.root_weights).all())

    @property
    def _rows(self) -> Indices:
        return self.spans[:, 1] // self.problem.data.n

    def responses(self) -> Array:
        """A row of y for each member, if the batch `has_one_design`."""
        return self.y.reshape(-1, self.problem.data.n)[self._rows]

    def data(self, index: int) -> Data:
        in_x, in_y, count = self.spans[index].tolist()
        shared = self.problem.data
        if self.datas:
            return self.datas[in_y]
        if self.y is shared.y:
            return shared
        return replace(
            shared,
            x=self.x[:, in_x : in_x + count],
            y=self.y[in_y : in_y + count],
            root_weights=self.root_weights[in_y : in_y + count] if len(self.root_weights) else None,
            rows=shared.rows if self.x is shared.x else None,
        )

    def member(self, index: int) -> Problem:
        if self.is_its_problem:
            return self.problem
        values = self.values[index]
        held = {at: values[at] for at in np.flatnonzero(~self.problem.layout.is_free).tolist()}
        return self.problem.replace(data=self.data(index), start=values, hold=held)
