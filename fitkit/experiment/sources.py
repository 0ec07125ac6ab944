"""The code that a plugin can run, found by reading its imports and without running any of them."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from importlib.util import find_spec
from pathlib import Path

_CODE_SUFFIXES = (".py", ".so", ".pyd")


def files_of(name: str) -> dict[str, Path]:
    """A top-level module's file, or all the code of a package, by names that hold on every machine."""
    spec = _spec(name)
    if spec is None:
        return {}
    if spec.submodule_search_locations is None:
        return {name: Path(str(spec.origin))} if spec.has_location else {}
    return {
        f"{name}/{file.relative_to(folder).as_posix()}": file
        for folder in spec.submodule_search_locations
        for file in Path(folder).rglob("*")
        # An editor's lock file may be a link to nowhere.
        if file.suffix in _CODE_SUFFIXES and not file.name.startswith(".")
    }


def reached_from(files: Mapping[str, Path], ignored: Iterable[str]) -> tuple[dict[str, Path], dict[str, str]]:
    """These files with the user's own modules that they import, however deep; and the libraries' versions."""
    found, libraries = dict(files), {}
    seen = {"__main__", *sys.stdlib_module_names, *ignored, *(key.partition("/")[0] for key in files)}
    waiting = list(files.values())
    while waiting:
        for name in _imported_names(waiting.pop()) - seen:
            seen.add(name)
            if _is_installed(name) and (release := _release(name)):
                libraries[name] = release
            else:
                found |= (more := files_of(name))
                waiting += more.values()
    return found, dict(sorted(libraries.items()))


def _spec(name: str) -> ModuleSpec | None:
    try:
        return find_spec(name)
    except (ImportError, ValueError):
        return None


def _is_installed(name: str) -> bool:
    spec = _spec(name)
    place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    homes = sysconfig.get_path("purelib"), sysconfig.get_path("platlib")
    return bool(place and (place.startswith(homes) or "site-packages" in place or "dist-packages" in place))


def _release(name: str) -> str:
    with suppress(PackageNotFoundError):
        return version(name)
    return ", ".join(sorted(map(version, packages_distributions().get(name, ()))))


def _imported_names(file: Path) -> set[str]:
    """Top-level names, wherever the import stands: a function's imports run too."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" else ""))
    except (OSError, SyntaxError, ValueError):
        return set()
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}
