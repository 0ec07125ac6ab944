"""What the residuals say against a fit, in words, with the remedies that its model accepts."""

from collections.abc import Callable, Mapping
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from fitkit.core.objective import Objective
from fitkit.core.series import axis_of
from fitkit.errors import listing
from fitkit.inference.estimate import Estimate
from fitkit.residuals.analysis import FALSE_ALARMS, RARE, ShownNoise
from fitkit.residuals.dispersion import Dispersion
from fitkit.residuals.outliers import Outliers, outliers_in
from fitkit.residuals.variance_function import Covariates

Accepts = Callable[[Mapping[str, Any]], bool]
"""Whether the fit could be made again with these options changed."""
_GLARING = 1e-3
"""The share of the usual level at which outliers are named among residuals that have another fault."""


class Finding(NamedTuple):
    """Something amiss with a fit, and what to do next."""

    kind: str
    message: str
    advice: str

    def __str__(self) -> str:
        return f"{self.message} {self.advice}"


def examine_residuals(estimate: Estimate, accepts: Accepts) -> list[Finding]:
    """A misfit stands for the correlation and the uneven or excess scatter that it causes."""
    takes_weights = not (estimate.data.correlations or "sigma_x" in (estimate.data.extras or ()))
    estimate = estimate.ordinary
    analysis, dispersion = estimate.analysis, estimate.dispersion
    is_count, has_misfit = estimate.objective.noise.is_discrete, bool(analysis and analysis.has_misfit)
    noise = analysis.noise if analysis else None
    is_amiss = dispersion and dispersion.is_excessive(FALSE_ALARMS if is_count else RARE / 2)
    found = []
    if has_misfit:
        found.append(_pattern(estimate, noise, dispersion if is_amiss else None, accepts))
    elif dispersion and (is_amiss or dispersion.is_too_small(RARE / 2)):
        found.append(_dispersion(estimate, dispersion, accepts, takes_weights))
    if noise and noise.serial.links_points and not has_misfit:
        found.append(_correlation(estimate, noise, accepts))
    is_uneven = bool(noise and noise.uneven)
    outliers = _outliers_of(estimate, RARE * (_GLARING if found else 1.0))
    if analysis and outliers and is_uneven:  # either can pass for the other
        is_uneven = analysis.is_uneven_without(
            outliers.points if analysis.residuals.data is estimate.data else None
        )
    if outliers and not is_uneven:
        found.append(_outliers(estimate, outliers, accepts))
    if noise and is_uneven and not (has_misfit or is_count):  # uneven counts are overdispersed ones
        found.append(_uneven_scatter(estimate, noise, accepts))
    return found


def _consequence(estimate: Estimate, fault: str, otherwise: str) -> str:
    return "The intervals allow for that." if {fault, "subjects"} & estimate.allowed_for.keys() else otherwise


def _remedy(accepts: Accepts, sentence: str, **options: str) -> str:
    """The sentence with the option in it, if the fit would take that."""
    (name, value), *_ = options.items()
    return sentence.format(f"{name}: {value}") if accepts(options) else ""


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _along(estimate: Estimate, otherwise: str) -> str:
    return otherwise if (axis := axis_of(estimate.data)) is None else estimate.data.names[axis]


def _pattern(
    estimate: Estimate, noise: ShownNoise | None, excess: Dispersion | None, accepts: Accepts
) -> Finding:
    size = f" (chi-square is {excess.ratio:.3g} for each degree of freedom)" if excess else ""
    may_drift = noise is not None and noise.serial.links_points
    return Finding(
        "pattern",
        f"The residuals follow a pattern along {_along(estimate, 'the fitted values')}, "
        f"so the curve misses part of the data's shape{size}.",
        _joined(
            "Plot the residuals, and try another model or one with more terms.",
            _remedy(accepts, "If they are a series whose noise drifts, set {}.", noise="ar1") * may_drift,
        ),
    )


def _correlation(estimate: Estimate, noise: ShownNoise, accepts: Accepts) -> Finding:
    return Finding(
        "correlation",
        f"Neighbouring residuals are alike along {_along(estimate, 'each series')} "
        f"(lag-1 correlation {noise.serial.typical_correlation:.2f}). "
        + _consequence(estimate, "correlation", "So the errors and intervals are too small."),
        _joined(
            "Check that the model follows the data's shape.",
            _remedy(accepts, "If they are a series whose noise drifts, set {}.", noise="ar1"),
        ),
    )


def _uneven_scatter(estimate: Estimate, noise: ShownNoise, accepts: Accepts) -> Finding:
    assert noise.uneven is not None and estimate.analysis is not None
    sample = estimate.analysis.residuals
    grows = noise.uneven.grows(Covariates.of(sample.data, sample.fitted))
    data, row = estimate.data, noise.uneven.predictor
    is_whole_numbers = bool((data.y == np.rint(data.y)).all())
    if data.root_weights is not None:
        advice = "Check the given sigma or weights."
    elif not estimate.objective.noise.is_additive:
        advice = "Plot the residuals, and check that this noise model suits them."
    else:
        advice = _joined(
            _remedy(accepts, "If it is in proportion, set {}.", noise="proportional") * grows,
            _remedy(accepts, "For counts, set {}.", noise="poisson") * (grows and is_whole_numbers),
            "If you know each point's error, give it as sigma.",
        )
    change = "grows" if grows else "changes"
    return Finding(
        "uneven_scatter",
        f"The scatter {change} with {data.y_name if row is None or grows else data.names[row]}. "
        + _consequence(estimate, "uneven_scatter", "So the intervals are unreliable."),
        advice,
    )


def _dispersion(estimate: Estimate, dispersion: Dispersion, accepts: Accepts, takes_weights: bool) -> Finding:
    noise, ratio = estimate.objective.noise, dispersion.ratio
    message = (
        f"Chi-square is {ratio:.3g} for each degree of freedom: the points scatter {sqrt(ratio):.3g} times "
        f"as much as {'counting noise' if noise.is_discrete else 'the given sigma'} says. "
        + _consequence(
            estimate, "overdispersion", f"So the errors are too {'small' if ratio > 1 else 'large'}."
        )
    )
    if noise.is_discrete:
        remedy = _remedy(accepts, "For counts that cluster, set {}.", noise="negative_binomial")
        advice = _joined("Check the model, and that y holds raw counts.", remedy * (ratio > 1))
    else:
        advice = f"Check {'the model and sigma' if ratio > 1 else 'sigma'}."
        if takes_weights:
            advice += " If sigma is only relative, give weights of 1/sigma^2 instead."
    return Finding("chi_square", message, advice)


def _outliers_of(estimate: Estimate, level: float) -> Outliers | None:
    data, objective = estimate.data, estimate.objective
    if objective.loss.is_robust or estimate.analysis is None or estimate.own_dof < 3:
        return None
    sample = estimate.analysis.residuals
    if objective.links_points or objective.keeps_linear:
        residuals = estimate.standardized
    else:  # the deviance's residuals are nearer to normal than Pearson's
        residuals = Objective(noise=objective.noise).residuals(data, estimate.fitted)[0]
    basis = sample.basis if sample.data is data else np.zeros((0, data.n))
    if len(basis):  # a minimum on a kink leaves a little that the linearised curve could still take up
        residuals = residuals - (basis @ residuals) @ basis
    return outliers_in(residuals, basis, estimate.own_dof, float(estimate.scale_is_known), level)


def _outliers(estimate: Estimate, found: Outliers, accepts: Accepts) -> Finding:
    rows, is_many = np.sort(estimate.data.row_numbers[found.points]).tolist(), len(found.points) > 1
    how_far = f" ({'up to ' * is_many}{found.furthest:,.1f} standard deviations)" * (found.furthest < 1e6)
    subject = f"Data rows {listing(rows)} lie" if is_many else f"Data row {rows[0]} lies"
    advice = "Check the values" + _remedy(accepts, ", or fit with {}", loss="huber")
    return Finding("outliers", f"{subject} far from the curve{how_far}.", f"{advice}.")
