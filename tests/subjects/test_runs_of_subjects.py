"""A run with subjects: its record, its tables, its report, and the commands that read it."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import yaml
from click.testing import CliRunner

import fitkit
from fitkit.cli import cli

LABELS = ["007", "=1+1", "<b>a</b>", "1e3", "Åsa", "12"]
MIXED = {"name": "linear", "random": ["intercept", "t"], "label": "mixed"}
POOLED = {"name": "linear", "random": [], "label": "pooled"}


def run_in(folder, models=(MIXED, POOLED), data=(), **settings):
    generator = np.random.default_rng(2)
    rows = [("site", "who", "t", "y")]
    for site in "NS":
        for label, (a, b) in zip(LABELS, generator.normal(size=(6, 2))):
            rows += [
                (site, label, t, 5 + 2 * a + (1 + b / 2) * t + generator.normal(0, 0.3)) for t in range(6)
            ]
    with open(folder / "table.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    entry = {
        "path": "table.csv",
        "x": "t",
        "y": "y",
        "subject": "who",
        **dict(data or {"where": "site == 'N'"}),
    }
    experiment = {"name": "trial", "data": entry, "models": list(models), "plots": [], **settings}
    (folder / "trial.yaml").write_text(yaml.safe_dump(experiment))
    return fitkit.run(folder / "trial.yaml", out=folder / "out")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_in(tmp_path_factory.mktemp("subjects"), plots="png")


def command(*arguments, given=None, status=0):
    result = CliRunner().invoke(cli, list(map(str, arguments)), input=given)
    assert result.exit_code == status, result.output
    return result


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def methods_of(run):
    return list(openpyxl.load_workbook(run.folder / "results.xlsx")["Methods"].values)[-1][1]


def test_the_record_has_the_intervals_of_the_deviations(run):
    mixed, pooled = json.loads((run.folder / "results.json").read_text(encoding="utf-8"))["fits"]
    for name, ends in run.fits[0].random_interval().items():
        assert mixed["random_intervals"][name] == pytest.approx(ends, rel=1e-3)
    assert mixed["error_dof"] == pytest.approx({"intercept": 5, "t": 5}, rel=1e-2)
    assert "random_intervals" not in pooled and mixed["score"]["parameters"] == 5


def test_the_tables_have_the_deviations_and_the_subjects(run):
    fit = run.fits[0]
    mixed, pooled = rows_of((run.folder / "results.csv").read_text(encoding="utf-8-sig"))
    assert float(mixed["sd(t)_low"]) < float(mixed["sd(t)"]) == fit.details["random_sd"]["t"]
    assert float(mixed["correlation(intercept, t)"]) == fit.details["random_correlation"]["intercept"]["t"]
    assert (pooled["subjects"], pooled["sigma"]) == ("6", "")
    subjects = rows_of((run.folder / "subjects.csv").read_text(encoding="utf-8-sig"))
    assert [float(row["t"]) for row in subjects[:6]] == list(fit.subjects["t"])
    assert {"007", "'=1+1", "1e3"} <= {row["subject"] for row in subjects} and subjects[6]["t"] == ""

    book = openpyxl.load_workbook(run.folder / "results.xlsx")
    first = dict(zip(*list(book["Fits"].values)[:2]))
    assert first["sigma"] == pytest.approx(fit.details["sigma"]) and first["intervals"] == "Satterthwaite"
    header, *rows = book["Subjects"].rows
    assert [cell.value for cell in header] == ["model", "subject", "points", "intercept", "t"]
    assert {(row[1].value, row[1].data_type) for row in rows} == {(label, "s") for label in LABELS}


def test_the_report_has_the_plots_and_the_methods(run):
    kinds = [path.stem.rpartition("-")[2] for path in sorted((run.folder / "plots").iterdir())]
    assert kinds[:3] == ["curve", "subjects", "effects"]
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert "Not drawn" not in page and "<b>a</b>" not in page and "varies by who" in page
    assert "intercept + t (correlated)" in str(run) and "RSS" not in str(run)
    methods = methods_of(run)
    for words in ("(REML)", "6 subjects (who)", "a full covariance", "Satterthwaite's", "profile likelihood"):
        assert words in methods
    assert "Laplace" not in methods and "random =" not in methods


@pytest.mark.parametrize(
    ("model", "settings", "words"),
    [
        (POOLED, {}, "cluster-robust errors (CR2) and Bell and McCaffrey's"),
        (POOLED, {"interval": "bootstrap", "resamples": 100}, "bootstrap of whole subjects"),
        (MIXED, {"interval": "profile"}, "the profile likelihood with Satterthwaite's"),
        (MIXED, {"interval": "none"}, "No confidence intervals"),
        ({"formula": "a + exp(b)*t"}, {}, "chosen stepwise by BIC"),
        (
            {"formula": "a + b*t", "random": {"a": "lognormal"}},
            {},
            "lognormal for a. The effects were integrated",
        ),
    ],
)
def test_the_methods_say_what_was_done(tmp_path, model, settings, words):
    methods = methods_of(run_in(tmp_path, [model], **settings))
    assert words in methods and "residuals showed" not in methods


def test_groups_each_have_their_deviations_and_their_subjects(tmp_path):
    run = run_in(tmp_path, [MIXED], {"by": "site"})
    assert "sd(intercept)" in str(run) and "6 subjects (who) for each curve" in methods_of(run)
    rows = rows_of(command("predict", run.folder, "-", given="t,site,who\n1,S,12\n1,N,12\n").stdout)
    expected = [run.fits[at].predict(1.0, subject="12") for at in (1, 0)]
    assert [float(row["predicted"]) for row in rows] == pytest.approx(expected)


def test_known_subjects_get_their_own_curve(run):
    fit, result = (
        run.fits[0],
        command("predict", run.folder, "-", given="t,who\n2,007\n2,12.0\n2,new\n2,\n,12\n"),
    )
    rows, population = rows_of(result.stdout), fit.predict(2.0)
    expected = [fit.predict(2.0, subject="007"), fit.predict(2.0, subject="12"), population, population]
    assert [float(row["predicted"]) for row in rows[:4]] == pytest.approx(expected)
    assert float(rows[0]["population"]) == pytest.approx(population) and rows[4]["predicted"] == ""
    assert float(rows[2]["subject_high"]) == pytest.approx(fit.band(2.0, kind="subject")[1])
    assert "'new' (1 row)" in result.stderr


def test_the_subject_column_may_be_absent_or_have_another_name(run):
    result = command("predict", run.folder, "-", given="t,id\n2,007\n")
    assert "no column 'who'" in result.stderr and "population" not in rows_of(result.stdout)[0]
    [row] = rows_of(command("predict", run.folder, "-", "--subject", "id", given="t,id\n2,007\n").stdout)
    assert float(row["predicted"]) == pytest.approx(run.fits[0].predict(2.0, subject="007"))
    result = command("predict", run.folder, "-", "--subject", "idd", given="t,id\n2,007\n", status=2)
    assert "no subject column 'idd'" in result.stderr
    [row] = rows_of(command("predict", run.folder, "-", "-m", "pooled", given="t,who\n2,007\n").stdout)
    assert "subject_low" not in row


def test_invert_and_export_say_whose_curve_it_is(run):
    result = command("invert", run.folder, "-", given="y\n8\n")
    assert run.fits[0].predict(float(rows_of(result.stdout)[0]["estimate"])) == pytest.approx(8)
    assert "population's" in result.stderr
    assert "population's" in command("export", run.folder, "--to", "excel").stderr


def test_a_run_is_reproduced_by_several_processes_and_an_edit_is_found(run, tmp_path):
    assert command("reproduce", run.folder, "--jobs", 2).stdout.startswith("identical")
    path = Path(shutil.copytree(run.folder, tmp_path / "copy")) / "results.json"
    results = json.loads(path.read_bytes())
    results["fits"][0]["subjects"]["t"][2] += 1
    path.write_text(json.dumps(results))
    assert "subjects.t.2 was" in command("reproduce", path.parent, status=1).stdout


def test_a_rerun_reuses_the_fits_and_keeps_the_users_own_file(tmp_path):
    path, without = tmp_path / "out" / "subjects.csv", {"subject": None}
    run_in(tmp_path)
    table = path.read_bytes()
    assert run_in(tmp_path).reused == 2 and path.read_bytes() == table
    assert run_in(tmp_path, ["linear"], without).reused == 0 and not path.exists()
    path.write_text("mine")
    run_in(tmp_path, ["linear"], without)
    with pytest.raises(fitkit.FitError, match="not fitkit's"):
        run_in(tmp_path)
    assert path.read_text() == "mine"
