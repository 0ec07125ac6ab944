"""Type II tests of terms, against statsmodels."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner
from scipy import stats

import fitkit
from fitkit import FitError, FitWarning
from fitkit.cli import cli
from fitkit.experiment.folder import _grid
from fitkit.runs.reproducing import reproduce

RANDOM, N = np.random.default_rng(0), 90
X = pd.DataFrame(
    {
        "a": RANDOM.choice([*"pqr"], N, p=[0.5, 0.3, 0.2]),
        "b": RANDOM.choice([*"uv"], N),
        "t": RANDOM.uniform(1, 3, N),
        "s": RANDOM.normal(size=N),
    }
)
MEANS = 0.5 * X.t + 0.6 * (X.a == "q") * (X.b == "v") - 0.5
Y, W = (MEANS + RANDOM.normal(0, 0.5, N)).to_numpy(), RANDOM.uniform(1, 4, N)
COUNTS, ONES = RANDOM.poisson(W * np.exp(MEANS)), 1.0 * (RANDOM.random(N) < stats.norm.cdf(MEANS - 0.5))
CROSSED = ["a", "b", "t", "a*b"]


def linear(y=Y, x=X, **options):
    return fitkit.fit("linear", x, y, **options)


def in_r(terms):
    return "y ~ " + " + ".join(terms).replace("*", ":").replace("log", "np.log").replace("t^2", "I(t ** 2)")


@pytest.mark.parametrize("weights", [None, W])
@pytest.mark.parametrize(
    "terms",
    [
        ["a"],
        ["a", "b", "t", "s"],
        CROSSED,
        ["a*t", "t", "a", "b", "b*t"],
        ["t", "s", "t*s", "t^2"],
        ["a", "log(t)", "t", "a*log(t)"],
        ["a", "b", "t", "a*b", "a*t", "b*t", "a*b*t"],
    ],
    ids=" + ".join,
)
def test_f_tests_are_type_two(terms, weights):
    found = linear(terms=terms, weights=weights, noise="normal").anova()
    peer = smf.wls(in_r(terms), X.assign(y=Y), weights=1.0 if weights is None else weights).fit()
    table = sm.stats.anova_lm(peer, typ=2)
    assert list(found) == terms
    for term, test in found.items():
        row = table.loc[in_r([term])[4:]]
        assert (*test, test.error_dof) == pytest.approx((row.F, row.df, row["PR(>F)"], peer.df_resid))


@pytest.mark.parametrize(
    ("y", "options", "family", "more"),
    [
        (COUNTS, {"exposure": W}, sm.families.Poisson(), {"exposure": W}),
        (ONES, {"link": "logit"}, sm.families.Binomial(), {}),
        (ONES, {"link": "probit"}, sm.families.Binomial(sm.families.links.Probit()), {}),
        (Y, {"sigma": 0.5, "noise": "normal"}, sm.families.Gaussian(), {"var_weights": np.full(N, 4.0)}),
    ],
)
def test_known_noise_gets_likelihood_ratios(y, options, family, more):
    def deviance(terms):
        return smf.glm(in_r(terms.split()), X.assign(y=y), family=family, **more).fit().deviance

    found = linear(y, terms=CROSSED, **options).anova()
    pairs = {"a": ("b t", "a b t"), "t": ("a b a*b", "a b t a*b"), "a*b": ("a b t", "a b t a*b")}
    for term, (simpler, fuller) in pairs.items():
        gain, dof = deviance(simpler) - deviance(fuller), 1 if term == "t" else 2
        assert tuple(found[term]) == pytest.approx((gain, dof, stats.chi2.sf(gain, dof)), rel=1e-6)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y, {}),
        (Y, {"noise": "ar1", "ordered_by": "row"}),
        (Y, {"covariance": 0.3 ** np.abs(np.subtract.outer(range(N), range(N)))}),
        (np.maximum(Y, 0.2), {"censored": -1.0 * (Y < 0.2)}),
        (np.exp(Y), {"noise": "proportional", "link": "log"}),
        (np.round(np.exp(2 * Y + 1)), {"noise": "negative_binomial"}),
        (np.round(np.exp(2 * Y + 1)), {"noise": "poisson", "link": "log"}),
    ],
)
def test_it_is_compare_with_the_same_options(y, options):
    whole = linear(y, terms=CROSSED, **options)
    found = whole.anova()
    assert found["a*b"] == fitkit.compare(linear(y, terms=CROSSED[:3], **options), whole)
    assert not found.reasons and all(0 < test.p_value < 1 for test in found.values())


def test_the_predictors_are_the_terms_whatever_their_names(tmp_path):
    x = {"dose (mg)": X.t, "1": X.s, "site ": X.a}
    linear(x=x).save(tmp_path / "fit.json")
    found, expected = fitkit.load(tmp_path / "fit.json").anova(), linear(terms=["t", "s", "a"]).anova()
    assert list(found) == list(x)
    assert np.array([*map(tuple, found.values())]) == pytest.approx(
        np.array([*map(tuple, expected.values())])
    )
    assert pickle.loads(pickle.dumps(found)) == found


@pytest.mark.parametrize("intercept", [True, False])
def test_a_lone_term_has_its_t_test(intercept):
    fit = linear(x=X.t, intercept=intercept, noise="normal")
    assert fit.anova()["t"].p_value == pytest.approx(fit.p_values["t"], abs=0)


def test_an_offset_stays_and_other_options_go_with_their_term():
    options = {"params": {"log(w)": {"fixed": 1}, "a[*]": {"min": -9}}, "derived": {"twice": "2*t"}}
    found = linear(COUNTS, X.assign(w=W), terms=["a", "t", "log(w)"], noise="poisson", link="log", **options)
    expected = linear(COUNTS, terms=["a", "t"], exposure=W).anova()
    assert {term: test.p_value for term, test in found.anova().items()} == pytest.approx(
        {term: test.p_value for term, test in expected.items()}, rel=1e-5
    )


def test_a_term_with_no_test_spoils_no_other():
    with pytest.warns(FitWarning):
        found = linear(x=X.assign(copy=2 * X.t), params={"s": {"min": 1}}).anova()
    assert list(found.reasons) == ["t", "s", "copy"] and np.isnan(found["t"].p_value)
    assert found["a"].p_value < 1
    assert "t and copy: No test. The other terms already span it." in str(found)
    assert "s: No test. `params` does not let s be 0." in str(found)


def test_separated_counts_are_tested_by_the_limit_of_their_likelihood():
    y = np.where(X.a == "r", 0, COUNTS)
    with pytest.warns(FitWarning, match="separation"):
        found = linear(y, terms=["a"], exposure=W).anova()["a"]
    totals = pd.DataFrame({"y": y, "w": W}).groupby(X.a).sum().query("y > 0")
    assert found.statistic == pytest.approx(2 * totals.y @ np.log(totals.y / totals.w * W.sum() / y.sum()))


def test_the_noise_of_a_main_effect_is_that_of_the_whole_model():
    """The scatter differs between levels, and an interaction would pass for more of it."""
    a, b = np.repeat([*"pq"], [16, 64]), np.tile([*"uv"], 40)
    means, rejected, textbook = 3.0 * np.where(b == "u", 1, -1) * np.where(a == "p", 1, -0.25), [], []
    for seed in range(200):
        y = means + np.random.default_rng(seed).normal(0, np.where(a == "p", 4, 1))
        test = linear(y, {"a": a, "b": b}, terms=["a", "b", "a*b"]).anova()["a"]
        rejected.append(test.p_value < 0.05)
        textbook.append(stats.f.sf(test.statistic, 1, 76) < 0.05)
    assert 0.02 < np.mean(rejected) < 0.09 and np.mean(textbook) > 0.2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fitkit.fit("a*exp(k*x)", X.t, Y), "has no terms to test. Write the model as `linear`"),
        (lambda: fitkit.fit("polynomial", X.t, Y, degree=2), "has no terms to test"),
        (lambda: linear(terms=["1"]), "has no terms to test"),
        (lambda: linear(loss="huber"), "loss: huber has no likelihood"),
        (lambda: linear(params={"t": {"prior": {"mean": 0, "sd": 1}}}), "t has a prior"),
        (lambda: linear(params={"t": {"equals": "s"}}), "t has a tie"),
        (lambda: linear(x=X.t, params={"t": {"fixed": 1}}), "all have fixed coefficients"),
        (lambda: linear(x={"t": X.t, "u": 2 * X.t}), "no test of t and u. The other terms"),
        (lambda: fitkit.fit_many("linear", X.t, [Y, Y + 1], shared="t")[0], "shares parameters"),
        (lambda: fitkit.fit_many("linear", X.t, [Y, Y * np.nan])[1], "no fitted curve"),
    ],
)
@pytest.mark.filterwarnings("ignore::fitkit.FitWarning")
def test_what_has_no_tests_says_why(make, message):
    with pytest.raises(FitError, match=message):
        make().anova()


def test_compare_refuses_a_within_that_does_not_hold_the_fits():
    simpler, fuller = linear(terms=["t"]), linear(terms=["t", "a"])
    for within, message in [
        (simpler, "fewer parameters"),
        (linear(Y + 1), "same data"),
        (linear(Y[::-1], X[::-1]), "in the same order"),
    ]:
        with pytest.raises(FitError, match=message):
            fitkit.compare(simpler, fuller, within=within)


@pytest.fixture
def command(tmp_path):
    X.assign(y=Y).to_csv(tmp_path / "t.csv", index=False)

    def run(*words):
        result = CliRunner().invoke(
            cli, ["fit", str(tmp_path / "t.csv"), "-y", "y", "-x", "t", *map(str, words)]
        )
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def test_a_run_stores_prints_and_reproduces_the_table(command, tmp_path):
    found = linear(x=X[["t", "a"]]).anova()
    text = command("-x", "a", "-m", "linear", "--anova", "--set", "plots=[]", "--out", tmp_path / "run")
    assert "Tests of terms" in text and str(found) in text and "F(2, 86)" in found._repr_html_()
    (row,) = json.loads((tmp_path / "run" / "results.json").read_text())["fits"]
    assert row["anova"]["a"]["p_value"] == pytest.approx(found["a"].p_value)
    page = (tmp_path / "run" / "report.html").read_text()
    assert "F(2, 86)" in page and "(type II), by F tests." in page
    assert reproduce(tmp_path / "run").verdict == "identical"
    assert "Tests of terms" not in command("-m", "linear")


def test_each_curve_and_model_gets_its_table_or_its_reason(command):
    text = command("-m", "linear", "-m", "k*x", "--by", "b", "--anova")
    assert "u / linear" in text and "v / linear" in text and text.count("has no terms to test") == 1


def test_a_folder_from_before_the_option_holds_the_same_fits(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "runs" / "format2", tmp_path / "run")
    before = json.loads((folder / "experiment.json").read_text())
    assert _grid(before) == _grid(before | {"inference": before["inference"] | {"anova": False}})
