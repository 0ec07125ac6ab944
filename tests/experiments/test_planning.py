import copy
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import fitkit
from fitkit import FitError
from fitkit.experiment.planning import plan, plan_file

TABLE = {"columns": {"x": [1, 2, 3, 4, 5, 6], "y": [2.1, 3.9, 6.2, 7.8, 10.1, 12.2]}}
DATA = "data: {columns: {x: [1, 2, 3, 4], y: [1, 3, 4, 7]}}\n"
LINE = {"model": "linear", "params": {"intercept": 1, "x": 2}, "x": {"from": 1, "to": 5}}


def planned(**experiment):
    return plan({"data": TABLE} | experiment, Path(), "test")


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (DATA + "modles: [linear]", 2, "Did you mean 'models'"),
        (DATA + "models:\n  - linear\n  - polynomail", 4, "Did you mean 'polynomial'"),
        (DATA + "models:\n  - name: polynomial\n    degre: 2", 4, "Did you mean 'degree'"),
        (DATA + "models:\n  - name: polynomial\n    degree: 2\n    swep: {}", 5, "Did you mean 'sweep'"),
        (DATA + "models:\n  - name: polynomial\n    sweep:\n      degree: [1, -2]", 5, "degree"),
        (DATA + "models:\n  - name: polynomial\n    sweep:\n      degree: 2", 5, "needs a list"),
        (DATA + "models:\n  name: polynomial\n  degree: two", 4, "degree"),
        (DATA + "models:\n  - formula: a*x + rate\n    params:\n      rat: 1", 5, "Did you mean 'rate'"),
        (DATA + "models:\n  - formula: a*x\n    derived:\n      b: 2*c", 5, "not a parameter"),
        (DATA + "models:\n  - formula: a*x\n    shared: [b]", 4, "shared names 'b'"),
        (DATA + "models:\n  - linear\n  - a*(x", 4, "formula"),
        (DATA + "models: [linear]\nmodel_defaults:\n  loss: hubber", 4, "Did you mean 'huber'"),
        (DATA + "solvers:\n  - qr\n  - nelder_meed", 4, "Did you mean 'nelder_mead'"),
        (DATA + "solvers:\n  - name: nelder_mead\n    max_iter: 3", 4, "Did you mean 'max_iterations'"),
        (DATA + "\nrank_by: bicc", 3, "Did you mean 'bic'"),
        ("data:\n  - columns: {time: [1, 2], y: [1, 2]}\n    x: tiem", 3, "Did you mean 'time'"),
        ("data:\n  - x: 1\n    path: absent.csv", 3, "no such file"),
        ("data:\n  - {x: 1}", 2, "`path`"),
        ("data:\n  simulate:\n    model: a*x\n    x: [1, 2]\n    params: {b: 1}", 5, "no parameter 'b'"),
        ("models: [linear]", 1, "'data' is required"),
        ("", 1, "An experiment is a mapping"),
    ],
)
def test_a_mistake_names_the_file_the_line_and_the_nearest_name(tmp_path, text, line, message):
    (tmp_path / "e.yaml").write_text(text)
    with pytest.raises(FitError, match=rf"(?s)e\.yaml, line {line}: .*{re.escape(message)}"):
        plan_file(tmp_path / "e.yaml")


def test_labels_show_only_the_options_that_tell_entries_apart():
    data = planned(
        models=[
            "linear",
            "linear",
            "a*x",
            {"name": "polynomial", "intercept": True, "sweep": {"degree": [1, 2]}},
            {"formula": "a*x + b", "label": "mine", "sweep": {"params.b.fixed": [0, 1]}},
        ],
        solvers=[
            "gradient_descent",
            {"name": "gradient_descent", "max_iterations": 9, "sweep": {"learning_rate": [0.1, 0.2]}},
            {"name": "qr", "label": "exact"},
        ],
    ).data[0]
    assert [model.label for model in data.models] == [
        "linear",
        "a*x",
        "polynomial(degree=1)",
        "polynomial(degree=2)",
        "mine(params.b.fixed=0)",
        "mine(params.b.fixed=1)",
    ]
    assert data.models[-1].options["params"] == {"b": {"fixed": 1}}
    assert [solver.label for solver in data.solvers] == [
        "gradient_descent",
        "gradient_descent(learning_rate=0.1)",
        "gradient_descent(learning_rate=0.2)",
        "exact",
    ]


def test_data_entries_bring_their_own_models_and_get_distinct_labels():
    own = TABLE | {"models": "a*x", "solvers": "qr"}
    first, second, third = planned(data=[TABLE, own, TABLE | {"x": "y", "y": "x"}], models="linear").data
    assert [[model.label for model in one.models] for one in (first, second)] == [["linear"], ["a*x"]]
    assert [one.solvers[0].label for one in (first, second)] == ["auto", "qr"]
    assert len({first.label, second.label, third.label}) == 3


@pytest.mark.parametrize(("given", "sweep"), [(2, {"params.a.min": [0]}), ({"min": 0}, {"params.a": [2]})])
def test_a_swept_bound_and_a_bare_start_keep_each_other(given, sweep):
    [model] = planned(models={"formula": "a*x", "params": {"a": given}, "sweep": sweep}).data[0].models
    assert model.options["params"] == {"a": {"start": 2, "min": 0}}


def test_a_huge_grid_is_refused_before_it_is_expanded():
    sweep = {f"params.p{number}.start": list(range(100)) for number in range(9)}
    with pytest.raises(FitError, match="limit of 100,000 combinations"):
        planned(models={"name": "linear", "sweep": sweep})


def test_a_parameter_need_only_suit_one_data_set():
    other = {"columns": {"t": [1, 2, 3], "y": [1, 2, 4]}}
    run = fitkit.run({"data": [other, TABLE], "models": {"name": "linear", "params": {"x": {"fixed": 2}}}})
    assert [fit.status for fit in run.fits] == ["failed", "converged"]


@pytest.mark.parametrize(
    ("noise", "standardize"),
    [
        ({"noise": 0.5}, lambda y, f: (y - f) / 0.5),
        ({"noise": 0.1, "noise_model": "proportional"}, lambda y, f: (y / f - 1) / 0.1),
        ({"noise_model": "poisson"}, lambda y, f: (y - f) / np.sqrt(f)),
        ({"noise": 2, "noise_model": "ar1", "correlation": 0.6}, lambda y, f: (y - f) / 2),
    ],
)
def test_simulated_noise_is_as_stated(noise, standardize):
    data = planned(data={"simulate": LINE | {"n": 20_000} | noise}, models="linear").data[0].usable[0]
    z = standardize(data.y, 1 + 2 * data.x[0])
    assert abs(z.mean()) < 0.05 and z.std() == pytest.approx(1, abs=0.03)
    assert np.corrcoef(z[1:], z[:-1])[0, 1] == pytest.approx(noise.get("correlation", 0), abs=0.03)


def test_the_truth_is_shown_only_where_the_names_mean_the_same():
    simulate = {"model": {"name": "polynomial", "degree": 1}, "params": {"c0": 3, "c1": 2}, "x": LINE["x"]}
    models = ["c0 + c1*x", "c1 + c0*x", {"name": "polynomial", "degree": 2}, "linear"]
    truths = [model.truth for model in planned(data={"simulate": simulate}, models=models).data[0].models]
    assert truths == [{"c0": 3, "c1": 2}, None, {"c0": 3, "c1": 2, "c2": 0}, None]


def test_a_simulation_follows_its_seed_and_not_its_place():
    noisy = {"simulate": LINE | {"noise": 1}}
    alone, reseeded = (planned(data=noisy, models="linear", seed=seed).data[0] for seed in (0, 1))
    assert planned(data=[TABLE, noisy], models="linear").data[1].sha256 == alone.sha256 != reseeded.sha256


VALID = {
    "name": "a",
    "seed": 1,
    "data": [
        TABLE | {"x": "x", "sigma": 0.5, "models": ["linear"]},
        {"simulate": LINE | {"n": 8, "noise": 1}},
    ],
    "models": [{"name": "polynomial", "sweep": {"degree": [1, 2]}, "params": {"c0": {"start": 0}}}],
    "model_defaults": {"derived": {"twice": "2"}},
    "solvers": [{"name": "qr"}, "auto"],
    "rank_by": "bic",
}
KEYS = ["name", "formula", "sweep", "label", "shared", "params", "models", "solvers", "simulate"]
KEYS += ["x", "y", "n", "from", "path", "by", "reference_rss", "a.b"]
JUNK = st.recursive(
    st.sampled_from([None, True, -1, 0, 2, 10**30, 1e308, float("nan"), "", "x", "linear", "\0", "a*(", "*"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2),
    max_leaves=4,
)


def places(value):
    if isinstance(value, dict | list) and "y" not in value:
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def run_or_refuse(path, content):
    path.write_bytes(content)
    try:
        assert fitkit.run(path).results["fits"]
    except FitError as error:
        assert re.search(r"e\.yaml, line \d+: ", str(error))


@settings(max_examples=200)
@given(st.integers(0, 999), st.none() | st.sampled_from(KEYS), JUNK)
def test_any_wrong_value_is_refused_with_a_line(tmp_path, where, new_key, junk):
    experiment = copy.deepcopy(VALID)
    every = list(places(experiment))
    holder, key = every[where % len(every)]
    holder[new_key if new_key and isinstance(holder, dict) else key] = junk
    run_or_refuse(tmp_path / "e.yaml", yaml.safe_dump(experiment).encode())


@settings(max_examples=150)
@given(
    st.integers(0, 9999),
    st.integers(0, 3),
    st.text("\t\n -:,[]{}&*!|>'\"%#?<x1\x00é", max_size=3),
    st.booleans(),
)
def test_any_typing_slip_is_refused_with_a_line(tmp_path, where, removed, typed, flow):
    text = yaml.safe_dump(VALID, default_flow_style=None if flow else False)
    at = where % len(text)
    run_or_refuse(tmp_path / "e.yaml", (text[:at] + typed + text[at + removed :]).encode())
