import sys

import pytest
from click.testing import CliRunner

from fitkit.cli import cli
from fitkit.registry import registry


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays out a package as pip would, for a registry that lasts one test."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    modules = []

    def one(package, source=None, provider=None):
        if source is not None:
            (site / f"{package}.py").write_text(source)
        record = site / f"{package}-1.0.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (record / "entry_points.txt").write_text(f"[fitkit]\n{provider or package} = {package}\n")
        modules.append(package)
        monkeypatch.syspath_prepend(site)  # which makes Python forget the folder's listing
        registry.cache_clear()

    registry.cache_clear()
    yield one
    registry.cache_clear()
    for name in [name for name in sys.modules if name.partition(".")[0] in modules]:
        del sys.modules[name]


@pytest.fixture
def command():
    return lambda *arguments: CliRunner().invoke(cli, [str(argument) for argument in arguments])
