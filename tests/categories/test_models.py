"""Categories in the other models, in diagnostics, cross-validation and plots."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.model_selection import cross_val_score

import fitkit
from fitkit import FitError
from fitkit.data.arrays import from_arrays
from fitkit.selection.cross_validation import fold_numbers
from fitkit.sklearn import FitRegressor


def kinked(n=150, seed=0):
    rng = np.random.default_rng(seed)
    t, at = rng.uniform(0, 10, n), rng.integers(3, size=n)
    frame = pd.DataFrame({"site": np.array(["east", "north", "west"])[at], "t": t})
    return frame, 2 * np.abs(t - 4) + np.array([0, 3, 1])[at] + rng.normal(0, 0.2, n)


def by_hand(frame):
    return {"t": frame.t} | {f"site[{one}]": frame.site == one for one in ("north", "west")}


@pytest.mark.parametrize("options", [{"segments": 2}, {"segments": "auto"}, {"segments": 2, "loss": "huber"}])
def test_piecewise_equals_indicators_made_by_hand(options, tmp_path):
    frame, y = kinked()
    fitkit.fit("piecewise", frame, y, **options).save(tmp_path / "fit.json")
    fit, peer = fitkit.load(tmp_path / "fit.json"), fitkit.fit("piecewise", by_hand(frame), y, **options)
    assert fit.params == pytest.approx(peer.params)
    assert fit.stderr == pytest.approx(peer.stderr)
    np.testing.assert_allclose(fit.band(frame[:4]), peer.band(by_hand(frame[:4])))


def test_what_a_category_cannot_be():
    frame, y = kinked()
    with pytest.raises(FitError, match="'site' is a category"):
        fitkit.fit("piecewise", frame, y, along="site")
    means = fitkit.fit("linear", frame.site, y)
    for refused in (lambda: means.invert(3.0), means.test_breakpoint):
        with pytest.raises(FitError, match="'site' is a category"):
            refused()


def test_a_tree_splits_on_a_level(tmp_path):
    frame, _ = kinked()
    y = frame.t * np.where(frame.site == "north", -1, 1) + np.random.default_rng(1).normal(0, 0.1, len(frame))
    fitkit.fit("linear_tree", frame, y).save(tmp_path / "fit.json")
    fit = fitkit.load(tmp_path / "fit.json")
    assert [node["predictor"] for node in fit.details["nodes"] if "leaf" not in node] == ["site[north]"]
    np.testing.assert_allclose(fit.predict({"site": ["north", "west"], "t": 5}), [-5, 5], atol=0.1)


def test_diagnostics_look_along_numbers_only():
    frame, y = kinked()
    findings = " ".join(map(str, fitkit.fit("linear", frame, y).diagnose()))
    assert "pattern along t" in findings
    assert "site" not in findings
    assert not fitkit.fit("piecewise", frame, y, segments=2).diagnose()


@pytest.mark.parametrize("seed", range(10))
def test_no_fold_takes_a_whole_level(seed):
    labels = np.repeat(list("abcdefg"), [1, 2, 2, 2, 3, 9, 20])
    numbers = fold_numbers(from_arrays(labels, np.random.default_rng(seed).normal(size=len(labels))), 5, seed)
    assert set(numbers) == {-1, 0, 1, 2, 3, 4}
    assert all(set(labels[numbers != fold]) == set(labels) for fold in range(5))


def test_a_curve_for_each_level():
    frame, y = kinked()
    fit = fitkit.fit("piecewise", frame, y, segments=2)
    figure = fit.plot(figure=Figure())
    lines = [line for line in figure.axes[0].lines if line.get_gid() == "curve"]
    assert len({line.get_color() for line in lines}) == 3
    for line, site in zip(lines, ["east", "north", "west"]):
        np.testing.assert_allclose(line.get_ydata(), fit.predict({"t": line.get_xdata(), "site": site}))
        assert f"site = {site}" in [text.get_text() for text in figure.legends[0].get_texts()]
    means = fitkit.fit("linear", frame.site, y).plot(figure=Figure())
    assert [text.get_text() for text in means.axes[-1].get_xticklabels()] == ["east", "north", "west"]


def test_the_estimator():
    frame, y = kinked()
    frame["site"] = pd.Categorical(frame.site, ["west", "east", "north"])
    estimator = FitRegressor("piecewise", segments=2)
    assert cross_val_score(estimator, frame, y).min() > 0.98
    assert estimator.fit(frame, y).params_ == pytest.approx(
        fitkit.fit("piecewise", frame, y, segments=2).params
    )
