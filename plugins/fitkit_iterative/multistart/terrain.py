"""Set a search up for a problem, from its formula if it has one and else by calling its curve."""

from collections.abc import Sequence

import numpy as np

from fitkit.plugin import Array, Data, FitError, FormulaCurve, Indices, Problem
from fitkit_iterative.multistart.axes import Axis
from fitkit_iterative.multistart.draws import Drawer, FormulaDrawer
from fitkit_iterative.multistart.flaws import FormulaInspector, Inspector
from fitkit_iterative.multistart.landscape import FormulaLandscape
from fitkit_iterative.multistart.opaque.draws import BlindDrawer
from fitkit_iterative.multistart.opaque.flaws import OpaqueInspector
from fitkit_iterative.multistart.opaque.landscape import OpaqueLandscape
from fitkit_iterative.multistart.opaque.survey import Survey
from fitkit_iterative.multistart.plan import Role, plan_for
from fitkit_iterative.multistart.rounds import Search
from fitkit_iterative.multistart.samples import canonical_order, thinned, with_noise_weights


class Terrain:
    """`data` are the problem's points in canonical order, weighted to mimic its noise model."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.rng = problem, np.random.default_rng(problem.seed)
        self.template = problem.expand(problem.start)
        order = canonical_order(problem.data)
        self.order = slice(None) if order is None else order
        data = problem.data if order is None else problem.data.take(order)
        self.data = with_noise_weights(data, problem.objective)
        self.axes = _axes_of(self.data)
        curve = problem.curve
        self.survey = None
        self._opaque: list[OpaqueLandscape] = []
        if isinstance(curve, FormulaCurve):
            free = tuple(curve.names[index] for index in problem.free.tolist())
            self.plan = plan = plan_for(curve.formula.root, free, tuple(curve.predictors.items()))
            self.linear, self.nonlinear = _indices(curve, plan.linear), _indices(curve, plan.nonlinear)
            self.may_oscillate = any(step.role is Role.FREQUENCY for step in plan.steps)
        else:
            self.survey = Survey(problem, self.axes, self.order, self.rng)
            self.linear, self.nonlinear = self.survey.linear, self.survey.nonlinear
            self.may_oscillate = True
            self._opaque.append(self.survey.landscape)

    @property
    def failure(self) -> FitError | None:
        """The first error that the curve raised, if any."""
        return next((landscape.failure for landscape in self._opaque if landscape.failure), None)

    def curve_at(self, values: Array) -> Array:
        return self.problem.curve.predict(self.problem.data.x, values)[self.order]

    def search(self, data: Data, size: int, can_average: bool) -> Search:
        """A search of `data`, which are these with any weights, on about `size` points at most."""
        whole = self.axes if data is self.data else _axes_of(data)
        survey = self.survey
        chosen: Indices | slice = slice(None)
        is_pointwise = survey is None or survey.is_pointwise
        if data.n > size:
            data, chosen = thinned(data, size, can_average and is_pointwise, self.rng)
        drawer: Drawer
        inspector: Inspector
        if survey is None:
            landscape = FormulaLandscape(self.problem, data, self.linear, self.nonlinear)
            drawer = FormulaDrawer(landscape, whole, self.rng, self.plan)
            inspector = FormulaInspector(landscape, drawer.axes, whole)
        else:
            order = None if is_pointwise else self.order
            opaque = OpaqueLandscape(self.problem, data, self.linear, self.nonlinear, order, chosen)
            if survey.probes:
                opaque.hold_steady(survey.is_steady, survey.probes[0][0])
            self._opaque.append(opaque)
            drawer = BlindDrawer(opaque, whole, self.rng)
            drawer.parts = drawer.groups = survey.parts
            inspector = OpaqueInspector(opaque, drawer.axes, whole)
        return Search(drawer, inspector, self.template, 1.0 if survey is None else 0.6)


def _axes_of(data: Data) -> list[Axis]:
    return [Axis(data, row) for row in range(len(data.x))]


def _indices(curve: FormulaCurve, names: Sequence[str]) -> Indices:
    return np.array([curve.names.index(name) for name in names], dtype=np.int64)
