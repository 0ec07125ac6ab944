import numpy as np
import pytest
from fitkit_example import SIR
from scipy.integrate import odeint

import fitkit
from fitkit.testing import check_model


def epidemic(times, beta, gamma, infected, population):
    def rates(state, time):
        cases = beta * state[0] * state[1] / population
        return -cases, cases - gamma * state[1]

    return odeint(rates, [population - infected, infected], times, rtol=1e-11, atol=1e-11)[:, 1]


def test_it_keeps_to_the_contract():
    check_model(SIR)


@pytest.mark.parametrize(
    ("truth", "population", "span"),
    [
        ((1.7, 0.45, 2), 763, 14),
        ((0.25, 0.18, 20), 1e6, 250),
        ((6e-5, 5e-6, 5), 2e4, 8e5),
        ((0.4, 0.1, 30), 1e5, 20),
    ],
)
def test_it_recovers_an_epidemic_from_counts(truth, population, span):
    times = np.linspace(0, span, 40)
    counts = np.random.default_rng(0).poisson(epidemic(times, *truth, population))
    fit = fitkit.fit(SIR, times + 2020, counts, population=population, noise="poisson")
    assert fit.status == "converged"
    for name, value in zip(fit.params, truth):
        assert abs(fit.params[name] - value) < 3.5 * fit.stderr[name]
    fine = np.linspace(0, 3 * span, 6000)
    expected = epidemic(fine, *fit.params.values(), population)
    assert fit.predict(fine + 2020) == pytest.approx(expected, rel=1e-6, abs=1e-6)
    assert fit.details["peak_infected"] == pytest.approx(expected.max(), rel=1e-4)
