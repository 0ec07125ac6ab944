import json
import os
import shutil
from pathlib import Path

import pytest

import fitkit
from fitkit import FitError, Run
from fitkit.registry import registry
from fitkit.runs.reproducing import reproduce

SAMPLE = Path(__file__).parent / "format1"


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def verdict(project, *arguments, status):
    return json.loads(project.command("reproduce", "out", "--json", *arguments, status=status).stdout)


def kinds(found):
    return [change["kind"] for change in found["changes"]]


def test_a_moved_folder_reproduces_without_its_sources_or_stored_fits(project):
    Path("b.csv").write_text(
        "day,g,y,s\n" + "".join(f"2024-03-{n:02},{n % 2},{n * n % 7 or ''},0.{n}\n" for n in range(1, 16))
    )
    project.write(data=["a.csv", {"path": "b.csv", "x": "day", "y": "y", "by": "g", "sigma": "s"}])
    project.run()
    shutil.rmtree("out/fits")
    for name in ("a.csv", "b.csv", "e.yaml"):
        os.remove(name)
    os.renames("out", "far/away")
    assert project.command("reproduce", "far/away").stdout == (
        "identical: 3 fits gave the same numbers, to the last bit.\n"
    )


@pytest.mark.parametrize(
    ("factor", "expected"), [(1 + 1e-10, "equal within tolerance"), (1.0001, "different")]
)
@pytest.mark.parametrize("figure", ["params", "rss"])
def test_a_moved_number_is_judged_by_its_size(project, factor, expected, figure):
    def change(results):
        holder, key = (results["fits"][0], "rss") if figure == "rss" else (results["fits"][0]["params"], "x")
        holder[key] *= factor

    project.run()
    edit(project.out / "results.json", change)
    assert verdict(project, status=int(expected == "different"))["verdict"] == expected


def test_a_moved_detail_p_value_or_recommendation_is_a_difference(project):
    project.write(models=["linear", "a*x + 3", {"name": "piecewise", "breakpoints": [4]}])
    project.run()
    original = (project.out / "results.json").read_text()
    for words, change in {
        "details.slopes.0": lambda results: results["fits"][2]["details"]["slopes"].__setitem__(0, 5.0),
        "p_values.intercept": lambda results: results["fits"][0]["p_values"].update(intercept=0.001),
        "was recommended": lambda results: results["rankings"][0]["groups"][0].update(recommended="a*x + 3"),
    }.items():
        (project.out / "results.json").write_text(original)
        edit(project.out / "results.json", change)
        assert words in verdict(project, status=1)["moved"][0]["what"]


def test_a_criterion_that_another_release_defined_otherwise_is_explained(project):
    def change(results):
        results["fits"][0]["aic"] -= 5
        results["provenance"]["plugins"]["fitkit"]["version"] = "0.0.1"

    project.run()
    edit(project.out / "results.json", change)
    said = str(reproduce(project.out))
    assert "the parameters and the cost are the same" in said and "changelog" in said


def test_changed_data_are_named(project):
    project.run()
    [table] = project.out.glob("data/*.csv")
    table.write_text(table.read_text().replace("6.2", "6.9"))
    found = verdict(project, status=1)
    assert kinds(found) == ["data"] and found["moved"][0]["model"] == "linear"
    assert "not those that were fitted" in project.command("predict", "out", "a.csv", status=2).stderr


def test_changed_options_are_named(project):
    project.run()
    edit(
        project.out / "experiment.json",
        lambda e: e["data"][0]["models"][0]["options"].update(intercept=False),
    )
    output = project.command("reproduce", "out", status=1).stdout
    assert (
        "a / linear / auto" in output
        and 'options: linear has {"name": "linear", "intercept": false}' in output
    )


def test_a_changed_plugin_and_library_are_named(project):
    project.write(solvers=["qr", "moody"])
    project.run()
    registry.cache_clear()
    assert "--plugin" in project.command("reproduce", "out", status=2).stderr
    project.plugin.write_text(project.plugin.read_text().replace("+ 0.0", "+ 0.5"))
    edit(project.out / "results.json", lambda results: results["provenance"]["libraries"].update(numpy="1.0"))
    found = verdict(project, "--plugin", "moody.py", status=1)
    assert kinds(found) == ["library", "plugin"] and [fit["solver"] for fit in found["moved"]] == ["moody"]


@pytest.mark.parametrize("name", ["results.json", "experiment.json", "data/*.json", "data/*.csv"])
@pytest.mark.parametrize(
    "content", [None, "", "[]", '{"format": 1}', '{"format": 1, "data": [1], "fits": 2}']
)
def test_a_damaged_folder_gets_a_message(project, name, content):
    project.run()
    [path] = project.out.glob(name)
    path.unlink() if content is None else path.write_text(content)
    assert path.name in project.command("reproduce", "out", status=2).stderr


def test_a_later_format_asks_for_an_upgrade(project):
    project.run()
    edit(project.out / "results.json", lambda results: results.update(format=99))
    with pytest.raises(FitError, match="Upgrade fitkit"):
        Run.open("out")


def test_a_folder_of_format_1_opens_predicts_and_reproduces(project):
    run = Run.open(SAMPLE)
    assert {fit.status for fit in run.fits} == {"converged", "skipped"}
    for fit in run.fits:
        if fit.status == "converged":
            x, residuals = dict(zip(fit.data.names, fit.data.x)), fit.data.y
            residuals = (residuals - fit.predict(x)) * (fit.data.root_weights if fit.data.has_sigma else 1)
            assert residuals @ residuals == pytest.approx(fit.rss, rel=1e-9)
            assert (fit.band(x)[0] < fit.predict(x)).all()
    assert "Best model" in str(run)
    # A later release may find better intervals for a curve, but a linear fit has only one answer.
    found = reproduce(SAMPLE)
    assert found.fits == len(run.fits) and not {"linear", "polynomial"} & {fit.model for fit in found.moved}


def test_a_folder_of_format_1_keeps_its_noise(project):
    assert {fit.model.options.noise for fit in Run.open(SAMPLE).fits} == {"normal"}
    assert "options" not in [change.kind for change in reproduce(SAMPLE).changes]

    def noises(folder):
        experiment = {"name": "old", "data": {"path": "t.csv"}, "models": ["linear"]}
        return [fit.model.options.noise for fit in fitkit.run(experiment | {"plots": []}, folder).fits]

    def as_format_1(saved):
        saved["format"] = 1
        for data in saved["data"]:
            for model in data.get("models", ()):
                del model["keeps_noise"]

    Path("t.csv").write_text("x,y\n1,2.1\n2,3.9\n3,6.2\n4,7.8\n")
    assert noises("out") == noises("out") == ["auto"]
    for name in ("experiment.json", "results.json"):
        edit(Path("out", name), as_format_1)
    assert noises("out") == noises("out") == ["normal"]
    assert Run.open("out").results["format"] == 2 and reproduce("out").verdict == "identical"


def test_data_that_do_not_say_whether_they_have_sigma_are_damaged(project):
    project.run()
    [path] = project.out.glob("data/*.json")
    edit(path, lambda saved: saved.pop("has_sigma"))
    assert path.name in project.command("reproduce", "out", status=2).stderr
