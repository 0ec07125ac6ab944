"""A fit's intervals and bands: which method serves, and the refits that have been made for it."""

from collections.abc import Callable
from math import isfinite
from numbers import Integral, Real
from typing import Any, TypeVar, cast, get_args

import numpy as np

from fitkit.arrays import Array
from fitkit.core.distributions import critical_value
from fitkit.core.elimination import has_many_blocks
from fitkit.core.noise import Limits
from fitkit.core.problem import ProfileWindow, Solution
from fitkit.errors import FitError, suggest
from fitkit.inference import bootstrap, intervals
from fitkit.inference.block_intervals import ProfilesByBlock, ProfilesInWhole
from fitkit.inference.breakpoint_intervals import BreakpointProfiles, WindowedProfiles
from fitkit.inference.breakpoint_profile import free_positions
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.joint import BlockEstimate
from fitkit.inference.methods import Bootstrap, Profiles, Wald
from fitkit.inference.options import FEWEST_RESAMPLES, MOST_RESAMPLES, BandKind, Method
from fitkit.inference.separated_intervals import SeparatedProfiles
from fitkit.inference.separation import SeparatedEstimate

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


def check_choice(name: str, given: Any, choices: Any) -> None:
    if not isinstance(given, str) or given not in get_args(choices):
        raise FitError(f"Unknown {name} {given!r}. {suggest(str(given), get_args(choices))}")


class Uncertainty:
    """What is computed is kept, and depends only on the fit and the arguments."""

    def __init__(self, estimate: Estimate, refit: Refit, seed: int) -> None:
        self.estimate, self.refit, self.seed = estimate, refit, seed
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
        check_choice("method", method, Method)
        estimate, t = self.estimate, self.critical(level)
        if method == "wald" or (
            method == "auto" and (not estimate.stands_alone or has_many_blocks(estimate.problem))
        ):
            return "wald"
        if isinstance(estimate, BlockEstimate) and estimate.joint is None:
            raise FitError(
                f"A saved fit with shared parameters holds only its own curve's data, so it has no {method} "
                "intervals. Use wald, or fit the curves again."
            )
        if not (isfinite(t) and len(estimate.problem.free) and intervals.can_profile(estimate)):
            return "wald"
        if method == "auto" and intervals.is_too_large_to_profile(estimate):
            return "wald"
        if method == "auto" or (method == "profile" and estimate.problem.is_linear and estimate.stands_alone):
            suffices = self._once(("suffices", level), lambda: intervals.wald_suffices(estimate, t))
            return "wald" if suffices else "profile"
        return method

    def by(self, level: float, method: Method, resamples: int = 1000, seed: int | None = None) -> Wald:
        """The method that serves, at one level."""
        estimate, chosen = self.estimate, self.method_for(level, method)
        if isinstance(estimate, SeparatedEstimate) and (chosen == "profile" or method == "auto"):
            is_whole = chosen == "profile"
            return self._once(
                ("separated", level, is_whole),
                lambda: SeparatedProfiles(estimate, self.refit, level, is_whole),
            )
        if chosen == "bootstrap":
            return Bootstrap(
                estimate, self.refit, level, self._resampled(resamples, self.seed if seed is None else seed)
            )
        kind = Wald if chosen == "wald" else _profiles
        return self._once((chosen, level), lambda: kind(estimate, self.refit, level))

    def limits(
        self, level: float, method: Method = "auto", resamples: int = 1000, seed: int | None = None
    ) -> Array:
        """A row of (low, high) for each parameter, then each derived quantity."""
        require_parameters(self.estimate, "intervals")
        with np.errstate(all="ignore"):
            return self.by(level, method, resamples, seed).limits(is_symmetric=method == "wald")

    def deviation_limits(self, level: float) -> dict[str, tuple[float, float]]:
        raise FitError("This fit has no random effects. Give `subject`, and name them in `random`.")

    def p_values(
        self, level: float = 0.95, method: Method = "auto", resamples: int = 1000
    ) -> dict[str, float]:
        with np.errstate(all="ignore"):
            return self.by(level, method, resamples).p_values()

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
        check_choice("kind", kind, BandKind)
        if kind == "subject" and not self.estimate.further_parameters:
            raise FitError('kind="subject" is the band of a new subject, so it needs random effects.')
        with np.errstate(all="ignore"):
            return self.by(level, method, resamples, seed).band(x, kind, relative_variance)

    def _resampled(self, resamples: int, seed: int) -> Array:
        if not isinstance(resamples, Integral) or not FEWEST_RESAMPLES <= int(resamples) <= MOST_RESAMPLES:
            raise FitError(
                f"resamples must be a whole number from {FEWEST_RESAMPLES} to {MOST_RESAMPLES:,}; "
                f"got {resamples!r}."
            )
        estimate, count = self.estimate, int(resamples)
        if isinstance(estimate, BlockEstimate) and (joint := estimate.joint):
            return joint.resampled(count, seed)[:, joint.verdicts.blocks.places(estimate.number)]
        return self._once(("resampled", count, seed), lambda: self._refits(count, seed))

    def _refits(self, resamples: int, seed: int) -> Array:
        return bootstrap.resampled_values(self.estimate, self.refit, resamples, seed)


def _profiles(estimate: Estimate, refit: Refit, level: float) -> Wald:
    """The way to profile that suits the curve."""
    if isinstance(estimate, BlockEstimate):
        if (marginal := estimate.with_others_following()) is None:
            return ProfilesInWhole(estimate, refit, level)
        estimate = marginal
    if has_many_blocks(estimate.problem):
        return ProfilesByBlock(estimate, refit, level)
    if not free_positions(estimate):
        return Profiles(estimate, refit, level)
    windows = [
        (window, _in_window(window, refit, level)) for window in estimate.problem.windows(estimate.values)
    ]
    return (
        WindowedProfiles(estimate, refit, level, windows)
        if windows
        else BreakpointProfiles(estimate, refit, level)
    )


def _in_window(window: ProfileWindow, refit: Refit, level: float) -> Wald:
    problem, solution = window.problem, Solution(window.values)
    estimate = Estimate.at(problem, solution, problem.curve.derived)
    if Uncertainty(estimate, refit, 0).method_for(level, "profile") == "wald":
        return Wald(estimate, refit, level)
    return BreakpointProfiles(estimate, refit, level, window.positions)
