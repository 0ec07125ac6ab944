"""A problem: a curve, data and an objective, offered on each rung of the ladder."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.convergence import Verdict, judge
from fitkit.core.curve import Curve
from fitkit.core.design import Design
from fitkit.core.differences import slopes_of
from fitkit.core.evaluators import BLOCKS, COMPILED, GRAM, NUMPY, REWEIGHTED, SCORING, Evaluator, Examined
from fitkit.core.objective import Objective, sum_of_squares
from fitkit.core.parameters import Layout
from fitkit.core.pointwise import is_pointwise
from fitkit.core.scoring import Scoring
from fitkit.data.columns import Data
from fitkit.lazy import FrozenDict

GENERAL_KINDS = ("linear", "absolute", "generalised", "reweighted", "nonlinear")
"""The kinds of a problem that is no more than its curve, data and objective."""
_NO_WEIGHTS = np.empty(0)
_MOST_RECORDED = 1000
_MOST_DENSE = 200_000
"""Entries of a Jacobian. With more, it is quicker not to form it whole."""


class Solution(NamedTuple):
    """Where a solver stopped. The engine decides whether that is a minimum."""

    values: Array
    """The free values."""
    message: str = ""
    """Why the solver gave up, if it did. Shown when the fit has not converged."""
    details: Mapping[str, Any] = FrozenDict()
    """Plain JSON facts for `Fit.details`."""
    warnings: Sequence[str] = ()
    remainder: Array | None = None
    """What rounding took from `values`, if the solver found more digits than a double holds."""
    curve: Curve | None = None
    """The curve, if the solver had to build it, as for a tree."""
    objective: Objective | None = None
    """With the nuisance values that the solver found, if the problem leaves them to it."""


class Block(NamedTuple):
    """A curve with its data, noise and bounds, and the place of each of its values among the joint ones."""

    problem: "Problem"
    places: Indices


class ProfileWindow(NamedTuple):
    """A stretch of a long series as a fit of its own, which tells as much of its middle as the whole does."""

    problem: "Problem"
    values: Array
    names: Mapping[str, str]
    """The quantities that it answers for, each with its name in the whole. Absent ones are passed over."""
    positions: Sequence[int]
    """Those of its curve's `positions` that bear on them."""
    until: float
    """It answers for the curve from the last window's `until` up to this x."""


class Problem:
    """What a solver is given: `design()` if it is linear, `residuals(values)` and `cost(values)`.

    Weights, the loss and the noise model are already in all three. `values`, `start`, `lower` and
    `upper` cover the free parameters only; `expand` puts the fixed ones back.
    """

    seed = 0
    """The only source of randomness that a solver may use."""
    evaluations = 0
    """How often the curve has been computed. A solver that runs `program` adds its own count."""
    history: list[tuple[int, float, Array]] | None = None
    """(iteration, cost, values) from `record`, when the engine asks for a path."""
    differenced = False
    """Whether the last Jacobian came from differences."""
    fisher_at: bytes | None = None
    """The values, if any, whose triangle held Fisher's information and not the Jacobian's."""
    solver_finds_nuisance = False
    """Whether the solver estimates a robust scale or a correlation with the curve, and not the engine."""
    _iteration = 0
    _evaluator: Evaluator | None = None
    _program: Indices | None = None
    _start: Array | None = None
    _design: Design | None = None
    _scoring: Scoring | None = None
    _examined: tuple[bytes, Examined] | None = None
    _last_factor: tuple[bytes, Array] | None = None
    _verdict: tuple[bytes, Verdict] | None = None
    _last_heights: tuple[bytes, Array] | None = None

    def __init__(self, curve: Curve, data: Data, layout: Layout, objective: Objective) -> None:
        self.curve, self.data, self.layout, self.objective = curve, data, layout, objective
        self.free, self.lower, self.upper = layout.free, layout.lower, layout.upper

    @property
    def is_linear(self) -> bool:
        return self.objective.keeps_linear and self.curve.linear_in(self.free)

    @property
    def is_generalised_linear(self) -> bool:
        return self.objective.is_generalised and self.curve.linear_in(self.free)

    @property
    def kind(self) -> str:
        """What `auto` goes by. For a linear curve, the objective decides among `GENERAL_KINDS`."""
        if not self.curve.linear_in(self.free):
            return "nonlinear"
        if self.objective.keeps_linear:
            return "linear"
        if self.objective.is_generalised and not self.layout.bounded:
            return "generalised"
        return "reweighted" if self.objective.loss.is_smooth else "absolute"

    @property
    def has_blocks(self) -> bool:
        """Whether the curve's blocks are the cost's too."""
        return self.curve.has_blocks and not (self.objective.extension or self.data.correlations)

    def obstacle(self) -> str | None:
        """Why a solver that does not know this `kind` cannot take the problem, such as a constraint."""
        return None

    def as_general(self) -> "Problem | None":
        """A problem whose curve may be tied and whose objective may be any; None if there is none.

        A plugin's own kind may return itself, if its solver honours those.
        """
        if self.kind in GENERAL_KINDS:
            return self
        if self.curve.searched or not self.curve.names or self.obstacle():
            return None
        return Problem(self.curve, self.data, self.layout, self.objective)

    @property
    def start(self) -> Array:
        """The user's starts, else the curve's own, else 1 (0 in a linear problem), within the bounds."""
        if self._start is None:
            layout, curve = self.layout, self.curve
            given = layout.given
            if not layout.all_started:
                guess = self._guess()
                guess[self.free] = layout.inside(guess[self.free])
                if not layout.started.any():
                    self._start = guess[self.free]
                    return self._start.copy()
                given = np.where(np.isnan(given), curve.report(guess)[0], given)
            self._start = curve.values_for(given)
            if not layout.all_free:
                self._start = self._start[self.free]
        return self._start.copy()

    def _guess(self) -> Array:
        guess = self.curve.start(self.data)
        if guess is not None:
            return np.array(guess, dtype=np.float64)
        if not self.curve.linear_in(self.free):
            return np.ones(len(self.curve.names))
        if self.objective.keeps_linear:
            return np.zeros(len(self.curve.names))
        # A noise that follows the curve needs one within its limits, as a fit to the data's mean is.
        data = self.data
        if not self.objective.link.is_identity:
            data = self.objective.on_link_scale(data)
        elif not self.objective.noise.is_additive:
            data = data.with_y(np.full(data.n, data.y.mean()))
        design = self.replace(data=data, objective=Objective()).design_in_blocks()
        if design.cholesky is None:
            return self.expand(design.solve())
        return self.expand(design.cholesky[1] @ (design.normal_equations[1] @ design.cholesky[1]))

    def expand(self, values: Array) -> Array:
        """All of the curve's values, for some free ones."""
        if self.layout.all_free:
            return np.ascontiguousarray(values, dtype=np.float64)
        every = self.layout.given.copy()
        every[self.free] = values
        return every

    def design(self) -> tuple[Array, Array]:
        """(A, b) of a linear problem, with a row for each point: the residuals are A @ values - b."""
        blocks = list(self.design_in_blocks().blocks())
        return np.hstack([block for block, _ in blocks]).T, np.concatenate([target for _, target in blocks])

    def design_in_blocks(self) -> Design:
        """The same, for large data, with the factors that solver and engine share."""
        if self._design is None:
            self._design = Design(self)
        return self._design

    def scoring(self) -> Scoring:
        """The gradient and information of a problem that `is_generalised_linear`."""
        if self._scoring is None:
            self._scoring = Scoring(self)
        return self._scoring

    def heights(self, every: Array) -> Array:
        """The curve at the data's points, for all of its values. Read-only: the last one is kept."""
        if self._last_heights is None or self._last_heights[0] != every.tobytes():
            self.evaluations += 1
            self._last_heights = every.tobytes(), self.curve.predict(self.data.x, every)
        return self._last_heights[1]

    def keep_heights(self, every: Array, heights: Array) -> None:
        self._last_heights = every.tobytes(), heights

    def residuals(self, values: Array) -> Array:
        """One for each point, then one for each prior."""
        objective, data = self.objective, self.data
        if objective.measurement:
            found = objective.measurement.residuals(self, values)
        else:
            self.evaluations += 1
            found = objective.residuals(data, self.curve.predict(data.x, self.expand(values)))[0]
        return np.append(found, objective.priors.linearize(self, values)[0]) if objective.priors else found

    def linearize(self, values: Array) -> tuple[Array, Array]:
        """The residuals and their Jacobian, which has a row for each of them."""
        objective = self.objective
        measurement = objective.measurement
        found = (
            measurement.linearize(self, values) if measurement else self.linearize_under(objective, values)
        )
        if objective.priors:
            return tuple(map(np.concatenate, zip(found, objective.priors.linearize(self, values))))  # type: ignore[return-value]
        return found

    def linearize_under(self, objective: Objective, values: Array) -> tuple[Array, Array]:
        """The same from the curve's heights alone."""
        every = self.expand(values)
        (fitted, slopes), spent = self.curve.with_jacobian(self.data.x, every, self.free), 0
        if slopes is None:
            bounds = self.lower, self.upper
            slopes, spent = slopes_of(self.curve, self.data.x, every, self.free, bounds, fitted)
        self.evaluations += 1 + spent
        self.differenced = spent > 0
        residuals, weighted = objective.residuals(self.data, fitted, slopes)
        assert weighted is not None
        return residuals, weighted.T

    def jacobian(self, values: Array) -> Array:
        return self.linearize(values)[1]

    @property
    def evaluator(self) -> Evaluator:
        """Chosen by the problem alone, and never by what happens to be compiled already."""
        if self._evaluator is None:
            if self.is_linear:
                self._evaluator = GRAM
            elif self.program() is not None:
                self._evaluator = COMPILED
            elif self.has_blocks and self.data.n * len(self.free) > _MOST_DENSE:
                self._evaluator = BLOCKS
            elif self.data.n * len(self.free) > _MOST_DENSE and self._is_only_robust:
                self._evaluator = REWEIGHTED
            else:
                self._evaluator = SCORING if self.is_generalised_linear else NUMPY
        return self._evaluator

    @property
    def _is_only_robust(self) -> bool:
        """Whether a smooth loss is all that keeps the problem from being linear least squares."""
        return self.kind == "reweighted" and self.objective.squared.is_plain

    @property
    def needs_differences(self) -> bool:
        """Whether the cost is smooth in the curve, and that has no derivatives of its own."""
        if self.evaluator is not NUMPY or not self.objective.loss.is_smooth:
            return False
        return self.curve.jacobian(self.data.x, self.expand(self.start), self.free) is None

    def factor(self, values: Array) -> Array:
        """The square upper triangle R of [Jacobian | residuals] = QR: all that a Newton step needs."""
        # The solver's last point is the engine's first, and differences are dear.
        if self._last_factor is None or self._last_factor[0] != values.tobytes():
            self._last_factor = values.tobytes(), self.evaluator.factor(self, values)
        return self._last_factor[1].copy()

    def examine(self, values: Array) -> Examined:
        """What the test of a minimum goes by."""
        if self._examined is None or self._examined[0] != values.tobytes():
            self.remember(values, self.evaluator.examine_one(self, values))
        assert self._examined is not None
        return self._examined[1]

    def remember(self, values: Array, examined: Examined) -> None:
        self._examined, self._verdict = (values.tobytes(), examined), None

    def cost(self, values: Array) -> float:
        """The sum of the squared residuals; infinite where the curve is undefined."""
        return sum_of_squares(self.residuals(values))

    def program(self, wanted: Indices | None = None) -> Indices | None:
        """The program that `fitkit.kernels` runs for the Jacobian and residuals, if there is one."""
        if self.objective.links_points or self.objective.loss.is_worst_case:
            return None
        if wanted is not None and self.objective.measurement:
            return self.objective.measurement.program(self, wanted)
        if wanted is not None:
            return self.curve.program(wanted, self.objective, self.data.root_weights is not None)
        if self._program is None:
            self._program = self.program(self.free)
        return self._program

    def can_be_sampled(self, values: Array) -> bool:
        """Whether some of the points make a smaller problem of the same kind."""
        return not self.objective.links_points and is_pointwise(self.curve, self.data.x, self.expand(values))

    def columns(self) -> tuple[Array, Array, Array]:
        """x, y and the root weights, as `fitkit.kernels` takes them."""
        data = self.data
        if not data.x.flags.c_contiguous and self.program() is not None:
            data.x = np.ascontiguousarray(data.x)
        x = self.objective.measurement.inputs(data) if self.objective.measurement else data.x
        return x, data.y, _NO_WEIGHTS if data.root_weights is None else data.root_weights

    def record(self, values: Array, cost: float) -> None:
        """Note an iteration. A long path is thinned evenly."""
        if self.history is not None:
            stride = 1 << (self._iteration // _MOST_RECORDED).bit_length()
            if self.history and self.history[-1][0] % stride:
                self.history.pop()
            if len(self.history) > _MOST_RECORDED:
                self.history[:] = [entry for entry in self.history if entry[0] % stride == 0]
            self.history.append((self._iteration, float(cost), np.array(values)))
            self._iteration += 1

    def check(self, solution: Solution) -> Verdict:
        """The engine's judgement of a solution. A new kind of problem may bring its own."""
        key = solution.values.tobytes()  # a search that stops early has just asked the same
        if self._verdict is None or self._verdict[0] != key:
            self._verdict = key, judge(self, solution.values)
        return self._verdict[1]

    def split(self) -> list[Block]:
        """A problem for each of the curve's blocks."""
        layout, is_free, found = self.layout, np.zeros(len(self.curve.names), dtype=bool), []
        is_free[self.free] = True
        for curve, data, places in self.curve.blocks(self.data):
            own = Layout(
                layout.given[places], layout.low[places], layout.high[places], np.flatnonzero(is_free[places])
            )
            found.append(Block(Problem(curve, data, own, self.objective), places))
            found[-1].problem.seed = self.seed
        return found

    def windows(self, values: Array) -> Sequence[ProfileWindow]:
        """In ascending order, if profiles of the curve's `positions` may be taken a stretch at a time."""
        return ()

    def with_layout(self, layout: Layout) -> Self:
        new = self.replace()
        new.layout, new.free, new.lower, new.upper = layout, layout.free, layout.lower, layout.upper
        return new

    def unbounded(self) -> Self:
        """A copy without bounds."""
        endless = np.full(len(self.layout.given), np.inf)
        return self.with_layout(Layout(self.layout.given, -endless, endless, self.free, self.layout.ties))

    def replace(
        self,
        *,
        data: Data | None = None,
        objective: Objective | None = None,
        start: Array | None = None,
        hold: Mapping[int, float] | None = None,
        curve: Curve | None = None,
    ) -> Self:
        """A changed copy. `start` gives all of the curve's values, and `hold` fixes some by position."""
        new = object.__new__(type(self))  # `copy` takes several times as long
        new.__dict__.update(self.__dict__)
        new.data, new.objective = data or self.data, objective or self.objective
        new.curve = curve or self.curve
        new.evaluations, new.history, new._iteration, new._start, new._design = 0, None, 0, None, None
        new._last_factor = new._examined = new._evaluator = new._program = new._scoring = new.fisher_at = None
        new._last_heights = new._verdict = None
        if start is not None or hold:
            layout, held = self.layout, dict(hold or {})
            given = layout.given.copy()
            if start is not None:
                given[self.free] = new.curve.report(start)[0][self.free]
            if held:
                given[list(held)] = list(held.values())
            free = np.array([i for i in self.free.tolist() if i not in held], dtype=np.int64)
            new.layout = Layout(given, layout.low, layout.high, free, layout.ties)
            new.free, new.lower, new.upper = free, new.layout.lower, new.layout.upper
            new._start = None if start is None else np.minimum(np.maximum(start[free], new.lower), new.upper)
        return new
