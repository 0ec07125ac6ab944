"""The test of a model against a fuller one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import expm1, inf
from typing import Any

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.distributions import beyond_f
from fitkit.data.columns import Data
from fitkit.data.parts import with_part_sigma
from fitkit.engine.fits import Fits
from fitkit.engine.fitted import Fit
from fitkit.errors import FitError
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.examining import jacobian_rows, noise_across
from fitkit.inference.sandwich import LEAST_DOF, added_variance
from fitkit.inference.separation import SeparatedEstimate
from fitkit.inference.within import mean_square, shows_noise, untested_rows
from fitkit.selection.criteria import counted_parameters, deviance
from fitkit.selection.joint_scores import joint_deviance, pools_variance, share_of

_NOT_NESTED = "To compare models that are not nested, use fitkit.rank."
_MOST_DOF = 1e5
_MISLEADING = 1.25
"""An inflation below this keeps a test at 5% under 8%, and is within the error of its own estimate."""
_SAME_MINIMUM = 1e-6
"""A deviance that is higher by this share of the points is a worse fit, and no rounding."""


@dataclass(frozen=True, repr=False)
class Comparison:
    """A small `p_value` says that the fuller model is needed. It unpacks as its first three fields."""

    statistic: float
    """The textbook's F ratio; or, where the noise is known, twice the logarithm of the likelihood ratio."""
    dof: float
    """How many more parameters the fuller model has."""
    p_value: float
    error_dof: float
    """Of the F ratio's denominator; infinite for the likelihood ratio."""
    inflation: float = 1.0
    """How much the noise that the residuals show inflates the statistic."""
    adjusted: tuple[float, float, float] | None = None
    """If `p_value` allows for such noise: the F ratio that gives it, and its two degrees of freedom."""

    is_by_subject: bool = False
    """Whether it is for the subjects, and their small number, that `p_value` allows."""

    def allowing(self, inflation: float, dof: float, error_dof: float) -> "Comparison":
        """The degrees of freedom are rounded, so that the figures which are printed give the p value."""
        ratio = self.statistic / inflation / (self.dof if self.error_dof == inf else 1)
        adjusted = ratio, round(dof, 1), round(min(error_dof, self.error_dof, _MOST_DOF), 1)
        return replace(self, p_value=beyond_f(*adjusted), inflation=inflation, adjusted=adjusted)

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.dof, self.p_value))

    def __repr__(self) -> str:
        name, statistic = tested_by(vars(self))
        return f"{name} = {statistic:.4g}, p = {self.p_value:.3g}{allowance(vars(self))}"


def allowance(test: Mapping[str, Any]) -> str:
    """What to add to the p value, from the fields of a `Comparison`."""
    what = "the subjects" if test.get("is_by_subject") else "the noise that the residuals show"
    return f", allowing for {what}" if test.get("adjusted") or test["inflation"] != 1 else ""


def tested_by(test: Mapping[str, Any]) -> tuple[str, float]:
    """The distribution and the statistic that give the p value, from the fields of a `Comparison`."""
    statistic, dof, error_dof = test.get("adjusted") or (test["statistic"], test["dof"], test["error_dof"])
    return f"chi-square({dof:g})" if error_dof in (None, inf) else f"F({dof:g}, {error_dof:g})", statistic


def compare(simpler: Fit | Fits, fuller: Fit | Fits, *, within: Fit | None = None) -> Comparison:
    """Test a fit against one that has it as a special case, by F or, for known noise, the likelihood ratio.

    Either may be a result of `fit_many`, which counts as one fit of all its points.
    within: a fit of the same rows that holds both, and whose residuals then give the noise.
    """
    small, large = _estimates(simpler, "simpler"), _estimates(fuller, "fuller")
    if any(each.data.subjects for each in small + large):
        _require_comparable(small, large)
        return _by_subject(
            *(given.joint if isinstance(given, Fits) else given for given in (simpler, fuller))
        )
    # Neither a correlation, found by REML, nor a noise for each curve may count as a better fit.
    is_held = large[0].objective.covariance.parameter_count or (
        large[0].objective.has_nuisance and len(small + large) > 2
    )
    has_own_noise = any(each.data.part_sigma or each.problem.points.imputes for each in small + large)
    if (is_held or has_own_noise) and not large[0].objective.loss.is_robust:
        simpler, fuller = (given.joint if isinstance(given, Fits) else given for given in (simpler, fuller))
        small, large = [_with_variances_of(fuller.estimate.data, simpler)], [fuller.estimate]
    _require_comparable(small, large)
    if is_held and isinstance(simpler, Fit):
        small = [_under_noise_of(large[0], small[0], simpler.refit)]
    shares = [[share_of(estimate) for estimate in side] for side in (small, large)]
    fewer, more = (round(sum(share["parameters"] for share in side), 6) for side in shares)
    first, n = large[0], sum(estimate.data.n for estimate in large)
    gain, dof = joint_deviance(shares[0]) - joint_deviance(shares[1]), more - fewer
    _require_nested(fewer, more, gain / n)
    if pools_variance(first):
        if not n > more:
            raise FitError(
                "The fuller model has as many parameters as there are points, so there is no test."
            )
        # For normal noise this is the textbook's ratio of mean squares.
        ratio = expm1(min(max(gain, 0.0) / n, 700.0)) * (n - more) / dof
        test = _textbook(ratio, dof, first.objective.covariance.error_dof(n - more, False))
    else:
        test = _textbook(max(gain, 0.0) / dof, dof, inf)
    if within and within is not fuller and (found := _within(test, small, large, within)):
        return found
    return test.allowing(*effect) if (effect := _design_effect(small, large, dof)) else test


def _require_nested(fewer: float, more: float, gain_per_point: float) -> None:
    if not more > fewer:
        raise FitError(
            f"The fuller fit, given second, must have more parameters; it has {more:g} against {fewer:g}. "
            + _NOT_NESTED
        )
    if gain_per_point < -_SAME_MINIMUM:
        raise FitError(
            "The fuller model fits worse, so it does not have the simpler as a special case, "
            "or missed its best minimum. " + _NOT_NESTED
        )


def _by_subject(simpler: Fit, fuller: Fit) -> Comparison:
    """The ratio of the maximum likelihoods. If only the curves differ, p holds with few subjects."""
    from fitkit.subjects.comparison import contrasts_between, have_like_effects, with_effects_of
    from fitkit.subjects.estimate import SubjectEstimate

    small, large, options = simpler.estimate, fuller.estimate, simpler.model.options
    assert isinstance(small, SubjectEstimate)
    assert isinstance(large, SubjectEstimate)
    order, added = np.empty(n := large.data.n, np.int64), round(large.parameter_count - small.parameter_count)
    order[_order([large])] = _order([small])
    is_alike = have_like_effects(small, large, order)
    if not is_alike and added > 0 and options.random == "auto":  # then it is the curves that are in question
        if (refitted := with_effects_of(large, small, options, simpler.refit)) is None:
            _, error_dof, wald = contrasts_between(small, large, added, order)
            return replace(_textbook(wald, added, inf), is_by_subject=True).allowing(1.0, added, error_dof)
        small, is_alike = refitted, True
    fewer, more = (counted_parameters(one) for one in (small, large))
    gain, dof = deviance(small) - deviance(large), more - fewer
    _require_nested(fewer, more, gain / n)
    gain = max(gain, 0.0)
    is_pooled = not large.further_parameters and not large.scale_is_known
    plain = expm1(gain / n) * large.dof / dof if is_pooled else gain / dof
    test = _textbook(plain, dof, large.dof if is_pooled else inf)
    if not (is_alike and added > 0):
        return test
    factor, error_dof, wald = contrasts_between(small, large.unrestricted, added, order)
    ratio = plain / factor**2
    if large.further_parameters:
        balanced = expm1(min(ratio * dof / error_dof, 700.0)) * error_dof / dof
        # Where the contrasts have unlike degrees of freedom, that grows far too fast.
        ratio = balanced if added == 1 else min(balanced, max(wald, ratio))
    return replace(test, is_by_subject=True).allowing(plain / ratio if ratio else 1.0, dof, error_dof)


def _textbook(ratio: float, dof: float, error_dof: float) -> Comparison:
    return Comparison(
        ratio * (dof if error_dof == inf else 1), dof, beyond_f(ratio, dof, error_dof), error_dof
    )


def _within(test: Comparison, small: list[Estimate], large: list[Estimate], within: Fit) -> Comparison | None:
    """The textbook's test with the noise of the whole; None if that cannot give it."""
    whole = _estimates(within, "`within`")
    _require_comparable(large, whole)
    if len(small + large + whole) > 3 or not all(
        np.array_equal(_points(one), _points(whole)) for one in (small, large)
    ):
        raise FitError("With `within`, all three must be single fits of the same rows, in the same order.")
    (simpler,), (fuller,), (fullest,) = small, large, whole
    if fullest.dof > fuller.dof:
        raise FitError("`within` must hold the fuller fit, but has fewer parameters.")
    if not shows_noise(fullest):
        return None
    if pools_variance(fullest):
        test = _textbook(test.statistic * mean_square(fuller) / mean_square(fullest), test.dof, fullest.dof)
    rows = untested_rows(fullest, simpler, fuller) if fullest.sandwich else None
    return test.allowing(*effect) if (effect := _design_effect(whole, whole, test.dof, rows)) else test


def _with_variances_of(fuller: Data, simpler: Fit) -> Estimate:
    """The fuller fit shows the noise of each response or part."""
    data = simpler.estimate.data
    if not (data.parts and fuller.parts and data.part_labels == fuller.part_labels):
        return simpler.estimate
    weighted = with_part_sigma(data, fuller.part_sigma)
    return simpler.estimate if weighted is data else simpler.refit.anew(weighted)


def _under_noise_of(fuller: Estimate, own: Estimate, refit: Refit) -> Estimate:
    wanted = fuller.objective
    objective = own.objective._replace(noise=wanted.noise, covariance=wanted.covariance)
    problem = own.problem.replace(objective=objective, start=own.values)
    solution = refit.nearby(problem)
    return Estimate.at(problem, solution)


def wald_test(fit: Fit, pairs: Sequence[tuple[str, str]]) -> Comparison:
    """That the two parameters of each pair are equal, from the fuller fit alone."""
    estimate = fit.estimate
    one, other = ([estimate.quantity_names.index(name) for name in side] for side in zip(*pairs))
    jacobian = estimate.quantity_jacobian[one] - estimate.quantity_jacobian[other]
    gaps, spread = estimate.quantities[one] - estimate.quantities[other], estimate.spread(jacobian)
    if not np.isfinite(estimate.quantity_errors[one + other]).all():
        raise FitError("The data do not determine it for every curve.")
    assumed = shown = spread @ spread.T
    if sandwich := estimate.sandwich:
        shown = jacobian @ sandwich.root @ sandwich.shown @ (jacobian @ sandwich.root).T
    plain, allowed = (float(gaps @ np.linalg.solve(covariance, gaps)) for covariance in (assumed, shown))
    test = _textbook(plain / len(pairs), len(pairs), estimate.error_dof)
    error_dof = float(estimate.allowing(jacobian)[1].min())
    return test.allowing(plain / allowed, len(pairs), error_dof) if sandwich else test


def _design_effect(
    small: list[Estimate], large: list[Estimate], dof: float, untested: Array | None = None
) -> tuple[float, float, float] | None:
    """Rao and Scott's: how much the fuller fit's noise inflates the statistic, and F's two dof."""
    if len(large) == 1:
        noises = [large[0].sandwich.noise] if large[0].sandwich else []
    else:
        noises = [pooled.of(one.analysis) for one in large] if (pooled := noise_across(large)) else []
    if not noises:
        return None
    each = [jacobian_rows(estimate, estimate.data, estimate.fitted) for estimate in small]
    each = each if untested is None else [untested]
    # The curves' own directions may share rows, as the noise links no points of different curves.
    widest = max(map(len, each))
    rows = np.hstack([np.pad(own, ((widest - len(own), 0), (0, 0))) for own in each])
    if not np.array_equal(_points(small), _points(large)):  # else rows with equal y could change places
        rows[:, _order(large)] = rows[:, _order(small)]
    shown, doubt, spread = 0.0, 0.0, 0.0
    starts = np.cumsum([estimate.data.n for estimate in large])[:-1]
    for estimate, noise, simpler in zip(large, noises, np.split(rows, starts, axis=1)):
        share, terms, own_dof = added_variance(estimate, noise, simpler)
        shown += share
        spread += share**2 / max(terms, 1e-3)
        doubt += 2 * share**2 / own_dof
    assumed = np.average([one.variance for one in large], weights=[max(one.dof, 1e-9) for one in large])
    inflation = float(shown / dof / assumed)
    matters = inflation > _MISLEADING or (0 < inflation < 1 / _MISLEADING and not large[0].scale_is_known)
    rank = float(np.clip(shown**2 / spread, 1, dof)) if spread else dof  # a few noisy curves may rule it
    if matters or (inflation > 0 and rank * _MISLEADING < dof):
        return inflation, rank, max(2 * shown**2 / doubt, LEAST_DOF)
    return None


def _estimates(given: Fit | Fits, role: str) -> list[Estimate]:
    fits = list(given) if isinstance(given, Fits) else [given]
    if not all(isinstance(fit, Fit) for fit in fits):
        raise FitError(
            f"compare takes two fits, or two results of fit_many; the {role} is a {type(given).__name__}."
        )
    for fit in fits:
        # Separated counts have no best values, but their likelihood has a limit.
        is_separated = fit.status == "not_converged" and isinstance(fit.estimate, SeparatedEstimate)
        if fit.status != "converged" and not is_separated:
            raise FitError(f"The {role} fit has no minimum to compare: {fit.reason}")
    return [fit.estimate for fit in fits]


def _require_comparable(small: list[Estimate], large: list[Estimate]) -> None:
    one, other = (_points(side)[:, _order(side)] for side in (small, large))
    if one.shape != other.shape or not np.allclose(one, other, rtol=1e-12, atol=0):
        difference = (
            "their y or weights differ"
            if one.shape == other.shape
            else f"they have {one.shape[1]:,} and {other.shape[1]:,} points"
        )
        raise FitError(f"Only fits of the same data can be compared, but {difference}.")
    noises = {(each.objective.noise.name, each.scale_is_known) for each in (*small, *large)}
    if len(noises) > 1:
        raise FitError(
            "Only fits with the same noise can be compared. Name it with `noise`, or use fitkit.rank."
        )
    if any(each.objective.loss.is_robust for each in (*small, *large)):
        raise FitError(
            "A robust loss has no likelihood, so there is no test. Use fitkit.rank, which cross-validates."
        )
    if any(each.problem.priors for each in (*small, *large)):
        raise FitError("Fits with a prior have no such test. Use the parameter's interval.")
    for role in dict.fromkeys(role for each in (*small, *large) for role in each.data.further_errors()):
        one, other = (_further(side, role) for side in (small, large))
        if not np.allclose(one, other, rtol=1e-9, atol=1e-12 * np.abs(one).max()):
            advice = " For a fit with no random effects, give both `subject` and set random: []."
            raise FitError(f"Only fits with the same `{role}` can be compared.{advice * (role == 'subject')}")
    searched = [
        max(block.curve.searched for each in side for block in each.curve.known_blocks(each.data))
        for side in (small, large)
    ]
    if searched[1] > searched[0]:
        raise FitError(
            "A further searched position has no F distribution. Use the simpler fit's test_breakpoint()."
        )


def _further(estimates: list[Estimate], role: str) -> Array:
    """That of `Data.further_errors`, in an order that does not depend on how the rows were grouped."""
    column = np.concatenate([one.data.further_errors().get(role, np.zeros(one.data.n)) for one in estimates])
    return np.asarray(column[np.lexsort([column, *_points(estimates)])])


def _order(estimates: list[Estimate]) -> Indices:
    """One that does not depend on how the rows were grouped."""
    fitted = np.concatenate([estimate.fitted for estimate in estimates])
    subjects = (
        [np.concatenate([one.data.subject_codes for one in estimates])]
        if all(one.data.subjects for one in estimates)
        else []
    )
    return np.lexsort([fitted, *subjects, *_points(estimates)])


def _points(estimates: list[Estimate]) -> Array:
    """The weights and y."""
    datas = [estimate.data for estimate in estimates]
    weights = [np.ones(data.n) if data.root_weights is None else data.root_weights for data in datas]
    return np.array([np.concatenate(weights), np.concatenate([data.y for data in datas])])
