"""Ties and wildcards, against the same models written out by hand."""

import pickle

import numpy as np
import pytest

import fitkit

X = np.linspace(0, 10, 80)
NOISE = np.random.default_rng(0).normal(0, 0.05, 80)
PEAKS = "a*exp(-((x - m)/w1)^2) + b*exp(-((x - n)/w2)^2)"
Y = 2 * np.exp(-(((X - 3) / 0.6) ** 2)) + np.exp(-(((X - 7) / 0.9) ** 2)) + NOISE


def opaque(x, a, m, w1, b, n, w2):
    x = np.ascontiguousarray(x)
    return a * np.exp(-(((x - m) / w1) ** 2)) + b * np.exp(-(((x - n) / w2) ** 2))


@pytest.mark.parametrize("model", [PEAKS, opaque])
def test_a_tie_equals_the_formula_written_out(model, tmp_path):
    starts = {} if model is PEAKS else {"a": 2, "m": 3, "w1": 1, "b": 1, "n": 7}
    fit = fitkit.fit(model, X, Y, params={"w2": {"equals": "1.5*w1"}, **starts}, derived={"area": "b*w2"})
    by_hand = fitkit.fit(PEAKS.replace("w2", "(1.5*w1)"), X, Y, derived={"w2": "1.5*w1", "area": "b*w2"})
    assert fit.params["w2"] == pytest.approx(by_hand.derived["w2"], rel=1e-6)
    assert fit.stderr["w2"] == pytest.approx(by_hand.derived_stderr["w2"], rel=1e-5)
    assert fit.derived_stderr["area"] == pytest.approx(by_hand.derived_stderr["area"], rel=1e-5)
    assert (fit.dof, fit.fixed) == (75, ())
    for name, ends in by_hand.interval().items():
        assert fit.interval()[name] == pytest.approx(ends, rel=1e-3)
    fit.save(tmp_path / "fit.json")
    loaded = fitkit.load(tmp_path / "fit.json", model=None if model is PEAKS else model)
    for other in (loaded, pickle.loads(pickle.dumps(fit))):
        assert np.allclose(other.band(X), by_hand.band(X), atol=1e-4)
    assert f"{fit.params['w2']:.6g}" in fit.equation and "w2" in str(fit)


def test_ties_in_linear_models():
    y = 1 + 2 * X + 0.5 * X**2 + NOISE
    fit = fitkit.fit("polynomial", X, y, degree=2, params={"c2": {"equals": "c1/4"}})
    expected = np.linalg.lstsq(np.column_stack([X**0, X + X**2 / 4]), y)[0]
    assert list(fit.params.values()) == pytest.approx([*expected, expected[1] / 4])
    assert fit.stderr["c2"] == pytest.approx(fit.stderr["c1"] / 4)
    tie = {"slope2": {"equals": "-slope1"}}
    broken = fitkit.fit("piecewise", X, abs(X - 4) + NOISE, breakpoints=[4], params=tie)
    assert broken.params["slope2"] == pytest.approx(np.polyfit(abs(X - 4), abs(X - 4) + NOISE, 1)[0])
    assert "slope2" in str(broken)
    with pytest.raises(fitkit.FitError, match="piecewise cannot honour ties"):
        fitkit.fit("piecewise", X, y, segments=2, params=tie)


def test_a_wildcard_ties_all_to_one_and_many_curves_keep_it():
    ys = [Y + np.random.default_rng(seed).normal(0, 0.02, 80) for seed in range(12)]
    names = list(fitkit.fit("gaussian + gaussian", X, Y).params)
    first, second = names[2], names[5]
    params = {"*" + first.partition("_")[2]: {"equals": first}}
    for fit in fitkit.fit_many("gaussian + gaussian", X, ys, params=params):
        assert fit.params[first] == fit.params[second] and fit.stderr[first] == fit.stderr[second] > 0
        assert fit.params[names[1]] == pytest.approx(3, abs=0.1)


def test_an_exact_name_wins_over_a_wildcard():
    fit = fitkit.fit("polynomial", X, X**2, degree=2, params={"c*": {"fixed": 2}, "c2": 1})
    assert fit.fixed == ("c0", "c1") and fit.params["c1"] == 2


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"*_height": {"min": 0}}, "matches none"),
        ({"w*": {"min": 0}, "*1": {"min": 1}}, "both"),
        ({"w2": {"equals": "w3"}}, "'w3' is no parameter"),
        ({"w2": {"equals": "w1"}, "w1": {"equals": "w2"}}, "circle"),
        ({"w2": {"equals": "w1", "min": 0}}, "only equals"),
    ],
)
def test_mistakes_are_named(params, message):
    with pytest.raises(fitkit.FitError, match=message):
        fitkit.fit(PEAKS, X, Y, params=params)
