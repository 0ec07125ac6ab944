"""What the commands share: options, messages and the progress bar."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TypeVar

import click

from fitkit.errors import FitError
from fitkit.files import json_bytes
from fitkit.text import visible

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
_PATIENCE = 0.7

plugin_option = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    type=PATH,
    metavar="FILE",
    help="A Python file of models or solvers.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print strict JSON.")


def set_option(help: str) -> Callable[[Command], Command]:
    return click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help=help)


def executor_options(command: Command) -> Command:
    jobs = click.option(
        "--jobs",
        "-j",
        type=click.IntRange(1),
        metavar="N",
        help="Local processes.  [default: 1, or all cores for many curves]",
    )
    scheduler = click.option(
        "--scheduler", metavar="ADDRESS", help="Fit on the workers of this Dask scheduler."
    )
    return jobs(scheduler(plugin_option(command)))


def say(message: str) -> None:
    """To standard error, with users' text made harmless."""
    click.echo(visible(message, keep_lines=True), err=True)


def load_plugins(paths: Iterable[Path]) -> None:
    from fitkit.registry import registry

    with redirect_stdout(sys.stderr):
        for path in paths:
            registry().load_file(path)


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    """A value is YAML if it begins with a bracket, and otherwise a number, true, false, null or text."""
    parsed = {}
    for setting in settings:
        from fitkit.experiment.yaml_reader import parse_document, scalar

        key, is_given, text = setting.partition("=")
        key, text = key.strip().replace("-", "_") if "." not in key else key.strip(), text.strip() or text
        if not key or not is_given:
            raise FitError(f"--set takes KEY=VALUE, as in --set degree=2; got {setting[:80]!r}.")
        if "," in text and all(type(scalar(part.strip())) in (int, float) for part in text.split(",")):
            raise FitError(f"--set {key}: Write a list as [{text[:40]}], and a number with a decimal point.")
        is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" and text.count(text[0]) == 2
        if text.startswith(("[", "{")) and text.endswith(("]", "}")):
            parsed[key] = parse_document(text.encode(errors="replace"), f"--set {key}").value
        else:
            parsed[key] = text[1:-1] if is_quoted else scalar(text)
    return parsed


@contextmanager
def working(title: str) -> Iterator[Callable[[int, int], None]]:
    """Keeps plugins' prints off standard output. If the work lasts, a terminal gets a progress bar."""
    is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    with redirect_stdout(sys.stderr):
        if not is_terminal:
            yield lambda done, total: None
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        task, timer = bar.add_task("Reading", total=None), threading.Timer(_PATIENCE, bar.start)

        def update(done: int, total: int) -> None:
            text = f"{title} {done:,}/{total:,}" if done < total else "Writing results"
            # One more than the fits, for the report; rich would otherwise stop its clock.
            bar.update(task, completed=done, total=total + 1, description=text)

        timer.start()
        try:
            yield update
        finally:
            timer.cancel()
            timer.join()
            bar.stop()


def print_json(value: Any) -> None:
    click.echo(json_bytes(value).decode(), nl=False)
