"""The parameters, errors and sums of squares of a solved batch, without a Fit for each member."""

from dataclasses import dataclass, replace

import numpy as np

from fitkit.arrays import Array
from fitkit.core.batch import Batch
from fitkit.core.curve import LinearCurve
from fitkit.core.evaluators import kernels
from fitkit.core.objective import Objective


@dataclass
class BatchFigures:
    """The batch's values are minima of full rank, with these costs and roots of the covariance."""

    batch: Batch
    costs: Array
    roots: Array

    def get(self, figure: str) -> Array | None:
        """A row for each member; None if only a Fit can tell."""
        batch, problem = self.batch, self.batch.problem
        curve, objective = problem.curve, problem.objective
        conversion = curve.report(batch.values[0])[1]
        if figure not in ("params", "stderr", "rss") or not (
            conversion is None or isinstance(curve, LinearCurve)
        ):
            return None
        conversion = np.eye(len(curve.names)) if conversion is None else conversion
        if figure == "params":
            return np.asarray(batch.values @ conversion.T)
        found = (self.costs, self.roots) if problem.is_least_squares else self._as_squares()
        if found is None:
            return None
        if figure == "rss":
            return found[0][:, None]
        spreads = conversion[:, problem.free] @ found[1]
        variances = np.einsum("ijk,ijk->ij", spreads, spreads)
        if not objective.scale_is_known(problem.data):
            variances *= (self.costs / (batch.spans[:, 2] - len(problem.free)))[:, None]
        return np.asarray(np.sqrt(variances))

    def _as_squares(self) -> tuple[Array, Array] | None:
        """For a likelihood of known scale: the sums of squares, and the roots by Fisher's weights."""
        batch, problem, plain = self.batch, self.batch.problem, Objective()
        objective, counts = problem.objective, batch.spans[:, 2]
        if not (objective.noise.scale_is_known and objective.link.is_identity) or problem.extension:
            return None
        if problem.program() is None:
            return None
        spans = batch.spans.copy()
        spans[:, 1] = np.cumsum(counts) - counts
        points = np.arange(counts.sum()) + (batch.spans[:, 1] - spans[:, 1]).repeat(counts)
        y, root_weights = batch.y[points], batch.root_weights[points] if len(batch.root_weights) else None
        predicted = problem.curve.program(problem.free[:0], plain, False)
        fitted = kernels().outputs_of(predicted, batch.values, batch.x, np.zeros(len(y)), y[:0], spans)
        data = replace(problem.data, y=y, root_weights=root_weights)
        columns = batch.x, fitted, objective.root_information(data, fitted), spans
        program = problem.curve.program(problem.free, plain, True)
        roots = kernels().examine_batch(program, batch.values, problem.free, *columns)[1]
        return np.add.reduceat(plain.weigh(data, fitted - y) ** 2, spans[:, 1]), roots
