"""Find models and solvers. Built-ins load at once; other plugins only when a name needs them."""

import sys
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, Literal
from zlib import crc32

import pluggy

from fitkit import hookspecs
from fitkit.errors import FitError, listing, suggest
from fitkit.plugin import API_VERSION, Model, Solver

Role = Literal["model", "solver"]
_BASES: dict[Role, type] = {"model": Model, "solver": Solver}


@dataclass(frozen=True)
class Provider:
    """One plugin: an installed entry point, or a local file."""

    name: str
    version: str
    built_in: bool = False
    module: Any = None
    error: str | None = None
    """Why it could not be loaded."""


@dataclass(frozen=True)
class Entry:
    role: Role
    cls: Any
    provider: Provider

    @property
    def full_name(self) -> str:
        return f"{self.provider.name}:{self.cls.name}"


class Registry:
    """The models and solvers that names can refer to."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("fitkit")
        self._manager.add_hookspecs(hookspecs)
        self._providers: list[Provider] = []
        self._entries: list[Entry] = []
        self._waiting: list[EntryPoint] = []
        # pluggy's own loader catches no errors and skips a repeated name in silence.
        for point in sorted(entry_points(group="fitkit"), key=lambda point: point.name):
            if point.dist is not None and point.dist.name == "fitkit":
                self._load(point, built_in=True)
            else:
                self._waiting.append(point)
        self.built_in: dict[Role, dict[str, Any]] = {
            role: {entry.cls.name: entry.cls for entry in self._entries if entry.role == role}
            for role in _BASES
        }

    def _load(self, point: EntryPoint, built_in: bool = False) -> None:
        version = point.dist.version if point.dist else "unknown"
        try:
            self._add(Provider(point.name, version, built_in, point.load()))
        except (Exception, SystemExit) as error:
            self._providers.append(Provider(point.name, version, built_in, error=_describe(error)))

    def _add(self, provider: Provider) -> None:
        wanted = getattr(provider.module, "FITKIT_API_VERSION", API_VERSION)
        if wanted != API_VERSION:
            raise FitError(
                f"it is written for plugin API version {wanted}, and this fitkit has {API_VERSION}"
            )
        others = self._manager.get_plugins()
        self._manager.register(provider.module, name=f"{provider.name}/{id(provider.module)}")
        try:
            self._manager.check_pending()
            found = [
                Entry(role, cls, provider)
                for role in _BASES
                for classes in self._manager.subset_hook_caller(f"fitkit_{role}s", others)()
                for cls in classes
            ]
            for entry in found:
                _check(entry)
        except BaseException:
            self._manager.unregister(provider.module)
            raise
        self._entries += found
        self._providers.append(provider)

    def register(self, module: Any, name: str) -> None:
        """Add a module, or any object with the hooks, in place of an earlier one of this name."""
        for old in [old for old in self._providers if old.name == name and old.version == "local"]:
            self._manager.unregister(old.module)
            self._providers.remove(old)
            self._entries = [entry for entry in self._entries if entry.provider is not old]
        self._add(Provider(name, "local", module=module))

    def load_file(self, path: str | Path) -> None:
        """Run a local Python file as a plugin that is named after it."""
        path = Path(path).resolve()
        spec = spec_from_file_location(f"fitkit_local_{crc32(bytes(path)):x}", path)
        if spec is None or not path.is_file():
            raise FitError(f"The plugin {path} is not a Python file.")
        module = sys.modules[spec.name] = module_from_spec(spec)
        try:
            # Not the loader: its bytecode cache misses an edit made within the same second.
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
            self.register(module, path.stem)
        except (Exception, SystemExit) as error:
            raise FitError(f"The plugin {path} could not be loaded: {_describe(error)}") from None

    def providers(self) -> list[Provider]:
        """Every plugin, the broken ones too."""
        while self._waiting:
            self._load(self._waiting.pop(0))
        return list(self._providers)

    def entries(self, role: Role) -> list[Entry]:
        self.providers()
        return [entry for entry in self._entries if entry.role == role]

    def entry_of(self, cls: type) -> Entry | None:
        return next((entry for entry in self._entries if entry.cls is cls), None)

    def find(self, role: Role, name: str) -> Any:
        """The class called `name` or `provider:name`. A built-in's name always means the built-in."""
        if name in self.built_in[role]:
            return self.built_in[role][name]
        entries = self.entries(role)
        matches = [entry for entry in entries if name in (entry.cls.name, entry.full_name)]
        if len(matches) == 1:
            return matches[0].cls
        if matches:
            both = listing([entry.full_name for entry in matches])
            raise FitError(f"Several plugins have a {role} called {name!r}. Name one of {both}.")
        known = [entry.cls.name for entry in entries] + ["auto"] * (role == "solver")
        broken = "".join(
            f" The plugin {provider.name!r} could not be loaded: {provider.error}."
            for provider in self._providers
            if provider.error
        )
        raise FitError(f"There is no {role} called {name[:80]!r}. {suggest(name, known)}{broken}")

    def name_of(self, role: Role, cls: Any) -> str:
        """The shortest name that `find` takes for a class."""
        entry = self.entry_of(cls)
        if entry is None or entry.provider.built_in:
            return str(cls.name)
        is_unique = sum(other.cls.name == cls.name for other in self.entries(role)) == 1
        return str(cls.name) if is_unique else entry.full_name


def _check(entry: Entry) -> None:
    if not (isinstance(entry.cls, type) and issubclass(entry.cls, _BASES[entry.role])):
        base = _BASES[entry.role].__name__
        raise FitError(f"fitkit_{entry.role}s gave {entry.cls!r}, which is not a subclass of {base}")
    name = getattr(entry.cls, "name", None)
    if not (isinstance(name, str) and name.isidentifier()) or name == "auto":
        raise FitError(
            f"{entry.cls.__name__} needs a name of letters, digits and underscores, other than auto"
        )


def _describe(error: BaseException) -> str:
    return str(error) if isinstance(error, FitError) else f"{type(error).__name__}: {error}"


@cache
def registry() -> Registry:
    """The registry of this process."""
    return Registry()
