import csv

import numpy as np
import pytest
import yaml

import fitkit

AWKWARD = ["<script>document.title='ran'</script>", "=1+1", "$a$", "[/s]", "{{x}}", "[bold]mg/l", "浓度"]


@pytest.fixture(scope="session")
def run_of(tmp_path_factory):
    """Runs an experiment, given as YAML's keys, with `rows` as its table.csv."""

    def run(rows=(), **experiment):
        folder = tmp_path_factory.mktemp("run")
        with open(folder / "table.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        (folder / "trial.yaml").write_text(yaml.safe_dump({"name": "trial", "plots": [], **experiment}))
        return fitkit.run(folder / "trial.yaml", out=folder / "out")

    return run


@pytest.fixture(scope="session")
def compared(run_of):
    x = np.linspace(0, 10, 40)
    y = 100 * np.exp(-0.5 * x) + np.random.default_rng(0).normal(0, 1, 40)
    decay = {"name": "expression", "formula": "a*exp(-k*x)", "params": {"a": 80, "k": 1}, "label": "decay"}
    solvers = [
        "qr",
        "levenberg_marquardt",
        {"name": "gradient_descent", "max_iterations": 2, "label": "hasty"},
    ]
    return run_of(
        [("x", "y"), *zip(x, y)],
        data=[{"path": "table.csv"}],
        models=[{"name": "polynomial", "degree": 2}, decay],
        solvers=solvers,
        plots=["png", "svg", "pdf"],
    )


@pytest.fixture(scope="session")
def thousand(run_of):
    """Curve `well 700` has one point, and so no fit."""
    noise = iter(np.random.default_rng(0).normal(0, 0.1, 6000))
    rows = [(f"well {n}", x, n * x + next(noise)) for n in range(1000) for x in range(1 if n == 700 else 6)]
    data = {"path": "table.csv", "x": "x", "y": "y", "by": "well"}
    return run_of([("well", "x", "y"), *rows], data=[data], models=["linear"])


@pytest.fixture(scope="session")
def awkward_names():
    return AWKWARD


@pytest.fixture(scope="session")
def awkward(run_of):
    """Every name that a user chooses is one that some renderer would take for markup."""
    noise = iter(np.random.default_rng(0).normal(0, 0.1, 100))
    rows = [(name, x, x + next(noise)) for name in [*AWKWARD, "red\x1b[31m"] for x in range(6)]
    columns = {"path": "table.csv", "x": "$a$", "y": "<b>[/s]"}
    return run_of(
        [("{{x}}", "$a$", "<b>[/s]"), *rows],
        description="</p><img src=x> {{ 7*7 }} \x1b]0;title\x07",
        data=[{**columns, "by": "{{x}}", "label": "<i>groups"}, {**columns, "label": "</title><u>[red]all"}],
        models=[{"name": "linear", "label": "<em>$b$"}, {"name": "polynomial", "degree": 2, "label": "[/]"}],
        plots=["svg"],
    )
