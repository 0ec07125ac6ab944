"""The solver for generalised linear models."""

import numpy as np

from fitkit.plugin import Array, Problem, Solution, Solver, cholesky_of, pseudo_inverse

_MOST_STEPS, _MOST_HALVINGS = 200, 40
_SETTLED = 1e-13
"""The square of a step, in standard errors, that is not worth following with another."""
_NEAR = 1.0
"""After a step whose square is less, the information has hardly changed, and is used again."""
_LARGE, _SAMPLE_STRIDE = 20_000, 12
"""With more points than that, the long first steps are taken on every so many of them."""


class IRLS(Solver):
    """Iteratively reweighted least squares (Fisher scoring), for a linear model with a link."""

    name = "irls"
    default_for = ("generalised",)

    def refusal(self, problem: Problem) -> str | None:
        if not problem.is_generalised_linear:
            return f"{self.name} needs a linear model with a log or logit link, and the squared loss"
        return super().refusal(problem)

    def solve(self, problem: Problem) -> Solution:
        with np.errstate(all="ignore"):
            return Solution(_descend(problem, _start(problem)))


def _start(problem: Problem) -> Array:
    data = problem.data
    if data.n > _LARGE and not problem.layout.started.any() and problem.curve.pointwise:
        sample = problem.replace(data=data.take(np.arange(0, data.n, _SAMPLE_STRIDE)))
        values = _descend(sample, sample.start)
        # A sample may miss a rare level or be separated, and then points far astray.
        factors = cholesky_of(sample.scoring().information(values)[1])
        if factors is not None and np.ptp(sample.scoring().heights(values)) < 50:
            return values
    return problem.start


def _descend(problem: Problem, values: Array) -> Array:
    """The cost is computed only where a step's predicted gain has failed to shrink, as it seldom does."""
    scoring, last_gain, before = problem.scoring(), np.inf, values
    inverse, is_near = None, False
    unit = 1.0 if problem.objective.scale_is_known(problem.data) else scoring.cost(values) / problem.data.n
    for _ in range(_MOST_STEPS):
        problem.evaluations += 1
        if inverse is not None and is_near:
            gradient = scoring.gradient(values)
        else:
            gradient, gram = scoring.information(values)
            inverse = _inverse(gram)
        step = inverse @ gradient
        gain = float(gradient @ step)
        if problem.history is not None:
            problem.record(values, scoring.cost(values))
        if not gain < last_gain and scoring.cost(values) >= (cost := scoring.cost(before)):
            for _ in range(_MOST_HALVINGS):
                values = (values + before) / 2
                if scoring.cost(values) < cost:
                    break
            else:
                return before
            last_gain, is_near = np.inf, False
            continue
        before, values = values, values - step
        if gain < _SETTLED * unit:
            if problem.objective.scale_is_known(problem.data):
                break
            unit, earlier = scoring.cost(values) / problem.data.n, unit
            if not unit < earlier / 10:
                break
        is_near = problem.data.n > _LARGE and gain < min(_NEAR * unit, last_gain / 100)
        last_gain = gain
    return values if np.isfinite(values).all() else before


def _inverse(gram: Array) -> Array:
    """Where the data leave a direction open, no step is taken along it."""
    if (factors := cholesky_of(gram)) is not None:
        return factors[1] @ factors[1].T
    if not np.isfinite(gram).all():
        return np.full_like(gram, np.nan)
    lengths = np.sqrt(gram.diagonal())
    return pseudo_inverse(gram / np.where(lengths > 0, lengths, 1.0)[:, None], lengths) / np.where(
        lengths > 0, lengths, 1.0
    )
