import json
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from fitkit.cli import cli
from fitkit.registry import registry

PLUGIN = '''
import os, signal, time
from typing import Literal
import numpy as np
from fitkit.plugin import Options, Solution, Solver, hookimpl

Act = Literal["solve", "raise", "exit", "hang", "die_once", "kill_parent_once", "ask", "fork", "odd"]

class Settings(Options):
    act: Act = "solve"
    only_if_y: float | None = None
    pause: float = 0
    log: str | None = None
    tag: int = 0

class Moody(Solver):
    """Least squares, or trouble on request."""
    name, needs, Options = "moody", "design", Settings

    def solve(self, problem):
        options = self.options
        print("chatter from a plugin")
        act = options.act if options.only_if_y in (None, problem.data.y[0]) else "solve"
        is_first = options.log and not os.path.exists(options.log)
        if options.log:
            with open(options.log, "a") as log:
                log.write(f"{options.tag}\\n")
        time.sleep(3600 if act == "hang" else options.pause)
        if act == "ask":
            input()
        if act == "fork":
            if os.fork():
                os._exit(9)
            while not os.path.exists("released") and time.time() < os.path.getmtime(__file__) + 120:
                time.sleep(0.1)
            open("outlived", "w").close()
            os._exit(0)
        if act == "odd":
            return Solution(np.linalg.lstsq(*problem.design())[0], warnings=[3])
        if act == "raise":
            raise RuntimeError("a plugin's bug")
        if act == "kill_parent_once" and is_first:
            os.kill(os.getppid(), signal.SIGKILL)
        if act == "exit" or (act.endswith("once") and is_first):
            os._exit(9)
        return Solution(np.linalg.lstsq(*problem.design())[0] + 0.0)

@hookimpl
def fitkit_solvers():
    return [Moody]
'''


class Project:
    """A folder with a table, a plugin and an experiment, in which commands run."""

    def __init__(self, folder):
        self.folder, self.out, self.plugin = folder, folder / "out", folder / "moody.py"
        self.plugin.write_text(PLUGIN)
        (folder / "a.csv").write_text("x,y\n1,2.1\n2,3.9\n3,6.2\n4,7.8\n5,10.1\n6,12.2\n7,13.8\n")
        self.write()

    def write(self, file="e.yaml", **changes):
        experiment = {"data": "a.csv", "models": ["linear"], "plots": []} | changes
        (self.folder / file).write_text(yaml.safe_dump(experiment))
        return self.folder / file

    def add_helper(self, shift, name="moody_helper"):
        """Has the plugin import, inside a function, a module beside it that imports another."""
        (self.folder / f"{name}.py").write_text(
            f"try:\n    from {name}_inner import SHIFT\nfinally:\n    pass\n"
        )
        (self.folder / f"{name}_inner.py").write_text(f"SHIFT = {shift}\n")
        edited = PLUGIN.replace("+ 0.0", "+ SHIFT")
        self.plugin.write_text(
            edited.replace("options = self.options", f"from {name} import SHIFT; options = self.options")
        )

    def command(self, *arguments, status=0, input=None):
        result = CliRunner().invoke(
            cli, list(map(str, arguments)), input=input, env={"FITKIT_TRACEBACK": "1"}
        )
        assert result.exit_code == status, (result.output, result.exception)
        assert isinstance(result.exception, SystemExit | None), result.exc_info
        return result

    def run(self, *arguments, status=0):
        arguments = ["run", "e.yaml", "--out", "out", "--plugin", "moody.py", "--json", *arguments]
        return json.loads(self.command(*arguments, status=status).stdout)["fits"]

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "fitkit", "run", "e.yaml", "--out", "out", "--plugin", "moody.py"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*command, *arguments], start_new_session=True, **pipes, **options)

    @staticmethod
    def numbers(rows):
        return [{key: value for key, value in row.items() if key != "seconds"} for row in rows]

    def saved(self):
        return self.numbers(json.loads((self.out / "results.json").read_text())["fits"])


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    registry.cache_clear()
    yield Project(tmp_path)
    registry.cache_clear()
