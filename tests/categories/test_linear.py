"""Categories in the linear model, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import fitkit
from fitkit import FitError
from fitkit.data.arrays import from_arrays
from fitkit.data.categories import as_category
from fitkit.engine import fit_data


def table(n=90, sites=3, seed=0):
    rng = np.random.default_rng(seed)
    site, sex = rng.integers(sites, size=n), rng.integers(2, size=n)
    dose = rng.uniform(1, 9, n)
    y = 1 + np.log(dose) * (1 + sex) + np.sin(site) + rng.normal(0, 0.2, n)
    labels = np.array([f"s{at:03}" for at in range(sites)])[site]
    return pd.DataFrame({"dose": dose, "site": labels, "sex": np.array(["F", "M"])[sex], "y": y})


def assert_same(fit, peer):
    """The two order their terms differently."""
    assert len(fit.params) == len(peer.params)
    ours = sorted(zip(fit.params.values(), fit.stderr.values()))
    np.testing.assert_allclose(ours, sorted(zip(peer.params, peer.bse)), rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ({}, "dose + site + sex"),
        ({"intercept": False}, "0 + dose + site + sex"),
        ({"terms": ["log(dose)", "sex", "sex*log(dose)"]}, "np.log(dose)*sex"),
        ({"terms": ["dose*sex", "sex"]}, "sex + sex:dose"),
        ({"terms": ["sex/dose", "1/dose"]}, "I(1/dose) + sex:I(1/dose)"),
        ({"terms": ["site*sex", "site", "sex"]}, "site*sex"),
        ({"terms": ["site", "site*sex"]}, "site + site:sex"),
        ({"terms": ["site*sex"], "intercept": False}, "0 + site:sex"),
    ],
)
def test_matches_statsmodels(options, formula):
    frame = table()
    fit = fitkit.fit("linear", frame[["dose", "site", "sex"]], frame.y, noise="normal", **options)
    peer = smf.ols(f"y ~ {formula}", frame).fit()
    assert_same(fit, peer)
    assert fit.r_squared == pytest.approx(peer.rsquared)
    np.testing.assert_allclose(np.transpose(fit.band(frame[:5])), peer.get_prediction(frame[:5]).conf_int())


@pytest.mark.parametrize("fixed", [False, True])
def test_many_levels_with_weights(fixed):
    frame = table(30_000, 80)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(frame))
    params = {"dose": {"fixed": 0.3}} if fixed else {}
    x = frame[["dose", "site", "sex"]]
    fit = fitkit.fit("linear", x, frame.y, weights=weights, params=params, noise="normal")
    assert fit.estimate.problem.design_in_blocks().sparse is not None
    formula = "I(y - 0.3*dose) ~ site + sex" if fixed else "y ~ dose + site + sex"
    peer = smf.wls(formula, frame, weights=weights).fit()
    for name in ("site[s007]", "sex[M]"):
        theirs = name.replace("[", "[T.")
        assert (fit.params[name], fit.stderr[name]) == pytest.approx((peer.params[theirs], peer.bse[theirs]))
    np.testing.assert_allclose(fit.residuals, peer.resid, atol=1e-9)
    assert " 0*" not in fit.equation
    low, high = fit.band(x)
    np.testing.assert_allclose((high - low)[:9], np.diff(peer.get_prediction(frame[:9]).conf_int())[:, 0])


def test_counts_with_many_levels():
    frame = table(30_000, 80)
    frame["count"] = np.random.default_rng(1).poisson(np.exp(frame.y / 4))
    fit = fitkit.fit("linear", frame[["dose", "site", "sex"]], frame["count"], noise="poisson", link="log")
    assert_same(fit, smf.poisson("count ~ dose + site + sex", frame).fit(disp=0))


def test_names():
    frame = table()
    fit = fitkit.fit("linear", frame[["dose", "sex"]], frame.y, terms=["log(dose)", "sex", "sex*log(dose)"])
    assert list(fit.params) == ["intercept", "log(dose)", "sex[M]", "sex[M]*log(dose)"]


@pytest.mark.parametrize("term", ["log(sex)", "sex + dose", "sex*sex", "dose/sex", "sex^2"])
def test_a_category_is_no_number(term):
    frame = table()
    with pytest.raises(FitError, match="'sex' is a category"):
        fitkit.fit("linear", frame[["dose", "sex"]], frame.y, terms=[term])


@pytest.mark.parametrize("model", ["polynomial", "gaussian", lambda x, a: a * x])
def test_other_models_refuse(model):
    frame = table()
    with pytest.raises(FitError, match="'site' is a category"):
        fitkit.fit(model, frame.site, frame.y)


LABELS, Y = ["b", "a", "c", "b", "a", "c"], [2.0, 1.0, 4.0, 2.2, 1.2, 4.2]


def columns():
    import polars as pl
    import pyarrow as pa

    order = ["c", "unused", "b", "a"]
    indices = pa.array([order.index(label) for label in LABELS])
    plain = [LABELS, np.array(LABELS), np.array(LABELS, "S"), pd.Series(LABELS, dtype="string")]
    plain += [
        pl.Series(LABELS),
        pl.Series(LABELS, dtype=pl.Categorical),
        pa.array(LABELS).dictionary_encode(),
    ]
    ordered = [pd.Categorical(LABELS, order), pd.Series(pd.Categorical(LABELS, order))]
    ordered += [
        pl.Series(LABELS, dtype=pl.Enum(order)),
        pa.DictionaryArray.from_arrays(indices, order, ordered=True),
    ]
    return [(one, "abc") for one in plain] + [(one, "cba") for one in ordered]


def test_kinds_of_column():
    for column, levels in columns():
        fit = fitkit.fit("linear", column, Y)
        assert fit.data.levels == {"x": tuple(levels)}
        assert fit.predict("b") == pytest.approx(2.1)
        np.testing.assert_allclose(fit.predict(column), [2.1, 1.1, 4.1] * 2)


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "n.d."],
        [1, 2, "a"],
        ["1,5", "2,5", "3,5"],
        ["2024-01-01"] * 3,
        ["2 Jan 2020"] * 3,
        ["Jan 3, 2020"] * 3,
        ["1.5 ± 0.1"] * 3,
        ["5 mg", "1 g", "2 g"],
    ],
)
def test_numbers_as_text_are_no_category(cells):
    with pytest.raises(FitError, match="must hold numbers"):
        fitkit.fit("linear", cells * 2, Y)


def test_missing_and_unknown_labels(tmp_path):
    with pytest.raises(FitError, match="missing .* row 3"):
        fitkit.fit("linear", ["b", "a", np.nan, "b", "a", "c"], Y)
    with pytest.warns(fitkit.FitWarning, match="Left out 2 rows"):
        fit = fitkit.fit("linear", ["b", "a", None, "b", "a", "c"], [*Y[:5], np.nan], missing="drop")
    fit.save(tmp_path / "fit.json")
    fit = fitkit.load(tmp_path / "fit.json")
    assert list(fit.params) == ["intercept", "x[b]"]
    np.testing.assert_allclose(fit.predict(["a", None]), [1.1, np.nan])
    with pytest.raises(FitError, match="no level 'c'"):
        fit.predict(["a", "c"])


def test_numbers_as_a_category():
    data = as_category(from_arrays({"g": [10, 2.5, 1] * 2, "t": [0, 0, 1, 1, 2, 3]}, Y), "g")
    assert data.levels == {"g": ("1", "2.5", "10")}
    fit = fit_data(fitkit.model("linear"), data)
    fitted = Y - fit.residuals
    np.testing.assert_allclose(fit.predict({"g": [10, 2.5], "t": 0}), fitted[:2])
    np.testing.assert_allclose(fit.predict(np.array([[10.0, 0], [2.5, 0], [1, 1]])), fitted[:3])


def test_many_curves():
    frame = table()
    x, rows = frame[["dose", "site"]], np.outer(np.arange(1, 11), frame.y)
    fits = fitkit.fit_many("linear", x, rows)
    assert fits[9].params == pytest.approx(fitkit.fit("linear", x, rows[9]).params)
    own = fitkit.fit_many("linear", [LABELS, ["p", "q", "p", "q"]], [Y, Y[:4]])
    assert list(own[1].params) == ["intercept", "x[q]"]


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_a_robust_fit_with_many_levels_balances_each_level(loss):
    rng = np.random.default_rng(0)
    site, x, weights = rng.integers(100, size=3000), rng.normal(size=3000), rng.uniform(1, 4, 3000)
    y = x + np.sin(site) + rng.standard_t(2, 3000)
    fit = fitkit.fit("linear", {"x": x, "site": pd.Categorical(site)}, y, weights=weights, loss=loss)
    threshold, scaled = fit.estimate.objective.loss.threshold, fit.residuals * weights**0.5
    limited = np.clip(scaled, -threshold, threshold)
    pulls = (limited if loss == "huber" else scaled / (1 + (scaled / threshold) ** 2)) * weights**0.5
    assert fit.status == "converged"
    assert [*np.bincount(site, pulls), pulls @ x] == pytest.approx(np.zeros(101), abs=1e-4)
