"""Which code a fit runs, told by its content: a version number does not change with each edit."""

import inspect
import platform
import secrets
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import fitkit
from fitkit.registry import Provider, registry

_CODE_SUFFIXES = (".py", ".so", ".pyd")
# How results are shown has no bearing on them.
_PRESENTATION = ("cli", "display", "plots", "report", "testing")


@cache
def libraries() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: version(name) for name in ("numpy", "scipy", "numba")
    }


def outside_providers(model: Mapping[str, Any], solver: Mapping[str, Any]) -> list[Provider]:
    """The plugins, other than built-ins, whose code runs when this solver fits this model."""
    model_class = registry().find("model", model["name"])
    solver_name = model_class.default_solver if solver["name"] == "auto" else solver["name"]
    classes = [model_class, *([registry().find("solver", solver_name)] if solver_name else [])]
    entries = [registry().entry_of(cls) for cls in classes]
    providers = {entry.provider.name: entry.provider for entry in entries if entry}
    return [provider for provider in providers.values() if not provider.built_in]


def local_file(provider: Provider) -> Path | None:
    """The file of a plugin that was loaded by `--plugin`."""
    is_file = provider.version == "local" and getattr(provider.module, "__name__", "").startswith(
        "fitkit_local_"
    )
    return Path(provider.module.__file__) if is_file else None


def is_in_memory(provider: Provider) -> bool:
    """Whether only this process has the plugin, because a program registered an object."""
    return provider.version == "local" and local_file(provider) is None


@cache
def of_fitkit() -> dict[str, str]:
    """The engine and its built-in plugins. Cached, like the modules themselves."""
    home = Path(fitkit.__file__).parent
    files = {name: path for name, path in _files_of(fitkit).items() if _is_numerical(path, home)}
    for role in registry().built_in.values():
        for package in {cls.__module__.partition(".")[0] for cls in role.values()} - {"fitkit"}:
            files |= _files_of(sys.modules[package])
    return {"version": fitkit.__version__, "sha256": _hashed(files)}


def _is_numerical(path: Path, home: Path) -> bool:
    return path.relative_to(home).parts[0] not in _PRESENTATION


_KNOWN: dict[int, tuple[Provider, dict[str, str]]] = {}


def of_plugin(provider: Provider) -> dict[str, str]:
    """Taken once for each loading of a plugin, since a later edit does not change what was loaded."""
    if is_in_memory(provider):
        return {"version": provider.version, "sha256": secrets.token_hex(32)}
    if id(provider) not in _KNOWN:
        module = inspect.getmodule(provider.module) or provider.module
        if path := local_file(provider):
            files = {"": path}
        else:
            files = _files_of(sys.modules[module.__name__.partition(".")[0]]) or _files_of(module)
        for helper in _uninstalled_imports(module):
            files |= _files_of(helper)
        _KNOWN[id(provider)] = provider, {"version": provider.version, "sha256": _hashed(files)}
    return _KNOWN[id(provider)][1]


def _files_of(module: ModuleType) -> dict[str, Path]:
    """A module's file, or all the code of a package, by names that are the same on every machine."""
    if not getattr(module, "__file__", None):
        return {}
    path = Path(str(module.__file__))
    if not hasattr(module, "__path__"):
        return {module.__name__: path}
    found = (file for file in path.parent.rglob("*") if file.suffix in _CODE_SUFFIXES)
    return {f"{module.__name__}/{file.relative_to(path.parent).as_posix()}": file for file in found}


def _uninstalled_imports(plugin: ModuleType) -> Iterable[ModuleType]:
    """The user's own modules that a plugin imports, directly or through each other."""
    installed = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))
    seen, waiting = {plugin.__name__}, [plugin]
    while waiting:
        for name in _imported_names(waiting.pop()) - seen:
            seen.add(name)
            module = sys.modules.get(name)
            file = getattr(module, "__file__", None)
            is_foreign = not file or file.startswith(installed) or "site-packages" in file
            if module and not is_foreign and name.partition(".")[0] not in ("fitkit", "__main__"):
                waiting.append(module)
                yield module


def _imported_names(module: ModuleType) -> set[str]:
    import ast

    try:
        tree = ast.parse(Path(str(module.__file__)).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return set()
    names: set[str] = set()
    for node in tree.body:
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.update([node.module, *(f"{node.module}.{alias.name}" for alias in node.names)])
    return names


def _hashed(files: Mapping[str, Path]) -> str:
    hashed = sha256()
    for name in sorted(files):
        hashed.update(
            ascii(name).encode() + sha256(files[name].read_bytes().replace(b"\r\n", b"\n")).digest()
        )
    return hashed.hexdigest()


def provenance(providers: Iterable[Provider]) -> dict[str, Any]:
    plugins = {"fitkit": of_fitkit()} | {provider.name: of_plugin(provider) for provider in providers}
    return {"libraries": libraries(), "plugins": plugins}


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[tuple[str, str]]:
    """('library' or 'plugin', a sentence) for each way in which two provenances differ."""
    found = [
        ("library", f"{name} is {now['libraries'].get(name, 'absent')}, not {old}")
        for name, old in before["libraries"].items()
        if now["libraries"].get(name) != old
    ]
    for name, old in before["plugins"].items():
        new, title = now["plugins"].get(name), name if name == "fitkit" else f"the plugin {name}"
        if new is None:
            found.append(("plugin", f"{title} is absent"))
        elif new["version"] != old["version"]:
            found.append(("plugin", f"{title} is {new['version']}, not {old['version']}"))
        elif new["sha256"] != old["sha256"]:
            found.append(("plugin", f"{title} has other code under the same version ({old['version']})"))
    return found
