import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import fitkit
from fitkit.engine.assessment import assess
from fitkit.inference.options import InferenceOptions

X = np.linspace(0, 10, 100)
RNG = np.random.default_rng(11)
NOISE = RNG.normal(size=100)
DOSES = np.r_[0, np.geomspace(0.01, 100, 11)]


def kinds(fit, x=None):
    return {finding.kind for finding in fit.diagnose(x)}


@pytest.mark.parametrize(
    ("y", "options", "expected"),
    [
        (X + NOISE, {}, set()),
        (X + NOISE, {"sigma": 1.0}, set()),
        (X**2 + 3 * NOISE, {}, {"pattern"}),
        (X + 0.3 * np.sin(8 * X) + 0.2 * NOISE, {}, {"correlation"}),
        ((1 + X) * (1 + 0.1 * NOISE), {}, {"uneven_scatter"}),
        ((1 + X) * (1 + 0.1 * NOISE), {"noise": "proportional"}, set()),
        (X + lfilter([1], [1, -0.7], NOISE), {"noise": "ar1"}, set()),
        (X + NOISE, {"sigma": 0.5}, {"chi_square"}),
        (X + NOISE, {"sigma": 2.0}, {"chi_square"}),
        (4 * RNG.poisson(20 + X), {"noise": "poisson"}, {"chi_square"}),
        (NOISE - np.polyfit(X, NOISE, 1)[0] * X, {}, {"flat"}),
        (X + NOISE + 30 * (np.arange(100) == 50), {"loss": "huber"}, set()),
    ],
)
def test_each_fault_is_named_and_its_remedy_silences_it(y, options, expected):
    assert kinds(fitkit.fit("linear", X, y, **options)) == expected


def test_outliers_do_not_hide_each_other_and_are_named_by_row():
    y = X + NOISE
    y[[10, 40, 70]] += 12
    y[0] = np.nan
    (finding,) = fitkit.fit("linear", X, y, missing="drop").diagnose()
    assert "rows 11, 41 and 71" in finding.message
    assert "loss: huber" in finding.advice


def test_replicates_sorted_by_y_are_not_correlated_noise():
    x = np.repeat(np.arange(6.0), 15)
    assert kinds(fitkit.fit("linear", x, x + np.sort(NOISE[:90].reshape(6, 15)).ravel())) == set()


@pytest.mark.parametrize("seed", range(4))
def test_an_inactive_compound_has_no_ec50_whether_or_not_it_converges(seed):
    fit = fitkit.fit("dose_response", DOSES, 50 + np.random.default_rng(seed).normal(size=12))
    flat = [entry for entry in assess(fit, InferenceOptions())["diagnostics"] if entry["kind"] == "flat"]
    assert "ec50" in flat[0]["advice"]
    assert fit.interval()["ec50"][0] >= 0


def test_a_curve_without_its_plateau():
    rising = 100 * DOSES / (DOSES + 300)
    assert "barely_determined" in kinds(fitkit.fit("dose_response", DOSES, rising + NOISE[:12]))
    assert "outside_range" in kinds(fitkit.fit("dose_response", DOSES, rising + 0.1 * NOISE[:12]))


def test_a_parameter_near_zero_is_not_barely_determined_but_twins_are():
    assert kinds(fitkit.fit("a*exp(-k*x) + c", X, 5 * np.exp(-X) + 0.1 * NOISE)) == set()
    twins = np.column_stack([X, X + 1e-3 * np.sin(50 * X)])
    assert "barely_determined" in kinds(fitkit.fit("linear", twins, X + NOISE))


def test_predictions_outside_the_data():
    fit = fitkit.fit("linear", X, X + NOISE)
    assert kinds(fit, [1, 11]) == {"extrapolation"}
    assert fit.extrapolates([0, 10, 11]).tolist() == [False, False, True]


def test_large_data_are_examined_too():
    x = RNG.permutation(np.linspace(0, 10, 50_000))
    noise = RNG.normal(size=len(x))
    assert kinds(fitkit.fit("linear", x, x + noise)) == set()
    assert kinds(fitkit.fit("linear", x, x + noise + 9 * (np.arange(len(x)) == 123))) == {"outliers"}
    assert kinds(fitkit.fit("linear", x, x**2 / 10 + noise)) == {"pattern"}
    series = lfilter([1], [1, -0.5], noise)[x.argsort().argsort()]
    assert kinds(fitkit.fit("linear", x, x + series)) == {"correlation"}


def test_the_breakpoint_statistic_is_the_f_ratio_of_the_two_fits():
    y = 0.4 * np.maximum(X - 6, 0) + 0.3 * NOISE
    one, two = (fitkit.fit("piecewise", X, y, segments=count) for count in (1, 2))
    result = one.test_breakpoint()
    assert result.statistic == pytest.approx((one.rss / two.rss - 1) * 97, rel=0.01)
    assert result.position == pytest.approx(two.params["break1"], abs=0.3)
    assert result.p_value < 0.001 < 0.05 < two.test_breakpoint().p_value


@pytest.mark.parametrize(
    "options", [{"loss": "huber"}, {"noise": "ar1"}, {"sigma": 0.3}, {"continuous": False}]
)
def test_the_breakpoint_test_under_other_noise(options):
    for change, is_found in ((0, False), (1, True)):
        fit = fitkit.fit("piecewise", X, change * np.maximum(X - 6, 0) + 0.3 * NOISE, segments=1, **options)
        assert (fit.test_breakpoint().p_value < 0.05) == is_found


def test_an_exact_fit_draws_no_finding():
    x = np.linspace(0, 5, 30)
    assert kinds(fitkit.fit("linear", x, 2 * x + 1)) == set()


def test_many_short_segments_invent_no_outliers():
    x = np.linspace(0, 10, 2000)
    y = np.sin(x) + 0.2 * np.random.default_rng(0).normal(size=2000)
    assert "outliers" not in kinds(fitkit.fit("piecewise", x, y, segments=16))


def test_curves_that_share_a_parameter_are_judged_by_their_own_residuals():
    curves = [(1 + k) * np.exp(-X[::5] / 3) + 0.05 * NOISE[k::5] for k in range(5)]
    assert not any(kinds(fit) for fit in fitkit.fit_many("a*exp(-k*x)", X[::5], curves, shared=["k"]))


def test_a_line_through_a_hill_is_not_told_that_y_does_not_change():
    flat, pattern = fitkit.fit("linear", X, -np.abs(X - 5) + 0.1 * NOISE).diagnose()
    assert (flat.kind, pattern.kind) == ("flat", "pattern")
    assert "no effect" not in str(flat)


@pytest.mark.parametrize("model", ["dose_response", "logistic"])
@pytest.mark.parametrize("deaths", [[0, 2, 6, 10, 12, 16], [20, 17, 15, 9, 7, 1]])
def test_a_steady_change_in_few_points_is_not_flat(model, deaths):
    assert "flat" not in kinds(fitkit.fit(model, 2.0 ** np.arange(6), deaths))


@pytest.mark.parametrize(
    ("model", "y"),
    [("gaussian", [2, 1, 16, 4, 2]), ("linear", [0, 9, 15, 16, 8, 1]), ("linear", [0, 7, 9, 16])],
)
def test_a_large_change_is_never_called_no_effect(model, y):
    assert "no effect" not in str(fitkit.fit(model, np.arange(len(y)), y).diagnose())


def test_noise_alone_is_called_no_effect():
    fits = [fitkit.fit("linear", X[::5], np.random.default_rng(seed).normal(size=20)) for seed in range(100)]
    assert sum("no effect" in str(fit.diagnose()) for fit in fits) >= 85


def test_the_order_of_replicates_changes_no_finding(shared_data):
    rows = pd.read_csv(shared_data("field") / "herbicides.csv").query("Herbicide == 'Glyphosate'")
    for table in (
        rows,
        rows.sort_values("DryMatter"),
        *(rows.sample(frac=1, random_state=k) for k in range(8)),
    ):
        assert kinds(fitkit.fit("dose_response", table.Dose, table.DryMatter)) == {"uneven_scatter"}


@pytest.mark.parametrize("x", [X, np.round(X * 7)])
def test_a_series_is_found_in_any_order_of_the_rows(x):
    y = X + 0.3 * np.sin(6 * X) + 0.1 * NOISE
    found = [
        [
            str(each)
            for each in fitkit.fit("linear", x[order], y[order]).diagnose()
            if each.kind == "correlation"
        ]
        for order in (np.arange(100), np.argsort(y), np.argsort(NOISE))
    ]
    assert found[0] and found[0] == found[1] == found[2]


def test_an_outlier_is_measured_against_the_fit_without_it():
    doses = np.repeat(DOSES[1:], 4)
    y = 100 / (1 + doses**2) + 4 * NOISE[:44] - 40 * (np.arange(44) == 38)
    fit = fitkit.fit("dose_response", doses, y)
    without = fitkit.fit("dose_response", np.delete(doses, 38), np.delete(y, 38))
    (message,) = [finding.message for finding in fit.diagnose() if finding.kind == "outliers"]
    assert message.startswith("Data row 39 lies")
    distance = float(message.split("(")[1].split()[0])
    assert distance == pytest.approx(np.sqrt((fit.rss / without.rss - 1) * without.dof), rel=0.15)


def test_replicates_that_alone_set_a_parameter_do_not_inflate_an_outlier():
    x = np.r_[np.zeros(38), 1, 1]
    y = np.r_[NOISE[:38], 5, -5]
    (message,) = [each.message for each in fitkit.fit("linear", x, y).diagnose() if each.kind == "outliers"]
    assert f"({np.sqrt(50) / NOISE[:38].std(ddof=1):.1f} standard" in message
