"""Fit one model to many curves. A bad curve affects only itself."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.batch import Batch
from fitkit.core.batch_evaluators import BatchVerdict, is_quick
from fitkit.core.model import Model
from fitkit.core.problem import GENERAL_KINDS, Problem, Solution
from fitkit.core.solver import Solver
from fitkit.data.columns import Data
from fitkit.engine.batch_figures import BatchFigures
from fitkit.engine.batch_solving import solve_together
from fitkit.engine.borrowing import Borrower
from fitkit.engine.fits import Fits, Tabulated
from fitkit.engine.fitting import Refitter, Unsuitable, conclude, derived_of, fit_data, pose
from fitkit.engine.resolving import default_for, default_solver
from fitkit.engine.result import Fit, NoFit
from fitkit.errors import FitError
from fitkit.inference.measured import refined
from fitkit.inference.rivals import may_have_rivals
from fitkit.options import OptionError

_FEWEST_TO_BATCH = 8
_PILOTS = 2
"""The curves that are searched in each round of borrowing."""
_WORTH_A_ROUND, _MOST_FAILURES = 0.02, 3
"""A descent costs about this share of a search. Borrowing ends once so many rounds settle less."""
_MOST_LENT = 16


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
            if len(members) < _FEWEST_TO_BATCH:
                apart += members
                continue
            values = np.zeros(len(problem.curve.names))
            self.add_batch(np.array(members), Batch.of_data(problem, datas, values))
        self._borrow_each(apart)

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
        if len(batch) < _FEWEST_TO_BATCH:
            pass
        elif not solver.is_local and solver.needs != "design":
            if problem.program() is None:
                self._borrow_each(positions.tolist())
                return
            positions = self._borrow(positions, batch, solver)
        elif is_quick(batch):
            batch.values[:] = self._starts(batch)
            positions = self._keep_clean(
                positions, batch, *solve_together(batch, solver, self.threads), solver
            )
        for position in positions.tolist():
            self.add_alone(position)

    @staticmethod
    def _starts(batch: Batch) -> Array:
        problem = batch.problem
        if problem.kind in ("linear", "generalised") or problem.layout.all_started:
            return problem.expand(problem.start)
        members = (problem.replace(data=batch.data(index)) for index in range(len(batch)))
        return np.array([member.expand(member.start) for member in members])

    @staticmethod
    def _borrower(solver: Solver, threads: int | None) -> Borrower:
        local = default_for("refit")
        assert local is not None
        return Borrower(solver, local, threads)

    def _pilots(self, positions: Indices) -> tuple[Indices, list[Array]]:
        """Search a few curves in full. Returns where the others are among `positions`, and the new starts."""
        pilots = (np.arange(_PILOTS) * 2 + 1) * len(positions) // (2 * _PILOTS)
        starts = [start for at in positions[pilots].tolist() for start in _lent_by(self.add_alone(at))]
        return np.delete(np.arange(len(positions)), pilots), starts

    def _borrow(self, positions: Indices, batch: Batch, solver: Solver) -> Indices:
        """Start curves from those that were searched, while that pays. Returns those still in doubt."""
        borrower, failures = self._borrower(solver, self.threads), 0
        if batch.problem.layout.all_started:
            values, solved = borrower.from_given(batch)
            positions = self._keep_clean(positions, batch, values, solved, solver)
            batch = batch.take(np.flatnonzero(~solved.is_minimum))
        while len(positions) >= _FEWEST_TO_BATCH and failures < _MOST_FAILURES and not borrower.is_deceived:
            others, starts = self._pilots(positions)
            positions, batch = positions[others], batch.take(others)
            borrower.starts += starts
            values, solved = borrower.from_others(batch, starts)
            failures = failures + 1 if solved.is_minimum.mean() < _WORTH_A_ROUND else 0
            positions = self._keep_clean(positions, batch, values, solved, solver)
            batch = batch.take(np.flatnonzero(~solved.is_minimum))
        return positions

    def _borrow_each(self, positions: list[int]) -> None:
        """The same for curves that cannot share a batch. Each one that is searched lends its values."""
        borrowers: dict[tuple[str, ...], Borrower] = {}
        for position in positions:
            problem = self._searched(position) if len(positions) >= _FEWEST_TO_BATCH else None
            if problem is None:
                self.add_alone(position)
                continue
            solver, refit = (
                self.solver or default_solver(self.model, problem),
                Refitter(self.model, self.seed),
            )
            borrower = borrowers.setdefault(problem.curve.names, self._borrower(solver, 1))
            with (
                suppress(Exception),
                np.errstate(all="ignore"),
            ):  # a fault is for the curve's own search to report
                if not borrower.is_deceived and (found := borrower.alone(problem, refit)):
                    self.fits[position] = conclude(self.model, solver, *refined(*found, refit), refit)
            if position not in self.fits:
                borrower.starts = [*_lent_by(self.add_alone(position)), *borrower.starts][:_MOST_LENT]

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
        if len(kept):
            figures = BatchFigures(batch.take(np.flatnonzero(clean), values), costs, solved.roots[clean])
            self.tables.append(Tabulated(kept, problem.curve.names, figures.get, make))
        return positions[~clean]


def _lent_by(fit: Fit) -> list[Array]:
    """Its values, if they are a sound minimum."""
    is_sound = fit.status == "converged" and fit.estimate.verdict.null is None
    return [fit.estimate.values] if is_sound and len(fit.warnings) <= _remarks(fit) else []


def _remarks(fit: Fit) -> int:
    """How many of its warnings cast no doubt on the minimum."""
    return bool(fit.estimate.data.dropped) + bool(fit.estimate.on_bound) + ("rivals" in fit.details)
