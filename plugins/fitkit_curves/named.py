"""The base of the named curves, and the formula curve that one or a sum of them becomes."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from fitkit.formula import Formula, parse, quote
from fitkit.plugin import Array, Curve, Data, FitError, FormulaCurve, Model, ModelOptions, named_rows
from fitkit_curves.features import Features

_FAR = 3
"""x is far from 0 when its nearest value is more than this many ranges away."""
_MOST_FOR_A_START = 20_000


class NamedOptions(ModelOptions):
    offset: bool | None = Field(
        None, description="Add the constant `offset`. By default exponentials and sines have it."
    )


class OriginOptions(NamedOptions):
    origin: float | None = Field(
        None, description="The x at which amplitude and phase apply: 0, or the first x if that is far from 0."
    )


class Part(NamedTuple):
    """A named curve as it applies to some data."""

    kind: type["Named"]
    has_offset: bool
    origin: float = 0.0
    log_base: str = ""
    """If x holds logarithms, their base as a formula spells it."""

    @property
    def text(self) -> str:
        text = self.kind.formula + " + offset" * self.has_offset
        if self.origin:
            return _renamed(text, {"x": f"(x {'-' if self.origin > 0 else '+'} {abs(self.origin)!r})"})
        return _renamed(text, {"x": f"{self.log_base}^x"}) if self.log_base else text

    @property
    def names(self) -> list[str]:
        return self.kind.parameters.split() + ["offset"] * self.has_offset

    def own_x(self, x: Array) -> Array:
        """What `x` stands for in the declared formula."""
        return {"10": 10.0, "2": 2.0, "e": np.e}[self.log_base] ** x if self.log_base else x - self.origin


class Named(Model):
    """A curve in one predictor, declared by the class attributes below."""

    Options: ClassVar[type[ModelOptions]] = NamedOptions
    options: NamedOptions
    depends_on_data = False
    depends_on_y = False

    formula: ClassVar[str]
    parameters: ClassVar[str]
    derived: ClassVar[Mapping[str, str]] = {}
    bounds: ClassVar[Mapping[str, tuple[float, float]]] = {}
    landmarks: ClassVar[tuple[str, ...]] = ()
    """The parameters that are positions along x."""
    domain: ClassVar[str] = ""
    """What x must be: positive, or not negative."""
    log_x: ClassVar[bool] = False
    has_offset: ClassVar[bool] = False
    has_constant: ClassVar[bool] = False
    """Whether the formula itself can move up and down."""
    tried: ClassVar[Sequence[Mapping[str, Any]]] = ({},)
    """The options with which it is tried when the user names no model."""

    @staticmethod
    def guess(seen: Features) -> Mapping[str, float]:
        """Starts for the parameters that do not enter linearly."""
        return {}

    @staticmethod
    def conventional(values: Mapping[str, float]) -> Mapping[str, float]:
        """Changes that leave the curve as it is and make the names true."""
        return {}

    def part(self, data: Data) -> Part:
        asked = self.options.offset
        return Part(type(self), self.has_offset if asked is None else asked and not self.has_constant)

    def checked_part(self, data: Data) -> Part:
        self.require_one_predictor(data)
        part = self.part(data)
        if self.domain and not part.log_base:
            is_outside = data.x[0] <= 0 if self.domain == "positive" else data.x[0] < 0
            if is_outside.any():
                rows = data.row_numbers[is_outside].tolist()
                raise FitError(
                    f"{self.name} needs {data.names[0]} to be {self.domain}, "
                    f"which fails in data {named_rows(rows)}."
                )
        return part

    def candidates(self, data: Data) -> Sequence[Curve]:
        return [self.curve(data)]  # x is checked every time; the curve itself is shared

    def curve(self, data: Data) -> Curve:
        return curve_of((self.checked_part(data),))

    @classmethod
    def guesses(cls, data: Data) -> Iterable[Mapping[str, Any]]:
        if len(data.names) > 1:
            return []
        levels = len(np.unique(data.x[0, :_MOST_FOR_A_START]))
        suitable = []
        for options in cls.tried:
            try:
                part = cls(cls.Options.parse(options, cls.name)).checked_part(data)
            except FitError:
                continue
            if not part.log_base and levels >= len(part.names) + 2 and cls.suits(data, levels):
                suitable.append(options)
        return suitable

    @classmethod
    def suits(cls, data: Data, levels: int) -> bool:
        """Whether the curve is worth trying unasked on data with so many distinct x."""
        return True


class FromOrigin(Named):
    """A curve whose amplitude at x = 0 would overflow, or mean nothing, for years and timestamps."""

    Options = OriginOptions
    options: OriginOptions
    depends_on_data = True
    has_offset = True

    def part(self, data: Data) -> Part:
        origin = self.options.origin
        if origin is None:
            first, last = float(data.x.min()), float(data.x.max())
            origin = first if max(first, -last) > _FAR * (last - first) else 0.0
        return super().part(data)._replace(origin=origin)


class NamedCurve(FormulaCurve):
    """The sum of some parts. With several, each name has its part's prefix."""

    def __init__(self, parts: tuple[Part, ...]) -> None:
        self.parts = parts
        self.prefixes = _prefixes([part.kind.name for part in parts])
        texts, landmarks = [], []
        names: list[str] = []
        derived: dict[str, Formula] = {}
        bounds: dict[str, tuple[float, float]] = {}
        for part, prefix in zip(parts, self.prefixes):
            kind, own = part.kind, {name: prefix + name for name in part.names}
            texts.append(_renamed(part.text, own))
            names += own.values()
            derived |= {prefix + name: parse(_renamed(text, own)) for name, text in kind.derived.items()}
            bounds |= {prefix + name: limits for name, limits in kind.bounds.items()}
            if part.log_base:
                for name in kind.landmarks:
                    base = "1" if part.log_base == "e" else f"log({part.log_base})"
                    derived[f"{prefix}log_{name}"] = parse(f"log({own[name]})/{base}")
            landmarks += [prefix + "log_" * bool(part.log_base) + name for name in kind.landmarks]
        super().__init__(" + ".join(texts), ["x"], names)
        self.derived, self.bounds, self.landmarks = derived, bounds, tuple(landmarks)
        self.log_x = any(part.kind.log_x and not part.log_base for part in parts)

    def start(self, data: Data) -> Array:
        """Each part guesses from what the earlier ones leave, and the linear parameters are solved."""
        stride = data.n // _MOST_FOR_A_START + 1
        x, y = data.x[:, ::stride], data.y[::stride]
        values = np.zeros(len(self.names))
        linear: list[int] = []
        left = y
        with np.errstate(all="ignore"):
            guessed = {}
            for part, prefix in zip(self.parts, self.prefixes):
                guessed[prefix] = part.kind.guess(Features(part.own_x(x[0]), y))
                for name, value in guessed[prefix].items():
                    values[self.names.index(prefix + name)] = value
            # Baselines first, so that a peak is measured from them.
            for part, prefix in sorted(
                zip(self.parts, self.prefixes), key=lambda pair: bool(guessed[pair[1]])
            ):
                guess = part.kind.guess(Features(part.own_x(x[0]), left)) if linear else guessed[prefix]
                for name in part.names:
                    index = self.names.index(prefix + name)
                    values[index] = guess.get(name, 0.0)
                    linear += [index] * (name not in guess)
                columns = self.jacobian(x, values, np.array(linear))
                sizes = np.abs(columns).max(axis=1)
                if not (np.isfinite(sizes) & (sizes > 0)).all():
                    values[linear] = 1.0
                    continue
                values[linear] = np.linalg.lstsq(columns.T / sizes, y)[0] / sizes
                left = y - values[linear] @ columns
        return self._in_order(values)

    def _slices(self) -> list[slice]:
        ends = np.cumsum([len(part.names) for part in self.parts]).tolist()
        return [slice(end - len(part.names), end) for part, end in zip(self.parts, ends)]

    def _in_order(self, values: Array) -> Array:
        """Like parts, sorted by their positions."""
        ordered, slices = values.copy(), self._slices()
        for part in {part for part in self.parts if part.kind.landmarks}:
            alike = [where for where, other in zip(slices, self.parts) if other == part]
            key = part.names.index(part.kind.landmarks[0])
            for where, block in zip(alike, sorted((values[where] for where in alike), key=lambda b: b[key])):
                ordered[where] = block
        return ordered

    def conventional(self, values: Array) -> Array:
        changed = values.copy()
        for part, where in zip(self.parts, self._slices()):
            own = dict(zip(part.names, values[where].tolist()))
            changed[where] = list((own | dict(part.kind.conventional(own))).values())
        changed = self._in_order(changed)
        return values if (changed == values).all() else changed

    def equation(self, values: Array, data: Data) -> str:
        response, _, curve = super().equation(values, data).rpartition(" = ")
        return f"{response} = {_renamed(curve, {'x': quote(data.names[0])})}"

    def details(self, values: Array, data: Data, stderr: Mapping[str, float]) -> Mapping[str, Any]:
        details: dict[str, Any] = {"formula": self.formula.text}
        for part in self.parts:
            if issubclass(part.kind, FromOrigin):
                details["origin"] = part.origin
            if part.log_base:
                details["doses"] = "ln" if part.log_base == "e" else f"log{part.log_base}"
        return details

    def warnings(self, values: Array, data: Data) -> list[str]:
        return []  # the user chose none of the names, so none was meant as a column


def curve_of(parts: tuple[Part, ...]) -> NamedCurve:
    """One object for equal parts, so that its programs are prepared once."""
    return _shared(parts)  # type: ignore[arg-type]  # mypy takes a class in a tuple for unhashable


_shared = lru_cache(maxsize=512)(NamedCurve)


def _prefixes(kinds: list[str]) -> list[str]:
    if len(kinds) == 1:
        return [""]
    counts = Counter(kinds)
    return [
        f"{kind}{kinds[: i + 1].count(kind) if counts[kind] > 1 else ''}_" for i, kind in enumerate(kinds)
    ]


def _renamed(text: str, names: Mapping[str, str]) -> str:
    return re.sub(r"\b[a-z]\w*", lambda word: names.get(word.group(), word.group()), text)
