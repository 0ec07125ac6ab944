"""Counts under formulas, named curves and broken lines."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import fitkit
from fitkit import FitError, FitWarning

DOSES = np.repeat([0, 0.5, 1, 2, 4, 8, 16, 32], 2)


@pytest.fixture(scope="module")
def field(shared_data):
    return lambda name: pd.read_csv(shared_data("field") / f"{name}.csv")


def test_rotenone(field, tmp_path):
    table = field("rotenone")
    fit = fitkit.fit(
        "dose_response", table.dose, table.affected, trials=table.total, derived={"ld90": "ec50*9^(1/hill)"}
    )
    assert not fit.warnings and fit.fixed == ("bottom", "top")
    assert (fit.params["ec50"], fit.derived["ld90"]) == pytest.approx((4.8289, 9.8018), rel=1e-4)
    # Those errors are by the observed information, which for this curve is Fisher's.
    assert (fit.stderr["ec50"], fit.derived_stderr["ld90"]) == pytest.approx((0.2496, 0.9702), abs=3e-4)
    fit.save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json").interval()["ec50"] == pytest.approx(fit.interval()["ec50"])
    low, high = fit.band(np.linspace(0, 100, 30))
    assert (low >= 0).all() and (low <= high).all() and (high <= 1).all()


def test_budworm(field):
    table = field("budworm")
    for sex, answer in {"M": (4.7201, 0.6674), "F": (9.876, 1.782)}.items():
        rows = table[table.sex == sex]
        fit = fitkit.fit("dose_response", rows.dose, rows.numdead, trials=rows.total)
        assert (fit.params["ec50"], fit.stderr["ec50"]) == pytest.approx(answer, rel=1e-3)
    x = {"log_dose": np.log(table.dose), "sex": table.sex}
    fit = fitkit.fit("linear", x, table.numdead, trials=table.total)
    assert (fit.params["log_dose"], fit.stderr["log_dose"]) == pytest.approx((1.53534, 0.18911), abs=2e-5)


def test_down_syndrome(field):
    table = field("down_syndrome")
    fit = fitkit.fit("piecewise", table.age, table.cases, exposure=table.births, segments=2)
    assert fit.status == "converged" and fit.cost == pytest.approx(43.6856, abs=1e-4)
    assert (fit.params["break1"], fit.stderr["break1"]) == pytest.approx((31.0475, 0.728), abs=1e-3)
    slopes, place = np.array([fit.params["slope1"], fit.params["slope2"]]), fit.params["break1"]
    assert slopes == pytest.approx([-0.0134, 0.2585], abs=1e-4)
    assert fit.derived["percent_change2"] == pytest.approx(100 * np.expm1(slopes[1]))
    first, last = fit.predict([17, 47])
    assert fit.derived["average_percent_change"] == pytest.approx(100 * ((last / first) ** (1 / 30) - 1))
    low, high = fit.interval()["break1"]
    assert "overdispersion" in fit.details["intervals_allow_for"]
    assert 28 < low < place < high < 35 and fit.test_breakpoint().p_value > 0.001
    fit = fitkit.fit("piecewise", table.age, table.cases, trials=table.births, segments=2)
    assert fit.params["break1"] == pytest.approx(31.081, abs=1e-3) and "percent_change1" not in fit.derived


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("role", ["trials", "exposure"])
@pytest.mark.filterwarnings("ignore")
def test_no_breakpoint_on_a_grid_fits_counts_better(seed, role):
    random, x = np.random.default_rng(seed), np.arange(25.0)
    heights, size = -2 + 0.02 * x + 0.1 * np.maximum(x - 15, 0), 1 + 10 * seed
    y = (
        random.binomial(size, expit(heights + 1))
        if role == "trials"
        else random.poisson(3 * size * np.exp(heights))
    )
    fit = fitkit.fit("piecewise", x, y, segments=2, **{role: size})
    response, family = (
        (np.c_[y, size - y], sm.families.Binomial) if role == "trials" else (y, sm.families.Poisson)
    )
    costs = [
        sm.GLM(response, np.c_[np.ones(25), x, np.maximum(x - place, 0)], family()).fit().deviance
        for place in np.arange(1, 23.1, 0.5)
    ]
    assert fit.cost <= min(costs) + 1e-6


@pytest.mark.parametrize("noise", ["poisson", "negative_binomial"])
def test_the_count_of_segments_is_chosen(noise):
    random, x = np.random.default_rng(1), np.arange(1980.0, 2020)
    rate = 1e-3 * np.exp(0.05 * (x - 1980) - 0.09 * np.maximum(x - 2000, 0))
    fit = fitkit.fit("piecewise", x, random.poisson(1e5 * rate), exposure=1e5, noise=noise)
    assert fit.details["segments"] == 2 and fit.status == "converged"
    assert fit.derived["percent_change2"] == pytest.approx(100 * np.expm1(-0.04), abs=0.6)


def test_a_line_of_rates_keeps_to_its_constraints():
    x = np.arange(20.0)
    y = np.random.default_rng(2).poisson(50 * np.exp(0.1 * np.abs(x - 8)))
    fit = fitkit.fit("piecewise", x, y, exposure=10, segments=2, through=[[0, 12]])
    assert fit.status == "converged" and fit.predict(0) == pytest.approx(12)
    with pytest.raises(FitError, match="strictly between 0 and inf"):
        fitkit.fit("piecewise", x, y, exposure=10, through=[[0, 0]])


@pytest.mark.parametrize("falls", [False, True])
def test_controls_that_respond_free_their_end(falls):
    dead = np.random.default_rng(3).binomial(400, 0.15 + 0.85 * DOSES**2 / (16 + DOSES**2))
    fit = fitkit.fit("dose_response", DOSES, 400 - dead if falls else dead, trials=400)
    assert fit.fixed == (("bottom",) if falls else ("top",)) and not fit.warnings
    assert fit.predict(0) == pytest.approx(0.85 if falls else 0.15, abs=0.03)
    assert fit.params["ec50"] == pytest.approx(4, rel=0.1)


def test_params_frees_an_end():
    dead = np.random.default_rng(4).binomial(400, 0.7 * DOSES**2 / (16 + DOSES**2))
    fit = fitkit.fit("dose_response", DOSES, dead, trials=400, params={"top": {}})
    assert fit.fixed == ("bottom",) and fit.params["top"] == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("model", ["logistic", "1/(1 + exp(-k*(x - m)))"])
def test_a_curve_through_outcomes_is_logistic_regression(seed, model):
    random = np.random.default_rng(seed)
    x = random.uniform(20, 60, 80)
    y = random.random(80) < expit((-1) ** seed * (x - 45) / 4)
    fit, line = (fitkit.fit(each, x, y, noise="binomial") for each in (model, "linear"))
    assert fit.cost == pytest.approx(line.cost) and fit.status == "converged"
    assert np.array(fit.band(x[:5], method="wald")) == pytest.approx(
        np.array(line.band(x[:5], method="wald")), abs=0.03
    )


def test_an_assay_of_all_or_none_is_separated():
    with pytest.warns(FitWarning) as caught:
        fitkit.fit("dose_response", [1, 2, 4, 8, 16], [0, 0, 0, 10, 10], trials=10)
    assert "separation" in str(caught[0].message)


@pytest.mark.parametrize("model", ["dose_response", "linear"])
def test_many_curves_match_single_fits(model):
    x = DOSES[2:]
    y = np.random.default_rng(5).binomial(30, x**1.5 / (8 + x**1.5), (24, len(x)))
    fits = fitkit.fit_many(model, x, y, trials=30)
    for row in (0, 7, 23):
        alone = fitkit.fit(model, x, y[row], trials=30)
        assert dict(fits[row].params) == pytest.approx(dict(alone.params), rel=1e-6)
        assert dict(fits[row].stderr) == pytest.approx(dict(alone.stderr), rel=1e-6)


@pytest.mark.parametrize(
    "counting",
    [
        {"trials": 500},
        {"exposure": 500},
        {"exposure": 500, "noise_model": "negative_binomial", "dispersion": 0.2},
    ],
)
def test_simulated_counts_give_back_their_truth(counting, tmp_path):
    truth = {"intercept": -1.0, "x": 0.5}
    simulate = {"model": "linear", "params": truth, "x": {"from": 0, "to": 4}, "n": 400, **counting}
    models = [{"name": "linear", "noise": counting.get("noise_model", "auto")}]
    fit = fitkit.run({"data": [{"simulate": simulate}], "models": models}, tmp_path / "run").best()
    assert all(abs(fit.params[name] - truth[name]) < 3 * fit.stderr[name] < 0.15 for name in truth)
    assert fit.details.get("dispersion", 0.2) == pytest.approx(0.2, rel=0.2)
