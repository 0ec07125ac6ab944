import numpy as np
import pytest
from scipy.integrate import solve_ivp

import fitkit
from fitkit.data.arrays import from_arrays
from fitkit.formula import parse
from tests.ode.systems import SYSTEMS


def solved(times, values, **options):
    """The one response and its Jacobian, at named values."""
    data = from_arrays(np.asarray(times, float), np.ones(len(times)))
    curve = fitkit.model("ode", **options).curve(data)
    ordered = np.array([values[name] for name in curve.names], float)
    slopes = curve.jacobian(data.x, ordered, np.arange(len(ordered)))
    return curve.predict(data.x, ordered), None if slopes is None else dict(zip(curve.names, slopes))


def by_scipy(system):
    """The states and their sensitivities, whose equations come from complex steps through the function."""
    values, count = np.array([*system.truth.values()], float), len(system.equations)
    steps = 1e-30j * np.diag(values)

    def rates(_, flat):
        states, *slopes = flat.reshape(-1, count)
        moved = [system.rates(*(states + 1e-30j * own), *(values + step)) for own, step in zip(slopes, steps)]
        return np.concatenate([np.real(moved[0]), *np.imag(moved) * 1e30])

    start = np.r_[system.start(values), *(np.imag(system.start(values + step)) * 1e30 for step in steps)]
    times = system.times
    found = solve_ivp(rates, (0, times[-1]), start, "LSODA", times, rtol=1e-11, atol=1e-14 * abs(start).max())
    return found.y.reshape(-1, count, len(times))


@pytest.mark.parametrize("name", SYSTEMS)
def test_solutions_and_sensitivities_agree_with_scipy(name):
    system = SYSTEMS[name]
    states, *slopes = by_scipy(system)
    for row, state in enumerate(system.equations):
        options = {"equations": system.equations, "initial": system.initial, "observe": state}
        heights, found = solved(system.times, system.truth, **options)
        assert heights == pytest.approx(states[row], rel=1e-6, abs=1e-7 * np.abs(states[row]).max())
        for (parameter, value), own in zip(system.truth.items(), slopes):
            size = np.abs(own[row]).max()
            assert found[parameter] * value == pytest.approx(own[row], abs=1e-6 * size + 1e-300)


def test_a_very_stiff_oscillator_agrees_with_scipy():
    times = np.linspace(100, 2500, 13)
    equations, initial = {"x": "v", "v": "mu*(1 - x^2)*v - x"}, {"x": 2, "v": 0}
    heights, _ = solved(times, {"mu": 1000}, equations=equations, initial=initial, observe="x")
    rates = lambda _, y: [y[1], 1000 * (1 - y[0] ** 2) * y[1] - y[0]]  # noqa: E731
    exact = solve_ivp(rates, (0, 2500), [2, 0], "LSODA", times, rtol=1e-12, atol=1e-14).y[0]
    assert heights == pytest.approx(exact, rel=1e-6)


def assert_equals_formula(formula, times, values, **options):
    heights, slopes = solved(times, values, **options)
    exact, known = parse(formula), {"t": np.asarray(times, float), **values}
    assert heights == pytest.approx(exact.evaluate(known), rel=1e-7, abs=1e-9)
    for name, slope in zip(values, exact.gradient(known, values) if slopes else ()):
        assert slopes[name] == pytest.approx(np.broadcast_to(slope, len(times)), rel=1e-6, abs=1e-8)
    return slopes


def test_times_may_come_in_any_order_repeat_and_precede_t0():
    options = {"equations": {"y": "-k*y + a*t"}, "initial": {"y": "c"}, "t0": 2}
    formula = "a*(t/k - 1/k^2) + (c - a*(2/k - 1/k^2))*exp(-k*(t - 2))"
    assert assert_equals_formula(formula, [5, -1, 2, 5, 0.5, 3], {"k": 0.7, "a": 0.3, "c": 4}, **options)


def test_a_short_infusion_is_not_stepped_over_and_its_start_has_a_slope():
    options = {"equations": {"y": "r*(t > lag and t < lag + 0.01) - k*y"}, "initial": {"y": 0}}
    formula = "where(t > lag, r/k*expm1(0.01*k)*exp(-k*(t - lag)), 0)"
    assert assert_equals_formula(formula, [1, 30, 50, 400], {"r": 900, "lag": 23.4, "k": 0.02}, **options)


def test_repeated_doses_are_all_given():
    options = {"equations": {"y": "r*(t - 12*floor(t/12) < 0.5)"}, "initial": {"y": 0}}
    assert_equals_formula("r*0.5*(floor(t/12) + 1)", [5, 30, 119], {"r": 3}, **options)


def test_a_threshold_on_a_state_leaves_the_slopes_to_differences():
    options = {"equations": {"y": "where(y < c, a, 2*a)"}, "initial": {"y": 0}}
    assert not assert_equals_formula("max(a*t, 2*a*t - c)", [1, 2, 5, 9], {"a": 1, "c": 3}, **options)


@pytest.mark.parametrize("unit", [1e-15, 1e12])
def test_a_state_of_any_size_is_followed_beside_others(unit):
    options = {"equations": {"y": "-k*y", "z": "0"}, "initial": {"y": unit, "z": 1}}
    assert_equals_formula("exp(-k*t)", [0.1, 1, 4], {"k": 2}, observe={"seen": f"y/{unit}"}, **options)


def test_a_state_may_leave_zero_as_a_root():
    assert_equals_formula("a*t^1.5/1.5", [0, 1, 4], {"a": 2}, equations={"y": "a*sqrt(t)"}, initial={"y": 0})


@pytest.mark.parametrize("rate", ["k*y^2", "k/(2 - y)/2", "k*sqrt(1 - t)", "exp(k*y + 1 - 1)*exp(-1)"])
def test_a_system_is_undefined_from_where_it_blows_up(rate):
    heights, slopes = solved([0.5, 0.99, 1.01, 50], {"k": 1}, equations={"y": rate}, initial={"y": 1})
    assert np.isfinite(heights).tolist() == np.isfinite(slopes["k"]).tolist() == [True, True, False, False]


@pytest.mark.parametrize("equations", [{"y": "k*v", "v": "-k*y"}, {"y": "-k*sign(y)", "v": "0"}])
def test_endless_work_is_given_up(equations):
    heights, _ = solved([0, 1e6], {"k": 1e3}, equations=equations, initial={"y": 1, "v": 0}, observe="y")
    assert heights[0] == 1
    assert not abs(heights[1]) > 1e-6
