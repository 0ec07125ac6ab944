"""The shared IRLS, driven by NumPy's least squares, against a general minimiser of the objective's cost."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import median_filter
from scipy.optimize import linprog, minimize

from fitkit.core.irls import running_median
from fitkit.plugin import Data, Objective, irls, pilot, working_data

X = np.linspace(0, 1, 60)
DESIGN = np.column_stack([np.ones(60), X])
OBJECTIVES = [
    ("huber", "normal", "identity"),
    ("cauchy", "normal", "identity"),
    ("squared", "poisson", "identity"),
    ("squared", "poisson", "log"),
    ("huber", "poisson", "log"),
    ("squared", "proportional", "identity"),
    ("squared", "proportional", "log"),
    ("squared", "binomial", "logit"),
]


def drawn(noise, seed):
    random, mean = np.random.default_rng(seed), 6 + 9 * X
    y = {
        "normal": mean + random.standard_t(2, 60),
        "poisson": random.poisson(mean),
        "proportional": mean * random.gamma(20, 1 / 20, 60),
        "binomial": random.random(60) < 0.3 + 0.4 * X,
    }[noise]
    return Data(("x",), X[None], y.astype(float))


def solve(working, _):
    roots = working.root_weights
    values = np.linalg.lstsq(DESIGN * roots[:, None], working.y * roots)[0]
    return values, DESIGN @ values


def settled(objective, data, steps=100):
    *_, last = islice(irls(objective, data, solve, pilot(objective, data)), steps)
    return last


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(OBJECTIVES), st.integers(0, 999))
def test_it_settles_at_the_minimum_of_the_cost(kinds, seed):
    loss, noise, link = kinds
    objective, data = Objective.named(loss, noise, link=link), drawn(noise, seed)
    last = settled(objective, data)
    best = minimize(lambda at: objective.cost(data, DESIGN @ at), 1.05 * last.solved, method="Nelder-Mead")
    assert last.gain < 1e-12
    assert objective.cost(data, last.after) <= best.fun * (1 + 1e-9)


def test_the_absolute_loss_ends_near_the_linear_programs_minimum():
    objective, data = Objective.named("absolute", "normal"), drawn("normal", 0)
    exact = linprog(-data.y, A_eq=DESIGN.T, b_eq=[0, 0], bounds=(-1, 1))
    assert objective.cost(data, settled(objective, data).after) == pytest.approx(-exact.fun, rel=1e-3)


@pytest.mark.parametrize("noise", ["poisson", "proportional", "binomial"])
def test_a_curve_beyond_the_noises_limits_still_gets_weights(noise):
    roots = working_data(Objective.named("squared", noise), drawn(noise, 0), 4 * X - 2).root_weights
    assert ((roots > 0) & (roots < np.inf)).all()


def test_the_running_median_is_scipys():
    y = drawn("normal", 1).y
    assert np.array_equal(running_median(y, 3), median_filter(y, 7, mode="mirror"))
