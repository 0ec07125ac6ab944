import os
import tomllib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fitkit.compiling.building import SIGNATURES, line_of
from fitkit.compiling.caching import KernelCache, shared_loaders

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for xdist's workers, which already fill the cores

ROOT = Path(__file__).resolve().parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"
BUILT_IN = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["mypy"]["packages"]


@pytest.fixture(scope="session")
def kernels_asked_for():
    asked, usual = set(), KernelCache.load_overload

    def load_overload(cache, signature, context):
        function = cache.function
        if str(function.__module__).partition(".")[0] in BUILT_IN and function not in shared_loaders:
            asked.add(line_of(function, signature))
        return usual(cache, signature, context)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(KernelCache, "load_overload", load_overload)
        yield asked


@pytest.fixture(autouse=True)
def every_kernel_is_in_the_wheel(kernels_asked_for):
    yield
    unlisted = kernels_asked_for and kernels_asked_for - set(SIGNATURES.read_text().splitlines())
    kernels_asked_for.clear()
    assert not unlisted, (
        f"Users would wait for these to compile. Pass the usual types, or add to {SIGNATURES}."
    )


@pytest.fixture(scope="session")
def shared_data():
    """Gives a folder of reference data that the project may not ship."""

    def folder(name):
        if not (SHARED_DATA / name).is_dir():
            refuse = pytest.fail if os.environ.get("FITKIT_REQUIRE_REFERENCE_DATA") else pytest.skip
            refuse(f"the reference data in ../shared/data/{name} is not beside this clone")
        return SHARED_DATA / name

    return folder
