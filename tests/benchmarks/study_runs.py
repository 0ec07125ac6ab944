"""Runs under stress: python -m tests.benchmarks.study_runs [kills] [jobs] [bookkeeping] [limits]

Needs two idle cores and a POSIX system.
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path

import yaml

DECAY = {
    "model": "a*exp(-k*x) + c",
    "params": {"a": 5, "k": 0.7, "c": 1},
    "x": {"from": 0, "to": 10},
    "noise": 0.1,
}


def write(sets, models, points=100, **options):
    data = {"simulate": DECAY | {"n": points}, "sweep": {"simulate.seed": list(range(sets))}}
    Path("e.yaml").write_text(yaml.safe_dump({"data": data, "models": models, "plots": []} | options))


def start(out, *arguments):
    command = [sys.executable, "-m", "fitkit", "run", "e.yaml", "--out", out, *arguments]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    )


def timed(out, *arguments):
    """Seconds, seconds of CPU, peak MiB and the exit status."""
    began = time.perf_counter()
    with start(out, *arguments) as process:
        _, status, usage = os.wait4(process.pid, 0)
    used = usage.ru_utime + usage.ru_stime
    return time.perf_counter() - began, used, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status)


def numbers(out):
    rows = json.loads(Path(out, "results.json").read_text())["fits"]
    return [{key: value for key, value in row.items() if key != "seconds"} for row in rows]


def kills():
    write(100, ["linear", DECAY["model"]], solvers=["auto", "nelder_mead"])
    timed("calm")
    rerun, chance, unreadable, landed = timed("calm")[0], random.Random(0), 0, 0
    # Most kills come among the fits; the others in a rerun's start-up, or while it writes its results.
    marks = [*sorted(chance.sample(range(1, 400), 13)), *[400] * 7]
    for number, mark in enumerate(marks):
        with start("killed", "--jobs", str(1 + number % 2)) as process:
            while process.poll() is None and len(list(Path("killed").glob("fits/*.json"))) < mark:
                time.sleep(0.01)
            time.sleep(chance.uniform(0, 0.03) if mark < 400 else rerun * chance.random() ** 0.3)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        landed += process.returncode != 0
        for path in Path("killed").rglob("*.json"):
            try:
                json.loads(path.read_text())
            except ValueError:
                unreadable += 1
    timed("killed")
    print(f"{landed} of 20 kills came before the end, and left {unreadable} half-written files;", end=" ")
    print(
        "the rerun",
        "equals" if numbers("killed") == numbers("calm") else "DIFFERS FROM",
        "an undisturbed run",
    )


def jobs():
    models, options = ["linear", DECAY["model"]], {"solvers": ["auto", "nelder_mead"], "points": 5000}
    write(10, models, **options)
    timed("compile")
    timed("trial")
    trial = sum(row["seconds"] for row in json.loads(Path("trial/results.json").read_text())["fits"])
    write(int(10 * 28 / trial), models, **options)  # about half a minute
    (serial, *_), (parallel, *_) = timed("serial"), timed("parallel", "--jobs", "2")
    print(f"--jobs 2: {serial:.1f} s -> {parallel:.1f} s, {serial / parallel:.2f}x;", end=" ")
    print("the same bits" if numbers("serial") == numbers("parallel") else "OTHER BITS")


def bookkeeping():
    """A whole process, less the fits and their assessments, which a bare loop times."""
    from fitkit.engine import fit_data, resolve_model
    from fitkit.engine.assessment import assess
    from fitkit.experiment.planning import plan_file
    from fitkit.inference.options import InferenceOptions

    models = [{"name": "polynomial", "sweep": {"degree": [1, 2, 3, 4, 5]}}]
    write(1, models)
    startup = timed("one")[1]
    for fits in (1000, 10_000):
        write(fits // 10, models, solvers=["normal_equation", "qr"])
        (_, used, memory, _), (_, again, _, _) = timed(f"out{fits}"), timed(f"out{fits}")
        plan, options = plan_file(Path("e.yaml")), InferenceOptions()
        pairs = [
            (resolve_model(model.options), data.usable[0]) for data in plan.data[:50] for model in data.models
        ]
        for _ in range(2):
            began = time.process_time()
            for model, data in pairs:
                fit = fit_data(model, data)
                fit.to_dict(), assess(fit, options)
            bare = (time.process_time() - began) / len(pairs)
        keeping = (used - startup) / fits - bare
        print(f"{fits:>6,} fits: {used:.1f} s of CPU and {memory:.0f} MiB; a rerun {again:.1f} s;", end=" ")
        print(f"a fit and its assessment {1e3 * bare:.2f} ms, bookkeeping {1e3 * keeping:.2f} ms")


def limits():
    aliases = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
    sweep = ", ".join(f"params.p{n}.start: {list(range(50))}" for n in range(9))
    files = {
        "size": "#" * 50_000_000,
        "values": "data: [" + "1," * 900_000 + "]",
        "aliases": "a0: &a0 [1, 2]\n" + aliases,
        "nesting": "data: " + "[" * 1_000_000,
        "grid": f"data: a.csv\nmodels: {{name: linear, sweep: {{{sweep}}}}}",
    }
    for name, text in files.items():
        Path("e.yaml").write_text(text)
        _, used, memory, status = timed("refused")
        print(f"over the limit of {name}: status {status} after {used:.2f} s of CPU and {memory:.0f} MiB")


if __name__ == "__main__":
    for study in (limits, kills, jobs, bookkeeping):
        if study.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                study()
