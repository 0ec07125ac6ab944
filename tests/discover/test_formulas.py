"""The search's own arithmetic, against the engine's parser and SciPy."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares

from fitkit.formula import parse
from fitkit.plugin import Data
from fitkit_discover.grammar import BRACKET, EXP, FUNCTIONS, LOG, SINC, Factor, Term, evaluate
from fitkit_discover.sample import Sample, Units
from fitkit_discover.simplifying import shortest
from fitkit_discover.writing import written

X = np.random.default_rng(0).uniform(0.5, 1.5, (2, 40))
EXPONENTS = st.sampled_from([1.0, -1.0, 2.0, -2.0, 0.5, 2 / 3, 0.81])
POWERS = st.tuples(st.just(0.0) | EXPONENTS, st.just(0.0) | EXPONENTS)


def sums(depth):
    kinds = st.sampled_from([BRACKET, BRACKET, EXP, LOG, FUNCTIONS["arctan"]])
    factors = (
        st.lists(st.builds(Factor, kinds, sums(depth - 1), EXPONENTS), max_size=2) if depth else st.just([])
    )
    terms = st.builds(Term, st.sampled_from([1.0, 0.3, 1.7]), POWERS, factors.map(tuple))
    return st.lists(terms, min_size=1, max_size=2).map(tuple)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(sums(2))
def test_simplifying_and_writing_keep_the_curve(formula):
    units = Units(np.array([0.0, 1990.0]), np.array([3.0, 0.2]), 7.0)
    with np.errstate(all="ignore"):
        expected = evaluate(formula, X) + 0 * X[0]
        assume(np.all((np.abs(expected) > 1e-6) & (np.abs(expected) < 1e6)))
        text, values = written(shortest(formula), units, ("u", "v"), {"u", "v"})
        found = parse(text).evaluate(values | {"u": 3 * X[0], "v": 1990 + 0.2 * X[1]})
    assert found + 0 * X[0] == pytest.approx(7 * expected, rel=1e-7)


@pytest.mark.parametrize("kind", [BRACKET, SINC, *FUNCTIONS.values()])
def test_the_kernel_reaches_the_least_squares_minimum(kind):
    def formula(a, b, c, p):
        inner = (Term(1.0, (0.0, 0.0)),) * (kind in (BRACKET, LOG)) + (Term(c, (1.0, 0.0)),)
        return (Term(a, (0.0, 1.0)), Term(b, (0.0, p), (Factor(kind, inner, 1.0 if kind == EXP else -1.0),)))

    y = evaluate(formula(2, 3, 0.6, -1.3), X) + np.random.default_rng(1).normal(0, 0.01, 40)
    data = Data(("u", "v"), X, y)
    found = Sample(data, Units(np.zeros(2), np.ones(2), 1.0), data).fit(formula(1, 1, 0.5, -1.1), 50)
    best = least_squares(lambda values: evaluate(formula(*values), X) - y, [2, 3, 0.6, -1.3])
    assert found.cost == pytest.approx(2 * best.cost, rel=2e-3)
    assert np.sum((evaluate(found.formula, X) - y) ** 2) == pytest.approx(found.cost)
