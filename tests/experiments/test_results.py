import csv
import io
import json
import time
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import fitkit
from fitkit import FitError
from fitkit.experiment.spreadsheet import csv_text, results_csv
from fitkit.experiment.stopwatch import Stopwatch

CONFIGS = Path(__file__).parents[2] / "configs"
EXAMPLES = json.loads((Path(__file__).parents[1] / "data" / "examples.json").read_text())
TABLE = {"columns": {"x": [1, 2, 3, 4, 5, 6], "y": [2.1, 3.9, 6.2, 7.8, 10.1, 12.2]}}


@pytest.mark.parametrize("example", EXAMPLES[:4], ids=lambda example: example["name"])
def test_the_shipped_examples_converge_under_all_seven_solvers(example):
    run = fitkit.run(CONFIGS / f"{example['name']}.yaml")
    assert run.ok and len(run.fits) == 7
    for fit in run.fits:
        total = np.var(fit.data.y) * fit.n
        assert fit.status == "converged"
        assert fit.rss == pytest.approx(example["expect"]["rss"], rel=1e-9, abs=1e-10 * total)


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_shipped_experiment_succeeds(path):
    run = fitkit.run(path)
    assert run.ok and all(ranking["groups"] for ranking in run.results["rankings"])


def test_learning_rates_show_the_truth_the_path_and_divergence():
    run = fitkit.run(CONFIGS / "learning_rates.yaml")
    [good], [wild] = (run.find(solver=f"gradient_descent(learning_rate={rate})") for rate in (0.1, 0.5))
    assert good.status == "converged" and good.history[0]["cost"] > good.history[-1]["cost"]
    assert good.to_dict()["truth"] == {"intercept": 2, "x": 0.5}
    assert wild.status == "not_converged" and "diverged" in wild.reason
    assert run.ok


def test_the_nile_jumps_in_1898():
    best = fitkit.run(CONFIGS / "nile.yaml").best()
    assert best.labels.model == "jump" and 1898 <= best.params["break1"] <= 1899


def test_groups_are_fitted_apart_and_together():
    from scipy.optimize import least_squares

    run = fitkit.run(CONFIGS / "groups.yaml")
    together = run.find(model="one rate")
    assert [fit.labels.group for fit in together] == ["A", "B", "C"]

    def residuals(p):
        return np.concatenate([a * np.exp(-p[0] * f.data.x[0]) - f.data.y for a, f in zip(p[1:], together)])

    expected = least_squares(residuals, [0.4, 10, 6, 3], xtol=1e-14, ftol=1e-14).x
    assert [fit.params["k"] for fit in together] == pytest.approx([expected[0]] * 3, rel=1e-6)
    assert len({fit.params["k"] for fit in run.find(model="apart")}) == 3
    with pytest.raises(FitError, match="Choose the group"):
        run.best()


def test_a_bad_curve_among_many_fails_alone():
    columns = {"x": [1, 2, 3, 4]} | {f"w{n}": [n, 2 * n, 3.1 * n, 4 * n] for n in range(1, 41)}
    columns["w35"] = [None] * 4
    run = fitkit.run({"data": {"columns": columns, "x": "x", "y": list(columns)[1:]}, "models": "linear"})
    assert [fit.labels.group for fit in run.fits if fit.status != "converged"] == ["w35"]
    assert run.best(group="w40").params["x"] == pytest.approx(np.polyfit(columns["x"], columns["w40"], 1)[0])
    assert not run.ok


def test_an_unsuitable_pair_is_a_skipped_row():
    run = fitkit.run({"data": TABLE, "models": ["a*x^b", "linear"], "solvers": "qr"})
    skipped, fitted = run.fits
    assert (skipped.status, fitted.status, run.ok) == ("skipped", "converged", True)
    assert "linear in its parameters" in skipped.reason and np.isnan(skipped.rss)
    assert skipped.labels == ("data", None, "a*x^b", "qr") and skipped.model.name == "expression"
    json.dumps(run.results, allow_nan=False)


def test_a_fit_is_that_of_fitkit_fit_wherever_it_stands_in_the_grid():
    x, y = TABLE["columns"].values()
    alone = fitkit.fit("a*x^b", x, y, seed=3)
    for models in (["a*x^b"], ["linear", "a*exp(k*x)", "a*x^b"]):
        fit = fitkit.run({"data": TABLE, "models": models, "seed": 3}).fits[-1]
        assert fit.params == alone.params and fit.predict(2.5) == alone.predict(2.5)


def test_with_no_model_the_built_ins_are_tried_and_ranked():
    simulate = {"model": "a*exp(-k*x)", "params": {"a": 9, "k": 1}, "x": {"from": 0, "to": 5}, "noise": 0.1}
    run = fitkit.run({"data": {"simulate": simulate | {"n": 40}}, "interval": "none"})
    assert run.ok and len(run.fits) > 3 and run.best().model.name == "exponential_decay"
    assert run.best().predict(1.0) == pytest.approx(9 / np.e, rel=0.03)


def test_ranking_intervals_and_reference_follow_the_experiment():
    x, y = TABLE["columns"].values()
    models = [{"name": "linear", "reference_rss": 1e-3}, {"name": "polynomial", "degree": 2}]
    options = {"rank_by": "cv", "folds": 3, "interval": "wald", "level": 0.5}
    results = fitkit.run({"data": [TABLE | {"label": "first"}, TABLE], "models": models} | options).results
    assert results["fits"][0]["intervals"]["x"] == pytest.approx(
        fitkit.fit("linear", x, y).interval(0.5)["x"]
    )
    group = results["rankings"][1]["groups"][0]
    assert group["criterion"] == "cv" and sorted(one["index"] for one in group["models"]) == [2, 3]
    assert [one["solvers"][0]["reached"] for one in results["solvers"]["comparisons"][:2]] == [False, True]


def test_text_stays_text_in_a_spreadsheet():
    columns = {"=1+1": [1, 2, 3, 5], "n": [1, 0, 2, 1], "@y": [-2, -4, -6.5, -9]}
    data = {"columns": columns, "x": ["=1+1", "n"], "y": "@y", "label": "+µ"}
    run = fitkit.run({"data": data, "models": {"name": "linear", "label": "-cmd|x"}})
    [row] = csv.DictReader(io.StringIO(results_csv(run.results).decode("utf-8-sig")))
    assert (row["data"], row["model"], row["n"]) == ("'+µ", "'-cmd|x", "4")
    assert float(row["'=1+1"]) == run.fits[0].params["=1+1"] < 0
    assert float(row["param_n_stderr"]) == run.fits[0].stderr["n"]
    assert not any(cell.startswith(("=", "@", "+")) for cell in [*row, *row.values()])


def test_imports_and_compilation_are_not_counted_in_a_fits_time(tmp_path, monkeypatch):
    def take(seconds):
        """Move the clock on, and stay until it has been sampled."""
        now[0] += seconds
        enough = len(readings) + 3
        while len(readings) < enough:
            time.sleep(0.001)

    def compile_slowly(value):
        take(1000)
        return lambda value: value

    now, readings = [0.0], []
    monkeypatch.setattr("fitkit.experiment.stopwatch.perf_counter", lambda: readings.append(0) or now[0])
    monkeypatch.setattr("builtins.take_for_test", take, raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "slow_to_import.py").write_text("take_for_test(0); take_for_test(100)")
    slow_to_compile = lambda value: value  # noqa: E731
    numba.extending.overload(slow_to_compile)(compile_slowly)
    with Stopwatch() as watch, watch.timing():
        take(1)
        import slow_to_import  # noqa: F401

        numba.njit(lambda value: slow_to_compile(value))(1)
        take(0)
        take(2)
    assert watch.seconds == 3 and now[0] >= 1103


@settings(derandomize=True)
@given(st.lists(st.text('a1=+-@;|,"\t\r\n ', max_size=6).map("{}a".format), min_size=1, max_size=3))
@example(["a", "a;=1+1"])
def test_no_text_runs_as_a_formula_whatever_the_separator(cells):
    text = csv_text([cells])
    for separator in ",;|\t":
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
        assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]
    [back] = csv.reader(io.StringIO(text, newline=""))
    assert [cell.replace("'", "") for cell in back] == cells
