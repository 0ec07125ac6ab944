import csv
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import yaml

import fitkit

CONFIGS = Path(__file__).parents[2] / "configs"
X, Y = [1, 2, 3, 4, 5, 6, 7], [2.1, 3.9, 6.2, 7.8, 10.1, 12.2, 13.8]


def fitted(project, *arguments, **options):
    return json.loads(project.command("fit", *arguments, "--json", **options).stdout)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "scipy", "numba", "pandas", "matplotlib", "pydantic"}),
        (["list"], {"scipy", "numba", "pandas", "matplotlib"}),
        (["fit", "a.csv", "-m", "linear"], {"numba", "pandas", "matplotlib"}),
        (["run", "e.yaml", "--set", "plots=png"], {"numba"}),
    ],
)
def test_commands_import_only_what_they_need(project, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "fitkit", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in imported and not imported & unwanted
    if "run" in arguments:
        assert list(Path("runs/e/plots").glob("*.png")) and Path("runs/e/report.html").exists()


def test_fit_prints_the_answer_and_writes_nothing(project):
    before = os.listdir()
    result = project.command("fit", "a.csv", "-m", "linear")
    assert "1.98571" in result.stdout and not result.stderr and os.listdir() == before
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_fit_reads_standard_input_and_positions(project):
    table = "".join(f"{y};{x}\n" for x, y in zip(X, Y))
    [row] = fitted(project, "-", "-x", 2, "-y", 1, "-m", "linear", input=table)["fits"]
    assert row["data"] == "stdin" and list(row["params"].values()) == pytest.approx(np.polyfit(X, Y, 1)[::-1])


def test_each_setting_goes_to_whatever_has_that_option(project):
    settings = [
        "degree=2",
        "where=x > 1",
        "rank_by=bic",
        "max_iterations=3",
        "level=9e-1",
        "params.c0.fixed=0",
    ]
    models = ["-m", "polynomial", "-m", "c0 + b*x", "--solver", "qr", "--solver", "nelder_mead"]
    results = fitted(project, "a.csv", *models, *(f"--set={setting}" for setting in settings))
    assert (results["rank_by"], results["level"]) == ("bic", 0.9)
    assert [row["status"] for row in results["fits"]] == ["converged", "not_converged"] * 2
    assert [list(row["params"]) for row in results["fits"][::2]] == [["c0", "c1", "c2"], ["c0", "b"]]
    assert {(row["n"], row["params"]["c0"]) for row in results["fits"]} == {(6, 0)}


def test_a_sweep_and_a_shared_parameter_from_the_command_line(project):
    rows = fitted(project, "a.csv", "-m", "polynomial", "--set", "sweep.degree=[1, 2]")["fits"]
    assert [row["model"] for row in rows] == ["polynomial(degree=1)", "polynomial(degree=2)"]
    arguments = ["-x", "time", "-y", "signal", "--by", "sample", "-m", "a*exp(-k*x)", "--set", "shared=k"]
    rows = fitted(project, CONFIGS / "data/samples.csv", *arguments)["fits"]
    assert len(rows) == 3 and len({row["params"]["k"] for row in rows}) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit b.csv", "no such file"),
        ("fit a.csv -m lineer", "Did you mean 'linear'"),
        ("fit a.csv -m a*b", "predictor"),
        ("fit a.csv -m polynomial --set degre=2", "Did you mean 'degree'"),
        ("fit a.csv --set degree=2", "-m polynomial"),
        ("fit a.csv -m a*x --set degree", "KEY=VALUE"),
        ("fit a.csv -m piecewise --set breakpoints=3,5", "as [3,5]"),
        ("fit a.csv -m a*x --set params.b=1", "'b'"),
        ("fit a.csv -m a*x^b --solver qr", "linear in its parameters"),
        ("fit a.csv -m linear --out a.csv", "is a file"),
        ("run absent.yaml", "Could not read absent.yaml"),
        ("run a.csv", "An experiment is a mapping"),
        ("run e.yaml --plugin absent.py", "does not exist"),
        ("run e.yaml --jobs 0", "--jobs"),
        ("run e.yaml --set rank_by=best", "rank_by"),
        ("reproduce .", "not a run folder"),
        ("predict a.csv a.csv", "not a saved fit"),
        ("list polynomal", "Did you mean 'polynomial'"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(project, arguments, message):
    result = project.command(*arguments.split(), status=2)
    assert message in result.stderr and not result.stdout


def test_no_converged_fit_exits_with_1(project):
    project.command(
        "fit", "a.csv", "-m", "linear", "--solver=nelder_mead", "--set=max_iterations=2", status=1
    )


def test_an_error_shows_control_characters_as_text(project):
    assert "\x1b" not in project.command("run", "\x1b[2J.yaml", status=2).stderr


@pytest.mark.parametrize("origin", ["out", "saved.json"])
def test_predict_matches_statsmodels(project, origin):
    import statsmodels.api as sm

    project.write(models=["linear", {"name": "polynomial", "degree": 3}])
    project.run()
    fitkit.fit("linear", X, Y).save("saved.json")
    Path("new.csv").write_text("id,x\na,2.5\nb,\nc,40\n")
    result = project.command("predict", origin, "new.csv", "--level", 0.9)
    header, first, blank, last = csv.reader(io.StringIO(result.stdout))
    expected = sm.OLS(Y, sm.add_constant(X)).fit().get_prediction([[1, 2.5], [1, 40]]).summary_frame(0.1)
    assert np.array([first[:-1], last[:-1]], dtype=float)[:, 1:] == pytest.approx(
        expected.drop(columns="mean_se").values
    )
    assert header[:3] == ["x", "predicted", "confidence_low"] and set(blank[:-1]) == {""}
    assert (header[-1], blank[-1]) == ("id", "b")
    assert "extrapolated: 1 row" in result.stderr


def test_predict_gives_each_group_with_dates_as_dates(project):
    rows = [f"2024-03-0{day},{group},{slope * day}" for group, slope in (("=a", 1), ("b", 3)) for day in X]
    Path("a.csv").write_text("\n".join(["day,g,y", *rows]))
    project.write(data={"path": "a.csv", "x": "day", "y": "y", "by": "g"})
    project.run()
    table = list(
        csv.reader(io.StringIO(project.command("predict", "out", "-", input="day\n2024-03-10\n").stdout))
    )
    assert [row[:2] for row in table] == [["group", "day"], ["'=a", "2024-03-10"], ["b", "2024-03-10"]]
    assert [float(row[2]) for row in table[1:]] == pytest.approx([10, 30])
    found = json.loads(project.command("predict", "out", "a.csv", "--group", "b", "--json").stdout)
    assert found["predictions"][0]["predicted"][:2] == pytest.approx([3, 6])


def test_predict_gives_each_row_to_its_own_group_in_the_files_order(project):
    def predicted(text, *arguments):
        lines = project.command("predict", "out", "-", *arguments, input=text).stdout.splitlines()[1:]
        return [(row[0], row[2] and round(float(row[2]))) for row in csv.reader(lines)]

    rows = [f"{x},{group},{slope * x},{-slope * x}" for group, slope in (("a", 1), ("b", 3)) for x in X]
    Path("a.csv").write_text("\n".join(["x,g,y,z", *rows]))
    project.write(data={"path": "a.csv", "x": "x", "y": "y", "by": 2})
    project.run()
    table = "G,x\nb,10\na,20\nc,5\nb,1\n"
    assert predicted(table) == [("b", 30), ("a", 20), ("c", ""), ("b", 3)]
    assert predicted(table.replace("G", "id"), "--by", "id", "--set", "where=x < 15") == [
        ("b", 30),
        ("c", ""),
        ("b", 3),
    ]
    assert predicted(table, "--group", "a") == [("a", 10), ("a", 20), ("a", 5), ("a", 1)]
    found = json.loads(project.command("predict", "out", "-", "--json", input=table).stdout)["predictions"]
    assert [one["rows"] for one in found] == [[1, 4], [2], [3]] and found[2]["model"] is None
    assert "'a' and 'b'" in project.command("predict", "out", "-", input="g,x\nq,1\n", status=2).stderr
    project.write(data={"path": "a.csv", "x": "x", "y": ["y", "z"], "by": "g"})
    project.run()
    assert predicted("g,x\nb,10\na,20\n") == [("b, y", 30), ("b, z", -30), ("a, y", 20), ("a, z", -20)]


def test_a_run_outlasts_a_clashing_plugin_but_not_an_edit_to_its_curve(project):
    source = (
        "from fitkit.plugin import FormulaCurve, Model, hookimpl\n"
        "class Line(Model):\n    name = 'line'\n"
        "    def curve(self, data): print('chatter'); return FormulaCurve('a*x + b', ['x'])\n"
        "@hookimpl\ndef fitkit_models(): return [Line]\n"
    )
    project.plugin.write_text(source)
    project.write(models="line")
    project.run()
    command = ["predict", "out", "a.csv", "--plugin", "moody.py"]
    project.plugin.write_text(source + "# A harmless edit.\n")
    assert project.command(*command).stdout.startswith("x,predicted")
    Path("rival.py").write_text(source.replace("+ b", "+ b^3"))
    assert project.command(*command, "--plugin", "rival.py").stdout.startswith("x,predicted")
    assert project.command("reproduce", "out", "--plugin", "rival.py").stdout.startswith("identical")
    project.plugin.write_text(source.replace("+ b", "+ b + 1"))
    assert "predicts other values" in project.command(*command, status=2).stderr


def test_list_shows_names_options_and_plugins(project):
    overview = project.command("list", "--plugin", "moody.py").stdout
    assert all(name in overview for name in ("polynomial", "nelder_mead", "(from moody, local)"))
    assert "degree" in project.command("list", "polynomial").stdout
    assert "rank_by" in project.command("list", "experiment").stdout


def test_the_schema_takes_the_shipped_experiments_and_not_a_typo(project):
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads(project.command("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for path in CONFIGS.glob("*.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    for wrong in ({"models": [{"name": "polynomial", "degre": 2}]}, {"solvers": ["qrr"]}, {"seeed": 1}):
        assert not validator.is_valid({"data": "a.csv"} | wrong)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(project):
    project.write(solvers={"name": "moody", "pause": 0.6, "sweep": {"tag": [1, 2]}})
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "fitkit", "run", "e.yaml", "--plugin", "moody.py", "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as run:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
        assert len(json.load(run.stdout)["fits"]) == 2
    assert b"Fitting" in shown
    assert "Fitting" not in project.command("run", "e.yaml", "--plugin", "moody.py").stderr


@pytest.mark.parametrize("page", ["experiments.md", "reproducing.md", "cli.md"])
def test_the_manuals_experiments_and_commands_work(project, page):
    shutil.copytree(CONFIGS, "configs")
    text = (CONFIGS.parent / "docs" / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```(yaml|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    for language, block in blocks:
        if language == "yaml":
            Path("configs/example.yaml").write_text(block)
            assert fitkit.run("configs/example.yaml").ok, block
        else:
            for line in block.splitlines():
                project.command(*shlex.split(line)[1:])


def test_a_star_in_a_formula_is_no_file_pattern_on_windows(project):
    (project.folder / "a times x").touch()
    program = (
        "import os, types, click.core, fitkit.cli\n"
        "click.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'})\n"
        "fitkit.cli.main()"
    )
    command = [sys.executable, "-c", program, "fit", "a.csv", "-m", "a*x", "--json"]
    [row] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["fits"]
    assert row["model"] == "a*x"


def test_a_filter_keeps_the_row_on_its_edge(project):
    (project.folder / "a.csv").write_text("dose,y\n10,1\n100,2\n1000,3\n10000,4\n100000,6\n1000000,7\n")
    arguments = ["-m", "linear", "--set", "where=log10(dose) >= 3", "--json"]
    assert json.loads(project.command("fit", "a.csv", *arguments).stdout)["fits"][0]["n"] == 4
