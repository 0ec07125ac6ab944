import tomllib
from pathlib import Path

import numpy as np
import pytest

import fitkit

EXAMPLE = Path(__file__).parents[2] / "plugins" / "example"


@pytest.fixture
def package(tmp_path, command, install, monkeypatch):
    folder = tmp_path / "Fitkit-My Lab"
    assert command("plugin", "new", folder).exit_code == 0
    monkeypatch.syspath_prepend(folder / "src")
    ((provider, module),) = project(folder)["entry-points"]["fitkit"].items()
    install(module, provider=provider)
    return folder


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def test_a_new_package_passes_its_checks(package, command):
    result = command("plugin", "check", project(package)["name"])
    assert result.exit_code == 0, result.output
    assert "model fitkit_my_lab:my_lab_model" in result.output and "my_lab_solver" in result.output
    source = package / "src" / "fitkit_my_lab"
    assert len((source / "model.py").read_text().splitlines()) <= 15
    assert len((source / "solver.py").read_text().splitlines()) <= 25
    compile((package / "tests" / "test_fitkit_my_lab.py").read_text(), "test", "exec")


def test_the_new_model_and_solver_mix_with_the_built_ins(package):
    x = np.linspace(0, 5, 40)
    y = 1 + 3 * (1 - np.exp(-0.8 * x)) + np.random.default_rng(0).normal(0, 0.03, 40)
    low, high = fitkit.fit("my_lab_model", x, y).interval()["rate"]
    assert low < 0.8 < high
    for model in ("linear", "polynomial", "a*x/(b + x) + c", {"name": "piecewise", "breakpoints": [1, 2]}):
        assert fitkit.fit(model, x, y, solver="my_lab_solver").rss == pytest.approx(
            fitkit.fit(model, x, y).rss, rel=1e-8
        )


def test_no_package_asks_a_registry_for_fitkit(package):
    for folder in (package, EXAMPLE):
        assert set(project(folder)["dependencies"]) == {"numpy", "scipy"}


@pytest.mark.parametrize(
    "name", ["fitkit", "numpy", "json", "scikit-learn", "fitkit-tree", "class", "---", "модель"]
)
def test_a_name_that_would_do_harm_is_refused(tmp_path, command, name):
    result = command("plugin", "new", tmp_path / name)
    assert result.exit_code == 2 and "name" in result.output
    assert not (tmp_path / name).exists()


def test_nothing_is_overwritten(tmp_path, command):
    (tmp_path / "README.md").write_text("mine")
    for target in (tmp_path, tmp_path / "README.md", tmp_path / "README.md" / "below"):
        assert command("plugin", "new", target).exit_code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_failed_check_sets_the_exit_status(tmp_path, command, install):
    (tmp_path / "local.py").write_text(
        "from fitkit.plugin import Solution, Solver, hookimpl\n"
        "class Idle(Solver):\n    name = 'idle'\n    solve = lambda self, problem: Solution(problem.start)\n"
        "fitkit_solvers = hookimpl(lambda: [Idle])"
    )
    result = command("plugin", "check", "idle", "--plugin", tmp_path / "local.py")
    assert result.exit_code == 1 and "FAILED  reaches the minimum" in result.output


def test_options_and_names_are_checked_first(command):
    assert command("plugin", "check", "polynomial", "--set", "degree=3").exit_code == 0
    for arguments, hint in [
        (["polynomial", "--set", "degre=3"], "'degree'"),
        (["polynomal"], "'polynomial'"),
    ]:
        result = command("plugin", "check", *arguments)
        assert result.exit_code == 2 and f"Did you mean {hint}" in result.output
