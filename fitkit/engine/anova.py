"""Type II tests of the terms of a linear model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache
from math import nan
from typing import Any

from fitkit.core.model import Model
from fitkit.core.parameter_options import Parameter
from fitkit.core.terms import ModelTerm
from fitkit.engine.comparison import Comparison, compare
from fitkit.engine.fitted import Fit
from fitkit.engine.fitting import fit_data
from fitkit.errors import FitError, listing
from fitkit.inference.separation import SeparatedEstimate
from fitkit.lazy import plain
from fitkit.subjects.effects import parameters_of

_NO_TEST = Comparison(nan, 0.0, nan, nan)
_MOST_FITS_KEPT = 16
"""Terms of the same order share their fuller fit. To keep all the fits would cost a copy of the data each."""


class Anova(Mapping[str, Comparison]):
    """The test of each term, by name. It prints as a table."""

    def __init__(self, tests: Mapping[str, Comparison], reasons: Mapping[str, str]) -> None:
        self._tests = tests
        self.reasons = reasons
        """For each term whose p value is NaN, why it has no test."""

    def __getitem__(self, term: str) -> Comparison:
        return self._tests[term]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tests)

    def __len__(self) -> int:
        return len(self._tests)

    def to_dict(self) -> dict[str, Any]:
        """For each term, the fields of its `Comparison` and any `reason`, in strict JSON's types."""
        return {term: plain(asdict(test)) | {"reason": self.reasons.get(term)} for term, test in self.items()}

    def __repr__(self) -> str:
        from fitkit.report.anova_table import anova_parts
        from fitkit.report.as_text import as_text

        return as_text(anova_parts(self.to_dict()))

    def _repr_html_(self) -> str:
        from fitkit.report.anova_table import anova_parts
        from fitkit.report.as_html import as_fragment

        return as_fragment(anova_parts(self.to_dict()))


def anova(fit: Fit) -> Anova:
    """Each term is added to all those that do not contain it."""
    terms = _terms_of(fit)
    params = fit.model.options.params_for(list(fit.params))
    _require_likelihood(fit, params)
    # A term whose coefficient is fixed is an offset, which every model keeps.
    tested = [term for term in terms if not set(term.parameters) <= set(fit.fixed)]
    if not tested:
        raise FitError("There is no term to test, as all have fixed coefficients.")

    @lru_cache(_MOST_FITS_KEPT)
    def without(names: frozenset[str]) -> Fit:
        if not names:
            return fit
        return fit_data(_reduced(fit, terms, names, params), fit._data, seed=fit.seed)

    tests, reasons, factors = {}, {}, {term.name: term.factors for term in tested}
    for name, _, parameters in tested:
        own = factors[name]
        higher = frozenset(other for other, theirs in factors.items() if own and own < theirs)
        try:
            if barred := [one for one in parameters if one in params and _excludes_zero(params[one])]:
                raise FitError(f"`params` does not let {listing(barred)} be 0.")
            simpler, fuller = without(higher | {name}), without(higher)
            if simpler.estimate.parameter_count >= fuller.estimate.parameter_count:
                raise FitError("The other terms already span it.")
            tests[name] = compare(simpler, fuller, within=fit)
        except FitError as error:
            tests[name], reasons[name] = _NO_TEST, str(error)
    if len(reasons) == len(tests):
        raise FitError(f"There is no test of {listing(list(reasons))}. {reasons[tested[0].name]}")
    return Anova(tests, reasons)


def _terms_of(fit: Fit) -> Sequence[ModelTerm]:
    estimate = fit.estimate
    if not (terms := fit.model.testable_terms(estimate.data)):
        raise FitError(
            "This model has no terms to test. Write the model as `linear` with `terms`, "
            "or compare two fits with fitkit.compare."
        )
    if not estimate.stands_alone:
        raise FitError(
            "This curve shares parameters with others, so its terms cannot be tested alone. "
            "Fit all the rows as one linear model, with the curves as a category."
        )
    if fit.status != "converged" and not isinstance(estimate, SeparatedEstimate):
        raise FitError(f"The terms cannot be tested, as the fit has no minimum: {fit.reason}")
    return terms


def _require_likelihood(fit: Fit, params: Mapping[str, Parameter]) -> None:
    if (loss := fit.estimate.objective.loss).is_robust:
        raise FitError(f"loss: {loss.name} has no likelihood, so terms cannot be tested. Use the p values.")
    for name, known in params.items():
        if known.prior or known.equals:
            raise FitError(
                f"Terms cannot be tested, as {name} has a {'prior' if known.prior else 'tie'}. "
                "Use the parameters' intervals."
            )


def _excludes_zero(known: Parameter) -> bool:
    return bool(known.fixed) or (known.min or 0) > 0 or (known.max or 0) < 0


def _reduced(
    fit: Fit, terms: Sequence[ModelTerm], dropped: frozenset[str], params: Mapping[str, Parameter]
) -> Model:
    """The same options, less whatever speaks of the dropped terms.

    The random effects stay. So a term that has one is not dropped, but its mean is held at 0.
    """
    model, effects, names = fit.model, getattr(fit.estimate, "effects", None), list(fit.params)
    varying = {
        names[at] for effect in (effects.names if effects else ()) for at in parameters_of(effect, names)
    }
    held = [term for term in terms if term.name in dropped and varying.intersection(term.parameters)]
    gone = dropped.union(*(term.parameters for term in terms if term.name in dropped))
    changes = dict(
        model.options_for_terms([term.name for term in terms if term.name not in dropped or term in held])
    )
    kept: dict[str, Any] = {name: known for name, known in params.items() if name not in gone}
    kept |= {name: {"fixed": 0.0} for term in held for name in term.parameters}
    changes |= {"params": kept | changes.get("params", {}), "derived": {}}
    return model.with_options(changes | (effects.options() if effects else {}))
