"""The base of every options class, and pydantic's errors in plain words."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from fitkit.errors import FitError, suggest

Place = tuple[str | int, ...]


class OptionError(FitError):
    """A bad option. `place` is its path of keys, from which a YAML reader finds the line."""

    def __init__(self, message: str, place: Place = ()) -> None:
        super().__init__(message)
        self.place = place


class Options(BaseModel):
    """Frozen settings that forbid unknown keys. A field's `description` is its help text."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
    )

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known and cls.model_config.get("extra") == "forbid":
                    raise OptionError(f"Unknown option {key!r}. {suggest(str(key), known)}", (key,))
        return given

    @classmethod
    def parse(cls, given: Mapping[str, Any], owner: str) -> Self:
        """Validate `given`, or raise an OptionError that begins with `owner`."""
        try:
            return cls.model_validate(given)
        except ValidationError as failure:
            raise _explain(failure, given, owner) from None


def not_a_boolean(given: Any) -> Any:
    """A validator for numbers, as pydantic would take true for 1."""
    if isinstance(given, bool):
        raise ValueError("Give a number, not true or false.")
    return given


def checked_seed(seed: Any) -> int:
    if (type(seed) is not int and not isinstance(seed, Integral)) or seed < 0:
        raise FitError(f"The seed must be a whole number, 0 or more; got {seed!r}.")
    return int(seed)


def _explain(failure: ValidationError, given: Mapping[str, Any], owner: str) -> OptionError:
    errors = [(_place_in(given, error["loc"]), error) for error in failure.errors()]
    # A union reports once for each member; the one that got deepest is what the user meant.
    place, error = max(errors, key=lambda pair: (pair[1]["type"] == "value_error", len(pair[0])))
    cause = error.get("ctx", {}).get("error")
    if error["type"] == "missing":
        message = f"The option {error['loc'][-1]!r} is required."
    elif cause is not None:
        message = str(cause)
    else:
        wanted = dict.fromkeys(e["msg"].removeprefix("Input should be ") for at, e in errors if at == place)
        lead = "Expected " if error["msg"].startswith("Input should be ") else ""
        message = f"{lead}{' or '.join(wanted)}; got {_shown(error['input'])}."
        if error["type"] == "literal_error" and isinstance(error["input"], str):
            hint = suggest(error["input"], error["ctx"]["expected"].split("'")[1::2])
            message += f" {hint}" if hint.startswith("Did") else ""
    prefix = ", ".join(filter(None, [owner, ".".join(map(str, place))]))
    return OptionError(f"{prefix}: {message}" if prefix else message, place + getattr(cause, "place", ()))


def _place_in(given: Any, location: Place) -> Place:
    """The steps of a pydantic location that exist in the input; the others name union members."""
    place: list[str | int] = []
    for step in location:
        in_mapping = isinstance(given, Mapping) and step in given
        if in_mapping or (isinstance(given, list | tuple) and isinstance(step, int) and step < len(given)):
            given = given[step]
            place.append(step)
    return tuple(place)


def _shown(value: object) -> str:
    return repr(value)[:60] if isinstance(value, str | int | float | None) else f"a {type(value).__name__}"
