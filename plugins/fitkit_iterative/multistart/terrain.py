"""Set a search up for a problem, from its formula if it has one and else by calling its curve."""

from collections.abc import Sequence

import numpy as np

from fitkit.plugin import Array, Data, FitError, FormulaCurve, Indices, Problem
from fitkit_iterative.multistart.axes import Axis
from fitkit_iterative.multistart.draws import FormulaDrawer
from fitkit_iterative.multistart.flaws import FormulaInspector
from fitkit_iterative.multistart.landscape import FormulaLandscape, Landscape
from fitkit_iterative.multistart.opaque.draws import BlindDrawer
from fitkit_iterative.multistart.opaque.flaws import OpaqueInspector
from fitkit_iterative.multistart.opaque.landscape import OpaqueLandscape
from fitkit_iterative.multistart.opaque.survey import Survey
from fitkit_iterative.multistart.plan import Role, plan_for
from fitkit_iterative.multistart.rounds import Search
from fitkit_iterative.multistart.samples import canonical_order, thinned, with_noise_weights


class Terrain:
    """`ordered` are the problem's points in canonical order; `data` adds weights that mimic its noise."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.rng = problem, np.random.default_rng(problem.seed)
        self.template = problem.expand(problem.start)
        order = canonical_order(problem.data)
        self.order = slice(None) if order is None else order
        self.ordered = problem.data if order is None else problem.data.take(order)
        self.data = with_noise_weights(self.ordered, problem.objective)
        self.axes = _axes_of(self.data)
        curve = problem.curve
        self.survey = None

        if isinstance(curve, FormulaCurve):
            free = tuple(curve.names[index] for index in problem.free.tolist())
            self.plan = plan = plan_for(curve.formula.root, free, tuple(curve.predictors.items()))
            self.linear, self.nonlinear = _indices(curve, plan.linear), _indices(curve, plan.nonlinear)
            self.may_oscillate = any(step.role is Role.FREQUENCY for step in plan.steps)
        else:
            self.survey = Survey(problem, self.axes, self.order, self.rng)
            self.linear, self.nonlinear = self.survey.linear, self.survey.nonlinear
            self.may_oscillate = True

    @property
    def failure(self) -> FitError | None:
        """The first error that the curve raised, if it was never finite in the survey."""
        return None if self.survey is None or self.survey.probes else self.survey.landscape.failure

    def curve_at(self, values: Array) -> Array:
        return self.problem.curve.predict(self.problem.data.x, values)[self.order]

    def landscape(self, data: Data, chosen: Indices | slice = slice(None)) -> Landscape:
        """The landscape of `data`, which are the `chosen` points with any weights."""
        survey = self.survey
        if survey is None:
            return FormulaLandscape(self.problem, data, self.linear, self.nonlinear)
        order = None if survey.is_pointwise else self.order
        opaque = OpaqueLandscape(self.problem, data, self.linear, self.nonlinear, order, chosen)
        if survey.probes:
            opaque.hold_steady(survey.is_steady, survey.probes[0][0])
        return opaque

    def search(self, data: Data, size: int, is_averaged: bool) -> Search:
        """A search of `data`, which are these with any weights, on about `size` points at most."""
        whole = self.axes if data is self.data else _axes_of(data)
        landscape = (
            self.landscape(*thinned(data, size, is_averaged, self.rng))
            if data.n > size
            else self.landscape(data)
        )
        if self.survey is None:
            drawer = FormulaDrawer(landscape, whole, self.rng, self.plan)
            return Search(drawer, FormulaInspector(landscape, drawer.axes, whole), self.template, 1.0)
        blind = BlindDrawer(landscape, whole, self.rng)
        blind.parts = blind.groups = self.survey.parts
        return Search(blind, OpaqueInspector(landscape, blind.axes, whole), self.template, 0.6)


def _axes_of(data: Data) -> list[Axis]:
    return [Axis(data, row) for row in range(len(data.x))]


def _indices(curve: FormulaCurve, names: Sequence[str]) -> Indices:
    return np.array([curve.names.index(name) for name in names], dtype=np.int64)
