"""`fitkit list` and `fitkit schema`: what can be named, and with which options."""

import json
import shutil
import textwrap
from collections.abc import Iterable
from inspect import getdoc
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fitkit.cli.common import load_plugins, plugin_option
from fitkit.errors import FitError, suggest
from fitkit.text import visible

if TYPE_CHECKING:
    from fitkit.options import Options
    from fitkit.registry import Entry, Role

_ROLES: tuple["Role", ...] = ("model", "solver", "noise")
_AUTO = "The model's default solver, else the built-in one for its kind of problem."


@click.command("list", short_help="List the models and solvers, or one's options.")
@click.argument("name", required=False)
@plugin_option
def list_(name: str | None, plugins: tuple[Path, ...]) -> None:
    """List the models, the solvers, the noises and any broken plugin.

    With NAME, show the options of that model or solver. NAME may also be `experiment`, `data` or
    `simulate`, for the keys of an experiment file.
    """
    load_plugins(plugins)
    if name is None:
        _overview()
    else:
        _describe(name)


def _overview() -> None:
    from fitkit.registry import registry

    for role in _ROLES:
        rows = [(registry().name_of(role, entry.cls), _summary(entry)) for entry in registry().entries(role)]
        _section(f"{role.title()}s", [("auto", _AUTO)] * (role == "solver") + rows)
    _section("Broken plugins", [(one.name, one.error) for one in registry().providers() if one.error])
    for clash in registry().clashes():
        click.echo(textwrap.fill(clash, 80) + "\n")
    click.echo("`fitkit list NAME` shows the options. Any formula is a model too: a*exp(-k*x) + c")


def _summary(entry: "Entry") -> str:
    summary = " ".join((entry.cls.__doc__ or "").strip().split("\n\n")[0].split())
    provider = entry.provider
    return summary if provider.built_in else f"{summary} (from {provider.name}, {provider.version})"


def _describe(name: str) -> None:
    from fitkit.experiment.config import DataEntry, Experiment, Simulation
    from fitkit.registry import registry

    parts: dict[str, Any] = {"experiment": Experiment, "data": DataEntry, "simulate": Simulation}
    entries = [entry for role in _ROLES for entry in registry().entries(role)]
    names = {entry.cls: registry().name_of(entry.role, entry.cls) for entry in entries}
    found = [entry for entry in entries if name in (entry.cls.name, entry.full_name)]
    for entry in found:
        _options(f"{names[entry.cls]}: a {entry.role}", entry.cls, entry.cls.Options)
    if name in parts:
        _options(name, parts[name], parts[name])
    elif name == "auto":
        click.echo(f"auto: {_AUTO}")
    elif not found:
        broken = [one for one in registry().providers() if one.error and one.name == name.partition(":")[0]]
        hint = suggest(name, [*names.values(), *parts, "auto"])
        hint = f"That plugin could not be loaded: {broken[0].error}" if broken else hint
        raise FitError(f"There is no model or solver called {name[:80]!r}. {hint}")


def _options(title: str, documented: type, options: "type[Options]") -> None:
    about = getdoc(documented) if documented.__doc__ else ""
    click.echo(visible("\n\n".join(filter(None, [title, about])), keep_lines=True) + "\n")
    _section("Options", option_rows(options))


def option_rows(options: "type[Options]") -> list[tuple[str, str]]:
    """Each option's key, with its meaning, its choices and its default."""
    schema, rows = options.model_json_schema(), []
    for key, field in schema.get("properties", {}).items():
        text = [field.get("description", "")]
        choices = [one for kind in (field, *field.get("anyOf", ())) for one in kind.get("enum", ())]
        if choices:
            text.append(f"One of: {', '.join(map(str, choices))}.")
        if key in schema.get("required", ()):
            text.append("Required.")
        elif field.get("default") not in (None, [], {}):
            default = field["default"]
            text.append(f"Default: {default if isinstance(default, str) else json.dumps(default)}.")
        rows.append((key, " ".join(text).strip()))
    return rows


def _section(title: str, rows: Iterable[tuple[str, str]]) -> None:
    if not (rows := [(visible(name), visible(text)) for name, text in rows]):
        return
    indent = min(max(len(name) for name, _ in rows), 26) + 4
    width = min(max(shutil.get_terminal_size().columns, 60), 110)
    click.secho(title, bold=True)
    for name, text in rows:
        first = f"  {name}  ".ljust(indent)
        click.echo(textwrap.fill(text, width, initial_indent=first, subsequent_indent=" " * indent) or first)
    click.echo()


@click.command(short_help="Print the JSON Schema of experiment files.")
@plugin_option
def schema(plugins: tuple[Path, ...]) -> None:
    """Print the JSON Schema of experiment files, with every installed model and solver, for an editor."""
    from fitkit.experiment.schema import experiment_schema

    load_plugins(plugins)
    click.echo(json.dumps(experiment_schema(), indent=1, allow_nan=False))
