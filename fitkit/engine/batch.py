"""Fit one model to many curves. A bad curve affects only itself."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.batch import Batch
from fitkit.core.batch_evaluators import BatchVerdict
from fitkit.core.model import Model
from fitkit.core.problem import GENERAL_KINDS, Problem, Solution
from fitkit.core.solver import Solver
from fitkit.data.columns import Data
from fitkit.engine.batch_figures import BatchFigures
from fitkit.engine.fits import Fits, Tabulated
from fitkit.engine.fitted import Fit, NoFit
from fitkit.engine.fitting import conclude, fit_data
from fitkit.engine.posing import derived_of, pose
from fitkit.engine.resolving import default_solver
from fitkit.engine.solving import Refitter, Solved, refined
from fitkit.engine.warm_starts import FEWEST_TO_BATCH, WarmStarts, solve_like
from fitkit.errors import FitError
from fitkit.inference.nuisance import calibrate
from fitkit.inference.rivals import may_have_rivals
from fitkit.options import OptionError

_MOST_STARTS = 16
"""Of those that curves which cannot share a batch pass on."""


def fit_group(
    model: Model,
    datas: Sequence[Data | FitError],
    solver: Solver | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Fits:
    """Fit each data set. One that is a FitError becomes a failed row with that reason."""
    group = Group(model, solver, seed, threads, datas.__getitem__)
    group.add_each(range(len(datas)))
    return group.finish(len(datas))


@dataclass
class Group:
    """Collects the results as curves are added, alone or in batches."""

    model: Model
    solver: Solver | None
    seed: int
    threads: int | None
    data_at: Callable[[int], Data | FitError]
    fits: dict[int, Fit] = field(default_factory=dict)
    tables: list[Tabulated] = field(default_factory=list)

    def finish(self, count: int) -> Fits:
        return Fits(count, self.fits, self.tables)

    def add_alone(self, position: int) -> Fit:
        data = self.data_at(position)
        try:
            if isinstance(data, FitError):
                raise FitError(str(data))
            fit = fit_data(self.model, data, self.solver, self.seed)
        except OptionError:
            raise
        except Exception as error:  # a plugin's fault on one curve must not lose the others
            fit = NoFit.because(error, self.model, self.solver)
        self.fits[position] = fit
        return fit

    def add_each(self, positions: Sequence[int]) -> None:
        """Batch the data sets to which the model gives one and the same curve."""
        alike: dict[object, tuple[Problem, list[int], list[Data]]] = {}
        apart = []
        for position in positions:
            data = self.data_at(position)
            problem = None if isinstance(data, FitError) else self.batchable(data)
            if problem is None:
                apart.append(position)
                continue
            by_x = self.model.depends_on_data and not self.model.depends_on_y and problem.program() is None
            key: tuple[object, ...]
            key = (problem.data.x.tobytes() if by_x else problem.curve, problem.data.root_weights is None)
            key += tuple((problem.data.levels or {}).values())
            _, members, datas = alike.setdefault(key, (problem, [], []))
            members.append(position)
            datas.append(problem.data)
        for problem, members, datas in alike.values():
            if len(members) < FEWEST_TO_BATCH:
                apart += members
                continue
            values = np.zeros(len(problem.curve.names))
            self.add_batch(np.array(members), Batch.of_data(problem, datas, values))
        self._warm_start_each(apart)

    def _posed(self, data: Data) -> Problem | None:
        """The data's problem, unless it needs a choice or will be refused."""
        try:
            problem, *others = pose(self.model, data, self.seed)
        except OptionError:
            raise
        except Exception:
            return None
        is_simple = not others and problem.kind in GENERAL_KINDS and 0 < len(problem.free) < data.n
        return problem if is_simple and not (self.solver and self.solver.refusal(problem)) else None

    def batchable(self, data: Data) -> Problem | None:
        """The same, unless it needs a nuisance value or a check of its own."""
        problem = None if data.dropped or data.extras else self._posed(data)
        if problem is None or problem.objective.loss.is_robust or problem.has_nuisance:
            return None
        return problem

    def add_batch(self, positions: Indices, batch: Batch) -> None:
        problem = batch.problem
        derived_of(self.model, problem.curve)  # a mistake in it is raised now, and once
        solver = self.solver or default_solver(self.model, problem)
        if not (solver.is_local or solver.needs == "design") and problem.program() is None:
            self._warm_start_each(positions.tolist())
            return

        def keep(members: Indices, values: Array, verdicts: BatchVerdict) -> None:
            self._keep_clean(positions[members], batch.take(members, values), verdicts, solver)

        left = solve_like(
            batch, solver, self.threads, lambda at: _as_start(self.add_alone(int(positions[at]))), keep
        )
        for position in positions[left].tolist():
            self.add_alone(position)

    def _warm_start_each(self, positions: list[int]) -> None:
        """For curves that cannot share a batch. Each one that is searched gives the later ones a start."""
        by_names: dict[tuple[str, ...], WarmStarts] = {}
        refit, descent = Refitter(self.model, self.seed), _Descent(self.model, self.seed)
        for position in positions:
            problem = self._searched(position) if len(positions) >= FEWEST_TO_BATCH else None
            if problem is None:
                self.add_alone(position)
                continue
            solver = self.solver or default_solver(self.model, problem)
            warm = by_names.setdefault(problem.curve.names, WarmStarts(solver, 1))
            # A fault is for the curve's own search to report.
            with suppress(Exception), np.errstate(all="ignore"):
                if not warm.is_deceived and (
                    found := warm.alone(problem, lambda one: calibrate(one, descent))
                ):
                    self.fits[position] = conclude(self.model, Solved(solver, *refined(*found, refit), refit))
            if position not in self.fits:
                warm.starts = [*_as_start(self.add_alone(position)), *warm.starts][:_MOST_STARTS]

    def _searched(self, position: int) -> Problem | None:
        """The data's one problem, if a search would have to find starts for it."""
        data = self.data_at(position)
        problem = self._posed(data) if isinstance(data, Data) and not self.model.responses else None
        if (
            problem is None
            or problem.kind != "nonlinear"
            or problem.layout.all_started
            or problem.curve.has_blocks
        ):
            return None
        return None if (self.solver or default_solver(self.model, problem)).is_local else problem

    def _keep_clean(self, positions: Indices, batch: Batch, verdicts: BatchVerdict, solver: Solver) -> None:
        """Make a table of the minima that have nothing to warn of, and Fits of the other minima."""
        problem, refit, is_clean = batch.problem, Refitter(self.model, self.seed), verdicts.is_minimum.copy()
        evaluations = max(1, problem.evaluations // len(batch))

        def data_of(member: int) -> Data:
            data = self.data_at(int(positions[member]))
            assert isinstance(data, Data)
            return data

        def make(member: int) -> Fit:
            own = problem.replace(data=data_of(member))
            own.evaluations = evaluations
            return conclude(
                self.model, Solved(solver, own, Solution(batch.values[member, problem.free]), refit)
            )

        needs_choice = may_have_rivals(problem, refit)
        for member in np.flatnonzero(is_clean).tolist() if needs_choice or problem.curve.may_warn else ():
            if needs_choice or problem.curve.warnings(batch.values[member], data_of(member)):
                self.fits[int(positions[member])], is_clean[member] = make(member), False
        if len(clean := np.flatnonzero(is_clean)):
            figures = BatchFigures(batch.take(clean), verdicts.costs[clean], verdicts.roots[clean])
            self.tables.append(
                Tabulated(
                    positions[clean], problem.curve.names, figures.get, lambda row: make(int(clean[row]))
                )
            )


class _Descent(Refitter):
    def search(self, problems: Sequence[Problem]) -> list[Solution]:
        return list(map(self.nearby, problems))


def _as_start(fit: Fit) -> list[Array]:
    """Its values, if they are a sound minimum."""
    is_sound = fit.status == "converged" and fit.estimate.verdict.null is None
    return [fit.estimate.values] if is_sound and len(fit.warnings) <= _remarks(fit) else []


def _remarks(fit: Fit) -> int:
    """How many of its warnings cast no doubt on the minimum."""
    return bool(fit.estimate.data.dropped) + bool(fit.estimate.on_bound) + ("rivals" in fit.details)
