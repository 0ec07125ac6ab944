"""What the residuals say against a fit. Each check fires on about 1 good fit in 200."""

from collections.abc import Iterator
from functools import lru_cache
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.curve import blocks_of
from fitkit.core.objective import Objective
from fitkit.data.columns import Data
from fitkit.errors import listing
from fitkit.inference.distributions import NORMAL, beyond_f, beyond_t, special
from fitkit.inference.estimate import Estimate

RARE = 0.005
_SAMPLE = 10_000
_MOST_OUTLIERS = 1000
_LEAST_EFFECT = 0.01
"""The share of the residuals' variance below which a finding, however certain, changes nothing."""


class Finding(NamedTuple):
    """Something amiss with a fit, and what to do next."""

    kind: str
    message: str
    advice: str

    def __str__(self) -> str:
        return f"{self.message} {self.advice}"


def scores(estimate: Estimate, standardized: Array | None = None) -> Array:
    """How hard each point pulls on the fit: its standardized residual, tamed by a robust loss."""
    residuals = estimate.standardized if standardized is None else standardized
    if not estimate.objective.loss.is_smooth:
        return np.asarray(np.sign(residuals) * (np.abs(residuals) > 1e-8 * np.abs(residuals).mean()))
    if not estimate.objective.loss.is_robust:
        return residuals
    return residuals * estimate.objective.loss.weights(residuals, estimate.parameter_count)


def _own_dof(estimate: Estimate) -> float:
    """Of this curve's residuals, also where its errors rest on other curves too."""
    return estimate.dof if estimate.stands_alone else estimate.data.n - len(estimate.problem.free)


def _consequence(estimate: Estimate, fault: str, otherwise: str) -> str:
    return (
        "which the intervals allow for but the standard errors do not"
        if fault in estimate.allowed_for
        else f"so {otherwise}"
    )


def examine_residuals(estimate: Estimate) -> Iterator[Finding]:
    verdict, data, objective = estimate.verdict, estimate.data, estimate.objective
    if _own_dof(estimate) < 1:
        return
    dispersion = _dispersion(estimate) if estimate.scale_is_known and not objective.loss.is_robust else None
    if dispersion:
        yield dispersion
    if verdict.cost <= 1e4 * verdict.rounding or _own_dof(estimate) < 3:
        return
    points: Indices | slice = slice(None)
    if data.n > 2 * _SAMPLE:
        points = np.sort(np.random.default_rng(0).choice(data.n, _SAMPLE, replace=False))
    sample = _Sample(estimate, points)
    if not 0 < sample.pulls @ sample.pulls < inf:
        return
    found = [_pattern(sample), _correlation(sample), _growing_scatter(sample)]
    if found[0] and found[1]:  # either can pass for the other
        advice = f"{found[0].advice} If they are a series whose noise drifts, set noise: ar1."
        found[:2] = [found[0]._replace(advice=advice)]
    yield from filter(None, found)
    # The largest residuals of a wrong curve, or of a wrong noise model, are no outliers.
    if not objective.loss.is_robust and not found[-1] and (outliers := _outliers(sample, any(found))):
        yield outliers


def _standardized(estimate: Estimate, data: Data, points: Indices | slice) -> tuple[Array, Array]:
    """The curve and the standardized residuals at some points, which `data` holds."""
    objective = estimate.objective
    if data is estimate.data or objective.links_points:
        return estimate.fitted[points], estimate.standardized[points]
    fitted = estimate.fitted_at(points)
    return fitted, objective.weigh(data, (data.y - fitted) / objective.deviation(data, fitted))


class _Sample:
    """All the points or, of very many, a random sample; with the directions that the fit has used up."""

    def __init__(self, estimate: Estimate, points: Indices | slice) -> None:
        self.estimate, self.is_whole = estimate, isinstance(points, slice)
        self.data = data = estimate.data if isinstance(points, slice) else estimate.data.take(points)
        objective = estimate.objective
        self.fitted, self.residuals = _standardized(estimate, data, points)
        self.pulls = scores(estimate, self.residuals)
        self.basis = np.zeros((0, data.n))
        self.dof = _own_dof(estimate) if self.is_whole else data.n
        if self.is_whole and len(estimate.problem.free):
            slopes = (estimate.curve_slopes(data.x) @ estimate.information.root).T
            self.basis = _orthonormal(objective.weigh(data, slopes / objective.deviation(data, self.fitted)))
            # A minimum on a kink leaves a little that the linearised curve could still take up.
            self.pulls = self.pulls - (self.basis @ self.pulls) @ self.basis
        self.spare = np.maximum(1 - np.einsum("ij,ij->j", self.basis, self.basis), 1e-3)
        """The share of the noise's variance that is left in each residual."""


def _orthonormal(rows: Array) -> Array:
    """The rows are so already, unless the errors come from one side of a kink or from a pool."""
    gram = rows @ rows.T
    if not np.isfinite(gram).all():
        return rows[:0]
    strengths, axes = np.linalg.eigh(gram)
    kept = strengths > 1e-12 * strengths.max(initial=0.0)
    return np.asarray((axes[:, kept] / np.sqrt(strengths[kept])).T @ rows)


@lru_cache(maxsize=4)
def _waves(count: int, points: int) -> Array:
    """The slowest cosines along the points, orthonormal."""
    waves = np.cos(np.pi / points * np.outer(np.arange(count), np.arange(points) + 0.5))
    return np.asarray(waves / np.linalg.norm(waves, axis=1, keepdims=True))


def _pattern(sample: _Sample) -> Finding | None:
    """An F test of a few slow waves beyond those that the curve can follow."""
    data, estimate = sample.data, sample.estimate
    rows = data.numeric_rows
    along = data.x[rows[0]] if len(rows) == 1 else sample.fitted
    order = np.argsort(along, kind="stable")
    used = round(estimate.parameter_count) if len(data.x) == len(rows) == 1 else 2
    waves = _waves(int(min(used + 4, 40, max(used + 1, data.n // 3), data.n)), data.n)
    ordered = along[order]
    if (is_tie := ordered[1:] == ordered[:-1]).any():  # the order among replicates means nothing
        starts = np.flatnonzero(np.concatenate([[True], ~is_tie]))
        counts = np.diff(starts, append=data.n)
        waves = np.repeat(np.add.reduceat(waves, starts, axis=1) / counts, counts, axis=1)
    overlap = waves @ sample.basis[:, order].T
    strengths, axes = np.linalg.eigh(waves @ waves.T - overlap @ overlap.T)
    kept = strengths > 0.1
    pulls = sample.pulls
    terms, total = int(kept.sum()), float(pulls @ pulls)
    explained = float(((waves @ pulls[order]) @ axes[:, kept]) ** 2 @ (1 / strengths[kept]))
    if not terms or sample.dof - terms < 2 or explained < _LEAST_EFFECT * total:
        return None
    ratio = explained / terms / max(total - explained, 1e-16 * total, 1e-300) * (sample.dof - terms)
    if not beyond_f(ratio, terms, sample.dof - terms) < RARE:
        return None
    against = data.names[rows[0]] if len(rows) == 1 else "the fitted values"
    return Finding(
        "pattern",
        f"The residuals follow a pattern along {against}, so the curve misses part of the data's shape.",
        "Plot the residuals, and try another model or one with more terms.",
    )


def _correlation(sample: _Sample) -> Finding | None:
    """Durbin and Watson's test along each predictor, so that the order of the rows plays no part."""
    if sample.estimate.objective.whitening.parameter_count > 0:
        return None
    names = sample.data.names
    for predictor in (rows := sample.data.numeric_rows):
        name, (correlation, p_value) = names[predictor], _lag_correlation(sample, predictor)
        if p_value < RARE / len(rows):
            remedy = f"sort the rows by {name} and set" if len(names) > 1 else "set"
            return Finding(
                "correlation",
                f"Neighbouring residuals are alike along {name} (lag-1 correlation {correlation:.2f}), "
                f"{_consequence(sample.estimate, 'correlation', 'the errors and intervals are too small')}.",
                f"If the data are a series, {remedy} noise: ar1; "
                "if not, try a model that follows them more closely.",
            )
    return None


def _lag_correlation(sample: _Sample, predictor: int) -> tuple[float, float]:
    """Beyond what the fitted curve leaves, and its p value. Replicates have no order, so count as one."""
    estimate, x, rows = sample.estimate, sample.data.x[predictor], np.vstack([sample.pulls, sample.basis])
    if not sample.is_whole:  # a sample has lost its neighbours, so take a run from the middle
        low, high = np.quantile(x, [0.5, min(0.5 + _SAMPLE / estimate.data.n, 1.0)])
        x = estimate.data.x[predictor]
        run = np.flatnonzero((x >= low) & (x <= high))
        x, rows = x[run], scores(estimate, _standardized(estimate, estimate.data.take(run), run)[1])[None]
    order = np.argsort(x)
    starts = np.flatnonzero(np.diff(x[order], prepend=-inf))
    rows = np.add.reduceat(rows[:, order], starts, axis=1) / np.sqrt(np.diff(starts, append=len(x)))
    pulls, basis = rows[0], rows[1:]
    dof = min(len(pulls) - float(np.einsum("ij,ij", basis, basis)), sample.dof)
    if round(dof) < 8 or not pulls.any():
        return 0.0, 1.0
    found = float(pulls[1:] @ pulls[:-1] / (pulls @ pulls))
    excess = found + float(np.einsum("ij,ij", basis[:, 1:], basis[:, :-1])) / dof
    return excess, NORMAL.cdf(-excess * sqrt(len(pulls) + 2)) if found**2 >= _LEAST_EFFECT else 1.0


def _growing_scatter(sample: _Sample) -> Finding | None:
    """Whether the size of a residual goes with the rank of the curve's size."""
    noise = sample.estimate.objective.noise
    if not (noise.is_additive or noise.is_discrete) or sample.dof < 6 or not np.ptp(sample.fitted):
        return None
    heights = np.abs(sample.fitted)
    ordered = np.sort(heights)
    ranks = ordered.searchsorted(heights) + ordered.searchsorted(heights, "right") - float(len(heights))
    if not sample.estimate.objective.loss.is_smooth:
        residuals = np.abs(sample.residuals)
        sizes = np.minimum(residuals, 3 * np.median(residuals))
    else:
        sizes = np.abs(sample.pulls) / np.sqrt(sample.spare)
    is_counted = noise.is_discrete
    if is_counted:  # the residuals of rare counts are nearly all small, by their nature
        ranks, sizes = ranks[heights > 5], sizes[heights > 5]
        if len(ranks) < 8:
            return None
        ranks = ranks - ranks.mean()
    sizes = sizes - sizes.mean()
    agreement = float(ranks @ sizes / np.sqrt((ranks @ ranks) * (sizes @ sizes)))
    dof = min(sample.dof, len(ranks) - 2)
    if not agreement > sqrt(_LEAST_EFFECT):
        return None
    if beyond_t(agreement * sqrt(dof / max(1 - agreement**2, 1e-16)), dof) / 2 > RARE:
        return None
    advice = "Set noise: proportional, or noise: poisson for counts, or give sigma."
    if is_counted:
        advice = "These are not pure counts: try noise: proportional."
    elif sample.data.root_weights is not None:
        advice = "The given sigma or weights do not allow for it: check them."
    return Finding(
        "uneven_scatter",
        f"The scatter grows with {sample.data.y_name}, "
        f"{_consequence(sample.estimate, 'uneven_scatter', 'the intervals are unreliable')}.",
        advice,
    )


def _outliers(sample: _Sample, only_glaring: bool) -> Finding | None:
    """The largest residuals, each against the scatter of all smaller ones, so that none hides another."""
    estimate = sample.estimate
    data, objective = estimate.data, estimate.objective
    if objective.links_points or (sample.is_whole and objective.keeps_linear):
        residuals = sample.pulls if sample.is_whole else estimate.standardized
    else:  # the deviance's residuals are nearer to normal than the plain ones
        residuals = np.empty(data.n)
        for points in blocks_of(data.n, 1):
            weights = None if data.root_weights is None else data.root_weights[points]
            part = Data(data.names, np.ascontiguousarray(data.x[:, points]), data.y[points], weights)
            fitted = estimate.fitted_at(points)
            residuals[points] = Objective(noise=objective.noise).residuals(part, fitted)[0]
        if sample.is_whole:
            residuals -= (sample.basis @ residuals) @ sample.basis
    squares = residuals**2
    total = float(squares.sum())
    if sample.is_whole:
        squares /= sample.spare
    most = int(min(max(_own_dof(estimate) // 8, 1), _MOST_OUTLIERS))
    suspects = np.flatnonzero(squares > 2 * total / data.n)
    suspects = (
        suspects[np.argsort(-squares[suspects])[:most]]
        if len(suspects) < _SAMPLE
        else _largest(squares, suspects, most)
    )
    dofs = _own_dof(estimate) - 1 - np.arange(len(suspects))
    basis = sample.basis[:, suspects] if sample.is_whole else np.zeros((0, len(suspects)))
    gains = _deletion_gains(residuals[suspects], basis)
    variances = np.maximum(total - np.cumsum(gains), 0.0) / dofs
    if estimate.scale_is_known:
        variances = np.maximum(variances, 1.0)
    limit = RARE / data.n * (1e-3 if only_glaring else 1.0)
    beyond = np.flatnonzero(beyond_t(np.sqrt(gains / variances), dofs) < limit)
    if not len(beyond):
        return None
    count = int(beyond[-1]) + 1
    rows = np.sort(data.row_numbers[suspects[:count]]).tolist()
    furthest = sqrt(squares[suspects[0]] / variances[count - 1]) if variances[count - 1] else inf
    how_far = f" ({'up to ' * (count > 1)}{furthest:,.1f} standard deviations)" if furthest < 1e6 else ""
    subject = f"Data rows {listing(rows)} lie" if count > 1 else f"Data row {rows[0]} lies"
    return Finding(
        "outliers",
        f"{subject} far from the curve{how_far}.",
        f"Check {'those values' if count > 1 else 'that value'}, or fit with loss: huber.",
    )


def _deletion_gains(residuals: Array, basis: Array) -> Array:
    """How far the sum of squares falls as each point in turn is left out and the curve is fitted again.

    Points that pull on the same part of the curve share their gain, so their own squares would overstate it.
    """
    if not basis.size:
        return residuals**2
    from scipy.linalg import solve_triangular

    # The ridge is for points that alone determine a parameter.
    root = np.linalg.cholesky(
        (1 + 1e-9) * np.eye(len(residuals)) - basis.T @ basis / max(np.linalg.norm(basis, 2) ** 2, 1.0)
    )
    return np.asarray(solve_triangular(root, residuals, lower=True, check_finite=False) ** 2)


def _largest(squares: Array, among: Indices, count: int) -> Indices:
    top = among[np.argpartition(-squares[among], count)[:count]]
    return top[np.argsort(-squares[top])]


def _dispersion(estimate: Estimate) -> Finding | None:
    """Chi-square against its degrees of freedom, where the noise is said to be known."""
    dof = shape = float(_own_dof(estimate))
    is_counted = estimate.objective.noise.is_discrete
    ratio = estimate.verdict.cost / dof
    if is_counted:
        # Pearson's chi-square, without the points so rare that one count would swamp it.
        means = Objective().weigh(estimate.data, Objective().weigh(estimate.data, estimate.fitted))
        common = means >= 1
        dof -= len(means) - int(common.sum())
        if dof < 1:
            return None
        ratio = float(np.sum(estimate.standardized[common] ** 2)) / dof
        shape = 2 * dof / float(np.mean(2 + 1 / means[common]))
    above = float(special().chdtrc(shape, ratio * shape))
    if 0.8 < ratio < 1.25 or RARE / 2 < above < 1 - RARE / 2:
        return None
    expected = "counting noise" if is_counted else "the given sigma"
    amiss = f"the errors are too {'small' if ratio > 1 else 'large'}"
    message = (
        f"Chi-square is {ratio:.3g} for each degree of freedom: the points scatter "
        f"{sqrt(ratio):.3g} times as much as {expected} says, "
        f"{_consequence(estimate, 'overdispersion', amiss)}."
    )
    if is_counted:
        advice = "Check the model and that y holds raw counts, or use noise: proportional."
    else:
        suspect = "the model and sigma" if ratio > 1 else "sigma"
        advice = f"Check {suspect}. If sigma is only relative, give weights of 1/sigma^2 instead."
    return Finding("chi_square", message, advice)
