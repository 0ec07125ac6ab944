"""Errors in x: orthogonal distance regression.

A residual is the distance to the nearest point of the curve, in units of the two sigmas. Each point's shift
in x is found by itself, so time is linear in the points, and a solver sees only the curve's own values.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from fitkit.arrays import Array, Indices, Mask
from fitkit.core.abstract_problem import AbstractProblem
from fitkit.core.blocks import AnyProblem, Points
from fitkit.core.curve import Curve, LinearCurve
from fitkit.core.evaluators import kernels
from fitkit.core.formula_curve import FormulaCurve
from fitkit.core.pointwise import is_pointwise
from fitkit.core.york import other_lines
from fitkit.data.columns import SIGMA_X_REACH, Data
from fitkit.errors import FitError, listing
from fitkit.formula import (
    RESPONSE,
    ROOT_WEIGHT,
    Node,
    Op,
    apply,
    assemble,
    constant,
    evaluate,
    gradient,
    in_order,
    is_linear,
    substitute,
    variable,
    with_constants,
)

_X, _SIGMA = "`x", "`s"
_STEPS = (3, 5, 16, 0)
"""How many steps a program takes towards the nearest points. The last, 0, is NumPy's, as many as it needs."""
_FEW_POINTS = 1000
"""With more, a fit that proves too rough is dear, so the fewest steps are first tried at the start."""
_MOST_STEPS = 100
_NEAR, _NEAR_ENOUGH = 1e-8, 5e-5
"""What is left of the way, in sigmas: where NumPy stops, and where a program is trusted."""
_ROUNDING = 1e-9
_PROBES = np.array([[0.0, 1.0, 0.1, 0.38, 0.77, -0.5, 1.5]])
"""Places, as shares of the range of x, at which terms are tested for being straight."""
_SHIFTS = np.outer(np.geomspace(1e-3, SIGMA_X_REACH, 25), [-1, 1]).ravel()
"""In sigmas. Where the curve is undefined, upright or level, the search for a foot starts at the best."""
_AT_EDGE = 0.05
"""In sigmas. A point so near the edge of the curve's domain could hold a compiled fit back."""
_BESIDE = np.array([-_AT_EDGE, _AT_EDGE])
_DEFINED_EVERYWHERE = {
    Op[name] for name in "ADD SUBTRACT MULTIPLY DIVIDE NEGATE SQUARE EXP EXPIT SIN COS".split()
}
"""But for poles, which no reading falls on."""
_GENERIC = 0.73
"""A value at which a parameter without a start does nothing special, as a whole exponent would."""
_DIFFERENCE = 1e-3
"""The step, in sigmas, for the slope of a curve that has no formula."""


class _Foot(NamedTuple):
    """A point of the curve, in units of a data point's sigmas. Fields are nodes, or their values."""

    shift: Any
    gap: Any
    """The curve there, minus y."""
    slope: Any
    bend: Any = constant(0)
    reach: Any = constant(1)
    """The share of Newton's step to try next."""

    def trial(self) -> Node:
        least = 1 + self.slope**2
        curvature = least + self.gap * self.bend
        curvature = apply(Op.WHERE, apply(Op.LESS, least / 4, curvature), curvature, least)
        step = (self.gap * self.slope + self.shift) / curvature
        # Where the slope is infinite, as at the foot of a root, the point stays.
        return self.shift - self.reach * apply(Op.WHERE, apply(Op.EQUAL, step, step), step, 0)  # type: ignore[no-any-return]

    def after(self, shift: Node, gap: Node, slope: Node) -> "_Foot":
        """The tried point if it is nearer; else this one, with a shorter reach."""
        most = (self.gap**2 + self.shift**2) * (1 + _ROUNDING) + _ROUNDING
        is_nearer = apply(Op.LESS_EQUAL, gap**2 + shift**2, most)
        moved = _Foot(shift, gap, slope, (slope - self.slope) / (shift - self.shift))
        stayed = self._replace(reach=self.reach / 4)
        return _Foot(*(apply(Op.WHERE, is_nearer, new, old) for new, old in zip(moved, stayed)))

    def distance(self) -> tuple[Node, Node]:
        """Signed, and its derivative by the gap."""
        length = apply(Op.SQRT, self.gap**2 + self.shift**2)
        is_below = apply(Op.LESS, self.gap, apply(Op.CHAIN, self.slope, self.shift))
        return apply(Op.WHERE, is_below, -length, length), 1 / apply(Op.SQRT, 1 + self.slope**2)


@cache
def _as_nodes() -> tuple[list[Node], list[Node], list[Node]]:
    """`trial`, `after` and `distance`, for NumPy."""
    foot = _Foot(*map(variable, _Foot._fields))
    return [foot.trial()], list(foot.after(*map(variable, "abc"))), list(foot.distance())


@lru_cache(maxsize=128)
def _program(
    root: Node, names: tuple[str, ...], wanted: tuple[int, ...] | None, steps: int, blanks: tuple[str, ...]
) -> Indices:
    """`root` is a curve in _X. With no `wanted`, the one output is the step that is left."""
    x, sigma, y, weight = map(variable, (_X, _SIGMA, RESPONSE, ROOT_WEIGHT))
    tangent = gradient(root, [_X])[0]

    def at(node: Node, shift: Node) -> Node:
        return substitute(node, {_X: x + apply(Op.CHAIN, sigma, shift)})

    def predicted(shift: Node) -> tuple[Node, Node]:
        return (at(root, shift) - y) * weight, apply(Op.CHAIN, at(tangent, shift), sigma * weight)

    foot = _Foot(constant(0), *predicted(constant(0)))
    if is_linear(root, [_X]):
        factor = foot.distance()[1]
        distance = foot.gap * factor
        foot = foot._replace(shift=-distance * factor * foot.slope)
    else:
        for _ in range(steps):
            foot = foot.after(foot.trial(), *predicted(foot.trial()))
        distance, factor = foot.distance()
    if wanted is None:
        outputs = [foot._replace(reach=constant(1)).trial() - foot.shift]
    else:
        jacobian = gradient(root, [names[index] for index in wanted])
        outputs = [*(apply(Op.CHAIN, at(slope, foot.shift), factor * weight) for slope in jacobian), distance]
    return assemble(outputs, names, {_X: 0, _SIGMA: 1}, blanks)


@lru_cache(maxsize=128)
def _in_x(curve: FormulaCurve) -> Node:
    return substitute(curve.formula.root, dict.fromkeys(curve.predictors, variable(_X)))


@lru_cache(maxsize=128)
def _is_straight(curve: FormulaCurve) -> bool:
    return is_linear(_in_x(curve), [_X])


def _may_have_edge(curve: Curve) -> bool:
    return not (isinstance(curve, FormulaCurve) and _is_defined_everywhere(curve))


@lru_cache(maxsize=128)
def _is_defined_everywhere(curve: FormulaCurve) -> bool:
    return all(node.op in _DEFINED_EVERYWHERE or not node.args for node in in_order([_in_x(curve)]))


@lru_cache(maxsize=32)
def _line(names: tuple[str, ...]) -> tuple[Node, tuple[str, ...]]:
    """A sum of straight terms, with blanks for an origin, their heights there, and their slopes."""
    blanks = ("`origin", *(f"`{kind}{name}" for kind in "hs" for name in names))
    level, slope = (sum(variable(name) * variable(f"`{kind}{name}") for name in names) for kind in "hs")
    return level + slope * (variable(_X) - variable("`origin")), blanks


def _straight_terms(curve: Curve, x: Array) -> tuple[float, ...]:
    """The blanks of `_line`, if the curve is one."""
    if not (isinstance(curve, LinearCurve) and curve.pointwise and len(curve.names) <= 2 and len(x) == 1):
        return ()
    low = float(x.min())
    span = float(x.max()) - low or 1.0
    with np.errstate(all="ignore"):
        terms, shares = curve.design(low + span * _PROBES).tolist(), _PROBES[0].tolist()
    for first, last, *others in terms:
        slack = 1e-12 * (abs(first) + abs(last))
        if not all(abs(first + (last - first) * at - one) <= slack for at, one in zip(shares[2:], others)):
            return ()
    return low, *(term[0] for term in terms), *((term[1] - term[0]) / span for term in terms)


@dataclass(frozen=True)
class OrthogonalPoints(Points):
    name = "`sigma_x`"

    steps: int | None = None
    """One of `_STEPS`, once it is `suited_to` a problem."""
    line: tuple[float, ...] = ()

    def require(self, problem: AbstractProblem) -> None:
        data = problem.data
        for own in [block.data for block in problem.curve.known_blocks(data)] if data.parts else [data]:
            if len(own.numeric_rows) != 1:
                raise FitError(f"`sigma_x` needs one predictor of numbers; here x is {listing(own.names)}.")
        if problem.curve.pointwise is False or not problem.curve.continuous:
            raise FitError("sigma_x needs a curve without jumps, whose height depends on one x alone.")

    def suited_to(self, problem: AbstractProblem) -> "OrthogonalPoints":
        line = _straight_terms(problem.curve, problem.data.x)
        if self.steps is not None:
            return replace(self, line=line)
        fewest = replace(self, steps=_STEPS[0], line=line)
        if problem.data.n <= _FEW_POINTS or line or not isinstance(problem.curve, FormulaCurve):
            return fewest
        suffices = problem.layout.all_started and fewest.refined(problem, problem.start) is None
        return fewest if suffices else replace(self, steps=_STEPS[1])

    def inputs(self, data: Data) -> Array:
        return np.array([data.x[0], data.extra("sigma_x")])

    def program(self, problem: AbstractProblem, wanted: Indices | None) -> Indices | None:
        curve, key = problem.curve, None if wanted is None else tuple(wanted.tolist())
        if self.line:
            root, blanks = _line(curve.names)
            return with_constants(_program(root, curve.names, key, 1, blanks), self.line)
        if self.steps and isinstance(curve, FormulaCurve):
            return _program(_in_x(curve), curve.names, key, self.steps, ())
        return None

    def refined(self, problem: AbstractProblem, values: Array) -> Points | None:
        if self.line or (isinstance(problem.curve, FormulaCurve) and _is_straight(problem.curve)):
            return None
        every, data = problem.expand(values), problem.data
        if problem.curve.has_blocks:  # the steps are those of the blocks' programs
            blocks = ((problem.of_block(block), block.places) for block in problem.curve.known_blocks(data))
            finer = (self.suited_to(own).refined(own, every[places[own.free]]) for own, places in blocks)
            return next(filter(None, finer), None)
        if (program := self.program(problem, None)) is None:
            x = self._feet(problem, values)[0]
            if np.isfinite(every).all() and not is_pointwise(problem.curve, x, every):
                raise FitError("sigma_x needs a curve whose height at one x does not depend on the others.")
            return None
        if _may_have_edge(problem.curve) and not _is_defined(problem.curve, data, every, _BESIDE).all():
            return replace(self, steps=0)
        left = kernels().factor(program, every, self.inputs(data), data.y, data.root_weights)[0, 0]
        if abs(left) <= _NEAR_ENOUGH * data.n**0.5:
            return None
        return replace(self, steps=_STEPS[_STEPS.index(self.steps) + 1])

    def pilot(self, problem: AbstractProblem) -> tuple[Mask, Points] | None:
        """Without the points that lie just outside the curve's domain."""
        curve, data, given = problem.curve, problem.data, problem.layout.given
        if self.line or not _may_have_edge(curve):
            return None
        try:
            every = curve.values_for(np.where(np.isnan(given), _GENERIC, given))
            is_inside = _is_defined(curve, data, every, np.zeros(1))[0]
            if is_inside.all() or is_inside.sum() <= len(problem.free):
                return None
            is_near = _is_defined(
                curve, data.take(~is_inside), every, np.array([-SIGMA_X_REACH, SIGMA_X_REACH])
            ).any(axis=0)
        except (ArithmeticError, ValueError):  # a user's function need not take those values
            return None
        if not is_near.all():
            return None
        return is_inside, replace(self, steps=0)

    def other_minima(self, problem: AbstractProblem, values: Array) -> list[Data]:
        return other_lines(problem, values)

    def saved(self) -> dict[str, Any]:
        return {"steps": self.steps}

    def restored(self, saved: Mapping[str, Any]) -> Self:
        return replace(self, steps=_STEPS[_STEPS.index(saved["steps"])])

    def _feet(self, problem: AbstractProblem, values: Array) -> tuple[Array, _Foot]:
        """The x of the curve's nearest points, and those points."""
        curve, data, every = problem.curve, problem.data, problem.expand(values)
        sigma, weights = data.extra("sigma_x"), np.asarray(data.root_weights)
        problem.evaluations += 1

        def predicted(shift: Array, points: Indices) -> tuple[Array, Array]:
            x = _shifted(data, shift, points)
            height = curve.predict(x, every)
            slope = _tangent(curve, x, every, height, sigma[points], data.numeric_rows)
            return (height - data.y[points]) * weights[points], slope * weights[points]

        trial, after, _ = _as_nodes()
        moving, zeros = np.arange(data.n), np.zeros(data.n)
        with np.errstate(all="ignore"):
            feet = np.array([zeros, *predicted(zeros, moving), zeros, zeros + 1])
            stuck = np.flatnonzero((~np.isfinite(feet[1:3]).all(axis=0) | (feet[2] == 0)) & (sigma > 0))
            for start in _SHIFTS if len(stuck) else ():
                there = np.array([zeros[stuck] + start, *predicted(zeros[stuck] + start, stuck)])
                is_kept = np.isfinite(feet[2, stuck]) & (np.hypot(*feet[:2, stuck]) <= np.hypot(*there[:2]))
                feet[:3, stuck] = np.where(np.isfinite(there).all(axis=0) & ~is_kept, there, feet[:3, stuck])
            for _ in range(_MOST_STEPS):
                shift = evaluate(trial, dict(zip(_Foot._fields, feet[:, moving])))[0]
                is_far = np.abs(shift - feet[0, moving]) > _NEAR
                moving, shift = moving[is_far], shift[is_far]
                if not len(moving):
                    break
                known = zip((*_Foot._fields, *"abc"), (*feet[:, moving], shift, *predicted(shift, moving)))
                feet[:, moving] = evaluate(after, dict(known))
            # At the end of a curve the way to the point is no normal. This is the slope at which it would be.
            shift, gap, slope = feet[:3]
            is_at_end = np.abs(gap * slope + shift) > _AT_EDGE * np.hypot(gap, shift) * np.hypot(1, slope)
            feet[2] = np.where(is_at_end & (np.hypot(gap, shift) > _NEAR_ENOUGH), -shift / gap, slope)
        return _shifted(data, feet[0]), _Foot(*feet)

    def residuals(self, problem: AbstractProblem, values: Array) -> Array:
        return np.asarray(evaluate(_as_nodes()[2][:1], self._feet(problem, values)[1]._asdict())[0])

    def linearize(self, problem: AbstractProblem, values: Array) -> tuple[Array, Array]:
        x, foot = self._feet(problem, values)
        distance, factor = evaluate(_as_nodes()[2], foot._asdict())
        return distance, (problem.with_jacobian(x, values)[1] * (factor * problem.data.root_weights)).T

    def as_squares(self, problem: AnyProblem, values: Array, predicted: Array) -> AnyProblem:
        return problem

    def ordinary(self, problem: AbstractProblem, values: Array) -> Data:
        """Each point moves along the tangent to the x of its foot, and takes on the error of x."""
        x, foot = self._feet(problem, values)
        distance, factor = evaluate(_as_nodes()[2], foot._asdict())
        weights = np.maximum(factor, _ROUNDING) * problem.data.root_weights
        y = problem.curve.predict(x, problem.expand(values)) - distance / weights
        return replace(problem.data, x=x, y=y, root_weights=weights, extras=None)

    def redrawn(self, problem: AbstractProblem, values: Array, random: np.random.Generator) -> Data:
        data, x = problem.data, self._feet(problem, values)[0]
        across, up = random.standard_normal((2, data.n))
        y = problem.curve.predict(x, problem.expand(values)) + up / data.root_weights
        return replace(data, x=_shifted(replace(data, x=x), across), y=y)


def _is_defined(curve: Curve, data: Data, values: Array, shifts: Array) -> Mask:
    """A row for each shift of the points, in their sigmas."""
    with np.errstate(all="ignore"):
        return np.isfinite([curve.predict(_shifted(data, shift), values) for shift in shifts])


def _shifted(data: Data, shifts: Array, points: Indices | slice = slice(None)) -> Array:
    """The x of some points, moved by so many of their sigmas. Each curve reads only one row of numbers."""
    x = data.x[:, points].copy()
    x[data.numeric_rows] += data.extra("sigma_x")[points] * shifts
    return x


def _tangent(curve: Curve, x: Array, values: Array, height: Array, sigma: Array, rows: list[int]) -> Array:
    """The curve's rise over one sigma of x."""
    if isinstance(curve, FormulaCurve):
        slope = evaluate(gradient(_in_x(curve), [_X]), {_X: x[0], **dict(zip(curve.names, values))})[0]
    else:
        step = np.zeros_like(x)
        step[rows] = np.maximum(_DIFFERENCE * sigma, 1e-12 * np.abs(x[rows]).max(axis=0))
        right, left = (
            (curve.predict(near, values) - height) / (near - x)[rows].mean(axis=0)
            for near in (x + step, x - step)
        )
        slope = np.where(np.isnan(left), right, np.where(np.isnan(right), left, (left + right) / 2))
    return np.where(sigma > 0, slope * sigma, 0.0)
