"""The JSON Schema of an experiment file, made from the classes that validate it."""

from typing import Any

from pydantic.json_schema import models_json_schema

from fitkit.core.model import ModelOptions
from fitkit.experiment.config import DataEntry, Experiment, ModelExtras
from fitkit.options import Options
from fitkit.registry import Role, registry

Schema = dict[str, Any]

_ROLES: tuple[Role, ...] = ("model", "solver")
_SWEEP = {
    "description": "Options, each with a list of values. The entry is repeated for every combination.",
    "type": "object",
    "additionalProperties": {"type": "array", "minItems": 1},
}
_STARTS = {
    "description": "Starting values, by parameter. The model is repeated from each set.",
    "type": "array",
    "items": {"type": "object", "additionalProperties": {"type": "number"}},
}


def experiment_schema() -> Schema:
    entries = [entry for role in _ROLES for entry in registry().entries(role)]
    classes: list[Any] = [
        Experiment,
        DataEntry,
        ModelExtras,
        ModelOptions,
        *(entry.cls.Options for entry in entries),
    ]
    references, whole = models_json_schema([(cls, "validation") for cls in dict.fromkeys(classes)])
    definitions: Schema = whole["$defs"]

    def schema_of(cls: type[Options]) -> Schema:
        return dict(definitions[references[cls, "validation"]["$ref"].rpartition("/")[2]])

    extras = _singular_too(schema_of(ModelExtras)["properties"]) | {"sweep": _SWEEP, "starts": _STARTS}
    for role in _ROLES:
        added = extras if role == "model" else {key: extras[key] for key in ("label", "sweep")}
        options = {
            registry().name_of(role, entry.cls): schema_of(entry.cls.Options)
            for entry in registry().entries(role)
        }
        definitions[role] = _entry(role, options, added)
    for cls in (Experiment, DataEntry):
        properties = schema_of(cls)["properties"]
        properties |= _singular_too(properties)
    schema_of(DataEntry)["properties"]["sweep"] = _SWEEP
    definitions["data"] = {"anyOf": [{"type": "string"}, references[DataEntry, "validation"]]}
    definitions["Simulation"]["properties"]["model"] |= {"$ref": "#/$defs/model"}
    top = schema_of(Experiment) | {"title": "fitkit experiment"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": definitions}


def _singular_too(properties: Schema) -> Schema:
    """Wherever a list belongs, one entry may stand alone."""
    items: Schema = {
        key: {"$ref": f"#/$defs/{key.removesuffix('s')}"} for key in ("data", "models", "solvers")
    }
    items |= {
        "shared": {"type": "string"},
        "differences": {"type": "string"},
        "plots": {"enum": ["png", "svg", "pdf"]},
    }
    items |= {key: {"type": ["string", "number"]} for key in ("skip_lines", "keep_lines", "missing_values")}
    items |= {"flags": {"type": "string"}}
    return properties | {
        key: {
            "description": properties[key]["description"],
            "anyOf": [item, {"type": "array", "items": item}],
        }
        for key, item in items.items()
        if key in properties
    }


def _entry(role: Role, options: dict[str, Schema], added: Schema) -> Schema:
    names: Schema = {"enum": [*options, *["auto"] * (role == "solver")]}
    if role == "model":
        names = {"anyOf": [names, {"type": "string", "pattern": r"[^\w:]", "description": "A formula."}]}
    cases = [
        {
            "if": {"properties": {"name": {"const": name}}, "required": ["name"]},
            # A required option may come from `sweep` or `model_defaults`, so none is required here.
            "then": {
                "properties": {"name": {}, **schema.get("properties", {}), **added},
                "additionalProperties": False,
            },
        }
        for name, schema in options.items()
    ]
    return {"anyOf": [names, {"type": "object", "properties": {"name": names}, "allOf": cases}]}
