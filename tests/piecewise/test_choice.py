"""`segments: auto`."""

import numpy as np
import pytest

import fitkit
from tests.piecewise.problems import clear_kinks, straight_series


def chosen(x, y, **options):
    return fitkit.fit("piecewise", x, y, **options).details["segments"]


@pytest.mark.parametrize("n", [12, 20, 100])
def test_a_noisy_line_keeps_one_segment(n):
    rng = np.random.default_rng(n)
    assert sum(chosen(*straight_series(rng, n), max_segments=5) == 1 for _ in range(60)) >= 57


@pytest.mark.parametrize("segments", [2, 4])
def test_clear_kinks_are_counted(segments):
    rng = np.random.default_rng(segments)
    assert sum(chosen(*clear_kinks(rng, segments, 15), max_segments=6) == segments for _ in range(60)) >= 57


def test_correlated_noise_is_not_taken_for_breaks():
    rng = np.random.default_rng(0)
    series = [straight_series(rng, 100, correlation=0.5) for _ in range(40)]
    assert sum(chosen(x, y, max_segments=5) > 1 for x, y in series) <= 4
    assert sum(chosen(x, y, max_segments=5, noise="normal") > 1 for x, y in series) > 4


def test_preferring_correlated_noise_is_said_and_widens_the_errors():
    x, y = straight_series(np.random.default_rng(1), 200, correlation=0.6)
    y = y + 30 * np.abs(x - 0.4)
    fit, independent = fitkit.fit("piecewise", x, y), fitkit.fit("piecewise", x, y, segments=2)
    assert (fit.details["segments"], fit.details["noise"]) == (2, "ar1")
    assert fit.details["lag1_correlation"] == pytest.approx(0.6, abs=0.18)  # three standard errors
    assert any("Correlated noise" in warning for warning in fit.warnings)
    assert fit.stderr["break1"] > 1.5 * independent.stderr["break1"]
    declared = fitkit.fit("piecewise", x, y, noise="ar1")
    assert dict(declared.params) == pytest.approx(dict(fit.params))
    assert not declared.warnings


def test_the_order_of_replicates_is_no_correlation():
    x = np.repeat(np.arange(10.0), 12)
    y = np.abs(x - 4.5) + np.random.default_rng(0).normal(0, 0.3, 120)
    ordered = fitkit.fit("piecewise", x, y[np.lexsort((y, x))])
    assert dict(ordered.params) == pytest.approx(dict(fitkit.fit("piecewise", x, y).params))
    assert not ordered.warnings


def test_independent_noise_that_was_asked_for_survives_a_round_trip():
    model = fitkit.model(fitkit.model("piecewise", noise="normal").to_dict())
    assert (
        "noise"
        not in fitkit.fit(model, *straight_series(np.random.default_rng(1), 200, correlation=0.6)).details
    )


ROUNDINGS = {
    "double": lambda y: y,
    "single": lambda y: y.astype(np.float32),
    "decimals": lambda y: y.round(4),
    "digits": lambda y: np.array([float(f"{value:.6g}") for value in y]),
}


@pytest.mark.parametrize("criterion", ["bic", "aic", "aicc", "cv"])
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("segments", [1, 3])
def test_exact_data_gain_no_segments(criterion, rounding, segments):
    x = np.arange(90) / 3
    y = np.interp(x, np.linspace(0, 30, segments + 1), [0.1, 30.10033, 7.0, 101.0][: segments + 1])
    fit = fitkit.fit("piecewise", x + 2000, ROUNDINGS[rounding](y), criterion=criterion, max_segments=5)
    assert (fit.details["segments"], fit.status, fit.warnings) == (segments, "converged", ())


@pytest.mark.parametrize("level", [0.0, 3.7])
@pytest.mark.parametrize(
    "options", [{}, {"loss": "huber"}, {"loss": "absolute"}, {"continuous": False}, {"noise": "ar1"}]
)
def test_a_constant_is_one_segment(level, options):
    assert chosen(np.arange(20.0), np.full(20, level), max_segments=3, **options) == 1


@pytest.mark.parametrize("criterion", ["bic", "aic", "aicc", "cv"])
def test_each_count_shows_its_score(criterion):
    details = fitkit.fit(
        "piecewise", *clear_kinks(np.random.default_rng(0), 3, 30), criterion=criterion, max_segments=5
    ).details
    assert (details["segments"], details["criterion"]) == (3, criterion)
    assert [row["segments"] for row in details["scores"]] == [1, 2, 3, 4, 5]
    assert details["scores"][2]["score"] < details["scores"][1]["score"]


@pytest.mark.parametrize("n", [30, 600])
def test_the_documented_penalty_is_the_one_used(n):
    for row in fitkit.fit(
        "piecewise", *clear_kinks(np.random.default_rng(0), 3, n // 3), max_segments=4, noise="normal"
    ).details["scores"]:
        p = 2 * row["segments"]
        penalty = n * np.log((n - 1) / (n - 1 - p)) * max(np.log(n), 3.5) + (row["segments"] - 1) * np.log(n)
        penalty -= max(row["segments"] - 2, 0) * max(2 * np.log(n) - 8, 0)
        assert row["score"] == pytest.approx(n * np.log(row["cost"] / n) + penalty)


def test_it_says_when_the_largest_count_wins():
    x = np.linspace(0, 12, 300)
    fit = fitkit.fit(
        "piecewise", x, np.sin(x) + np.random.default_rng(0).normal(0, 0.02, 300), max_segments=5
    )
    assert fit.details["segments"] == 5
    assert any("largest" in warning and "max_segments" in warning for warning in fit.warnings)


def test_known_errors_decide_what_is_a_kink():
    x = np.linspace(0, 10, 50)
    y = 0.05 * np.abs(x - 5) + np.random.default_rng(0).normal(0, 0.01, 50)
    assert (chosen(x, y, sigma=np.full(50, 0.01)), chosen(x, y, sigma=np.ones(50))) == (2, 1)


@pytest.mark.parametrize("n", range(2, 12))
@pytest.mark.parametrize("criterion", ["bic", "cv"])
def test_few_points(n, criterion):
    fit = fitkit.fit("piecewise", np.arange(n), np.abs(np.arange(n) - 2.5), criterion=criterion)
    assert fit.details["segments"] == (2 if n >= 6 else 1)


@pytest.mark.parametrize("solver", ["curve_fit", "levenberg_marquardt", "nelder_mead"])
def test_general_solvers_choose_too(solver):
    x, y = clear_kinks(np.random.default_rng(0), 3, 30)
    fit = fitkit.fit("piecewise", x, y, solver=solver)
    assert (fit.details["segments"], fit.details["optimality"]) == (3, "best_found")
    assert fit.rss == pytest.approx(fitkit.fit("piecewise", x, y).rss, rel=0.02)


@pytest.mark.parametrize(("n", "true", "most"), [(200, 6, 3), (500, 10, 4), (1000, 20, 12)])
def test_too_few_segments_do_not_turn_a_zigzag_into_noise(n, true, most):
    x = np.linspace(0, true, n)
    y = np.abs(x % 2 - 1) + np.random.default_rng(0).normal(0, 0.05, n)
    fit = fitkit.fit("piecewise", x, y, max_segments=most)
    assert fit.details["segments"] == most
    assert "noise" not in fit.details
    assert any("largest tried" in warning for warning in fit.warnings)


def test_strongly_correlated_noise_is_still_noise():
    rng = np.random.default_rng(0)
    assert sum(chosen(*straight_series(rng, 300, 0.9), max_segments=6) > 1 for _ in range(20)) <= 3


@pytest.mark.parametrize("rounding", ["single", "decimals", "digits"])
def test_exact_data_gain_no_segments_from_rounded_x(rounding):
    rng = np.random.default_rng(0)
    for _ in range(12):
        x = rng.uniform(0, 10, 100)
        y = np.interp(x, [0, 3, 7, 10], [1, 1.5, 50, 40])
        assert chosen(ROUNDINGS[rounding](x), y, max_segments=7) == 3


@pytest.mark.parametrize("x", [np.arange(3000.0), np.arange(60.0) ** 2 + np.arange(60) % 7])
def test_whole_numbers_in_x_hide_no_slight_kink(x):
    noise = np.random.default_rng(0).normal(0, 0.005, len(x))
    assert chosen(x, x + 2e-4 * np.abs(x - 1500) + noise, max_segments=4) == 2


def test_derived_does_not_change_the_count():
    x = np.linspace(0, 10, 120)
    y = np.interp(x, [0, 2, 5, 8, 10], [0, 3, 1, 4, 2]) + np.random.default_rng(0).normal(0, 0.1, 120)
    derived = {"last": "slope5/slope1", "twice": "2*last", "turn": "slope4 - slope3"}
    with pytest.warns(fitkit.FitWarning, match=r"segments: 4.*last and twice"):
        fit = fitkit.fit("piecewise", x, y, derived=derived)
    assert fit.params == fitkit.fit("piecewise", x, y).params
    assert fit.derived["turn"] == pytest.approx(-2, abs=0.2)
    assert "last" not in fit.derived
    with pytest.raises(fitkit.FitError, match="slope5"):
        fitkit.fit("piecewise", x, y, segments=4, derived=derived)
