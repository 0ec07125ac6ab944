"""A problem: a curve, data and an objective, offered on each rung of the ladder."""

from collections.abc import Mapping
from copy import copy
from typing import TYPE_CHECKING, Self

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.convergence import Verdict, judge, kernels
from fitkit.core.curve import Curve
from fitkit.core.design import Design, triangular_factor
from fitkit.core.differences import slopes_of
from fitkit.core.formula_curve import FormulaCurve
from fitkit.core.objective import Objective
from fitkit.core.parameters import Layout
from fitkit.data.columns import Data

if TYPE_CHECKING:
    from fitkit.core.solver import Solution

_NO_WEIGHTS = np.empty(0)
_MOST_RECORDED = 1000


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
    _iteration = 0
    _start: Array | None = None
    _design: Design | None = None
    _examined: tuple[bytes, tuple[Array, list[float]]] | None = None
    _last_factor: tuple[bytes, Array] | None = None

    def __init__(self, curve: Curve, data: Data, layout: Layout, objective: Objective) -> None:
        self.curve, self.data, self.layout, self.objective = curve, data, layout, objective
        self.free, self.lower, self.upper = layout.free, layout.lower, layout.upper

    @property
    def is_linear(self) -> bool:
        return self.objective.keeps_linear and self.curve.linear_in(self.free)

    @property
    def kind(self) -> str:
        """What `auto` goes by. By its objective, a linear curve is `linear`, `absolute` or `reweighted`."""
        if not self.curve.linear_in(self.free):
            return "nonlinear"
        if self.objective.keeps_linear:
            return "linear"
        return "absolute" if self.objective.loss == "absolute" else "reweighted"

    def obstacle(self) -> str | None:
        """Why a solver that does not know this `kind` cannot take the problem, such as a constraint."""
        return None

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
        # Counts and proportions need a curve with the data's sign, which a fit to their mean has.
        positive = self.objective.noise in ("poisson", "proportional")
        data = self.data.with_y(np.full(self.data.n, self.data.y.mean())) if positive else self.data
        return self.expand(self.replace(data=data, objective=Objective()).design_in_blocks().solve())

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

    def residuals(self, values: Array) -> Array:
        self.evaluations += 1
        return self.objective.residuals(self.data, self.curve.predict(self.data.x, self.expand(values)))[0]

    def linearize(self, values: Array) -> tuple[Array, Array]:
        """The residuals and their Jacobian, which has a row for each point."""
        every = self.expand(values)
        fitted = self.curve.predict(self.data.x, every)
        slopes, spent = slopes_of(self.curve, self.data.x, every, self.free, (self.lower, self.upper), fitted)
        self.evaluations += 1 + spent
        self.differenced = spent > 0
        residuals, weighted = self.objective.residuals(self.data, fitted, slopes)
        assert weighted is not None
        return residuals, weighted.T

    def jacobian(self, values: Array) -> Array:
        return self.linearize(values)[1]

    def factor(self, values: Array) -> Array:
        """The square upper triangle R of [Jacobian | residuals] = QR: all that a Newton step needs."""
        if self.is_linear:
            self.evaluations += 1
            return self.design_in_blocks().factor(values)
        program = self.program()
        if program is None:
            # The solver's last point is the engine's first, and differences are dear.
            if self._last_factor is None or self._last_factor[0] != values.tobytes():
                residuals, jacobian = self.linearize(values)
                self._last_factor = values.tobytes(), triangular_factor([(jacobian.T, residuals)])
            return self._last_factor[1].copy()
        self.evaluations += 1
        return np.asarray(kernels().factor(program, self.expand(values), *self.columns()))

    def cost(self, values: Array) -> float:
        """The sum of the squared residuals; infinite where the curve is undefined."""
        residuals = self.residuals(values)
        with np.errstate(all="ignore"):
            cost = float(residuals @ residuals)
        return cost if cost < np.inf else np.inf

    def program(self, wanted: Indices | None = None) -> Indices | None:
        """The program that `fitkit.kernels` runs for the Jacobian and residuals, if there is one."""
        if not isinstance(self.curve, FormulaCurve) or self.objective.correlation:
            return None
        weighted = self.data.root_weights is not None
        return self.curve.program(self.free if wanted is None else wanted, self.objective, weighted)

    def examine(self, values: Array, doubt: bool = False) -> tuple[Array, list[float]] | None:
        """`fitkit.kernels.examine`, if there is a program. The last answer is kept for the engine's check."""
        key = values.tobytes()
        if doubt or self._examined is None or self._examined[0] != key:
            program = self.program()
            if program is None:
                return None
            found = kernels().examine(program, self.expand(values), self.free, *self.columns(), 4 + doubt)
            self._examined = key, found
        return self._examined[1]

    def columns(self) -> tuple[Array, Array, Array]:
        """x, y and the root weights, as `fitkit.kernels` takes them."""
        data = self.data
        if not data.x.flags.c_contiguous:
            data.x = np.ascontiguousarray(data.x)
        return data.x, data.y, _NO_WEIGHTS if data.root_weights is None else data.root_weights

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

    def check(self, solution: "Solution") -> Verdict:
        """The engine's judgement of a solution. A new kind of problem may bring its own."""
        return judge(self, solution.values)

    def unbounded(self) -> Self:
        """A copy without bounds."""
        new, endless = self.replace(), np.full(len(self.layout.given), np.inf)
        new.layout = Layout(self.layout.given, -endless, endless, self.free)
        new.lower, new.upper = new.layout.lower, new.layout.upper
        return new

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
        new = copy(self)
        new.data, new.objective = data or self.data, objective or self.objective
        new.curve = curve or self.curve
        new.evaluations, new.history, new._iteration, new._start, new._design = 0, None, 0, None, None
        new._last_factor = new._examined = None
        if start is not None or hold:
            layout, held = self.layout, dict(hold or {})
            given = layout.given.copy()
            if start is not None:
                given[self.free] = new.curve.report(start)[0][self.free]
            given[list(held)] = list(held.values())
            free = np.array([index for index in self.free if index not in held], dtype=np.int64)
            new.layout = Layout(given, layout.low, layout.high, free)
            new.free, new.lower, new.upper = free, new.layout.lower, new.layout.upper
            new._start = None if start is None else np.clip(start[free], new.lower, new.upper)
        return new
