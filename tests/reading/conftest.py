import pytest

from fitkit.readers import text
from fitkit.readers.source import Source, load


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Loads text or bytes as a file with these options."""
    folder = tmp_path_factory.mktemp("tables")

    def loaded(content, **options):
        (folder / "table.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return load(Source.parse({"path": "table.txt", **options}, "data"), folder)

    return loaded


@pytest.fixture(scope="session")
def points(read):
    """The first predictor and the y of a file's only curve."""

    def lists(content, **options):
        [(_, data)] = read(content, **options).curves
        return data.x[0].tolist(), data.y.tolist()

    return lists


@pytest.fixture
def small_blocks(monkeypatch):
    """Sends a file of a few hundred lines down the path of a large one."""
    sizes = {"HEAD_CHARACTERS": 200, "BLOCK_CHARACTERS": 600, "TAIL_CHARACTERS": 120, "WORTH_PANDAS": 0}
    for name, size in sizes.items():
        monkeypatch.setattr(text, name, size)
