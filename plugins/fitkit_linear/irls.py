"""The solver for generalised linear models."""

from contextlib import suppress

import numpy as np

from fitkit.plugin import Array, Batch, Problem, Solution, Solver, pseudo_inverse
from fitkit.plugin.numerics import StackedScoring, cholesky_of

_MOST_STEPS, _MOST_HALVINGS = 200, 40
_SETTLED = 1e-12
"""The square of a step, in standard errors, that is not worth following with another."""
_MOST_STACKED_STEPS = 25
_MOST_INFLATION = 1e10
_LARGE, _SAMPLE_STRIDE = 20_000, 12
"""With more points than that, the long first steps are taken on every so many of them."""
_WIDEST_SAMPLE = 50.0
"""A sample whose curve spans more, on the link's scale, is taken to be separated."""


class IRLS(Solver):
    """Iteratively reweighted least squares (Fisher scoring), for a linear model with a link."""

    name = "irls"
    default_for = ("generalised",)

    def refusal(self, problem: Problem) -> str | None:
        if not problem.is_generalised_linear:
            return (
                f"{self.name} needs a linear model with a link other than the identity, and the squared loss"
            )
        return super().refusal(problem)

    def solve(self, problem: Problem) -> Solution:
        with np.errstate(all="ignore"):
            return Solution(_descend(problem, _start(problem)))

    def solve_batch(self, batch: Batch) -> tuple[Array, Array]:
        """Full steps for all members at once. Any that do not settle so are solved singly."""
        if not StackedScoring.suits(batch):
            return super().solve_batch(batch)
        with np.errstate(all="ignore"):
            values, costs = _descend_stacked(batch)
        if len(rest := np.flatnonzero(~(costs < np.inf))):
            values[rest], costs[rest] = super().solve_batch(batch.take(rest))
        return values, costs


def _descend_stacked(batch: Batch) -> tuple[Array, Array]:
    """The first step is from the data themselves. A member that has not settled gets an infinite cost."""
    problem, scoring, values = batch.problem, StackedScoring(batch), batch.values.copy()
    first = problem.objective.on_link_scale(scoring.data)
    assert first.root_weights is not None
    weights = first.root_weights**2
    scores = (scoring.linear_predictor(values) - first.y) * weights, weights
    for _ in range(_MOST_STACKED_STEPS):
        problem.evaluations += len(batch)
        gradients, grams = scoring.summed(*scores)
        try:
            steps = np.linalg.solve(grams, gradients[:, :, None])[:, :, 0]
        except np.linalg.LinAlgError:
            return values, np.full(len(batch), np.inf)
        values[:, problem.free] -= steps
        gains = np.abs(np.einsum("ij,ij->i", gradients, steps))
        # Against the sum of the weights, a gain is the mean square of the curve's move.
        is_going = gains > _SETTLED**1.5 * scores[1].reshape(len(batch), -1).sum(axis=1)
        if not is_going.any():
            break
        scores = problem.objective.scores(scoring.data, scoring.linear_predictor(values), newton=True)
    return values, np.where(is_going, np.inf, scoring.costs(values))


def _start(problem: Problem) -> Array:
    data = problem.data
    if data.n > _LARGE and not problem.layout.started.any() and problem.curve.pointwise:
        sample = problem.replace(data=data.take(np.arange(0, data.n, _SAMPLE_STRIDE)))
        values = _descend(sample, sample.start)
        gram = sample.scoring().information(values)[1]
        # A sample may miss a rare level or be separated, and then points far astray.
        if (
            cholesky_of(gram) is not None
            and np.ptp(sample.scoring().linear_predictor(values)) < _WIDEST_SAMPLE
            and not _misses_outlier(problem, sample, values)
        ):
            return values
    return problem.start


def _misses_outlier(problem: Problem, sample: Problem, values: Array) -> bool:
    """Under cloglog a point's cost grows exponentially, so one that the sample lacks can outweigh all."""
    if not problem.objective.goes_by_log_odds:
        return False
    return not problem.scoring().cost(values) < 2 * _SAMPLE_STRIDE * sample.scoring().cost(values)


def _descend(problem: Problem, values: Array) -> Array:
    """The cost is computed only where a step's predicted gain has failed to shrink, as it seldom does."""
    scoring, last_gain, before = problem.scoring(), np.inf, values
    is_known = problem.objective.scale_is_known(problem.data)
    for _ in range(_MOST_STEPS):
        problem.evaluations += 1
        gradient, gram = scoring.information(values, newton=True)
        step = _solved(gram, gradient)
        gain = float(gradient.dot(step))
        if problem.history is not None:
            problem.record(values, scoring.cost(values))
        if not gain < last_gain and scoring.cost(values) >= (cost := scoring.cost(before)):
            for _ in range(_MOST_HALVINGS):
                values = (values + before) / 2
                if scoring.cost(values) < cost:
                    break
            else:
                return before
            last_gain = np.inf
            continue
        before, values = values, values - step
        is_small = gain < max(scoring.negligible, _SETTLED)
        if is_small and (is_known or gain <= _SETTLED * scoring.cost(values) / problem.data.n):
            break
        last_gain = gain
    return values if np.isfinite(values).all() else before


def _solved(gram: Array, gradient: Array) -> Array:
    """Where the data leave a direction open, no step is taken along it."""
    with suppress(np.linalg.LinAlgError):
        inverse = np.linalg.inv(gram)
        if all(0 < one < _MOST_INFLATION for one in (inverse.diagonal() * gram.diagonal()).tolist()):
            return np.asarray(inverse.dot(gradient))
    if not np.isfinite(gram).all():
        return np.full_like(gradient, np.nan)
    lengths = np.sqrt(gram.diagonal())
    lengths[lengths == 0] = 1.0
    return np.asarray(pseudo_inverse(gram / lengths[:, None], lengths) @ (gradient / lengths))
