"""The pooled fit, with Bell and McCaffrey's cluster-robust errors (CR2) and degrees of freedom."""

from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.curve import blocks_of
from fitkit.core.problem import Solution
from fitkit.data.columns import Data
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.examining import jacobian_rows
from fitkit.lazy import lazy
from fitkit.subjects.estimate import SubjectEstimate
from fitkit.subjects.satterthwaite import FEWEST_DOF

_PINNED = 1e-9
"""What is left of a direction that one subject alone decides, and that so shows no error."""


class _Clusters(NamedTuple):
    """For each subject, in the directions that it has a share in, in units of the textbook's errors."""

    axes: Array
    leverages: Array
    scores: Array


class ClusteredEstimate(SubjectEstimate):
    @classmethod
    def of(cls, pooled: Estimate) -> "ClusteredEstimate":
        solution = Solution(pooled.free_values, remainder=pooled.remainder)
        return cls(pooled.problem, solution, pooled.verdict, pooled.derived)

    @property
    def allowed_for(self) -> dict[str, float]:
        return {"subjects": self.subject_count}

    @lazy
    def _clusters(self) -> list[_Clusters]:
        """Subjects with equally many points are taken together."""
        codes, rows = self.data.subject_codes, jacobian_rows(self, self.data, self.fitted).T
        counts = np.bincount(codes)[codes]
        found = []
        for count in np.unique(counts).tolist():
            alike = np.flatnonzero(counts == count)
            points = alike[np.argsort(codes[alike], kind="stable")].reshape(-1, count)
            left, strengths, axes = np.linalg.svd(rows[points], full_matrices=False)
            scores = strengths * (self.standardized[points][:, None] @ left)[:, 0]
            found.append(_Clusters(axes, strengths**2, scores))
        return found

    def allowing(self, jacobian: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            directions = jacobian @ self.information.root
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
            found = np.empty((2, len(jacobian)))
            for block in blocks_of(len(jacobian), self.subject_count * directions.shape[1]):
                found[:, block] = self._of_directions(directions[block])
        return np.nan_to_num(found[0], nan=1.0), np.fmax(found[1], FEWEST_DOF)

    def _of_directions(self, directions: Array) -> tuple[Array, Array]:
        variances, trace, squares = np.zeros((3, len(directions)))
        loadings = []
        for axes, leverages, scores in self._clusters:
            adjusted = np.tensordot(directions, axes, (1, 2))
            adjusted *= np.where(1 - leverages > _PINNED, 1 - leverages, np.inf) ** -0.5
            variances += ((adjusted * scores).sum(axis=2) ** 2).sum(axis=1)
            own, shared = (adjusted**2 * leverages).sum(axis=2), ((adjusted * leverages) ** 2).sum(axis=2)
            trace += (own - shared).sum(axis=1)
            squares += (own * (own - 2 * shared)).sum(axis=1)
            loadings.append((adjusted * leverages).transpose(1, 0, 2) @ axes)
        whole = np.concatenate(loadings).transpose(1, 0, 2)
        whole = whole if whole.shape[1] < whole.shape[2] else whole.transpose(0, 2, 1)
        crossed = whole @ whole.transpose(0, 2, 1)  # either way round, its squares add up alike
        # What no other subject bears on keeps the textbook's variance.
        factors = np.sqrt(variances / self.variance + np.maximum(1 - trace, 0.0))
        return factors, trace**2 / (squares + (crossed**2).sum(axis=(1, 2)))

    def refitted(self, data: Data, refit: Refit) -> Array | None:
        problem = self.problem.replace(data=data, start=self.values)
        verdict = problem.check(solution := refit.nearby(problem))
        is_sound = verdict.converged and (verdict.null is None or self.verdict.null is not None)
        return solution.values if is_sound else None

    def saved_state(self) -> dict[str, Any]:
        return super().saved_state() | {"subjects": {"random": []}}
