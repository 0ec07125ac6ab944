"""YAML as plain values that remember their lines.

Values are built from the parser's events, which lets limits act before anything expands. Scalars
follow YAML 1.2: `1e-3` is a number, `010` is ten, and `no`, `on`, `12:30` and dates are text.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import yaml

from fitkit.errors import FitError
from fitkit.options import Place
from fitkit.readers.text import encoding_of

MOST_BYTES = 2_000_000
MOST_VALUES = 100_000
DEEPEST = 30
_CHARACTERS_PER_VALUE = 40

# Text copied from a web page has no-break spaces where YAML needs plain ones.
_PASTED_SPACE = re.compile(r"(?:^|[-:,])[ \xa0]+", re.MULTILINE)
_INTEGER = re.compile(r"[-+]?\d{1,40}", re.ASCII)
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_WORDS: dict[str, Any] = {"": None, "~": None, "null": None, "true": True, "false": False}
_WORDS |= {f"{sign}.inf": float(f"{sign}inf") for sign in ("", "+", "-")} | {".nan": float("nan")}
_PLAIN_TAGS = {None, "!", *(f"tag:yaml.org,2002:{kind}" for kind in ("str", "int", "float", "map", "seq"))}
_HINTS = {
    "mapping values are not allowed": "Check the indentation, and quote text that holds ': '.",
    "cannot start any token": "Indent with spaces, not tabs, and quote text that begins with `, @ or %.",
    "tab character": "Indent with spaces, not tabs.",
    "scanning an alias": 'Quote text that begins with *, as in y: "*".',
    "escape": "Write a path with / or in single quotes.",
    "flow": "Close each bracket, and quote text that holds a comma or a bracket.",
    "block": "Check the indentation.",
}


class _YamlNode(NamedTuple):
    value: Any
    line: int
    children: Any = None
    """The nodes of a list or mapping, by index or key."""


@dataclass(frozen=True)
class YamlDocument:
    name: str
    root: _YamlNode

    @property
    def value(self) -> Any:
        return self.root.value

    def locate(self, place: Place) -> str:
        """The file and the line of the deepest part of `place` that was written."""
        node = self.root
        for step in place:
            children = dict(enumerate(node.children)) if isinstance(node.children, list) else node.children
            if step in (children or ()):
                node = children[step]
            elif step != 0:  # One entry may stand for a list of one.
                break
        return f"{self.name}, line {node.line}"


def read_document(path: Path) -> YamlDocument:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except (OSError, ValueError) as error:
        raise FitError(f"Could not read {path}: {getattr(error, 'strerror', error)}.") from None
    return parse_document(content, str(path))


def parse_document(content: bytes, name: str) -> YamlDocument:
    if len(content) > MOST_BYTES:
        raise FitError(f"{name} is over the limit of {MOST_BYTES:,} bytes. Keep long tables in data files.")
    try:
        text = content.decode(encoding_of(content)).removeprefix("\ufeff")
        content = _PASTED_SPACE.sub(lambda match: match[0].replace("\xa0", " "), text).encode()
    except (FitError, UnicodeError):
        raise FitError(f"{name}, line 1: This is not a text file. Save it as UTF-8.") from None
    try:
        events = yaml.parse(content, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return YamlDocument(name, _YamlBuilder(events, name).document())
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = ", ".join(filter(None, [error.context, error.problem]))
        hint = next((f" {hint}" for words, hint in _HINTS.items() if words in problem), "")
        if "flow" in problem and error.context_mark:
            mark = error.context_mark
        line = mark.line + 1 if mark else 1
        raise FitError(f"{name}, line {line}: This is not valid YAML ({problem}).{hint}") from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise FitError(f"{name}, line {line}: This is not valid YAML ({error.reason}).") from None


def scalar(text: str) -> Any:
    """What unquoted text stands for."""
    if len(text) < 6 and text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _NUMBER.fullmatch(text):
        return int(text) if _INTEGER.fullmatch(text) else float(text)
    return text


class _YamlBuilder:
    def __init__(self, events: Iterator[Any], name: str) -> None:
        self.events, self.name = events, name
        self.anchors: dict[str, tuple[_YamlNode, int, int]] = {}
        self.size = 0
        """How many values there are so far, with aliases expanded."""
        self.deepest = 0

    def fail(self, line: int, message: str) -> NoReturn:
        raise FitError(f"{self.name}, line {line}: {message}")

    def document(self) -> _YamlNode:
        root = _YamlNode(None, 1)
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                found = self.node(event, 1)
                if found.value is not None and root.value is not None:
                    self.fail(found.line, "A second document begins here. Keep one experiment in a file.")
                root = root if found.value is None else found
        return root

    def node(self, event: Any, depth: int) -> _YamlNode:
        line, before = event.start_mark.line + 1, self.size
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                self.fail(line, f"No anchor &{event.anchor} is complete here. Quote text that begins with *.")
            node, size, height = self.anchors[str(event.anchor)]
            self.grow(line, size, depth + height)
            return node
        if event.tag not in _PLAIN_TAGS:
            self.fail(
                line, f"The tag {event.tag[:80]} is not allowed: an experiment holds plain values only."
            )
        outer, self.deepest = self.deepest, depth
        if isinstance(event, yaml.ScalarEvent):
            self.grow(line, 1 + len(event.value) // _CHARACTERS_PER_VALUE, depth)
            is_text = event.style or (event.tag or "").endswith(":str")
            node = _YamlNode(event.value if is_text else scalar(event.value), line)
        else:
            self.grow(line, 1, depth)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = (self.sequence if is_list else self.mapping)(line, depth + 1, event.flow_style)
        if event.anchor:
            self.anchors[event.anchor] = node, self.size - before, self.deepest - depth
        self.deepest = max(outer, self.deepest)
        return node

    def grow(self, line: int, size: int, depth: int) -> None:
        self.size += size
        self.deepest = max(self.deepest, depth)
        if self.size > MOST_VALUES:
            self.fail(line, f"With aliases expanded, the file is over the limit of {MOST_VALUES:,} values.")
        if depth > DEEPEST:
            self.fail(line, f"Lists and mappings are nested deeper than the limit of {DEEPEST}.")

    def inside(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def sequence(self, line: int, depth: int, is_flow: bool) -> _YamlNode:
        children = []
        for event in self.inside():
            children.append(self.node(event, depth))
            text = event.value if is_flow and isinstance(event, yaml.ScalarEvent) and not event.style else ""
            if len(children) > 1 and text.count(")") > text.count("("):
                self.refuse_split_text(text.replace(":", ""), children[-1].line)
        return _YamlNode([child.value for child in children], line, children)

    def mapping(self, line: int, depth: int, is_flow: bool) -> _YamlNode:
        own: dict[str, _YamlNode] = {}
        merged: dict[str, _YamlNode] = {}
        for event in self.inside():
            at = self.node(event, depth).line
            if not isinstance(event, yaml.ScalarEvent):
                self.fail(at, "A key must be a name. Quote text that begins with a bracket.")
            key, child = event.value, self.node(next(self.events), depth)
            if key == "<<" and not event.style:
                for source in child.children if isinstance(child.value, list) else [child]:
                    if not isinstance(source.value, dict):
                        self.fail(at, "<< merges mappings only.")
                    merged = source.children | merged
                continue
            if key in own:
                self.fail(at, f"{key[:80]!r} is given twice; it is also on line {own[key].line}.")
            if child.value is None and is_flow and not event.style:
                self.refuse_split_text(key, at)
            own[key] = child._replace(line=at)
        children = merged | own
        return _YamlNode({key: child.value for key, child in children.items()}, line, children)

    def refuse_split_text(self, key: str, line: int) -> None:
        """Inside {braces}, these slips are valid YAML: a key with no value."""
        if ":" in key:
            self.fail(line, f"Put a space after the colon in {key[:80]!r}.")
        if key.count(")") > key.count("(") or key.isdigit():
            self.fail(
                line,
                f"Inside brackets or braces a comma ends a value, which leaves {key[:80]!r} on its own. "
                "Put the whole formula in quotes, and write numbers with a decimal point.",
            )
