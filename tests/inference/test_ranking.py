import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitkit
from fitkit.engine.assessment import assess
from fitkit.inference.options import InferenceOptions
from fitkit.selection.cross_validation import fold_numbers
from fitkit.selection.ranking import rank_records
from fitkit.selection.solver_comparison import compare_solvers, summarize_solvers

X = np.linspace(0, 10, 60)
NOISE = np.random.default_rng(10).normal(size=60)
LINE, KINKED = 1 + X + NOISE, np.maximum(X - 5, 0) + 0.2 * NOISE


def polynomials(y, degrees=(1, 2, 3), **options):
    return [fitkit.fit("polynomial", X, y, degree=degree, **options) for degree in degrees]


def record(fit, label, options=None, **extra):
    return fit.to_dict() | assess(fit, options or InferenceOptions()) | {"model": label} | extra


def test_scores_and_weights_follow_the_textbook():
    ranking = fitkit.rank(polynomials(LINE))
    aicc = {}
    for degree in (1, 2, 3):
        rss, k = np.polyfit(X, LINE, degree, full=True)[1][0], degree + 2
        aicc[degree + 1] = 60 * np.log(rss / 60) + 2 * k + 2 * k * (k + 1) / (60 - k - 1)
    deltas = np.array([aicc[entry.parameters] for entry in ranking]) - min(aicc.values())
    assert_allclose([entry.delta for entry in ranking], np.sort(deltas), atol=1e-9)
    assert_allclose([entry.weight for entry in ranking], np.exp(-deltas / 2) / np.exp(-deltas / 2).sum())
    assert all(f"polynomial (degree={degree})" in str(ranking) for degree in (1, 2, 3))


def test_the_simplest_of_the_leaders_is_recommended():
    bend = (X - 5) ** 2 - np.mean((X - 5) ** 2)
    noise = NOISE - np.polyval(np.polyfit(X, NOISE, 2), X)
    unit = bend / np.linalg.norm(bend) * noise.std()
    slight, clear = (fitkit.rank(polynomials(X + noise + size * unit, (1, 2))) for size in (2, 4))
    assert slight[0].parameters == 3
    assert len(slight.recommended.params) == 2
    assert "cannot tell" in slight.verdict
    assert len(clear.recommended.params) == 3


def test_searched_positions_are_charged_for():
    searched = fitkit.fit("piecewise", X, KINKED, segments=2)
    smooth = fitkit.fit("polynomial", X, KINKED, degree=3)
    assert searched.aic - smooth.aic == pytest.approx(60 * np.log(searched.rss / smooth.rss) + 4)


@pytest.mark.parametrize("rank_by", ["aicc", "aic", "bic", "cv"])
def test_families_are_ranked_together(rank_by):
    for y, winner in ((KINKED, "kink"), (LINE, "line"), (3.0 * (X > 5) + 0.2 * NOISE, "tree")):
        models = {"tree": "linear_tree", "kink": {"name": "piecewise", "segments": 2}, "line": "linear"}
        fits = {label: fitkit.fit(model, X, y) for label, model in models.items()}
        recommended = fitkit.rank(fits, rank_by, folds=5).recommended
        assert recommended is fits[winner]


def test_cross_validation_against_refits_by_hand():
    fits = polynomials(LINE, (1, 3))
    folds = fold_numbers(fits[0].data, 5, seed=3)
    assert np.bincount(folds).tolist() == [12] * 5
    for entry in fitkit.rank(fits, "cv", folds=5, seed=3):
        errors = [
            np.polyval(np.polyfit(X[folds != k], LINE[folds != k], entry.parameters - 1), X[folds == k])
            - LINE[folds == k]
            for k in range(5)
        ]
        assert entry.score == pytest.approx(np.mean(np.square(errors)))
        assert entry.weight is None


def test_robust_fits_rank_by_held_out_absolute_error():
    y = LINE + 50 * (np.arange(60) % 20 == 7)
    ranking = fitkit.rank(polynomials(y, (1, 4), loss="huber"), folds=5)
    assert ranking.criterion == "cv"
    assert ranking[0].score == pytest.approx(np.abs(y - 1 - X).mean(), rel=0.05)
    assert len(ranking.recommended.params) == 2


@pytest.mark.parametrize("other", [{"weights": 1 + X}, {"sigma": 1.0}, {"loss": "huber"}, {"y": LINE + 1}])
def test_unlike_fits_are_never_ranked_together(other):
    fits = [fitkit.fit("linear", X, LINE), fitkit.fit("linear", X, **{"y": LINE} | other)]
    with pytest.raises(fitkit.FitError, match="same rows, weights and loss"):
        fitkit.rank(fits)
    assert len(rank_records([record(fit, label) for fit, label in zip(fits, "ab")])["groups"]) == 2


def test_noise_models_compete():
    y = (1 + 3 * X) * (1 + 0.15 * NOISE)
    fits = {noise: fitkit.fit("linear", X, y, noise=noise) for noise in ("normal", "proportional", "ar1")}
    assert fitkit.rank(fits).recommended is fits["proportional"]


@pytest.mark.parametrize("rank_by", ["aicc", "cv"])
def test_exact_fits_are_not_ranked_by_their_rounding(rank_by):
    assert len(fitkit.rank(polynomials(0.1 + X / 3, (4, 3, 1, 2)), rank_by).recommended.params) == 2


def test_a_model_too_large_for_aicc_is_left_out_with_the_reason():
    ranking = fitkit.rank([fitkit.fit("polynomial", X[:5], LINE[:5], degree=degree) for degree in (1, 3)])
    assert len(ranking) == 1
    assert "rank_by: aic" in ranking.unranked["polynomial (degree=3)"]


def test_solvers_are_compared_and_a_model_is_ranked_by_its_best():
    y = np.sin(3 * X) + 0.1 * NOISE
    model = fitkit.model("sin(w*x)", params={"w": 0.5})
    stuck, best = (fitkit.fit(model, X, y, solver=solver) for solver in ("levenberg_marquardt", "auto"))
    skipped = {"model": "sine", "solver": "qr", "status": "skipped", "reason": "not linear", "cost": None}
    records = [record(stuck, "sine", seconds=1.0), record(best, "sine", seconds=2.0), skipped]
    json.dumps(records, allow_nan=False)
    assert rank_records(records)["groups"][0]["models"][0]["index"] == 1
    (comparison,) = compare_solvers(records)
    assert [row["reached"] for row in comparison["solvers"]] == [False, True, False]
    assert comparison["solvers"][0]["excess"] == pytest.approx(stuck.rss / best.rss - 1)
    (against,) = compare_solvers(records, reference_rss=0.9 * best.rss)
    assert not any(row["reached"] for row in against["solvers"])
    summary = {row["solver"]: row for row in summarize_solvers([comparison, against])}
    assert [summary[best.solver][key] for key in ("tried", "reached", "total_seconds")] == [2, 1, 4.0]
    assert summary["qr"]["skipped"] == 2


def test_assessment_follows_its_options():
    fit = fitkit.fit("piecewise", X, KINKED, segments=2)
    found = assess(fit, InferenceOptions(interval="wald", level=0.8, breakpoint_test=True))
    assert found["intervals"] == {name: list(ends) for name, ends in fit.interval(0.8, "wald").items()}
    assert found["breakpoint_test"]["p_value"] == fit.test_breakpoint().p_value
    assert "break1" not in found["p_values"]
    assert assess(fit, InferenceOptions())["interval_method"] == "profile"
    assert assess(fit, InferenceOptions(interval="none"))["intervals"] == {}


def test_a_curve_gains_nothing_by_a_parameter_that_it_cannot_determine():
    y = 9 * np.exp(-X) + 0.1 * NOISE
    fits = [fitkit.fit(formula, X, y) for formula in ("a*b*exp(-k*x)", "a*exp(-k*x)")]
    assert fits[0].aic == pytest.approx(fits[1].aic + 2)
    assert fitkit.rank(fits).recommended is fits[1]


def test_one_point_cannot_be_cross_validated():
    with pytest.raises(fitkit.FitError, match="folds"):
        fitkit.rank([fitkit.fit("a*x", [1.0], [2.0])], "cv")


@pytest.mark.filterwarnings("ignore::fitkit.FitWarning")
@pytest.mark.parametrize("slope", [0, 2])
def test_rounding_does_not_rank_exact_fits(slope):
    x = X + 1
    models = ("dose_response", "logarithm", "linear", "piecewise")
    ranking = fitkit.rank([fitkit.fit(model, x, 3 + slope * x) for model in models])
    assert ranking.recommended.label == "linear"


def test_the_smallest_models_are_ranked_where_aicc_has_too_few_points():
    x, y = X[1:5], 2 * X[1:5] + 0.01 * NOISE[:4]
    fits = [fitkit.fit("logarithm", x, y), fitkit.fit("linear", x, y)]
    ranking = fitkit.rank([*fits, fitkit.fit("polynomial", x, y, degree=2)])
    assert (ranking.criterion, ranking.recommended, list(ranking.unranked)) == (
        "aic",
        fits[1],
        ["polynomial"],
    )


def test_one_model_on_two_predictors_is_ranked_twice():
    assert len(fitkit.rank([fitkit.fit("linear", x, LINE) for x in (X, np.log1p(X))])) == 2
