"""Compiles the kernels into a wheel. If that fails, it is pure Python, and they compile on first use."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NEEDED_TO_IMPORT_KERNELS = ("numba", "pluggy", "pydantic")
BUILD = """
import pathlib, sys
sys.path[:0] = sys.argv[2:]  # pip's isolation may strike them from PYTHONPATH
from fitkit.compiling.building import build
build(pathlib.Path(sys.argv[1]))
"""


class KernelsHook(BuildHookInterface):
    def dependencies(self):
        return [one for one in self.metadata.core.dependencies if one.startswith(NEEDED_TO_IMPORT_KERNELS)]

    def initialize(self, version, build_data):
        if version == "editable":
            return
        self.scratch = TemporaryDirectory()
        folder = Path(self.scratch.name, "machine_code")
        folder.mkdir()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        environment["NUMBA_CACHE_DIR"] = os.path.join(self.scratch.name, "unused")
        command = [sys.executable, "-B", "-c", BUILD, folder, self.root, Path(self.root, "plugins")]
        ended = subprocess.run(command, env=environment, capture_output=True, errors="replace")
        if ended.returncode:
            self.app.display_warning(f"{ended.stderr}\nfitkit will compile its kernels on first use instead.")
            return
        build_data["force_include"][str(folder)] = "fitkit/compiling/machine_code"
        build_data.update(pure_python=False, infer_tag=True)
