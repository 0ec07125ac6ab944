"""The checks of a model. Its curve's derivatives are held against nothing but its own `predict`."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from fitkit.arrays import EPSILON, Array
from fitkit.engine import Unsuitable, fit_data, from_saved, resolve_model, to_saved
from fitkit.engine.function_model import FunctionModel
from fitkit.engine.resolving import ModelLike
from fitkit.errors import listing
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


def predicts_point_by_point(specimen: Specimen) -> None:
    """Plots, bands and cross-validation ask for other points than were fitted, in any order."""
    curve, values, data = specimen.truth
    require(np.shape(data.y) == (data.x.shape[1],), "predict must return one number for each point.")
    ascending = np.argsort(data.x[0])
    for points in (ascending[::-1], ascending[data.n // 2 :], ascending[[-2]], ascending[[3, 1, 3]]):
        found = curve.predict(data.take(points).x, values.copy())
        require(
            np.shape(found) == points.shape
            and np.abs(found - data.y[points]).max() <= 1e-7 * np.abs(data.y).max(),
            "The curve at a point depends on which other points are asked for, or on their order.",
        )


def jacobian_is_right(specimen: Specimen) -> None:
    curve, truth, data = specimen.truth
    every = np.arange(len(truth))
    if not len(truth) or curve.jacobian(data.x.copy(), truth.copy(), every) is None:
        raise NotApplicable("it has no jacobian")
    # Off the truth, where a factor may happen to be 0 or 1, or a kink to lie on a point.
    for values in (_nudged(truth, 0.01), _nudged(truth, -0.03)):
        slopes = np.array(curve.jacobian(data.x.copy(), values.copy(), every))
        shape = (len(values), data.n)
        require(
            slopes.shape == shape, f"jacobian must have a row for each value: {shape}, not {slopes.shape}."
        )
        for index, name in enumerate(curve.names):
            error = _slope_error(lambda at: curve.predict(data.x.copy(), at), values, index, slopes[index])
            require(
                error < 1e-4, f"The derivative by {name} differs from differences of predict by {error:.2%}."
            )
        for wanted in (every[-1:], every[::2]):
            some = np.array(curve.jacobian(data.x.copy(), values.copy(), wanted))
            require(agree(some, slopes[wanted], 1e-7), "jacobian must give just the rows in `wanted`.")


def _nudged(values: Array, share: float) -> Array:
    return values * (1 + share * np.linspace(0.5, 1, len(values)))


def _slope_error(function: Callable[[Array], Array], values: Array, index: int, claimed: Array) -> float:
    """The least relative disagreement with central differences, over steps of many sizes."""
    least = np.inf
    has_changed = False
    for share in 10.0 ** np.arange(-9, 1, 1.5):
        for size in {abs(float(values[index])) or 1.0, 1.0}:
            up, down = values.copy(), values.copy()
            up[index] += share * size
            down[index] -= share * size
            slope = (function(up) - function(down)) / (up[index] - down[index])
            # A step too small to change anything would agree with a derivative that is wrongly 0.
            if np.isfinite(slope).all() and slope.any():
                has_changed = True
                least = min(least, np.abs(slope - claimed).max() / np.abs(slope).max())
        if least < 1e-6:
            break
    return float(least) if has_changed or claimed.any() else 0.0


def is_linear_where_it_says(specimen: Specimen) -> None:
    curve, values, data = specimen.truth
    every = tuple(range(len(values)))
    singles = [index for index in every if curve.linear_in(np.array([index]))]
    groups = [*combinations(singles, 1), *combinations(singles[:8], 2), tuple(singles), every]
    claimed = [
        np.array(group) for group in dict.fromkeys(groups) if group and curve.linear_in(np.array(group))
    ]
    if not claimed:
        raise NotApplicable("it is linear in no parameter")
    for group in claimed:
        names = listing([curve.names[index] for index in group])
        slopes = curve.jacobian(data.x.copy(), values.copy(), group)
        require(slopes is not None, f"It says that it is linear in {names}, and so needs a jacobian.")
        step = np.zeros(len(values))
        step[group] = (np.abs(values[group]) + 0.1) * np.linspace(0.3, 0.6, len(group))
        low, high = (curve.predict(data.x.copy(), values + sign * step) for sign in (-1, 1))
        bend, size = np.abs(low + high - 2 * data.y).max(), np.abs([low, high]).max()
        require(bend <= 1e6 * EPSILON * size, f"It says that it is linear in {names}, but it is not.")


def report_is_consistent(specimen: Specimen) -> None:
    curve, truth, _ = specimen.truth
    values = _nudged(truth, 0.01)
    parameters, slopes = curve.report(values.copy())
    if (
        slopes is None
        and np.array_equal(parameters, values)
        and np.array_equal(curve.values_for(values), values)
    ):
        raise NotApplicable("its values are its parameters")
    require(agree(curve.values_for(parameters), values, 1e-7), "values_for does not undo report.")
    slopes = np.eye(len(values)) if slopes is None else slopes
    for index, name in enumerate(curve.names):
        error = _slope_error(lambda at: curve.report(at)[0], values, index, slopes[:, index])
        require(
            error < 1e-4,
            f"report's derivatives by the value for {name} are wrong, and so the errors will be.",
        )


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
    predicts_point_by_point,
    jacobian_is_right,
    is_linear_where_it_says,
    report_is_consistent,
    is_deterministic,
    leaves_inputs_alone,
    reads_only_what_it_declares,
    honours_weights,
    honours_fixed_and_bounded_parameters,
    saves_and_restores,
    describes_itself,
)
