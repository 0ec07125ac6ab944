"""A further predictor is a run's constant only where its values were measured side by side."""

import numpy as np
import pandas as pd
import pytest

import fitkit

T = np.arange(60.0)
HEATED = {"name": "ode", "equations": {"A": "Q - k*A"}, "initial": {"A": 0}}
ORDERS = {
    "as given": lambda t: np.arange(len(t)),
    "by time": np.argsort,
    "shuffled": lambda t: np.random.default_rng(0).permutation(len(t)),
}


def heated(t, power):
    return power / 0.1 * -np.expm1(-0.1 * t)


def fitted(model, columns, order="as given"):
    table = pd.DataFrame(columns).iloc[ORDERS[order](columns["t"])]
    return fitkit.fit(model, table, heated(table["t"], table["Q"].astype(float)).to_numpy())


def test_the_heater_is_refused(shared_data):
    table = pd.read_csv(shared_data("field") / "heater.csv")
    model = {"name": "ode", "equations": {"T": "(Ta - T + K*Q)/tau"}, "initial": {"T": "T0"}}
    with pytest.raises(fitkit.FitError, match=r"values of Q follow each other in time.*separate_runs"):
        fitkit.fit(model, table[["time", "Q"]], table["T"])


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("t", "power"),
    [
        (T, 1.0 * (T > 20)),
        (T, T // 10 % 2),
        (T, np.sqrt(T)),
        (np.repeat(T, 2), np.repeat(T // 10, 2)),
        (np.r_[0:21, 20:41, 40:60], np.repeat([0, 5, 0], [21, 21, 20])),
    ],
    ids=["step", "square wave", "ramp", "replicates", "a time twice at each switch"],
)
def test_an_input_is_refused(t, power, order):
    with pytest.raises(fitkit.FitError, match="Q follow each other"):
        fitted(HEATED, {"t": t, "Q": power}, order)


def test_a_log_of_a_fast_input_is_refused():
    with pytest.raises(fitkit.FitError, match="Q follow each other"):
        fitted(HEATED, {"t": T, "Q": np.random.default_rng(0).integers(0, 2, 60)})


def test_an_input_within_each_of_several_runs_is_refused():
    columns = {"t": np.tile(T, 2), "Q": np.r_[T > 20, T > 30] * 1.0, "start": np.repeat([0, 5], 60)}
    with pytest.raises(fitkit.FitError, match="Q follow each other"):
        fitted(HEATED | {"initial": {"A": "start"}}, columns)


def test_phases_of_one_run_are_no_groups():
    with pytest.raises(fitkit.FitError, match="Q follow each other"):
        fitted(HEATED | {"equations": {"A": "gain[Q] - k*A"}}, {"t": T, "Q": T // 20})


@pytest.mark.parametrize(
    ("first", "second", "orders"),
    [
        (T, T, ORDERS),
        (T[:5], 10 * T[:5], ORDERS),
        (T, T + 0.5, ["as given", "shuffled"]),
        (T[1:] / 6, T[1:] * 2 + 0.1, ["as given", "shuffled"]),
    ],
    ids=["the same times", "a common start", "staggered", "dense and sparse"],
)
def test_runs_side_by_side_are_fitted(first, second, orders):
    columns = {"t": np.r_[first, second], "Q": np.repeat([1.0, 3.0], [len(first), len(second)])}
    for order in orders:
        assert fitted(HEATED, columns, order).params["k"] == pytest.approx(0.1, rel=1e-5)


def test_the_option_says_that_they_are_runs():
    fit = fitted(HEATED | {"separate_runs": True}, {"t": T, "Q": 1 + T // 20})
    assert fit.params["k"] == pytest.approx(0.1, rel=1e-5)


def test_a_column_that_is_only_observed_may_change():
    model = HEATED | {"equations": {"A": "1 - k*A"}, "observe": {"signal": "Q*A"}}
    assert fitted(model, {"t": T, "Q": 1 + T // 20}).params["k"] == pytest.approx(0.1, rel=1e-5)


def test_the_option_t0_is_no_parameter():
    with pytest.raises(fitkit.FitError, match="t0 is an option"):
        fitkit.fit("ode", [1, 2, 3, 4], [4, 3, 2, 1], equations={"A": "-k*(t - t0)"}, initial={"A": 4}, t0=1)
