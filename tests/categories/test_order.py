"""The option `categories`, in Python, in a data entry and on the command line."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner

import fitkit
from fitkit import FitError
from fitkit.cli import cli
from fitkit.runs.reproducing import reproduce

ROW = np.arange(36)
TABLE = pd.DataFrame({"tension": np.array([*"MHL"])[ROW % 3], "block": 1.0 + ROW // 9, "t": ROW % 5})
Y = 10 + ROW % 3 + ROW // 9 + np.sin(7 * ROW)
ORDER = {"tension": ["L", "M", "H"], "block": [4, 3, 2, 1]}
NAMES = ["intercept", "tension[M]", "tension[H]", "block[3]", "block[2]", "block[1]", "t"]
PEER = smf.ols(
    "y ~ C(tension, levels=['L', 'M', 'H']) + C(block, levels=[4, 3, 2, 1]) + t", TABLE.assign(y=Y)
).fit()


@pytest.fixture
def path(tmp_path):
    TABLE.assign(y=Y).to_csv(tmp_path / "t.csv", index=False)
    return str(tmp_path / "t.csv")


def command(*words):
    return CliRunner().invoke(cli, list(map(str, words)))


def test_the_first_level_is_the_reference_also_after_loading(tmp_path):
    fitkit.fit("linear", TABLE, Y, categories=ORDER).save(tmp_path / "fit.json")
    fit = fitkit.load(tmp_path / "fit.json")
    assert list(fit.params) == NAMES
    assert list(fit.params.values()) == pytest.approx(PEER.params.tolist())
    assert fit.predict(TABLE) == pytest.approx(PEER.fittedvalues.tolist())


@pytest.mark.parametrize("categories", ["block", ["block"], {"block": None}, TABLE.columns[1:2]])
def test_a_name_makes_numbers_labels(categories):
    assert "block[4]" in fitkit.fit("linear", TABLE, Y, categories=categories).params


def test_any_form_of_x_and_any_labels():
    matrix = TABLE[["t", "block"]].to_numpy()
    fit = fitkit.fit("linear", matrix, Y, categories={"x2": np.array([4, 3, 2, 1])})
    assert fit.data.levels == {"x2": ("4", "3", "2", "1")}
    assert fit.predict(matrix) == pytest.approx(Y - fit.residuals)
    for column, order in [
        (["5 mg", "10 mg"] * 18, ["5 mg", "10 mg"]),
        (ROW % 2 == 0, [True, False]),
        (pd.Categorical(["a", "b"] * 18, ["a", "b", "c"]), ["b", "a"]),
        (iter([2, 1] * 18), [2, 1]),
    ]:
        fit = fitkit.fit("linear", column, Y, categories={"x": order})
        assert list(fit.params) == ["intercept", f"x[{order[1]}]"]


def test_other_models_and_the_choice_of_one_keep_the_order():
    fit = fitkit.fit("a[tension] + b*t", TABLE[["tension", "t"]], Y, categories={"tension": [*"LMH"]})
    assert list(fit.params) == ["a[L]", "a[M]", "a[H]", "b"]
    assert fitkit.fit("auto", TABLE, Y, categories=ORDER).data.levels["tension"] == ("L", "M", "H")
    part = {"model": "linear", "x": TABLE, "y": Y, "categories": ORDER}
    assert list(fitkit.fit_joint({"one": part, "other": part}).params) == NAMES


def test_many_curves():
    fits = fitkit.fit_many("linear", TABLE, [Y, 2 * Y], categories=ORDER)
    assert list(fits.params) == NAMES
    assert fits.params["tension[M]"] == pytest.approx(PEER.params.iloc[1] * np.array([1, 2]))
    some = (TABLE.tension != "L").to_numpy()
    xs, ys = [TABLE, TABLE[some]], [Y, Y[some]]
    levels = [fit.data.levels["tension"] for fit in fitkit.fit_many("linear", xs, ys, categories=ORDER)]
    assert levels == [("L", "M", "H"), ("M", "H")]
    with pytest.raises(FitError, match="'X', which is not a level"):
        fitkit.fit_many("linear", xs, ys, categories={"tension": [*"LMHX"]})


@pytest.mark.parametrize(
    ("categories", "message"),
    [
        ({"tension": ["L", "M"]}, "every level of 'tension', but lacks 'H'"),
        ({"tension": ["L", "M", "h"]}, "'h', which is not a level of 'tension'. Did you mean 'H'"),
        ({"tension": ["L", "M", "H", "L"]}, "'L' of 'tension' twice"),
        ({"block": [1, 2, 3, 4, 4.0]}, "of 'block' twice"),
        ({"tension": "L"}, "needs a list of the levels of 'tension'"),
        ({"tension": []}, "needs a list of the levels of 'tension'"),
        ({"tension": ["L", None]}, "blank level"),
        ({"tenson": ["L", "M", "H"]}, "Did you mean 'tension'"),
    ],
)
def test_a_wrong_list_is_refused(categories, message, path):
    with pytest.raises(FitError, match=message):
        fitkit.fit("linear", TABLE, Y, categories=categories)
    with pytest.raises(FitError, match=message):
        fitkit.run({"data": {"path": path, "x": "t", "y": "y", "categories": categories}, "models": "linear"})


def test_what_is_no_name_or_no_label_is_refused():
    with pytest.raises(FitError, match="takes the names of columns"):
        fitkit.fit("linear", TABLE, Y, categories=TABLE.block)
    with pytest.raises(FitError, match="holds dates"):
        fitkit.fit("linear", np.datetime64("2024-01-01") + ROW % 3, Y, categories="x")


def test_a_run_keeps_the_order_to_reproduce_and_to_predict(path, tmp_path):
    (tmp_path / "e.yaml").write_text(
        "data: {path: t.csv, x: [tension, block, t], y: y,\n"
        "  categories: {tension: [L, M, H], 2: [4, 3, 2, 1]}}\n"
        "models: linear\nplots: []"
    )
    assert command("run", tmp_path / "e.yaml", "--out", tmp_path / "run").exit_code == 0
    (fit,) = fitkit.Run.open(tmp_path / "run").fits
    assert list(fit.params)[:3] == NAMES[:3] and list(fit.params.values()) == pytest.approx(
        PEER.params.tolist()
    )
    assert reproduce(tmp_path / "run").verdict == "identical"
    lines = command("predict", tmp_path / "run", path).stdout.splitlines()
    at = lines[0].split(",").index("predicted")
    assert [float(line.split(",")[at]) for line in lines[1:]] == pytest.approx(PEER.fittedvalues.tolist())


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--category", "tension=L, M,H", "--category", "block"], ["tension[M]", "tension[H]", "block[2.0]"]),
        (["--set", "categories={tension: [H, M, L]}"], ["tension[M]", "tension[L]"]),
        (["--category", "tension=M,L", "--set", 'where=tension != "H"'], ["tension[L]"]),
        (["--category", "tension=H,M,L", "--set", 'where=tension != "H"'], ["tension[L]"]),
        (["--category", "tension=L,M,H", "--by", "block"], ["tension[M]", "tension[H]"]),
    ],
)
def test_the_command_line(words, expected, path):
    result = command("fit", path, "-x", "t", "-y", "y", "-m", "linear", "--json", *words)
    assert list(json.loads(result.stdout)["fits"][0]["params"])[2:5] == expected


def test_a_formula_may_group_by_a_further_column(path):
    data = {"path": path, "x": "t", "y": "y", "categories": {"tension": [*"LMH"]}}
    (fit,) = fitkit.run({"data": data, "models": "a[tension] + b[block]*t"}).fits
    assert list(fit.params)[:4] == ["a[L]", "a[M]", "a[H]", "b[1.0]"]
