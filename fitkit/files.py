"""Files that are either whole or absent, whenever the process dies."""

import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from fitkit.errors import FitError

_ENCODER = json.JSONEncoder(allow_nan=False)
_HIDDEN_NAMES = ("thumbs.db", "desktop.ini", "icon\r", "lost+found")


class RunError(FitError):
    """A run could not go on, through no fault of its input: a full disk, a lost cluster."""


Content = bytes | Callable[[BinaryIO], object]


def write_whole(path: Path, content: Content, durable: bool = True) -> None:
    """Write bytes, or what a function writes. `durable` waits for the disk, and so survives a power cut."""
    write_together({path: content}, durable)


def write_together(contents: Mapping[Path, Content], durable: bool = True) -> None:
    """No file is replaced until all have been written, so a full disk cannot mix old ones with new."""
    unfinished = {path: path.with_name(f".{secrets.token_hex(6)}.part") for path in contents}
    try:
        for path, content in contents.items():
            with _created(unfinished[path]) as file:
                file.write(content) if isinstance(content, bytes) else content(file)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
        for path in contents:
            unfinished[path].replace(path)
        for folder in {path.parent for path in contents} if durable else ():
            sync_folder(folder)
    except BaseException as error:
        for leftover in unfinished.values():
            with suppress(OSError):
                leftover.unlink()
        if isinstance(error, OSError):
            raise RunError(f"Could not write {path}: {error.strerror or error}.") from None
        raise


def unfinished_in(folder: Path) -> list[Path]:
    """What `write_together` left there when it was killed."""
    return list(folder.glob(f".{'[0-9a-f]' * 12}.part"))


def sync_folder(folder: Path) -> None:
    """A new name lasts through a power cut only once its folder is on the disk."""
    with suppress(OSError):  # Windows and some network drives cannot do this.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def visible_names(folder: Path) -> set[str]:
    """What a person sees in a folder: not the .DS_Store or Thumbs.db that a file manager leaves there."""
    names = os.listdir(folder) if folder.exists() else ()
    return {name for name in names if name[0] != "." and name.lower() not in _HIDDEN_NAMES}


@contextmanager
def _created(path: Path) -> Iterator[BinaryIO]:
    """On Linux the file has no name until it is complete, so that not even a kill leaves part of one."""
    try:
        os.stat("/proc/self/fd")
        descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
    except (AttributeError, OSError):
        with path.open("wb") as file:
            yield file
        return
    with open(descriptor, "wb") as file:
        yield file
        # Passing any directory descriptor makes Python call linkat, which follows the /proc link.
        os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)


def json_text(value: Any) -> str:
    """Strict JSON, with null for NaN and infinity. They are rare, and looking for them first is slow."""
    try:
        return _ENCODER.encode(value)
    except ValueError:
        return _ENCODER.encode(json.loads(json.dumps(value), parse_constant=lambda _: None))


def json_bytes(value: Any) -> bytes:
    """Strict JSON. The entries of the outer mapping and of its lists each take a line, for diff and grep."""
    lines = []
    for key, entry in value.items():
        if isinstance(entry, list) and entry:
            lines.append(f" {json_text(key)}: [\n  " + ",\n  ".join(map(json_text, entry)) + "\n ]")
        else:
            lines.append(f" {json_text(key)}: {json_text(entry)}")
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a missing or damaged file of a run folder causes into a FitError."""
    try:
        yield
    except FitError:
        raise
    except OSError as error:
        raise FitError(f"Could not read {error.filename or path}: {error.strerror or error}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, EOFError, RecursionError) as error:
        raise FitError(f"{path} is damaged ({type(error).__name__}: {error}).") from None
