import os
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

import fitkit
from fitkit import FitError
from fitkit.experiment.planning import plan_file
from fitkit.experiment.running import executor_for
from fitkit.experiment.tasks import cells_of, perform
from fitkit.experiment.worker import Worker

TWO_CURVES = {"columns": {"x": [1, 2, 3], "a": [1, 2, 4], "b": [5, 6, 8]}, "x": "x", "y": ["a", "b"]}


def statuses(rows):
    return [row["status"] for row in rows]


def test_a_fit_that_raises_crashes_or_hangs_fails_alone(project):
    project.write(
        solvers={"name": "moody", "sweep": {"act": ["raise", "exit", "hang", "solve"]}}, timeout=0.7
    )
    rows = project.run("--jobs", 2, status=1)
    assert statuses(rows) == ["failed"] * 3 + ["converged"]
    for row, words in zip(rows, ["RuntimeError: a plugin's bug", "status 9", "timeout of 0.7 s"]):
        assert words in row["reason"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_plugin_that_asks_forks_or_warns_oddly_disturbs_no_other_fit(project):
    project.write(solvers={"name": "moody", "sweep": {"act": ["ask", "fork", "odd"]}})
    try:
        ask, fork, odd = project.run(status=1)
        assert not os.path.exists("outlived")
    finally:
        (project.folder / "released").touch()
    assert "EOFError" in ask["reason"] and "status 9" in fork["reason"] and odd["warnings"] == ["3"]


def test_a_timeout_stops_a_model_that_hangs_as_its_parameters_are_checked(project):
    project.plugin.write_text(
        "import time\nfrom fitkit.plugin import Model, hookimpl\n"
        "class Slow(Model):\n    name = 'slow'\n    def curve(self, data): time.sleep(60)\n"
        "@hookimpl\ndef fitkit_models(): return [Slow]\n"
    )
    project.write(models={"name": "slow", "params": {"a": 1}}, timeout=0.2)
    assert "timeout" in project.run(status=1)[0]["reason"]


def test_a_slow_import_is_no_timeout_and_a_hang_that_holds_the_gil_is_one(project):
    (project.folder / "slow.py").write_text("import time\ntime.sleep(1.5)")
    source = project.plugin.read_text().replace("print(", "import slow; print(")
    project.plugin.write_text(source.replace("time.sleep(3600 if", "time.sleep(sum(range(10**12)) if"))
    project.write(solvers={"name": "moody", "sweep": {"act": ["solve", "hang"]}}, timeout=1)
    solved, hung = project.run(status=1)
    assert solved["status"] == "converged" and "timeout" in hung["reason"]


def test_a_curve_that_kills_its_worker_fails_alone_in_its_batch(project):
    project.write(data=TWO_CURVES, solvers={"name": "moody", "act": "exit", "only_if_y": 5})
    assert statuses(project.run(status=1)) == ["converged", "failed"]


def test_a_worker_that_dies_once_costs_nothing(project):
    project.write(solvers={"name": "moody", "act": "die_once", "log": "log"})
    assert statuses(project.run()) == ["converged"]


def test_a_failure_is_tried_again_by_the_next_run(project):
    project.write(solvers={"name": "moody", "log": "later/log"})
    assert statuses(project.run(status=1)) == ["failed"]
    os.mkdir("later")
    assert statuses(project.run()) == ["converged"]


def test_a_small_experiment_starts_no_process(project, monkeypatch):
    monkeypatch.setattr("fitkit.experiment.local._WORTH_A_PROCESS", 600)
    monkeypatch.setattr("fitkit.experiment.worker.subprocess", None)
    project.write(solvers=["qr", "normal_equation"])
    assert statuses(project.run("--jobs", 8)) == ["converged"] * 2


def test_workers_that_join_a_run_give_the_same_bits(project, monkeypatch):
    def perform_after_a_worker(task, watch, threads):
        assert joined.wait(120)
        return perform(task, watch, threads)

    def perform_in_worker(worker, task):
        joined.set()
        return in_worker(worker, task)

    columns = {"x": [1, 2, 3, 4]} | {f"w{n}": [n, 2.2 * n, 3.1 * n + 1, 4 * n] for n in range(1, 71)}
    project.write(data={"columns": columns, "x": "x", "y": list(columns)[1:]}, models=["a*x^b"])
    serial, joined, in_worker = fitkit.run("e.yaml"), threading.Event(), Worker.perform
    monkeypatch.setattr("fitkit.experiment.local.perform", perform_after_a_worker)
    monkeypatch.setattr(Worker, "perform", perform_in_worker)
    parallel = fitkit.run("e.yaml", jobs=2)
    assert project.numbers(parallel.results["fits"]) == project.numbers(serial.results["fits"])


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """A scheduler and two workers on loopback, whose working folder holds none of the project's files."""
    distributed = pytest.importorskip("distributed")
    folder = tmp_path_factory.mktemp("cluster")
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": True}
    with distributed.LocalCluster(**options, local_directory=folder) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--local-directory", folder]
        env = os.environ | {"TMPDIR": str(folder)}  # A killed worker cannot tidy up.
        workers = [
            subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.DEVNULL) for _ in range(2)
        ]
        try:
            cluster.wait_for_workers(2, timeout=120)
            yield cluster.scheduler_address
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_workers_with_other_code_are_refused(project, scheduler):
    executor = executor_for(1, scheduler, None, [])
    setup = executor.session.setup
    other = setup.expected | {"plugins": {"fitkit": setup.expected["plugins"]["fitkit"] | {"sha256": "0"}}}
    executor.session = replace(executor.session, setup=replace(setup, expected=other))
    tasks = [task for cell in cells_of(plan_file(project.write()))[0] for _, task in cell.batches]
    with pytest.raises(FitError, match=r"worker tcp://127\.0\.0\.1.* is refused.*fitkit has other code"):
        executor.run(tasks, pytest.fail)


def test_the_same_bits_serially_in_processes_and_on_a_cluster_that_loses_a_worker(project, scheduler):
    wide = {"model": "linear", "params": {"intercept": 1, "u": 2, "v": 3}, "n": 40_000, "noise": 1}
    wide["x"] = {name: {"from": 0, "to": 1} for name in "uv"}
    columns = {"x": [1, 2, 3, 4]} | {f"w{n}": [n, 2.2 * n, 3.1 * n + 1, 4 * n] for n in range(1, 41)}
    plate = {"columns": columns, "x": "x", "y": list(columns)[1:], "models": ["a*x^b"], "solvers": "auto"}
    log = project.folder / "log"
    path = project.write(
        data=["a.csv", {"simulate": wide}, plate],
        solvers=["auto", "qr", {"name": "moody", "act": "kill_parent_once", "log": str(log)}],
    )

    def numbers(**options):
        return project.numbers(fitkit.run(path, plugins=[project.plugin], **options).results["fits"])

    project.add_helper(0.0)  # It must travel with the plugin.
    log.touch()  # Only a Dask worker may be the parent that is killed.
    serial = numbers()
    assert set(statuses(serial)) == {"converged"}
    assert numbers(jobs=2) == serial
    log.unlink()
    assert numbers(scheduler=scheduler) == serial
    import distributed

    with distributed.Client(scheduler, set_as_default=False) as client:
        assert len(client.nthreads()) == 1
