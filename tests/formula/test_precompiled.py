"""The kernels that a wheel brings: all are listed, and none runs where it does not suit."""

import os
import pkgutil
import subprocess
import sys
from importlib import import_module

import numba
import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import fitkit
from fitkit.compiling import precompiled
from fitkit.compiling.building import SIGNATURES, kernel_in, line_of
from tests.conftest import BUILT_IN

HALVING = "from fitkit.plugin.jit import kernel\n@kernel\ndef half(x):\n    return x / 2\n"
BUILD = "from pathlib import Path; from fitkit.compiling.building import build; build(Path(), Path('listed'))"
USE = """
import pathlib, numba
from fitkit.compiling import precompiled
precompiled.PRECOMPILED.folder = pathlib.Path({folder!r})
{change}
from halving import half
print(half(3.0))
"""


def test_the_list_has_every_kernel_that_python_may_call():
    """That it has every signature, conftest.py checks after each test."""
    modules = [
        import_module(found.name)
        for package in BUILT_IN
        for found in pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
        if not found.name.endswith("__main__")
    ]
    kernels = {one for module in modules for one in vars(module).values() if isinstance(one, Dispatcher)}
    listed = {line: kernel_in(line) for line in SIGNATURES.read_text().splitlines()}
    callable_ones = {one for one in kernels if not one.targetoptions["no_cpython_wrapper"]}
    assert {kernel for kernel, _ in listed.values()} == callable_ones
    assert [line_of(kernel.py_func, signature) for kernel, signature in listed.values()] == list(listed)


def python(code, folder, **environment):
    paths = os.pathsep.join([str(folder), *sys.path])
    environment = os.environ | {"PYTHONPATH": paths} | environment
    ended = subprocess.run(
        [sys.executable, "-B", "-c", code], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr
    return ended


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    (folder / "halving.py").write_text(HALVING)
    (folder / "listed").write_text("halving.half float64\n")
    python(BUILD, folder)
    (path,) = folder.glob("*.kernel")
    return path


@pytest.fixture
def use(built, tmp_path):
    """Gives the kernel's answer in another folder and process, and whether it had to be compiled."""

    def use(source=HALVING, change="", content=None, **environment):
        (tmp_path / "halving.py").write_text(source)
        (tmp_path / built.name).write_bytes(content or built.read_bytes())
        ended = python(USE.format(folder=str(tmp_path), change=change), tmp_path, **environment)
        return float(ended.stdout), "compiling" in ended.stderr

    return use


def test_built_code_serves_where_nothing_can_be_written(use):
    assert use(change="numba.core.caching.CacheImpl._locator_classes = []") == (1.5, False)


def test_an_edited_kernel_is_compiled_again(use):
    assert use(HALVING.replace("2", "4")) == (0.75, True)


def test_so_is_one_from_another_numba(use):
    assert use(change="numba.__version__ = '0.1'") == (1.5, True)


def test_so_is_a_damaged_one(use, built):
    content = bytearray(built.read_bytes())
    content[len(content) // 4] ^= 1
    assert use(content=bytes(content)) == (1.5, True)


@pytest.mark.parametrize(
    ("missing", "asked", "usable"),
    [
        ("", (None, None), ["x86-64-v3", "x86-64"]),
        ("fma", (None, None), ["x86-64"]),
        ("avx2", ("x86-64-v3", ""), []),
        ("", ("nehalem", None), []),
    ],
)
def test_no_code_runs_that_the_cpu_lacks_or_the_user_has_ruled_out(monkeypatch, missing, asked, usable):
    features = precompiled._X86_BASELINES["x86-64-v3"].split()
    host = ",".join(("-" if one == missing else "+") + one for one in features)
    monkeypatch.setattr(precompiled, "get_host_cpu_features", lambda: host)
    monkeypatch.setattr(precompiled.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(numba.config, "CPU_NAME", asked[0])
    monkeypatch.setattr(numba.config, "CPU_FEATURES", asked[1])
    assert precompiled.usable_cpus.__wrapped__() == usable


def test_rows_by_columns_need_no_kernel_of_their_own():
    x = np.random.default_rng(0).uniform(1, 2, (70, 3))
    assert fitkit.fit("discover", x, x[:, 0] * x[:, 1] / x[:, 2]).rss < 1e-20
