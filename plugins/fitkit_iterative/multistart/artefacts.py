"""Minima that nobody means: an unresolved frequency, a peak on one point, a pole between points."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import inf, log
from typing import Any, NamedTuple

import numpy as np

from fitkit.formula import Node, Op, apply, evaluate, gradient, variable
from fitkit.plugin import Array, FormulaCurve
from fitkit_iterative.multistart.axes import Axis
from fitkit_iterative.multistart.constants import DECISIVE, WORTH_MENTION
from fitkit_iterative.multistart.forms import angle_of, factors, names_under
from fitkit_iterative.multistart.reduced import ReducedProblem


class Artefact(NamedTuple):
    text: str
    """What the curve has, to follow "a curve with"."""
    excess: float = 0.0
    """For a frequency, its ratio to pi over the median spacing."""
    penalty: float = inf
    """The chi-square by which it must beat a curve without one. Infinite if it is set aside."""
    is_spike: bool = False


class ArtefactFinder(ABC):
    """Finds the artefact of a minimum, from the curve's shape alone."""

    def __init__(self, reduced: ReducedProblem, axes: Sequence[Axis], whole: Sequence[Axis]) -> None:
        self.reduced, self.axes, self.whole = reduced, axes, whole
        self.curve, self.data = reduced.problem.curve, reduced.data

    def artefact(self, values: Array) -> Artefact | None:
        frequency = self.frequency(values)
        if frequency and frequency.penalty == inf:
            return frequency
        return self.pole(values) or self.spike(values) or frequency

    @abstractmethod
    def frequency(self, values: Array) -> Artefact | None:
        """A wave that is faster than the points can resolve."""

    @abstractmethod
    def pole(self, values: Array) -> Artefact | None:
        """A place between the points where the curve is infinite."""

    @abstractmethod
    def terms(self, values: Array, x: Array) -> Array:
        """A row for each part of the curve that has a size of its own, at the points `x`."""

    def weakest_term(self, values: Array) -> float:
        """The least that any term varies over the points, as a weighted sum of squares."""
        try:
            terms = [*self.terms(values, self.data.x), self.reduced.curve_at(values)]
        except (ArithmeticError, ValueError):
            terms = [self.reduced.curve_at(values)]
        sizes = [
            float(np.var(term) * (self.reduced.weights @ self.reduced.weights))
            for term in terms
            if np.ptp(term) > 1e-9 * np.abs(term).max()
        ]
        return min(sizes, default=0.0)

    def spike(self, values: Array) -> Artefact | None:
        """A term that stands out at one point, or towers between two, and is lost in the noise elsewhere."""
        reduced, axis = self.reduced, self.axes[0]
        is_series = len(self.axes) == 1
        if (len(axis.levels) if is_series else self.data.n) < 6:
            return None
        for row, term in enumerate(self.terms(values, self.data.x)):
            by_level = squares = term * term
            if is_series and len(axis.levels) < len(term):
                by_level = np.empty(len(axis.levels))
                by_level[axis.level_of] = squares
            top, total = int(by_level.argmax()), by_level.sum()
            if not by_level[top] > 0.45 * total > 0:
                continue
            is_top = axis.level_of == top if is_series else np.arange(len(term)) == top
            if by_level[top] < 0.8 * total:
                if not is_series or not 0 < top < len(by_level) - 1:
                    continue
                other = top - 1 if by_level[top - 1] > by_level[top + 1] else top + 1
                between = self.terms(values, (axis.levels[[top]] + axis.levels[[other]])[None] / 2)[row, 0]
                if not between**2 > 9 * by_level[top]:
                    continue
                is_top |= axis.level_of == other
            if is_series and top in (0, len(by_level) - 1) and self._keeps_rising(values, row, top):
                continue
            residuals = reduced.residuals(values)
            elsewhere = squares[~is_top] @ reduced.weights[~is_top] ** 2
            if elsewhere <= WORTH_MENTION * (residuals @ residuals + reduced.floor) / reduced.dof:
                place = float(axis.x[is_top][0])
                return Artefact(
                    f"a peak that rests on the one point at {self.data.names[0]} = {place:.6g}", is_spike=True
                )
        return None

    def _keeps_rising(self, values: Array, row: int, end: int) -> bool:
        """Whether a term that is largest at an end of the range is a steep rise or decay, and no peak."""
        levels = self.axes[0].levels
        outwards = levels[end] - levels[end - 1 if end else 1]
        beyond = np.abs(self.terms(values, levels[end] + outwards * np.array([[0.0, 1.0, 8.0]]))[row])
        return not (beyond[1:] < beyond[0]).any()

    def is_bounded(self, indices: Sequence[int]) -> bool:
        """Whether any of these parameters has a bound other than 0."""
        limits = np.concatenate([self.reduced.low[indices], self.reduced.high[indices]])
        return bool(np.isfinite(limits[limits != 0]).any())

    @cached_property
    def grid(self) -> Array:
        """A single predictor's values, with some more in each gap."""
        axis = self.axes[0]
        return axis.at(np.arange(4 * len(axis.levels) - 3) / 4)[None]

    def pole_within(self, values: Array, left: Array, right: Array) -> Artefact | None:
        """Close in on the curve's largest value between two points, and see whether it has a limit."""
        y, largest = self.data.y, []
        for _ in range(5):
            points = left[:, None] + (right - left)[:, None] * np.linspace(0, 1, 34)
            fitted = self.curve.predict(points, values)
            deviations = np.nan_to_num(np.abs(fitted - np.median(fitted)), nan=0.0, posinf=np.inf)
            top = int(deviations.argmax())
            left, right = points[:, max(top - 1, 0)], points[:, min(top + 1, 33)]
            largest.append(deviations[top])
        if (largest[-1] > 30 * min(largest[:3]) and largest[-1] > 0.1 * np.ptp(y)) or largest[-1] == np.inf:
            return Artefact(f"a pole between the points, at {self.data.names[0]} = {left[0]:.6g}")
        return None


class Features(NamedTuple):
    phases: tuple[tuple[Node, str, tuple[str, ...]], ...]
    """Each wave's angular frequency along a predictor, that predictor, and the free parameters in it."""
    divisors: tuple[Node, ...]
    terms: tuple[Node, ...]


@lru_cache(maxsize=256)
def features_of(
    root: Node, linear: tuple[str, ...], nonlinear: tuple[str, ...], axes: tuple[str, ...]
) -> Features:
    names = names_under(root)
    phases, divisors = [], []
    for node in names:
        if (angle := angle_of(node)) is not None:
            for axis in sorted(names[node].intersection(axes)):
                derivative = gradient(angle, [axis])[0]
                if moving := names_under(derivative)[derivative].intersection(nonlinear):
                    phases.append((derivative, axis, tuple(sorted(moving))))
        if node.op in (Op.DIVIDE, Op.POWER):
            divisors += factors(node.args[node.op is Op.DIVIDE])
        elif node.op is Op.TAN:
            divisors.append(apply(Op.COS, node.args[0]))

    def is_shaped(node: Node) -> bool:
        held = names_under(node)[node]
        return not (held.isdisjoint(nonlinear) or held.isdisjoint(axes))

    columns = zip(linear, gradient(root, linear))
    terms = [column * variable(name) for name, column in columns if is_shaped(column)]
    return Features(
        tuple(dict.fromkeys(phases)), tuple(filter(is_shaped, dict.fromkeys(divisors))), tuple(terms)
    )


class FormulaArtefacts(ArtefactFinder):
    """Reads the frequencies and the denominators from the graph."""

    curve: FormulaCurve

    def __init__(self, reduced: ReducedProblem, axes: Sequence[Axis], whole: Sequence[Axis]) -> None:
        super().__init__(reduced, axes, whole)
        names = self.curve.names
        linear, nonlinear = (tuple(names[i] for i in some) for some in (reduced.linear, reduced.nonlinear))
        self.features = features_of(self.curve.formula.root, linear, nonlinear, tuple(self.curve.predictors))

    def _at(self, roots: Sequence[Node], x: Array, values: Array) -> list[Any]:
        return evaluate(roots, self.curve.variables(x, values)) if roots else []

    def frequency(self, values: Array) -> Artefact | None:
        artefacts = []
        derivatives = self._at([phase[0] for phase in self.features.phases], self.data.x, values)
        for derivative, (_, predictor, moving) in zip(derivatives, self.features.phases):
            speed = np.median(np.abs(derivative)) if derivative.ndim else abs(derivative)
            axis = self.whole[self.curve.predictors[predictor]]
            excess = float(speed) * axis.spacing / np.pi
            if excess > 1 + 1e-9:
                is_asked = self.is_bounded([self.curve.names.index(name) for name in moving])
                artefacts.append(fast_wave(axis, excess, is_asked))
        return max(artefacts, key=lambda artefact: (artefact.penalty, artefact.excess), default=None)

    def pole(self, values: Array) -> Artefact | None:
        if not self.features.divisors:
            return None
        x = self.grid if len(self.axes) == 1 else self.data.x
        for divisor in self._at(self.features.divisors, x, values):
            if not divisor.min() < 0 < divisor.max():
                continue
            if len(self.axes) == 1:
                signed = np.flatnonzero(divisor)
                changes = np.flatnonzero(np.diff(divisor[signed] > 0))[:4]
                pairs = list(zip(signed[changes], signed[changes + 1]))
            else:
                pairs = [(divisor.argmin(), divisor.argmax())]
            for left, right in pairs:
                if artefact := self.pole_within(values, x[:, left], x[:, right]):
                    return artefact
        return None

    def terms(self, values: Array, x: Array) -> Array:
        return np.array(self._at(self.features.terms, x, values))


def fast_wave(axis: Axis, excess: float, is_asked: bool) -> Artefact:
    """On a lattice it has a slower alias. Between uneven points it has none, but is the best of many more."""
    is_alias = excess * np.pi / axis.spacing > axis.fastest
    penalty = 0.0 if is_asked else inf if is_alias else DECISIVE + 2 * log(excess)
    return Artefact("a frequency above what the spacing of the points resolves", excess, penalty)
