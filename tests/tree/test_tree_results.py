import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fitkit
from fitkit_tree.solver import SplitSearch
from fitkit_tree.tree import Tree

X = np.arange(30.0)
Y = np.select([X < 8, X < 15], [1 + 2 * X, 12 - X], 90 + 0.5 * X)


def test_the_tree_prints_as_text():
    fit = fitkit.fit("linear_tree", X, Y)
    assert fit.equation.splitlines() == [
        "if x <= 14.5:",
        "    if x <= 7.5:",
        "        y = 1 + 2*x  (8 points)",
        "    else:",
        "        y = 12 - 1*x  (7 points)",
        "else:",
        "    y = 90 + 0.5*x  (15 points)",
    ]
    assert [leaf["rule"] for leaf in fit.details["leaves"]] == ["x <= 7.5", "7.5 < x <= 14.5", "x > 14.5"]
    assert [(node.get("left"), node.get("right")) for node in fit.details["nodes"][:2]] == [(1, 4), (2, 3)]


def test_printed_rules_and_equations_hold_for_timestamps():
    frame = pd.DataFrame({"t": 1.7e9 + X / 7})
    fit = fitkit.fit("linear_tree", frame, Y)
    for leaf in fit.details["leaves"]:
        inside = frame.query(leaf["rule"])
        assert len(inside) == leaf["points"]
        assert list(inside.eval(leaf["equation"]).y) == pytest.approx(fit.predict(inside), abs=0.01)


def test_a_rule_on_dates_shows_a_date():
    fit = fitkit.fit("linear_tree", {"day": pd.date_range("2024-03-01", periods=30)}, Y)
    assert fit.details["leaves"][0]["rule"] == "day <= 2024-03-08T12:00:00"


@pytest.mark.parametrize("leaf", ["ols", "ridge", "lasso"])
def test_a_saved_tree_comes_back_whole(tmp_path, leaf):
    fit = fitkit.fit("linear_tree", X, Y + np.sin(X) / 10, leaf=leaf)
    fit.save(tmp_path / "tree.json")
    loaded = fitkit.load(tmp_path / "tree.json")
    fresh = np.array([-5, 7.5, 7.51, np.nan, 99])
    np.testing.assert_array_equal(loaded.predict(fresh), fit.predict(fresh))
    assert loaded.to_dict() == fit.to_dict() and loaded.estimate.verdict.converged


def test_a_damaged_tree_is_refused(tmp_path):
    path = tmp_path / "tree.json"
    fitkit.fit("linear_tree", X, Y).save(path)
    saved = json.loads(path.read_text())
    saved["state"]["curve"]["root"]["predictor"] = 3
    path.write_text(json.dumps(saved))
    with pytest.raises(fitkit.FitError, match="damaged"):
        fitkit.load(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"a": 1}}, "no named parameters"),
        ({"derived": {"a": "b"}}, "no named parameters"),
        ({"loss": "huber"}, "cannot honour loss: huber"),
        ({"noise": "ar1"}, "cannot honour noise: ar1"),
        ({"alpha": 1}, "leaf: ridge or leaf: lasso"),
        ({"min_points": 31}, "31 in each leaf, but the data have only 30"),
        ({"max_depth": -1}, "max_depth"),
        ({"solver": "nelder_mead"}, "must be grown"),
        ({"solver": "levenberg_marquardt"}, "must be grown"),
    ],
)
def test_what_a_tree_cannot_honour_is_refused(options, message):
    with pytest.raises(fitkit.FitError, match=message):
        fitkit.fit("linear_tree", X, Y, **options)


def test_its_solver_takes_no_other_model():
    with pytest.raises(fitkit.FitError, match="only tree problems"):
        fitkit.fit("a*x", X, Y, solver="split_search")


def test_a_wrong_leaf_is_not_converged():
    class Careless(SplitSearch):
        def solve(self, problem):
            solution = super().solve(problem)
            root = solution.curve.root
            return solution._replace(curve=Tree(root._replace(right=replace(root.right, level=0.0))))

    fit = fitkit.fit("linear_tree", X, Y, solver=Careless)
    assert fit.status == "not_converged" and "leaf 3" in fit.reason
