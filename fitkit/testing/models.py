"""The checks of a model as a whole. Those of its curve's calculus are in curves.py."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitkit.engine import Unsuitable, fit_data, from_saved, resolve_model, to_saved
from fitkit.engine.function_model import FunctionModel
from fitkit.engine.resolving import ModelLike
from fitkit.errors import listing
from fitkit.testing import curves
from fitkit.testing.checks import (
    Check,
    NotApplicable,
    Outcome,
    agree,
    columns_of,
    require,
    require_all,
    require_converged,
    require_repeatable,
    untouched,
)
from fitkit.testing.specimens import Specimen


def model_checks(model: ModelLike, **example: Any) -> list[Check]:
    """The checks for a model, given as to `fitkit.fit` or as a class.

    `example` adds to the class's own: the model's options, `x`, and `truth` (a value for each parameter).
    """
    specimen = Specimen(model, example)
    return [Check(check.__name__, partial(check, specimen)) for check in _CHECKS]


def check_model(model: ModelLike, **example: Any) -> list[Outcome]:
    """Run `model_checks`, and raise an AssertionError that names each failure."""
    __tracebackhide__ = True
    return require_all(model_checks(model, **example))


def recovers_known_parameters(specimen: Specimen) -> None:
    curve, values, data = specimen.truth
    exact = fit_data(specimen.model(), data)
    truth = dict(zip(curve.names, curve.report(values)[0]))
    lost = [name for name, unknown in zip(exact.params, exact.estimate.undetermined) if unknown]
    require(
        not lost, f"Even exact data do not determine {listing(lost)}. Is a parameter redundant or unused?"
    )
    # The curves are compared, since swapped terms or signs may give the same one.
    require(
        agree(exact.estimate.fitted, data.y, 1e-6),
        f"From exact data made with {_shown(truth)}, {exact.solver} found {_shown(exact.params)}.",
    )
    require_converged(fit_data(specimen.model(), specimen.noisy), "its own curve with noise")


def _shown(parameters: Any) -> str:
    return listing([f"{name}={value:.6g}" for name, value in parameters.items()]) or "another curve"


def is_deterministic(specimen: Specimen) -> None:
    reused = specimen.model()
    other = specimen.noisy.take(np.arange(specimen.noisy.n * 3 // 4))
    fit_data(reused, other.with_y(other.y * 1.1))
    require_repeatable(
        lambda model=model: fit_data(model, specimen.noisy)
        for model in (specimen.model(), specimen.model(), reused)
    )


def leaves_inputs_alone(specimen: Specimen) -> None:
    curve, values, _ = specimen.truth
    data = specimen.noisy
    data.root_weights = np.linspace(1, 2, data.n)
    calls: dict[str, Callable[[], object]] = {
        "curve": lambda: specimen.model().curves(data),
        "start": lambda: curve.start(data),
        "predict": lambda: curve.predict(data.x, values),
        "jacobian": lambda: curve.jacobian(data.x, values, np.arange(len(values))),
        "report": lambda: curve.report(values),
        "A fit": lambda: fit_data(specimen.model(), data).to_dict(),
    }
    for name, call in calls.items():
        with untouched(columns_of(data) | {"values": values}, name):
            call()


def reads_only_what_it_declares(specimen: Specimen) -> None:
    model, data = specimen.model(), specimen.noisy
    if model.depends_on_data and model.depends_on_y:
        raise NotApplicable("it may depend on all of the data")
    other = data.with_y(data.y[::-1] * 3 + 1)
    if not model.depends_on_data:
        other = replace(other, x=data.x * 0.7 + 0.3 * data.x.max(axis=1)[:, None]).take(np.arange(1, data.n))
    flag = "depends_on_y" if model.depends_on_data else "depends_on_data"
    message = f"{flag} is False, but the curve changes with the data."
    own, borrowed = model.curves(data), specimen.model().curves(other)
    require([curve.names for curve in own] == [curve.names for curve in borrowed], message)
    truth = specimen.truth
    for one, another in zip(own, borrowed):
        if one.names == truth.curve.names:
            same = np.array_equal(one.predict(data.x, truth.values), another.predict(data.x, truth.values))
            require(same and one.bounds == another.bounds, message)


def honours_weights(specimen: Specimen) -> None:
    data = specimen.noisy
    data.root_weights = np.ones(data.n)
    expected = fit_data(specimen.model(), data).estimate.fitted
    data.root_weights = np.full(data.n, 1e3)
    scaled = fit_data(specimen.model(), data).estimate.fitted
    require(agree(scaled, expected, 1e-4), "Relative weights that are all scaled alike changed the fit.")
    spoiled, before = data.n // 2, data.y.copy()
    data.root_weights[spoiled] = 1e-3
    expected = fit_data(specimen.model(), data).estimate.fitted
    data.y[spoiled] += 0.5 * np.ptp(before)
    found = fit_data(specimen.model(), data).estimate.fitted
    require(agree(found, expected, 1e-4), "A point of next to no weight moved the fit.")


def honours_fixed_and_bounded_parameters(specimen: Specimen) -> None:
    free = fit_data(specimen.model(), specimen.noisy)
    names = [name for name in free.params if name not in free.fixed and free.stderr[name] > 0]
    if not names:
        raise NotApplicable("it has no free parameters")
    for name in dict.fromkeys([names[0], names[-1]]):
        value = free.params[name] + 2 * free.stderr[name]
        for limit in ("fixed", "min"):
            params = {**free.model.options.params, name: {limit: value}}
            try:
                fit = fit_data(specimen.model(params=params), specimen.noisy)
            except Unsuitable:
                continue
            gap = (fit.params.get(name, np.nan) - value) / free.stderr[name]
            kept = abs(gap) < 1e-6 or (limit == "min" and gap > 0)
            require(kept, f"With {limit}: {value:g}, {name} came out as {fit.params.get(name)}.")


def saves_and_restores(specimen: Specimen) -> None:
    data = specimen.noisy
    fit = fit_data(specimen.model(), data)
    try:
        json.dumps(fit.estimate.curve.save(), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise AssertionError(f"save must return plain JSON: {error}.") from None
    saved = json.loads(json.dumps(to_saved(fit), allow_nan=False))
    source = fit.model.function if isinstance(fit.model, FunctionModel) else type(fit.model)
    loaded = from_saved(saved, data, source).estimate
    require(agree(loaded.fitted, fit.estimate.fitted, 1e-12), "A loaded fit predicts other values.")


def describes_itself(specimen: Specimen) -> None:
    model = specimen.model()
    require(type(model).__doc__, "The class needs a docstring: it is the help text.")
    fit = fit_data(model, specimen.noisy)
    curve = fit.estimate.curve
    require(isinstance(fit.equation, str) and fit.equation, "equation must return some text.")
    require(all(isinstance(warning, str) for warning in fit.warnings), "warnings must be strings.")
    require(len(set(curve.names)) == len(curve.names), "Two parameters have the same name.")
    used = [*curve.bounds, *(name for formula in curve.derived.values() for name in formula.names)]
    unknown = [name for name in used if name not in curve.names]
    unknown += [name for name in curve.landmarks if name not in (*curve.names, *curve.derived)]
    require(not unknown, f"bounds, derived or landmarks name {listing(unknown)}, which it does not have.")
    json.dumps(fit.to_dict(), allow_nan=False)
    for options in model.guesses(fit.estimate.data):
        resolve_model(type(model), options)


_CHECKS = (
    recovers_known_parameters,
    curves.predicts_point_by_point,
    curves.jacobian_is_right,
    curves.is_linear_where_it_says,
    curves.report_is_consistent,
    is_deterministic,
    leaves_inputs_alone,
    reads_only_what_it_declares,
    honours_weights,
    honours_fixed_and_bounded_parameters,
    saves_and_restores,
    describes_itself,
)
