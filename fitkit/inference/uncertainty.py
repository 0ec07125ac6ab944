"""A fit's intervals and bands: which method serves, and the refits that have been made for it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import isfinite, nan
from numbers import Integral, Real
from typing import Any, TypeVar, cast, get_args

import numpy as np

from fitkit.arrays import Array
from fitkit.core.distributions import critical_value
from fitkit.core.joint import MOST_WALKED_WHOLE, JointProblem
from fitkit.core.noise import Limits
from fitkit.core.problem import ProfileWindow, Solution
from fitkit.errors import FitError, suggest
from fitkit.inference import bands, bootstrap, intervals, significance
from fitkit.inference.breakpoint_profile import Sweep, free_positions
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.joint import BlockEstimate, SolvedJoint
from fitkit.inference.options import FEWEST_RESAMPLES, MOST_RESAMPLES, BandKind, Method
from fitkit.inference.profile import End

_MOST_KEPT = 16
_Kept = TypeVar("_Kept")


def require_parameters(estimate: Estimate, wanted: str) -> None:
    if (loss := estimate.objective.loss).is_worst_case:
        raise FitError(f"A fit by loss: {loss.name} rests on a few extreme points, so it has no {wanted}.")
    if estimate.curve.hidden_parameters > 0:
        advice = "use its bands" if estimate.curve.posterior else "rank it by cross-validation (rank_by: cv)"
        raise FitError(
            f"This model is not described by parameters, so it has no {wanted}. "
            f"To judge its predictions, {advice}."
        )


def _check_choice(name: str, given: Any, choices: Any) -> None:
    if not isinstance(given, str) or given not in get_args(choices):
        raise FitError(f"Unknown {name} {given!r}. {suggest(str(given), get_args(choices))}")


class Uncertainty:
    """What is computed is kept, and depends only on the fit and the arguments."""

    def __init__(self, estimate: Estimate, refit: Refit, seed: int, swept: Sequence[int] = ()) -> None:
        """`swept` are the positions to profile, if not all."""
        self.estimate, self.refit, self.seed, self.swept = estimate, refit, seed, swept
        self._kept: dict[tuple[Any, ...], Any] = {}

    def _once(self, key: tuple[Any, ...], compute: Callable[[], _Kept]) -> _Kept:
        found = self._kept.get(key)
        if found is None:
            if len(self._kept) >= _MOST_KEPT:
                self._kept.clear()
            with np.errstate(all="ignore"):
                found = self._kept[key] = compute()
        return cast(_Kept, found)

    def critical(self, level: float) -> float:
        if not isinstance(level, Real) or not 0 < float(level) < 1:
            raise FitError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
        return critical_value(float(level), self.estimate.error_dof)

    def method_for(self, level: float, method: Method) -> Method:
        """What `auto` means; and `wald` wherever there is nothing to refit or no scatter to go by."""
        _check_choice("method", method, Method)
        estimate, t = self.estimate, self.critical(level)
        if method == "wald" or not (
            isfinite(t) and len(estimate.problem.free) and intervals.can_profile(estimate)
        ):
            return "wald"
        if method == "auto" and intervals.is_too_large_to_profile(estimate):
            return "wald"
        if method == "auto" or (method == "profile" and estimate.problem.is_linear):
            return (
                "wald"
                if self._once(("suffices", level), lambda: intervals.wald_suffices(estimate, t))
                else "profile"
            )
        return method

    def limits(
        self, level: float, method: Method = "auto", resamples: int = 1000, seed: int | None = None
    ) -> Array:
        """A row of (low, high) for each parameter, then each derived quantity."""
        require_parameters(self.estimate, "intervals")
        limits, estimate = self._textbook_limits(level, method, resamples, seed), self.estimate
        if estimate.sandwich is None:
            return limits
        with np.errstate(all="ignore"):
            return intervals.stretched(estimate, limits, level, is_wald=method == "wald")

    def _textbook_limits(self, level: float, method: Method, resamples: int, seed: int | None) -> Array:
        estimate, t, method = self.estimate, self.critical(level), self.method_for(level, method)
        with np.errstate(all="ignore"):
            if method == "wald":
                return intervals.wald_limits(estimate, t)
            if method == "bootstrap":
                limits = bootstrap.percentiles(self._samples(resamples, seed), t)
                if estimate.information.null is not None:  # refits leave such a value where it started
                    lost = estimate.undetermined_by(estimate.quantity_slopes)
                    limits[lost] = intervals.wald_limits(estimate, t)[lost]
                return limits
        if free_positions(estimate):
            found = self._once(
                ("limits", level), lambda: intervals.swept_limits(estimate, self._sweep(level))
            )
        else:
            found = self._once(
                ("limits", level), lambda: intervals.profile_limits(estimate, self._ends(level), t)
            )
        return np.array(found)

    def p_values(
        self, level: float = 0.95, method: Method = "auto", resamples: int = 1000
    ) -> dict[str, float]:
        """Against zero, by the method of `limits`: one minus the level at which those reach zero."""
        estimate, t, method = self.estimate, self.critical(level), self.method_for(level, method)
        found = significance.t_values(estimate)
        if not found:
            return {}
        limits = self._textbook_limits(level, method, resamples, None)
        tested = {name: estimate.curve.names.index(name) for name in found}
        with np.errstate(all="ignore"):
            if estimate.sandwich:
                return significance.adjusted(estimate, tested, t, limits)
            if method == "bootstrap":
                samples = self._samples(resamples, None)
                found = {name: bootstrap.t_at_zero(samples[:, index]) for name, index in tested.items()}
            elif method == "profile" and free_positions(estimate):
                swept = self._sweep(level).t_at_zero()
                found = {name: float(swept[index]) for name, index in tested.items()}
            elif method == "profile":
                found |= {
                    name: significance.profile_t(estimate, self.refit, index, t, limits[index])
                    for name, index in tested.items()
                    if found[name] and limits[index].all()
                }
        return significance.agreeing(found, estimate, t, limits)

    def _ends(self, level: float) -> dict[int, list[End]]:
        return self._once(
            ("ends", level), lambda: intervals.profile_ends(self.estimate, self.refit, self.critical(level))
        )

    def _samples(self, resamples: int, seed: int | None) -> Array:
        """A row of the quantities for each refit."""
        return self.estimate.quantities_at(self._resampled(resamples, seed))

    def _sweep(self, level: float) -> Sweep:
        return self._once(("sweep", level), lambda: Sweep(self.estimate, self.refit, level, self.swept))

    def _resampled(self, resamples: int, seed: int | None) -> Array:
        if not isinstance(resamples, Integral) or not FEWEST_RESAMPLES <= int(resamples) <= MOST_RESAMPLES:
            raise FitError(
                f"resamples must be a whole number from {FEWEST_RESAMPLES} to {MOST_RESAMPLES:,}; "
                f"got {resamples!r}."
            )
        chosen = self.seed if seed is None else seed
        return self._once(
            ("bootstrap", resamples, chosen),
            lambda: self._resample(int(resamples), chosen),
        )

    def _resample(self, resamples: int, seed: int) -> Array:
        return bootstrap.resampled_values(self.estimate, self.refit, resamples, seed)

    def band(
        self,
        x: Array,
        level: float = 0.95,
        kind: BandKind = "confidence",
        method: Method = "auto",
        relative_variance: Array | None = None,
        resamples: int = 1000,
        seed: int | None = None,
    ) -> Limits:
        """`x` is laid out as `Data.x`. `relative_variance` is a new point's sigma^2 or 1/weight."""
        if not self.estimate.curve.posterior:
            require_parameters(self.estimate, "bands")
        elif method in ("profile", "bootstrap"):
            raise FitError(f"This model has Bayesian bands and no {method} ones. Leave method out.")
        _check_choice("kind", kind, BandKind)
        estimate, method = self.estimate, self.method_for(level, method)
        with np.errstate(all="ignore"):
            fitted, t = estimate.heights_at(x), self.critical(level)
            if method == "bootstrap":
                low, high = bands.bootstrap_band(estimate, x, self._resampled(resamples, seed), t)
            elif method == "profile" and free_positions(estimate):
                low, high = self._sweep(level).widest(
                    lambda held: (held.heights_at(x), held.curve_errors(x)),
                    near_kink=estimate.curve.continuous,
                )
            else:
                low, high = bands.wald_band(self._off_bounds(), x, fitted, t)
                if method == "profile":
                    ends = self._ends(level)
                    rivals = self._once(
                        ("rivals", level), lambda: bands.curves_at_ends(estimate, self.refit, ends, t)
                    )
                    low, high = bands.taking_in(estimate, x, fitted, (low, high), rivals)
            if estimate.sandwich:
                low, high = bands.stretched(estimate, x, fitted, (low, high), level)
            fitted, low, high = map(estimate.objective.link.mean, (fitted, low, high))
            least, most = estimate.objective.noise.limits
            low, high = np.maximum(low, np.minimum(fitted, least)), np.minimum(high, np.maximum(fitted, most))
            if kind == "prediction":
                variance = bands.variance_at(estimate, x) if relative_variance is None else relative_variance
                low, high = bands.prediction_band(estimate, x, fitted, (low, high), variance, level)
        undefined = np.isnan(fitted)
        return np.where(undefined, nan, low), np.where(undefined, nan, high)

    def _off_bounds(self) -> Estimate:
        """A value on a bound has no standard error, but is no less unsure for that: a band must count it."""
        estimate = self.estimate
        if not estimate.verdict.on_bound or not estimate.stands_alone or estimate.problem.obstacle():
            return estimate

        def loosened() -> Estimate:
            problem, solution = estimate.problem.unbounded(), Solution(estimate.free_values)
            loose = Estimate(problem, solution, problem.check(solution), {})
            loose.variance = estimate.variance
            return loose if np.isfinite(loose.information.root).all() else estimate

        return self._once(("loose",), loosened)


class BlockUncertainty(Uncertainty):
    """Of one block of a joint fit, where each refit is of all the blocks."""

    def __init__(self, estimate: BlockEstimate, refit: Refit, seed: int) -> None:
        super().__init__(estimate.with_others_following() if estimate.joint else estimate, refit, seed)
        self.joint, self.number = estimate.joint, estimate.number

    def method_for(self, level: float, method: Method) -> Method:
        chosen = super().method_for(level, "wald" if method == "auto" else method)
        if self.joint is None and method not in ("auto", "wald"):
            raise FitError(
                f"A saved fit with shared parameters holds only its own curve's data, so it has no {method} "
                "intervals. Use wald, or fit the curves again."
            )
        return chosen

    def _resample(self, resamples: int, seed: int) -> Array:
        assert self.joint is not None
        return self.joint.resampled(self.refit, resamples, seed)[
            :, self.joint.problem.parts[self.number].places
        ]


class ManyBlocksUncertainty(Uncertainty):
    """Of a whole fit with many blocks, whose refits go block by block. Wald's limits are its default."""

    @cached_property
    def joint(self) -> SolvedJoint:
        whole, values = self.estimate.problem, self.estimate.values
        problem = JointProblem.of(whole, whole.split(), values, self.refit.batch)
        return SolvedJoint(problem, values[problem.free], [{}] * len(problem.parts))

    def method_for(self, level: float, method: Method) -> Method:
        return super().method_for(level, "wald" if method == "auto" else method)

    def _ends(self, level: float) -> dict[int, list[End]]:
        return self._once(("ends", level), lambda: self._ends_by_block(self.critical(level)))

    def _ends_by_block(self, t: float) -> dict[int, list[End]]:
        found: dict[int, list[End]] = {}
        for estimate, (block, places) in zip(self.joint.estimates, self.joint.problem.parts):
            rows = self.estimate.problem.free.searchsorted(places[block.free]).tolist()
            wanted = [own for own, row in enumerate(rows) if row not in found]
            for own, ends in intervals.profile_ends(
                estimate.with_others_following(), self.refit, t, wanted
            ).items():
                values = np.tile(self.estimate.values, (2, 1))
                values[:, places] = [end.values for end in ends]
                found[rows[own]] = [End(end.place, row) for end, row in zip(ends, values)]
        return found

    def _resample(self, resamples: int, seed: int) -> Array:
        return self.joint.resampled(self.refit, resamples, seed)


class WindowedUncertainty(Uncertainty):
    """Of a fit with many breakpoints, profiled a stretch at a time, each with the noise that it shows."""

    @cached_property
    def parts(self) -> list[tuple[ProfileWindow, Uncertainty]]:
        found = []
        for window in self.estimate.problem.windows(self.estimate.values):
            problem, solution = window.problem, Solution(window.values)
            estimate = Estimate(problem, solution, problem.check(solution), problem.curve.derived)
            found.append((window, Uncertainty(estimate, self.refit, self.seed, window.positions)))
        return found

    def _is_by_window(self, level: float, method: Method) -> bool:
        return self.method_for(level, method) == "profile" and bool(self.parts)

    def limits(
        self, level: float, method: Method = "auto", resamples: int = 1000, seed: int | None = None
    ) -> Array:
        if not self._is_by_window(level, method):
            return super().limits(level, method, resamples, seed)
        whole = self.estimate
        limits, rows = (
            super().limits(level, "wald"),
            {name: at for at, name in enumerate(whole.quantity_names)},
        )
        for window, part in self.parts:
            for name, ends in zip(part.estimate.quantity_names, part.limits(level, "profile")):
                if (row := rows.get(window.names.get(name, ""))) is not None:
                    limits[row] = min(ends[0], whole.quantities[row]), max(ends[1], whole.quantities[row])
        return limits

    def p_values(
        self, level: float = 0.95, method: Method = "auto", resamples: int = 1000
    ) -> dict[str, float]:
        if not self._is_by_window(level, method):
            return super().p_values(level, method, resamples)
        found = super().p_values(level, "wald")
        for window, part in self.parts:
            own = part.p_values(level, "profile").items()
            found |= {window.names[name]: p for name, p in own if window.names.get(name) in found}
        return found

    def band(
        self,
        x: Array,
        level: float = 0.95,
        kind: BandKind = "confidence",
        method: Method = "auto",
        relative_variance: Array | None = None,
        resamples: int = 1000,
        seed: int | None = None,
    ) -> Limits:
        if not self._is_by_window(level, method):
            return super().band(x, level, kind, method, relative_variance, resamples, seed)
        _check_choice("kind", kind, BandKind)
        edges = [window.until for window, _ in self.parts[:-1]]
        owners, limits = np.searchsorted(edges, x[self.estimate.curve.along]), np.empty((2, x.shape[1]))
        for owner in np.unique(owners).tolist():
            own = owners == owner
            variance = None if relative_variance is None else relative_variance[own]
            limits[:, own] = self.parts[owner][1].band(x[:, own], level, kind, "profile", variance)
        fitted = self.estimate.predict(x)
        return np.minimum(limits[0], fitted), np.maximum(limits[1], fitted)


def uncertainty_of(estimate: Estimate, refit: Refit, seed: int) -> Uncertainty:
    if isinstance(estimate, BlockEstimate):
        return BlockUncertainty(estimate, refit, seed)
    if estimate.curve.positions and not estimate.problem.has_blocks:
        return WindowedUncertainty(estimate, refit, seed)
    has_many = estimate.problem.has_blocks and len(estimate.problem.free) > MOST_WALKED_WHOLE
    return (ManyBlocksUncertainty if has_many else Uncertainty)(estimate, refit, seed)
