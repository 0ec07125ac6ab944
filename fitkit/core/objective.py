"""What is minimised. Every noise model and loss is a change of the residuals whose squares are summed.

So a least-squares solver honours them without knowing them. Each change is written once, as a formula,
which NumPy evaluates for any curve and the compiled kernel evaluates as part of a formula's program.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import EPSILON, Array
from fitkit.core.covariance import AR1, INDEPENDENT, Covariance
from fitkit.core.link import IDENTITY, LINKS, LOGIT, Link
from fitkit.core.loss import LOSSES, SQUARED, Loss, robust_scale
from fitkit.core.noise import NORMAL, Noise, parsed
from fitkit.data.columns import Data
from fitkit.errors import FitError
from fitkit.formula import (
    RESPONSE,
    ROOT_WEIGHT,
    Node,
    Op,
    apply,
    constant,
    evaluate,
    gradient,
    substitute,
    variable,
)
from fitkit.registry import registry

_QUICK_ABOVE = 1e-3
"""A deviance below this share of the counts would lose its last digits in the quick form, which cancels."""
_ROUNDING = 64 * EPSILON
_THRESHOLD = "`c"  # no formula can spell a backtick inside a name


class Objective(NamedTuple):
    """The link, the noise, the covariance, then the loss; each holds the nuisance values that were estimated.

    `predicted` is the linear predictor, which a curve's `predict` gives. `fitted` are the means of y.
    """

    loss: Loss = SQUARED
    noise: Noise = NORMAL
    covariance: Covariance = INDEPENDENT
    is_auto: bool = False
    """Whether the user left the noise open, so that intervals and choices may go by the residuals."""
    link: Link = IDENTITY

    @classmethod
    def named(
        cls,
        loss: str,
        noise: str,
        scale: float = 1.0,
        correlation: float = 0.0,
        nuisance: Mapping[str, float] | None = None,
        is_auto: bool = False,
        link: str = "identity",
        series: Mapping[str, Any] | None = None,
    ) -> "Objective":
        """From a model's options, or from what `saved` gave. `series` has further fields of `AR1`."""
        made: Noise = NORMAL if noise == "auto" else registry().find("noise", noise)()
        covariance = made.covariance
        if isinstance(covariance, AR1):
            covariance = replace(covariance, correlation=correlation, **(series or {}))
        return cls(
            LOSSES[loss](scale),
            made.with_nuisance(nuisance) if nuisance else made,
            covariance,
            is_auto or noise == "auto",
            LINKS[link],
        )

    def counting(self, role: str) -> "Objective":
        """With the noise that `trials` or `exposure` imply, unless one was named."""
        if not role or self.noise.counted_by == role:
            return self
        able = {name: cls for name, cls in registry().built_in["noise"].items() if cls.counted_by == role}
        if not self.is_auto:
            raise FitError(
                f"noise: {self.noise.name} takes no `{role}`. Leave it out, or use {' or '.join(able)}."
            )
        return self._replace(noise=next(iter(able.values()))())

    def saved(self) -> dict[str, Any]:
        names = {"loss": self.loss.name, "noise": registry().name_of("noise", type(self.noise))}
        values = {"scale": self.loss.scale, **self.covariance.saved(), "is_auto": self.is_auto}
        names |= {} if self.link.is_identity else {"link": self.link.name}
        return names | values | ({"nuisance": dict(self.noise.nuisance)} if self.noise.nuisance else {})

    @property
    def is_plain(self) -> bool:
        """Whether the cost is the weighted sum of squares."""
        return self.keeps_linear and type(self.covariance) is Covariance

    @property
    def is_open(self) -> bool:
        """Whether a choice may allow for other noise. To name counts is not to rule that out."""
        return (self.is_auto or self.noise.is_discrete) and not self.covariance.parameter_count

    @property
    def keeps_linear(self) -> bool:
        """Whether a linear curve has linear residuals."""
        return self.noise.is_additive and self.link.is_identity and not self.loss.is_robust

    @property
    def is_generalised(self) -> bool:
        """Whether a linear curve makes a generalised linear model, with a link other than the identity."""
        if self.link.is_identity or self.loss.is_robust or type(self.covariance) is not Covariance:
            return False
        return self.noise.is_exponential_family and self.link.limits[1] <= self.noise.limits[1]

    @property
    def goes_by_log_odds(self) -> bool:
        """Whether the likelihood is worked out on the logit's scale, where its tails keep their digits."""
        return self.link.needs_log_odds and self.noise.canonical_link is LOGIT

    @property
    def keeps_sign(self) -> bool:
        """Whether the curve must have the sign of the data."""
        return self.noise.keeps_sign and self.link.is_identity

    @property
    def links_points(self) -> bool:
        return self.covariance.links_points

    @property
    def has_nuisance(self) -> bool:
        """Whether values must be estimated, and then held, before the cost is defined."""
        return bool(self.loss.has_scale or self.covariance.parameter_count or self.noise.nuisance)

    @property
    def squared(self) -> "Objective":
        """The same without a robust loss."""
        return self._replace(loss=SQUARED)

    @property
    def independent(self) -> "Objective":
        """The same without correlation."""
        return self._replace(covariance=INDEPENDENT)

    def with_noise_estimated(self, data: Data, predicted: Array) -> "Objective":
        """With the noise's own nuisance values, such as a dispersion, that suit a curve."""
        if not self.noise.nuisance:
            return self
        return self._replace(
            noise=self.noise.with_nuisance(self.noise.estimate(data, self.link.mean(predicted)))
        )

    def with_scale_estimated(self, data: Data, residuals: Array, parameters: float) -> "Objective":
        """With the robust scale of the residuals of a curve of so many parameters."""
        if not self.loss.has_scale:
            return self
        # Where most points lie exactly on the curve the scale tends to 0, which no loss can divide by.
        scale, least = robust_scale(residuals, parameters), 1e-9 * float(np.abs(residuals).sum()) / data.n
        sizes = np.abs(Objective().weigh(data, data.y)) if self.noise.is_additive else np.ones(1)
        if scale <= max(least, _ROUNDING * sizes.max()):
            scale = max(scale, max(least, _ROUNDING * float(np.median(sizes))) or 1.0)
        return self._replace(loss=replace(self.loss, scale=scale))

    def scale_is_known(self, data: Data) -> bool:
        return data.has_sigma or self.noise.scale_is_known

    def residual_node(self, curve: Node, weighted: bool) -> Node:
        """The residual as a formula, with `constants` left open. It is not whitened."""
        return _loss_node(self.loss.residual, _noise_node(self.noise.residual, self.link, curve, weighted))

    def standardised_node(self, curve: Node, weighted: bool) -> Node:
        """The cost's slope by the mean at a point, in units of the noise: Pearson's residual, for counts.

        Its mean is 0 under any noise, as that of the residual whose square is the deviance is not.
        """
        residual = self._replace(link=IDENTITY).residual_node(variable("`f"), weighted)
        return _standardised_node(residual, self.noise.variance, self.link, curve, weighted)

    def standardised(self, data: Data, predicted: Array) -> Array:
        """The same as numbers. The residuals serve where the noise is additive, or links the points."""
        if self.noise.is_additive or self.links_points:
            return self.residuals(data, predicted)[0]
        fitted = self.link.mean(predicted)
        residuals, derivatives = self._replace(link=IDENTITY).residuals(data, fitted, np.ones(data.n))
        assert derivatives is not None
        with np.errstate(all="ignore"):
            return np.where(
                residuals == 0, 0.0, residuals * derivatives / self.root_information(data, fitted)
            )

    @property
    def constants(self) -> dict[str, float]:
        """The nuisance values that `residual_node` uses."""
        found = {f"`{name}`": value for name, value in self.noise.nuisance.items()}
        return found | {_THRESHOLD: self.loss.threshold} if self.loss.has_scale else found

    def residuals(
        self, data: Data, predicted: Array, jacobian: Array | None = None
    ) -> tuple[Array, Array | None]:
        """The residuals (curve minus data) and, given the curve's Jacobian, theirs."""
        with np.errstate(all="ignore"):
            if self.noise.is_additive and self.link.is_identity:
                residuals = self.weigh(data, predicted - data.y)
                jacobian = None if jacobian is None else self.weigh(data, jacobian)
            else:
                nodes = _noise_transform(self.noise.residual, self.link, data.root_weights is not None)
                known = {"f": predicted, RESPONSE: data.y, ROOT_WEIGHT: data.root_weights, **self.constants}
                residuals, jacobian = _transform(nodes, known, jacobian)
                residuals = self.covariance.whiten(data, residuals)
                jacobian = None if jacobian is None else self.covariance.whiten(data, jacobian)
            if not self.loss.is_robust:
                return residuals, jacobian
            if self.loss.is_worst_case:
                counts = np.arange(len(residuals)) == np.abs(residuals).argmax()
                residuals, jacobian = (
                    np.where(counts, residuals, 0.0),
                    None if jacobian is None else jacobian * counts,
                )
            known = {"r": residuals, _THRESHOLD: self.loss.threshold}
            return _transform(_loss_transform(self.loss.residual), known, jacobian)

    def cost(self, data: Data, predicted: Array) -> float:
        """The sum of the squared residuals; infinite where they are undefined."""
        if self.goes_by_log_odds:
            with np.errstate(all="ignore"):
                return self._replace(link=LOGIT).cost(data, self.link.log_odds(predicted)[0])
        if self.link is self.noise.canonical_link and self.is_generalised:
            weights = np.ones(data.n) if data.root_weights is None else data.root_weights**2
            with np.errstate(all="ignore"):
                total = float(self.noise.canonical_deviances(data.y, predicted) @ weights)
            if _QUICK_ABOVE * (data.y @ weights + data.n) < total < np.inf:
                return total
        return sum_of_squares(self.residuals(data, predicted)[0])

    def scores(self, data: Data, predicted: Array, newton: bool = False) -> tuple[Array, Array]:
        """Half the cost's derivative by the predictor, and Fisher's weights. The loss is left out.

        With `newton`, probit and cloglog give the cost's own curvature. It is never negative, and Fisher's
        falls so far short of it at an outlier that scoring would crawl.
        """
        if self.goes_by_log_odds:
            log_odds, slopes = self.link.log_odds(predicted)
            scores, weights = self._replace(link=LOGIT).scores(data, log_odds)
            weights = weights * slopes**2
            if newton:
                weights = np.maximum(weights + scores * self.link.log_odds_bend(predicted, slopes), 0.0)
            return scores * slopes, weights
        fitted = self.link.mean(predicted)
        derivatives, errors = self.link.slope(predicted, fitted), fitted - data.y
        if not self.noise.is_exponential_family:
            errors = self.squared.standardised(data, predicted) / self.root_information(data, fitted)
        if self.link is not self.noise.canonical_link:
            weights = derivatives * self.root_information(data, fitted) ** 2
        elif data.root_weights is not None:
            weights = data.root_weights**2
        else:
            return errors, derivatives
        return errors * weights, derivatives * weights

    def as_squares(self, data: Data, predicted: Array) -> Data:
        """Data that lie on the curve, weighted so that least squares holds this objective's information."""
        if self.link is self.noise.canonical_link or self.goes_by_log_odds:
            return replace(data, y=predicted, root_weights=np.sqrt(self.scores(data, predicted)[1]))
        fitted = self.link.mean(predicted)
        root_weights = self.root_information(data, fitted) * self.link.slope(predicted, fitted)
        return replace(data, y=predicted, root_weights=root_weights)

    def short_of_limits(self, data: Data) -> Data:
        """Counts with half a count more of each outcome, spread over all points. They cannot be separated."""
        total = data.n if data.root_weights is None else float(data.root_weights @ data.root_weights)
        return data.with_y((data.y * total + 0.5) / (total + 1 / self.noise.limits[1]))

    def on_link_scale(self, data: Data) -> Data:
        """Data whose least-squares fit is a start. Each y is first moved off the limits of the link."""
        low, high = self.link.limits
        weights = np.ones(data.n) if data.root_weights is None else data.root_weights**2
        inside = np.minimum(np.maximum(data.y, low), high)
        level = float(inside @ weights / weights.sum())
        if not low < level < high:
            level = abs(level - min(0.5, 0.5 / weights.sum()))
        if self.noise.is_discrete:  # half a count more, at the overall rate
            means = (inside * weights + 0.5) / (weights + 0.5 / level)
        else:
            means = np.where((low < inside) & (inside < high), inside, 0.9 * inside + 0.1 * level)
        return self.as_squares(data, self.link.of(np.where(means < high, means, level)))

    def weigh(self, data: Data, rows: Array) -> Array:
        """Apply the weights along the last axis, then take out the correlation between points."""
        return self.covariance.whiten(data, rows if data.root_weights is None else rows * data.root_weights)

    def deviation(self, data: Data, fitted: Array) -> Array:
        """How the noise's standard deviation follows the curve, apart from the weights."""
        return self.noise.deviation(fitted, 1.0 if data.root_weights is None else data.root_weights**2)

    def root_information(self, data: Data, fitted: Array) -> Array:
        """The root weights under which least squares holds as much information as this noise."""
        with np.errstate(all="ignore"):
            return Objective().weigh(data, 1 / self.deviation(data, fitted))

    def size_of_y(self, data: Data) -> float:
        """The length of y in the units of the residuals, by which rounding error is judged."""
        scaled = data.y if self.noise.is_additive else data.y / self.deviation(data, data.y)
        scaled = scaled if data.root_weights is None else scaled * data.root_weights
        return sqrt(scaled @ scaled)


LEAST_SQUARES = Objective()


def sum_of_squares(residuals: Array) -> float:
    """Infinite where it is undefined."""
    with np.errstate(all="ignore"):
        total = float(residuals @ residuals)
    return total if total < np.inf else np.inf


def _loss_node(formula: str, residual: Node) -> Node:
    return substitute(parsed(formula).root, {"r": residual, "c": variable(_THRESHOLD)})


def _noise_node(formula: str, link: Link, curve: Node, weighted: bool) -> Node:
    root_weight = variable(ROOT_WEIGHT) if weighted else constant(1)
    meanings = {name: variable(f"`{name}`") for name in parsed(formula).names}
    mean, complement = (
        substitute(parsed(text).root, {"f": curve}) for text in (link.inverse, link.complement)
    )
    meanings |= {"f": mean, "q": complement, "y": variable(RESPONSE), "w": root_weight * root_weight}
    residual = substitute(parsed(formula).root, meanings)
    return residual * root_weight if weighted else residual


@lru_cache
def _standardised_node(residual: Node, variance: str, link: Link, curve: Node, weighted: bool) -> Node:
    deviation = _noise_node(f"sqrt({variance})/w", link, curve, weighted)
    mean = {"`f": substitute(parsed(link.inverse).root, {"f": curve})}
    slope = substitute(gradient(residual, ["`f"])[0], mean)
    return apply(Op.CHAIN, substitute(residual, mean), slope * deviation)


@lru_cache
def _noise_transform(formula: str, link: Link, weighted: bool) -> list[Node]:
    node = _noise_node(formula, link, variable("f"), weighted)
    return [node, *gradient(node, ["f"])]


@lru_cache
def _loss_transform(formula: str) -> list[Node]:
    node = _loss_node(formula, variable("r"))
    return [node, *gradient(node, ["r"])]


def _transform(
    nodes: list[Node], known: Mapping[str, Any], jacobian: Array | None
) -> tuple[Array, Array | None]:
    """`nodes` are a change of the residuals and its derivative."""
    if jacobian is None:
        return evaluate(nodes[:1], known)[0], None
    residuals, factor = evaluate(nodes, known)
    return residuals, jacobian * factor
