"""Fit one model to many curves. A bad curve affects only itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.batch import Batch
from fitkit.core.convergence import BatchVerdict
from fitkit.core.curve import LinearCurve
from fitkit.core.model import Model
from fitkit.core.problem import GENERAL_KINDS, Problem, Solution
from fitkit.core.solver import Solver
from fitkit.data.columns import Data
from fitkit.engine.batch_solving import solve_from_neighbours, solve_together
from fitkit.engine.borrowing import shaping_values
from fitkit.engine.fits import Fits, Tabulated
from fitkit.engine.fitting import Refitter, Unsuitable, conclude, derived_of, fit_data, pose
from fitkit.engine.resolving import default_for, default_solver
from fitkit.engine.result import Fit, NoFit
from fitkit.errors import FitError
from fitkit.inference.rivals import may_have_rivals
from fitkit.options import OptionError

_FEWEST_TO_BATCH = 8
_PILOTS = (2, 4, 8)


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
            status = "skipped" if isinstance(error, Unsuitable) else "failed"
            reason = str(error) if isinstance(error, FitError) else f"{type(error).__name__}: {error}"
            fit = NoFit(self.model, self.solver.name if self.solver else "auto", status, reason)
        self.fits[position] = fit
        return fit

    def add_each(self, positions: Sequence[int]) -> None:
        """Batch the data sets to which the model gives one and the same curve."""
        alike: dict[object, tuple[Problem, list[int], list[Data]]] = {}
        for position in positions:
            data = self.data_at(position)
            problem = None if isinstance(data, FitError) else self.batchable(data)
            if problem is None:
                self.add_alone(position)
                continue
            by_x = self.model.depends_on_data and not self.model.depends_on_y and problem.program() is None
            key: tuple[object, ...]
            key = (problem.data.x.tobytes() if by_x else problem.curve, problem.data.root_weights is None)
            key += tuple((problem.data.levels or {}).values())
            _, members, datas = alike.setdefault(key, (problem, [], []))
            members.append(position)
            datas.append(problem.data)
        for problem, members, datas in alike.values():
            values = np.zeros(len(problem.curve.names))
            self.add_batch(np.array(members), Batch.of_data(problem, datas, values))

    def batchable(self, data: Data) -> Problem | None:
        """The data's problem, unless it needs a choice, a nuisance value or a check of its own."""
        try:
            problems = pose(self.model, data, self.seed)
        except OptionError:
            raise
        except Exception:
            return None
        problem = problems[0]
        is_simple = len(problems) == 1 and problem.kind in GENERAL_KINDS and 0 < len(problem.free) < data.n
        is_simple = is_simple and not (problem.objective.loss.is_robust or problem.objective.has_nuisance)
        if not is_simple or data.dropped or data.extras or (self.solver and self.solver.refusal(problem)):
            return None
        return problem

    def add_batch(self, positions: Indices, batch: Batch) -> None:
        problem = batch.problem
        derived_of(self.model, problem.curve)  # a mistake in it is raised now, and once
        solver = self.solver or default_solver(self.model, problem)
        if len(batch) >= _FEWEST_TO_BATCH and problem.evaluator.is_quick_for(batch):
            if solver.is_local or solver.needs == "design":
                batch.values[:] = self._starts(batch)
                positions = self._keep_clean(
                    positions, batch, *solve_together(batch, solver, self.threads), solver
                )
            elif shaping_values(problem) is not None:
                positions = self._borrow(positions, batch, solver)
        for position in positions.tolist():
            self.add_alone(position)

    @staticmethod
    def _starts(batch: Batch) -> Array:
        problem = batch.problem
        if problem.kind in ("linear", "generalised") or problem.layout.all_started:
            return problem.expand(problem.start)
        members = (problem.replace(data=batch.data(index)) for index in range(len(batch)))
        return np.array([member.expand(member.start) for member in members])

    def _borrow(self, positions: Indices, batch: Batch, solver: Solver) -> Indices:
        """Search a few curves in full, start the others from them, and return those still in doubt."""
        problem, local = batch.problem, default_for("refit")
        assert local is not None
        starts = [problem.expand(problem.start)] if problem.layout.all_started else []
        for count in _PILOTS:
            if len(positions) < count + _FEWEST_TO_BATCH:
                break
            pilots = (np.arange(count) * 2 + 1) * len(positions) // (2 * count)
            fits = [self.add_alone(position) for position in positions[pilots].tolist()]
            starts += [fit.estimate.values for fit in fits if fit.status == "converged" and not fit.warnings]
            others = np.delete(np.arange(len(positions)), pilots)
            positions, batch = positions[others], batch.take(others)
            values, solved = solve_from_neighbours(batch, np.array(starts), local, self.threads)
            positions = self._keep_clean(positions, batch, values, solved, solver)
            batch, starts = batch.take(np.flatnonzero(~solved.is_minimum)), []
        return positions

    def _keep_clean(
        self, positions: Indices, batch: Batch, values: Array, solved: BatchVerdict, solver: Solver
    ) -> Indices:
        """Make a table of the clean members, and return the positions of the others."""
        problem, clean = batch.problem, solved.is_minimum
        kept, values, costs = positions[clean], values[clean], solved.costs[clean]
        evaluations = max(1, problem.evaluations // len(batch))

        def make(row: int) -> Fit:
            data = self.data_at(int(kept[row]))
            assert isinstance(data, Data)
            member = problem.replace(data=data)
            member.evaluations = evaluations
            solution = Solution(values[row, problem.free])
            return conclude(self.model, solver, member, solution, Refitter(self.model, self.seed))

        if may_have_rivals(problem, Refitter(self.model, self.seed)):  # each needs a choice and a warning
            self.fits |= {position: make(row) for row, position in enumerate(kept.tolist())}
            return positions[~clean]
        figures = {}
        curve = problem.curve
        if len(kept) and (
            (conversion := curve.report(values[0])[1]) is None or isinstance(curve, LinearCurve)
        ):
            conversion = np.eye(len(curve.names)) if conversion is None else conversion
            figures["params"] = values @ conversion.T
            if problem.objective.is_plain:
                dof = batch.spans[clean, 2] - len(problem.free)
                deviations = np.ones(len(kept)) if problem.data.has_sigma else np.sqrt(costs / dof)
                spreads = conversion[:, problem.free] @ solved.roots[clean]
                figures["stderr"] = np.sqrt(np.einsum("ijk,ijk->ij", spreads, spreads)) * deviations[:, None]
                figures["rss"] = costs[:, None]
        self.tables.append(Tabulated(kept, curve.names, figures, make))
        return positions[~clean]
