import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import fitkit
from fitkit.sklearn import FitClassifier, FitRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0, 4, (80, 1))
NOISE = RANDOM.normal(0, 0.05, 80)


@parametrize_with_checks([FitRegressor(), FitClassifier()])
def test_it_passes_the_estimator_checks(estimator, check):
    check(estimator)


def test_the_classifier_is_logistic_regression():
    labels = np.where(X[:, 0] + 20 * NOISE > 2, "yes", "no")
    ours, theirs = FitClassifier().fit(X, labels), LogisticRegression(C=1e12, tol=1e-10).fit(X, labels)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-6)
    assert (ours.predict(X) == theirs.predict(X)).all()


def test_a_tree_classifies_what_no_plane_can():
    x = np.random.default_rng(1).normal(size=(600, 2))
    labels = x[:, 0] * x[:, 1] > 0
    with pytest.warns(fitkit.FitWarning, match="Separation"):
        assert FitClassifier("linear_tree").fit(x[:400], labels[:400]).score(x[400:], labels[400:]) > 0.95


@pytest.mark.filterwarnings("ignore::fitkit.FitWarning")
@pytest.mark.parametrize("model", ["linear", "linear_tree", "polynomial"])
@pytest.mark.parametrize("edges", [[2], [1, 3]])
def test_separated_classes_do_not_depend_on_the_scale_of_the_weights(model, edges):
    labels, weights = np.digitize(X[:, 0], edges), 1.0 + np.arange(80) % 3
    usual, *others = (
        FitClassifier(model).fit(X, labels, weights * scale) for scale in (1, 1e-12, 1 / 160, 1e9)
    )
    assert usual.score(X, labels) > 0.95
    for other in others:
        assert other.predict_proba(X) == pytest.approx(usual.predict_proba(X), abs=1e-6)


def test_a_separated_level_hardly_moves_the_others():
    frame = pd.DataFrame({"level": pd.Categorical(list("ab") * 100)})
    with pytest.warns(fitkit.FitWarning, match="separation"):
        classifier = FitClassifier().fit(frame, np.arange(200) % 20 == 0)
    assert classifier.predict_proba(frame[:2])[:, 1] == pytest.approx([0.1, 0], abs=1e-3)


def test_it_keeps_track_of_column_names():
    check_dataframe_column_names_consistency("FitRegressor", FitRegressor())


def test_it_agrees_with_linear_regression_under_weights():
    x, weights = np.column_stack([X, np.sin(X)]), np.arange(80) % 4
    y = x @ [1, 2] + NOISE
    ours, theirs = (model.fit(x, y, sample_weight=weights) for model in (FitRegressor(), LinearRegression()))
    assert list(ours.params_.values()) == pytest.approx([theirs.intercept_, *theirs.coef_])
    assert ours.fit_.n == 60


def test_a_grid_search_sets_the_model_and_its_options():
    grid = [
        {"fitregressor__degree": [1, 2, 3]},
        {"fitregressor__model": ["linear_tree"], "fitregressor__max_depth": [1]},
    ]
    pipeline = make_pipeline(StandardScaler(), FitRegressor("polynomial"))
    search = GridSearchCV(pipeline, grid, error_score="raise").fit(X, (X[:, 0] - 2) ** 3 + NOISE)
    assert search.best_params_ == {"fitregressor__degree": 3}
    assert search.best_estimator_[-1].degree == 3


def decay(x, a, k):
    return a * np.exp(-k * x)


@pytest.mark.parametrize(
    "model",
    [
        "a*exp(-k*time)",
        decay,
        fitkit.model("a*exp(-k*x)"),
        {"name": "piecewise", "segments": 3},
        "linear_tree",
    ],
)
def test_any_model_is_cloned_scored_and_pickled(model):
    frame, y = pd.DataFrame({"time": X[:, 0]}), decay(X[:, 0], 5, 0.7) + NOISE
    regressor = clone(FitRegressor(model))
    assert cross_val_score(regressor, frame, y, cv=3, error_score="raise").min() > 0.98
    again = pickle.loads(pickle.dumps(regressor.fit(frame, y)))
    np.testing.assert_array_equal(again.predict(frame), fitkit.fit(model, frame, y).predict(frame))
    assert clone(again).fit(frame, y).params_ == again.params_


def test_a_misspelled_option_is_named():
    with pytest.raises(fitkit.FitError, match="Did you mean 'degree'"):
        FitRegressor("polynomial", degre=2).fit(X, NOISE)


def test_more_features_than_samples_fit_with_a_warning():
    x = RANDOM.normal(size=(5, 9))
    with pytest.warns(fitkit.FitWarning):
        regressor = FitRegressor().fit(x, NOISE[:5])
    assert regressor.predict(x) == pytest.approx(NOISE[:5])
    assert np.isnan(list(regressor.fit_.stderr.values())).all()


def test_an_option_can_be_set_as_an_attribute():
    regressor = FitRegressor("polynomial", degree=1)
    regressor.degree = 2
    assert list(regressor.fit([[0], [1], [2], [3]], [0, 1, 4, 10]).params_) == ["c0", "c1", "c2"]
