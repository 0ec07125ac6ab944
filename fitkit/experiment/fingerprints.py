"""Which code a fit runs, told by its content: a version number does not change with each edit."""

import inspect
import platform
import secrets
from collections.abc import Iterable, Mapping
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import fitkit
from fitkit.experiment.sources import files_of, reached_from
from fitkit.registry import Provider, registry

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
    files = {
        name: path for name, path in files_of("fitkit").items() if name.split("/")[1] not in _PRESENTATION
    }
    for role in registry().built_in.values():
        for package in {cls.__module__.partition(".")[0] for cls in role.values()} - {"fitkit"}:
            files |= files_of(package)
    return {"version": fitkit.__version__, "sha256": _hashed(files)}


_KNOWN: dict[int, tuple[Provider, dict[str, Any]]] = {}


def of_plugin(provider: Provider) -> dict[str, Any]:
    """Taken once for each loading of a plugin, since a later edit does not change what was loaded."""
    if is_in_memory(provider):
        return {"version": provider.version, "sha256": secrets.token_hex(32)}
    if id(provider) not in _KNOWN:
        files, used = _code_of(provider)
        code = {"version": provider.version, "sha256": _hashed(files), "libraries": used}
        _KNOWN[id(provider)] = provider, code
    return _KNOWN[id(provider)][1]


def _code_of(provider: Provider) -> tuple[dict[str, Path], dict[str, str]]:
    if path := local_file(provider):
        files = {"": path}
    else:
        module = inspect.getmodule(provider.module) or provider.module
        files = files_of(module.__name__.partition(".")[0])
    return reached_from(files, ["fitkit", *libraries()])


def beside(plugin_file: Path) -> dict[str, Path]:
    """A local plugin and the modules in its folder that it imports, by their paths within that folder."""
    files, _ = reached_from({"": plugin_file}, ["fitkit", *libraries()])
    folder = plugin_file.parent
    return {
        file.relative_to(folder).as_posix(): file
        for name, file in files.items()
        if file.parent == folder or file == folder / name
    }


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
        # A library that only one side has may be one that the plugin can do without.
        for library, release in (new or {}).get("libraries", {}).items():
            if (was := old.get("libraries", {}).get(library, release)) != release:
                found.append(("library", f"{library} is {release}, not {was}"))
    return found
