import json
import os
import random
import shutil
import signal
import stat
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import fitkit
from fitkit import FitError, Run
from fitkit.files import write_together, write_whole

POLYNOMIALS = {"name": "polynomial", "sweep": {"degree": [1, 2, 3]}}
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_rerun_fits_only_what_changed(project):
    def reused(**changes):
        return fitkit.run(project.write(**changes), "out").reused

    assert [reused(), reused()] == [0, 1]
    assert reused(models=[POLYNOMIALS, {"name": "linear", "label": "renamed"}]) == 1
    assert Run.open("out").fits[-1].label == "renamed"
    assert reused(models=[POLYNOMIALS], solvers=["auto", "qr"]) == 3
    assert [reused(seed=1), reused(seed=1, level=0.9)] == [0, 0]
    table = project.folder / "a.csv"
    table.write_text(table.read_text().replace("2.1", "2.2"))
    assert reused(seed=1, level=0.9) == 0
    assert [len(os.listdir(f"out/{part}")) for part in ("fits", "data")] == [1, 2]


def test_an_edited_plugin_refits_its_own_fits_only(project):
    project.write(solvers=["qr", "moody"])
    before = project.run()
    project.plugin.write_text(project.plugin.read_text().replace("+ 0.0", "+ 0.5"))
    after = project.run()
    assert after[0] == before[0] and after[1]["params"] != before[1]["params"]


def test_an_edit_to_any_module_that_a_plugin_imports_refits(project):
    project.write(solvers="moody")
    slopes = []
    for shift in (0.0, 0.5):
        project.add_helper(shift)
        slopes.append(project.run(status=int(shift > 0))[0]["params"]["x"])
    assert slopes[0] != slopes[1]


def test_an_upgrade_of_a_library_that_a_plugin_imports_refits(project, monkeypatch):
    site = project.folder / "site-packages"
    (site / "rates-1.dist-info").mkdir(parents=True)
    (site / "rates.py").touch()
    record = site / "rates-1.dist-info" / "METADATA"
    record.write_text("Name: rates\nVersion: 1\n")
    monkeypatch.syspath_prepend(site)
    project.plugin.write_text(project.plugin.read_text() + "\ndef later():\n    import rates\n")
    project.write(solvers="moody")
    [before] = project.run()
    record.write_text("Name: rates\nVersion: 2\n")
    assert "library: rates is 2, not 1" in project.command("reproduce", "out", "--plugin", "moody.py").stdout
    assert project.run()[0]["key"] != before["key"]


def test_a_folder_tells_nothing_of_the_users_folders(project):
    project.write(data=str(project.folder / "a.csv"))
    project.run()
    project.command("fit", project.folder / "a.csv", "-m", "linear", "--out", "fit", "--set", "plots=[]")
    fitkit.run({"name": "mapping", "data": "a.csv", "models": "linear", "plots": []}, "mapping")
    written = contents(project.out) | contents(Path("fit")) | contents(Path("mapping"))
    assert not [path for path, content in written.items() if project.folder.name.encode() in content]


def test_a_run_that_lost_its_hidden_files_or_moved_with_its_project_is_still_its_own(project):
    project.run()
    (project.out / ".fitkit-run.json").unlink()
    project.write(seed=1)
    project.run()
    project.write(seed=2)
    shutil.copytree(project.folder, project.folder / "copy")
    project.command("run", "copy/e.yaml", "--out", "copy/out")


def test_an_unfinished_run_or_other_intervals_belong_to_their_experiment(project):
    project.write(level=0.5)
    project.run()
    other = ["run", project.write("other.yaml", name="e"), "--out", "out"]
    project.command(*other, status=2)
    for name in ("experiment.json", "results.json"):
        (project.out / name).unlink()
    project.command(*other, status=2)


def test_a_download_is_not_taken_for_a_leftover(project):
    project.out.mkdir()
    (project.out / "film.part").touch()
    project.command("run", "e.yaml", "--out", "out", status=2)


def test_a_run_stopped_as_it_draws_leaves_no_old_report(project, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    project.run()
    project.write(seed=1, plots="png")
    monkeypatch.setattr("fitkit.report.page._draw", interrupt)
    project.command("run", "e.yaml", "--out", "out", status=130)
    assert Run.open("out").results["seed"] == 1 and not (project.out / "report.html").exists()


def test_a_damaged_stored_fit_is_made_again(project):
    [before] = project.numbers(project.run())
    [stored] = (project.out / "fits").iterdir()
    stored.write_text(stored.read_text().replace(repr(before["rss"]), "7.0"))
    assert project.numbers(project.run()) == [before]


def test_a_folder_of_other_files_is_left_alone(project):
    project.out.mkdir()
    (project.out / "results.json").write_text("mine")
    assert "did not make" in project.command("run", "e.yaml", "--out", "out", status=2).stderr
    assert contents(project.out) == {project.out / "results.json": b"mine"}


@pytest.mark.parametrize("file", ["e.yaml", "other.yaml"])
def test_another_experiments_results_are_left_alone(project, file):
    project.run()
    before = contents(project.out)
    project.write(file, models=[POLYNOMIALS], name="second" if file == "e.yaml" else "e")
    assert "another experiment" in project.command("run", file, "--out", "out", status=2).stderr
    assert contents(project.out) == before


def test_a_fit_of_another_column_is_another_experiment(project):
    fit = ["fit", "a.csv", "--out", "out", "--set", "plots=[]"]
    project.command(*fit, "-x", "x", "-y", "y", "-m", "linear")
    project.command(*fit, "-x", "1", "-y", "2", "-m", "polynomial", "--set", "degree=2")
    project.command(*fit, "-x", "y", "-y", "x", "-m", "linear", status=2)
    project.command(*fit, "-x", "log(x)", "-y", "y", "-m", "linear", status=2)
    project.command(*fit, "-x", "x", "-y", "y", "-m", "linear", "--set", "where=x > 2", status=2)


def test_the_default_folder_steps_aside(project):
    project.command("run", "e.yaml")
    project.command("run", project.write("other.yaml", name="e", models=[POLYNOMIALS]))
    project.command("run", "other.yaml")
    assert {name: len(Run.open(f"runs/{name}").fits) for name in os.listdir("runs")} == {"e": 1, "e-2": 3}


def test_a_name_cannot_lead_out_of_the_default_folder(project):
    project.command("run", project.write(name="../../up"))
    assert os.listdir("runs") == ["up"]


def test_a_large_table_is_stored_as_binary_and_comes_back_exactly(project):
    simulate = {"model": "linear", "params": {"intercept": 1, "x": 2}, "x": {"from": 0, "to": 1}}
    run = fitkit.run(project.write(data={"simulate": simulate | {"n": 120_000, "noise": 1}}), "out")
    [table] = project.out.glob("data/*.npz")
    assert table.stat().st_size < 120_000 * 16 + 1000
    assert np.array_equal(Run.open("out").fits[0].data.y, run.fits[0].data.y)


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fail(file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    write_whole(tmp_path / "a", b"old")
    with pytest.raises(FitError, match="No space left"):
        write_together({tmp_path / "a": b"new", tmp_path / "b": fail})
    assert contents(tmp_path) == {tmp_path / "a": b"old"}


def slow_grid(project, count):
    """Writes the experiment, and gives the results of an undisturbed run."""
    project.write(
        solvers={"name": "moody", "pause": 0.02, "log": "log", "sweep": {"tag": list(range(count))}}
    )
    expected = project.numbers(project.run())
    shutil.rmtree("out")
    os.remove("log")
    return expected


def solves():
    return len(Path("log").read_text().split()) if os.path.exists("log") else 0


@needs_posix
def test_killed_and_rerun_it_ends_as_if_undisturbed(project):
    expected, chance = slow_grid(project, 24), random.Random(0)
    stops = [signal.SIGKILL, signal.SIGINT, signal.SIGKILL]
    for stop in stops:
        enough = solves() + 4
        with project.start() as process:
            while solves() < enough and process.poll() is None:
                time.sleep(0.005)
            time.sleep(chance.uniform(0, 0.02))
            os.killpg(process.pid, stop)
            assert "Traceback" not in process.communicate()[1]
        assert process.returncode == (130 if stop == signal.SIGINT else -stop)
        for path in project.out.rglob("*.json"):
            json.loads(path.read_text())
    project.run()
    assert project.saved() == expected
    assert solves() <= len(expected) + len(stops)


@needs_posix
def test_a_full_disk_loses_no_finished_fit(project):
    import resource

    expected = slow_grid(project, 8)
    with project.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))) as process:
        errors = process.communicate()[1]
    assert process.returncode == 1 and "Could not write" in errors and "Traceback" not in errors
    assert not list(project.out.rglob("*.part")) and not (project.out / "results.json").exists()
    project.run()
    assert project.saved() == expected and solves() == len(expected)


def test_two_runs_on_one_folder_take_turns(project):
    expected = slow_grid(project, 10)
    with project.start() as first, project.start() as second:
        first.communicate(), second.communicate()
    assert (first.returncode, second.returncode) == (0, 0)
    assert project.saved() == expected and solves() == len(expected)


READERS = {
    "at import": ("SHIFT = float((HERE / 'shift.txt').read_text())", "SHIFT"),
    "by a computed name": ("", "float(np.loadtxt(HERE / ('shift' + '.' + 'txt')))"),
    "from the working folder": ("", "float(open('shift' + '.' + 'txt').read())"),
    "unseen by Python": ("import pyarrow", "float(pyarrow.OSFile(str(HERE / 'shift.txt')).read())"),
    "among all of its kind": ("", "sum(float(one.read_text()) for one in HERE.glob('*.txt'))"),
}


@pytest.mark.parametrize("how", READERS)
def test_a_fit_is_reused_until_a_file_that_its_plugin_reads_changes(project, how):
    def run():
        finished = fitkit.run("e.yaml", "out", plugins=[project.plugin])
        return finished.reused, finished.fits[0].params["x"]

    opening, shift = READERS[how]
    source = project.plugin.read_text().replace("+ 0.0", f"+ {shift}")
    project.plugin.write_text(f"{source}\nimport pathlib\nHERE = pathlib.Path(__file__).parent\n{opening}\n")
    project.write(solvers="moody")
    Path("shift.txt").write_text("0")
    _, slope = run()
    assert run() == (1, slope)
    Path("more.txt" if "glob" in shift else "shift.txt").write_text("1")
    reused, moved = run()
    assert reused == 0 and moved != slope
    assert not [path for path, text in contents(project.out).items() if project.folder.name.encode() in text]


def test_a_fit_that_read_a_file_elsewhere_is_made_afresh(project, tmp_path_factory):
    far = tmp_path_factory.mktemp("private") / "shift"
    far.write_text("0")
    project.plugin.write_text(
        project.plugin.read_text().replace("+ 0.0", f"+ float(open({str(far)!r}).read())")
    )
    project.write(solvers="moody")
    assert [fitkit.run("e.yaml", "out", plugins=[project.plugin]).reused for _ in range(2)] == [0, 0]
    assert not [path for path, text in contents(project.out).items() if b"private" in text]


def test_a_rerun_removes_its_own_old_files_and_none_of_the_users(project):
    fitkit.run(project.write(plots="svg"), "out")
    old = [path for part in ("data", "fits", "plots") for path in (project.out / part).iterdir()]
    names = ["data/2024010112000000.csv", "data/2024010112000000.json", f"fits/{'ab' * 16}.json"]
    mine = [project.out / name for name in [*names, "plots/1-my-fit.png"]]
    mine.append(next(project.out.glob("data/*.csv")).with_suffix(".npz"))
    for path in mine:
        path.write_text('{"table": "csv"}')
    (project.folder / "a.csv").write_text("x,y\n1,2\n2,4\n3,7\n4,8\n")
    fitkit.run(project.write(), "out")
    assert all(path.exists() for path in mine) and len(old) > 3 and not any(path.exists() for path in old)


@pytest.mark.parametrize("name", [".DS_Store", "._out", "Thumbs.db", "desktop.ini", ".gitkeep"])
def test_a_folder_that_looks_empty_is_empty(project, name):
    for folder in (project.out, project.folder / "my_rates"):
        folder.mkdir()
        (folder / name).touch()
    project.command("run", "e.yaml", "--out", "out")
    project.command("plugin", "new", "my_rates")
    assert (project.out / name).exists()


@needs_posix
def test_a_folder_is_synced_after_a_file_takes_its_name(project, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            synced.update(os.listdir(descriptor))

    synced = set()
    monkeypatch.setattr(os, "fsync", fsync)
    fitkit.run("e.yaml", "out").fits[0].save("saved.json")
    assert {"out", "saved.json", *(path.name for path in contents(project.out))} <= synced


@needs_posix
def test_a_worker_ends_with_its_parent_in_the_middle_of_a_fit(project):
    project.write(solvers={"name": "moody", "act": "hang", "log": "log"})
    with project.start() as process:
        while not solves() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
        process.communicate(timeout=60)  # The worker holds the same stderr for as long as it lives.
    assert solves() == 1
