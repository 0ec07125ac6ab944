"""The cache of kernels never gives old code, and fitkit works wherever numba cannot cache or compile."""

import errno
import importlib
import os
import subprocess
import sys

import numpy as np
import pytest

from fitkit.plugin.jit import kernel

CALLER = """
import parts
from parts import Code, TABLE
from fitkit.plugin.jit import kernel

@kernel
def total(x):
    def inner():
        return parts.scaled(x)
    return inner() + parts.OFFSET + TABLE[1] + 1000 * (x == Code.B)
"""
PARTS = """
import settings
from settings import Code, FACTOR, OFFSET, TABLE
from fitkit.plugin.jit import kernel

@kernel(internal=True)
def scaled(x, shift=settings.SHIFT):
    return FACTOR * x + shift
"""
SETTINGS = """
import enum, numpy as np
Code = enum.IntEnum("Code", "A B")
FACTOR = 2
OFFSET = 10
SHIFT = 0
TABLE = np.array([0, 100])
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports the kernel afresh, as a new process would, after an edit to one of its modules."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sources = {"caller": CALLER, "parts": PARTS, "settings": SETTINGS}

    def load(old="", new=""):
        for name, source in sources.items():
            sources[name] = source.replace(old, new)
            if not (tmp_path / f"{name}.py").exists() or sources[name] != source:
                (tmp_path / f"{name}.py").write_text(sources[name])
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("caller").total

    yield load
    for name in sources:
        sys.modules.pop(name, None)


def test_any_change_to_what_a_kernel_uses_compiles_it_again(load):
    assert load()(1) == 112
    unchanged = load()
    assert unchanged(1) == 112 and unchanged.stats.cache_hits
    assert load("FACTOR = 2", "FACTOR = 3")(1) == 113
    assert load("OFFSET = 10", "OFFSET = 20")(1) == 123
    assert load("SHIFT = 0", "SHIFT = 1")(1) == 124
    assert load("[0, 100]", "[0, 200]")(1) == 224
    assert load("A B", "B A")(1) == 1224
    assert load("x + shift", "x - shift")(1) == 1222


def test_a_full_disk_neither_fails_a_kernel_nor_revives_its_old_code(load, monkeypatch):
    def replace(source, target, usual=os.replace):
        if str(target).endswith(".nbc"):
            raise OSError(errno.ENOSPC, "No space left on device")
        usual(source, target)

    assert load()(1) == 112
    with monkeypatch.context() as full:
        full.setattr(os, "replace", replace)
        assert load("inner() +", "inner() -")(1) == 92
    assert load()(1) == 92


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cache_emptied_by_a_power_cut_is_made_again(load, suffix):
    total = load()
    total(1)
    for entry in os.scandir(total.stats.cache_path):
        if entry.name.endswith(suffix):
            os.truncate(entry, 0)
    assert load()(1) == 112


def test_a_kernel_needs_no_file():
    typed = {"kernel": kernel}
    exec(compile("@kernel\ndef half(x):\n    return x / 2", "<stdin>", "exec"), typed)
    assert typed["half"](3.0) == 1.5


WITHOUT_NUMBA = """
import numpy as np, fitkit
x = np.linspace(0, 4, 20)
noise = np.random.default_rng(0).normal(0, 1e-4, 20)
print(fitkit.fit("a*exp(-k*x) + sqrt(x - c)", x, 3 * np.exp(-2 * x) + np.sqrt(x + 0.01) + noise).params["k"])
print(fitkit.fit("a*log10(x + c)*sin(x)", x, 2 * np.log10(x + 1) * np.sin(x) + noise).params["a"])
print(fitkit.fit({"name": "piecewise", "segments": 2}, x, abs(x - 2) + noise).params["break1"])
print(fitkit.fit("linear_tree", x, 2 * (x > 1.9) + noise).predict(3.0))
"""


def test_fits_need_no_compiler():
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", WITHOUT_NUMBA]
    ended = subprocess.run(
        command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr
    assert np.array(ended.stdout.split(), float) == pytest.approx([2, 2, 2, 2], abs=0.01)
