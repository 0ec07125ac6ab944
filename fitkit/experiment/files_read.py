"""The files that plugins read, which a fit depends on as it does on their code.

A stored fit names each one relative to the working folder or to a plugin's, never by its absolute path.
One that is under neither cannot be found again, so the fit is made afresh.
"""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import file_digest, sha256
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from fitkit.files import visible_names

_READS = ("open", "os.listdir", "os.scandir")
_PYTHONS_OWN = re.compile(r"(site|dist)-packages|\.(dist|egg)-info|__pycache__")
_SYSTEM = ("/dev/", "/etc/", "/proc/", "/sys/", "/usr/lib/", "/usr/share/")
_FILE_NAME = re.compile(r"[\w./-]+\.[a-zA-Z]\w{0,7}")


def content_hash(path: Path) -> str | None:
    """Of a file, or of a folder's names. None if there is nothing to read."""
    with suppress(OSError, ValueError):
        if path.is_dir():
            return sha256(ascii(sorted(visible_names(path))).encode()).hexdigest()
        if path.is_file():
            with path.open("rb") as file:
                return file_digest(file, "sha256").hexdigest()
    return None


class CurrentFiles:
    """Checks the files that stored fits have read against what is there now."""

    def __init__(self, plugin_files: Iterable[str | Path]) -> None:
        self._folders = _folders(plugin_files)
        self._hashes: dict[str, str | None] = {}

    def match(self, recorded: Mapping[str, str | None]) -> bool:
        for name in recorded.keys() - self._hashes.keys():
            base, _, rest = name.partition("/")
            if base not in self._folders:
                return False
            self._hashes[name] = content_hash(self._folders[base] / rest)
        return recorded.items() <= self._hashes.items()


class FilesRead:
    """Watches a worker process for the rest of its life, since a plugin may keep what it has once read."""

    def __init__(self, plugin_files: Iterable[str | Path]) -> None:
        self._folders = _folders(plugin_files)
        self._seen: dict[str, tuple[str | None, str | None]] = {}
        self._ignored: set[str] = set()
        self.is_watching = True
        sys.addaudithook(self._audit)

    def ignore(self, paths: Iterable[str | Path]) -> None:
        self._ignored.update(map(os.path.abspath, paths))

    def add_named(self, values: Iterable[Any]) -> None:
        """Text that may name a file: a library in C opens one unseen, and an optional one may appear."""
        for value in values:
            if isinstance(value, list | tuple):
                self.add_named(value)
            for folder in self._folders.values() if isinstance(value, str) else ():
                if os.path.isfile(folder / value) or _FILE_NAME.fullmatch(value):
                    self._add(folder / value)

    def hashes(self) -> dict[str, str | None]:
        seen = [(path, name, hashed) for path, (name, hashed) in list(self._seen.items()) if name]
        return {name: hashed for path, name, hashed in seen if os.path.abspath(path) not in self._ignored}

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _READS and self.is_watching and not isinstance(arguments[0], int):
            path = os.fsdecode(arguments[0] or ".")
            if event != "open":
                if not sys._getframe(1).f_globals.get("__name__", "").startswith("importlib"):
                    self._add(Path(path))
            elif arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                self.ignore([path])  # a log, or a scratch file
            else:
                with suppress(ValueError):
                    path = source_from_cache(path)
                self._add(Path(path))

    def _add(self, path: Path) -> None:
        if str(path) not in self._seen:
            self._seen[str(path)] = None, None  # Hashing opens it again.
            if name := self._name(path):
                self._seen[str(path)] = name, content_hash(path)

    def _name(self, path: Path) -> str | None:
        """None for the files of Python, its libraries and the system."""
        if _PYTHONS_OWN.search(str(path)) or path.is_relative_to(Path(os.__file__).parent):
            return None
        if not path.is_absolute():
            return f"./{path.as_posix()}"
        for base, folder in self._folders.items():
            if path.is_relative_to(folder := folder.absolute()) and (base != "." or path.suffix != ".py"):
                return f"{base}/{path.relative_to(folder).as_posix()}"
        is_data = path.suffix not in (".py", ".nbi", ".nbc") and not str(path).startswith(_SYSTEM)
        return f"?/{path.name}" if is_data and os.path.exists(path) else None


def _folders(plugin_files: Iterable[str | Path]) -> dict[str, Path]:
    return {Path(file).name: Path(file).parent for file in plugin_files} | {".": Path()}
