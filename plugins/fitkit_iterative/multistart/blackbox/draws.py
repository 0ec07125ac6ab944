"""Draws for parameters whose roles are unknown."""

from collections.abc import Sequence

import numpy as np

from fitkit.plugin import Array, Mask
from fitkit_iterative.multistart.axes import Axis, weighted_choice
from fitkit_iterative.multistart.draws import Sampler
from fitkit_iterative.multistart.reduced import ReducedProblem


class BlackBoxSampler(Sampler):
    """Tries each parameter as a position, a width, a rate, a frequency, a size of y and a pure number."""

    KINDS = np.array([3.0, 2.5, 2.5, 0.7, 0.7, 0.5, 0.5, 0.4, 3.0, 0.8, 0.5, 0.6, 0.5, 0.6, 1.0, 1.0])
    INDEPENDENT = 14
    """The first so many kinds do not depend on the values of other draws."""

    def __init__(self, reduced: ReducedProblem, whole: Sequence[Axis], rng: np.random.Generator) -> None:
        super().__init__(reduced, whole, rng)
        self.parts = self.groups = [reduced.nonlinear]

    def draw(self, values: Array, wanted: Mask) -> None:
        count, rng = len(values), self.rng
        points, y = self.anchors(count), self.reduced.data.y
        for index in self.reduced.nonlinear.tolist():
            drawn = np.empty(count)
            rows = rng.integers(len(self.axes), size=count)
            kin = values[np.arange(count), rng.choice(self.reduced.nonlinear, count)]
            for row, axis in enumerate(self.axes):
                levels = axis.level_of[np.where(rng.random(count) < 0.7, points, self.anchors(count))]
                here = levels + rng.uniform(-0.5, 0.5, count)
                position = axis.at(here)
                width = np.abs(axis.at(axis.near(here, rng.uniform(-1, 1, count))) - position)
                width *= self.decades(count, -0.5, 0.5)
                frequency = self.frequencies(self.whole[row], count)
                signs, spread = self.signs(count, 0.75), self.decades(count, -1.5, 1.5)
                kinds = [
                    position,
                    width,
                    signs / width,
                    signs * position * spread,
                    frequency,
                    frequency / (2 * np.pi),
                    2 * np.pi / frequency,
                    signs * (width ** rng.choice([-3, -2, -2, 2, 2], count)),
                    signs * self.decades(count, -1, 1),
                    signs * spread / position,
                    signs * spread * y[points] ** self.signs(count),
                    self.any_size(count),
                    np.log(np.abs(y[points])) * rng.choice([1, 1, 1 / np.log(10)], count)
                    + rng.normal(0, 2, count),
                    np.abs(position) / width,  # as the quality of a resonance is
                    values[:, index] * self.decades(count, -1, 1),
                    kin * self.decades(count, -0.3, 0.3),
                ]
                chosen = np.choose(
                    weighted_choice(self._chances(index, row, kinds), rng.random(count)), kinds
                )
                np.copyto(drawn, chosen, where=rows == row)
            self.place(values, wanted, index, drawn)

    def _chances(self, index: int, row: int, kinds: list[Array]) -> Array:
        """How often to draw each kind: more often that of the best fit's value."""
        chances = self.KINDS.copy()
        if self._guide is None:
            return chances
        value = self._guide[index]
        draws = np.array(kinds[: self.INDEPENDENT])
        is_near = np.abs(draws - value) < min(abs(value) / 2, self.axes[row].span / 4)
        likelihoods = chances[: len(draws)] * is_near.mean(axis=1)
        chances[: len(draws)] += 2 * chances.sum() * likelihoods / (likelihoods.sum() or 1.0)
        return chances
