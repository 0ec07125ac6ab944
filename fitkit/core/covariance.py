"""How the points' noise is correlated, and how that is taken out of the residuals."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from math import atanh, inf, log
from typing import Any, ClassVar

import numpy as np

from fitkit.arrays import Array
from fitkit.core.own_derivatives import OwnDerivatives
from fitkit.core.series import Series, series_of
from fitkit.data.columns import Data
from fitkit.data.covariance import BlockCorrelations
from fitkit.errors import FitError

MOST_CORRELATION = 0.995
_MOST_LINKED = 1 - 1e-8
"""Between points that are far closer than the rest. Any nearer to 1, whitening would lose its digits."""
_MOST_EXCESS = 1e8
_SPACINGS = {1.0: 0.0, 0.9: 2.7, 0.6: 2.7, 0.0: 2.7}
"""Each with the deviance that it must gain. That refutes a pure decay with distance at a level of 5%."""


@dataclass(frozen=True)
class Covariance:
    """Independent points of unit variance. Arrays have the points along their last axis."""

    parameter_count: ClassVar[int] = 0
    """How many values are estimated from the residuals."""

    correlation: float = 0.0
    """Between neighbouring points."""

    @property
    def links_points(self) -> bool:
        """Whether a residual depends on other points, so that the points cannot be taken in blocks."""
        return bool(self.correlation)

    def whiten(self, data: Data, rows: Array) -> Array:
        return rows

    def colour(self, data: Data, rows: Array) -> Array:
        """The inverse of `whiten`."""
        return rows

    def of_sums(self, data: Data, rows: Array) -> Array:
        """The covariance of the sums that `rows` make of the points' noise."""
        return np.asarray(rows @ rows.T)

    def log_determinant(self, data: Data) -> float:
        return 0.0

    def estimated(self, data: Data, rows: Array, own: OwnDerivatives | None = None) -> "Covariance":
        """With its values set by `rows`: a fit's orthonormal derivatives, then its unwhitened residuals.

        Any derivatives by the blocks' `own` values are apart, and have been taken out of those.
        """
        return self

    def for_blocks_of(self, data: Data) -> "Covariance":
        """The same, for the blocks that these points fall into."""
        return self

    def is_separable(self, data: Data, blocks: Callable[[], Iterable[Data]]) -> bool:
        """Whether it links the points within those blocks as it would there alone, and no others."""
        return True

    def is_near(self, other: "Covariance", tolerance: float) -> bool:
        return abs(self.correlation - other.correlation) <= tolerance

    def error_dof(self, dof: float, scale_is_known: bool) -> float:
        """The degrees of freedom of Student's t; infinite if the noise is known."""
        return inf if scale_is_known else dof

    def saved(self) -> dict[str, Any]:
        return {"correlation": self.correlation}


@dataclass(frozen=True)
class AR1(Covariance):
    """The noise at each place of a series is a share of that at the one before, plus an independent part."""

    parameter_count = 1

    ordered_by: str = ""
    spacing: float = 1.0
    """`correlation` is that across the median gap. This share of its loss grows with the gap. The rest is
    lost between any two places, however close, as it is to an error of measurement."""
    replicates: float = 1.0
    """The points at a place, on average."""
    excess: float = 1.0
    """The variance between the places over that among replicates, which share the series' noise."""
    gap: float = 0.0
    """In one block of many, the median gap of them all."""

    @property
    def links_points(self) -> bool:
        return bool(self.correlation) or self.excess != 1

    def series(self, data: Data) -> Series:
        if (series := series_of(data, self.ordered_by)) is None:
            fault = "noise: ar1 needs to know which points are neighbours, and the predictors do not say."
            if self.ordered_by:
                fault = f"ordered_by: {self.ordered_by!r} is not a predictor of numbers or dates."
            names = ", ".join(data.names[row] for row in data.numeric_rows[:6])
            choices = f"ordered_by to a predictor ({names}), or " * bool(names)
            raise FitError(f"{fault} Set {choices}ordered_by: row if the rows are in the order of time.")
        if not self.gap or self.gap == series.median_gap:
            return series
        found: Series = data.memo.setdefault((series, self.gap), replace(series, unit=self.gap))
        return found

    def for_blocks_of(self, data: Data) -> "AR1":
        return replace(self, gap=self.series(data).median_gap)

    def is_separable(self, data: Data, blocks: Callable[[], Iterable[Data]]) -> bool:
        each = [series_of(block, self.ordered_by) for block in blocks()]
        gaps = np.concatenate([[] if series is None else series.gaps for series in each])
        return np.array_equal(np.sort(gaps), np.sort(self.series(data).gaps))

    def links(self, series: Series) -> Array:
        """The correlation of each place with the one before it."""
        if not self.spacing or series.is_even:
            return np.append(0.0, self.correlation * series.is_linked)
        sizes = np.minimum(abs(self.correlation) ** (1 + self.spacing * (series.steps - 1)), _MOST_LINKED)
        return np.asarray(np.copysign(sizes, self.correlation))

    def links_along(self, data: Data, row: int) -> Array | None:
        """The same for the distinct values of a predictor, ascending; None if they are not the places."""
        series = self.series(data)
        steps = np.diff(data.x[row][series.order], prepend=-inf)
        starts = np.arange(data.n) if series.starts is None else series.starts
        return self.links(series) if steps.min() >= 0 and np.array_equal(steps.nonzero()[0], starts) else None

    @property
    def variances(self) -> tuple[float, float]:
        """Between the places and among replicates. They make a point's 1, on average."""
        within = self.replicates / (self.excess + self.replicates - 1)
        return self.excess * within, within

    @property
    def typical_correlation(self) -> float:
        """Between neighbours, or between replicates if they are the rule and that is more."""
        between, within = self.variances
        shared = between - within if self.replicates >= 2 else 0.0
        return max(self.correlation * between, shared) / self.replicates

    def _with_sums(self, series: Series, rows: Array, old: Array, new: Array, power: float) -> Array:
        if series.starts is None:
            return series.spread(new)
        between, within = (variance**power for variance in self.variances)
        return np.asarray(within * rows + series.spread(between * new - within * old))

    def whiten(self, data: Data, rows: Array) -> Array:
        if not self.links_points:
            return rows
        series = self.series(data)
        sums = series.sums(rows)
        return self._with_sums(series, rows, sums, _innovations(sums, self.links(series)), -0.5)

    def colour(self, data: Data, rows: Array) -> Array:
        if not self.links_points:
            return rows
        series = self.series(data)
        sums, links = series.sums(rows), self.links(series)
        return self._with_sums(series, rows, sums, _accumulated(sums * np.sqrt(1 - links**2), links), 0.5)

    def of_sums(self, data: Data, rows: Array) -> Array:
        series = self.series(data)
        sums, (between, within) = series.sums(rows), self.variances
        onwards, own = sums @ _accumulated(sums, self.links(series)).T, sums @ sums.T
        among = 0.0 if series.starts is None else rows @ rows.T - own
        return np.asarray(between * (onwards + onwards.T - own) + within * among)

    def log_determinant(self, data: Data) -> float:
        series, (between, within) = self.series(data), self.variances
        places = len(series.gaps)
        sizes = places * log(between) + (data.n - places) * log(within)
        return float(np.log1p(-(self.links(series) ** 2)).sum()) + sizes

    def estimated(
        self, data: Data, rows: Array, own: OwnDerivatives | None = None, is_stated: bool = True
    ) -> "AR1":
        """By restricted maximum likelihood, which allows for the fitted curve.

        Unless it `is_stated`, a rough value will do, which is not negative and does not go by any sigma.
        """
        series = self.series(data)
        sums, total = series.sums(rows), rows[-1] @ rows[-1]
        absorbed = own_rank = 0
        if own:
            own_rank, owners = own.taken_out_of(rows[:0])[2], own.owners[series.order]
            own = OwnDerivatives(
                series.sums(own.rows), owners if series.starts is None else owners[series.starts]
            )
            sums, _, absorbed = own.taken_out_of(sums)
        sums = orthonormal(sums) if is_stated or series.starts is not None else sums
        dof = sums.shape[1] - len(sums) + 1 - absorbed
        found = replace(self, correlation=0.0, replicates=1.0, excess=1.0)
        if dof < 2 or not sums[-1] @ sums[-1] > 1e-12 * total:
            return found
        is_known, least = is_stated and data.has_sigma and series.starts is None, inf
        for spacing, penalty in (
            _SPACINGS if is_stated and not series.is_even else {self.spacing: 0.0}
        ).items():
            likelihood = SerialLikelihood(sums, series, replace(self, spacing=spacing), is_known, own)
            correlation, deviance = likelihood.best(-MOST_CORRELATION, 5) if is_stated else likelihood.best()
            if deviance + penalty < least:
                found, least = replace(found, correlation=correlation, spacing=spacing), deviance + penalty
        if (within_dof := data.n - len(rows) + 1 - own_rank - dof) < 1:
            return found
        within = (total - sums[-1] @ sums[-1]) / within_dof
        left = orthonormal(_whitened(sums, found.links(series), own)[0])[-1]
        excess = float(np.clip(left @ left / dof / max(within, 1e-300), 1.0, _MOST_EXCESS))
        return replace(found, replicates=data.n / len(series.gaps), excess=excess)

    def is_near(self, other: Covariance, tolerance: float) -> bool:
        excess = other.excess if isinstance(other, AR1) else 1.0
        return super().is_near(other, tolerance) and abs(log(self.excess / excess)) <= 10 * tolerance

    def error_dof(self, dof: float, scale_is_known: bool) -> float:
        """An estimated correlation makes the errors less sure themselves: Satterthwaite's approximation."""
        rho = self.correlation
        share = (1 - rho**2) / 2 if scale_is_known else (1 - rho) / (3 + rho)
        return max(dof * share / self.replicates, min(dof, 2.0))

    def saved(self) -> dict[str, Any]:
        series = {name: getattr(self, name) for name in ("ordered_by", "spacing", "replicates", "excess")}
        return super().saved() | {"series": series | ({"gap": self.gap} if self.gap else {})}


def _innovations(sums: Array, links: Array) -> Array:
    new = sums.copy()
    new[..., 1:] -= links[1:] * sums[..., :-1]
    return np.asarray(new / np.sqrt(1 - links**2))


def _whitened(sums: Array, links: Array, own: OwnDerivatives | None) -> tuple[Array, float, int]:
    """The innovations, as `OwnDerivatives.taken_out_of` leaves them."""
    rows = _innovations(sums, links)
    return own._replace(rows=_innovations(own.rows, links)).taken_out_of(rows) if own else (rows, 0.0, 0)


def _accumulated(sums: Array, links: Array) -> Array:
    """Each entry plus its link times the result before it, by doubling the lag that has been summed."""
    totals, links, lag = sums.copy(), links.copy(), 1
    while lag < len(links) and np.abs(links).max() > 1e-17:
        totals[..., lag:] += links[lag:] * totals[..., :-lag]
        links[lag:] *= links[:-lag].copy()
        lag *= 2
    return totals


class KnownCorrelation(Covariance):
    """That of a covariance matrix which came with the data, taken out by its Cholesky factor."""

    @property
    def links_points(self) -> bool:
        return True

    def whiten(self, data: Data, rows: Array) -> Array:
        return data.correlations.whiten(rows) if data.correlations else rows

    def colour(self, data: Data, rows: Array) -> Array:
        return data.correlations.colour(rows) if data.correlations else rows

    def is_separable(self, data: Data, blocks: Callable[[], Iterable[Data]]) -> bool:
        return isinstance(data.correlations, BlockCorrelations)


def orthonormal(rows: Array) -> Array:
    """The derivatives made orthonormal, without any that add nothing; then the residuals less their share."""
    jacobian = rows[:-1]
    gram = jacobian @ jacobian.T
    strengths, axes = np.linalg.eigh(gram)
    kept = strengths > 1e-12 * strengths.max(initial=0.0)
    found = np.empty((np.count_nonzero(kept) + 1, rows.shape[1]))
    np.matmul((axes[:, kept] / np.sqrt(strengths[kept])).T, jacobian, out=found[:-1])
    found[-1] = rows[-1] - (found[:-1] @ rows[-1]) @ found[:-1]
    return found


def with_residuals(jacobian: Array, residuals: Array) -> Array:
    """The same for a curve's derivatives in any units. Those that are not finite are left out."""
    sizes = np.abs(jacobian).max(axis=1, initial=0.0)
    usable = np.isfinite(sizes) & (sizes > 0)
    return orthonormal(np.vstack([jacobian[usable] / sizes[usable, None], residuals]))


class SerialLikelihood:
    """The restricted likelihood of the last of `sums` under AR(1) noise. The others were fitted out of it."""

    def __init__(
        self,
        sums: Array,
        series: Series,
        like: AR1,
        scale_is_known: bool = False,
        own: OwnDerivatives | None = None,
    ) -> None:
        self.sums, self.series, self.like, self.scale_is_known = sums, series, like, scale_is_known
        self.own, self.is_even = own, not like.spacing or series.is_even
        if self.is_even and not own:  # then three matrices serve every correlation
            later, earlier = sums[:, 1:] * series.is_linked, sums[:, :-1] * series.is_linked
            lagged = later @ earlier.T
            self._grams = sums @ sums.T, later @ later.T + earlier @ earlier.T, lagged + lagged.T

    def deviances(self, correlations: Array) -> Array:
        """-2 log likelihood at each correlation, but for a constant."""
        absorbed = 0
        if self.is_even and not self.own:
            (every, squares, lagged), rho = self._grams, correlations[:, None, None]
            grams = every + (rho**2 * squares - rho * lagged) / (1 - rho**2)
            determinants = self.series.is_linked.sum() * np.log1p(-(correlations**2))
            lengths = np.linalg.cholesky(grams).diagonal(axis1=1, axis2=2)
        else:
            lengths, determinants = np.empty((len(correlations), len(self.sums))), np.empty(len(correlations))
            for at, correlation in enumerate(correlations.tolist()):
                links = replace(self.like, correlation=correlation).links(self.series)
                rows, own_determinant, absorbed = _whitened(self.sums, links, self.own)
                lengths[at] = np.diagonal(np.linalg.qr(rows.T, mode="r"))
                determinants[at] = np.log1p(-(links**2)).sum() + own_determinant
        logs, dof = 2 * np.log(np.abs(lengths)), self.sums.shape[1] - len(self.sums) + 1 - absorbed
        misfits = np.exp(logs[:, -1]) if self.scale_is_known else dof * (logs[:, -1] - log(dof))
        return np.asarray(misfits + logs[:, :-1].sum(axis=1) + determinants)

    def best(self, least: float = 0.0, rounds: int = 2) -> tuple[float, float]:
        """The likeliest correlation from `least` up, and its deviance, on ever finer grids."""
        # Where the points lie in clumps, the median gap is tiny, so the limit is set across the mean one.
        steps = np.ones(1) if self.is_even else self.series.steps[np.isfinite(self.series.steps)]
        most = MOST_CORRELATION ** (1 / max(1 + self.like.spacing * (steps.mean() - 1), 1.0))
        low, high = atanh(least), atanh(min(most, _MOST_LINKED))
        for _ in range(rounds):
            grid = np.linspace(low, high, 33)
            deviances = self.deviances(np.tanh(grid))
            best = int(deviances.argmin())
            low, high = grid[max(best - 1, 0)], grid[min(best + 1, 32)]
        return float(np.tanh(grid[best])), float(deviances[best])


INDEPENDENT, KNOWN = Covariance(), KnownCorrelation()
BY_RANK = AR1(spacing=0.0)
"""For a correlation that nobody stated: nothing says that it falls off with distance as `ar1` has it."""
