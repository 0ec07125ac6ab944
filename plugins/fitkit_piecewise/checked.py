"""Each kind of problem with its test of a minimum. The tests need numba, so they are imported late."""

import numpy as np

from fitkit.plugin import Solution, Verdict
from fitkit_piecewise.long.problem import PiecesProblem
from fitkit_piecewise.problem import BreakpointProblem


class CheckedBreakpointProblem(BreakpointProblem):
    def check(self, solution: Solution) -> Verdict:
        from fitkit_piecewise.optimality import judge_line

        with np.errstate(all="ignore"):
            return judge_line(self, solution.values)


class CheckedPiecesProblem(PiecesProblem):
    def check(self, solution: Solution) -> Verdict:
        from fitkit_piecewise.long.optimality import judge_minimax, judge_pieces

        return (judge_minimax if self.objective.loss.is_worst_case else judge_pieces)(self, solution.values)
