"""Write docs/reference.md from the options classes: python -m tests.docs.reference"""

from pathlib import Path

from fitkit.cli.catalogue import option_rows
from fitkit.experiment.config import DataEntry, Experiment, Simulation
from fitkit.plugin import ModelOptions, Parameter
from fitkit.readers.options import Normalize
from fitkit.registry import registry

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"


def cell(text):
    return text.replace("|", "\\|").replace("*", "\\*").replace("<", "&lt;")


def table(options, without=()):
    rows = [f"| `{key}` | {cell(text)} |" for key, text in option_rows(options) if key not in without]
    return ["| option | meaning |", "| --- | --- |", *rows, ""] if rows else []


def page():
    lines = [
        "# Option reference",
        "",
        "Generated from the options classes. `fitkit list NAME` prints the same.",
        "",
    ]
    parts = {
        "An experiment": Experiment,
        "A data entry": DataEntry,
        "simulate": Simulation,
        "normalize": Normalize,
    }
    for title, options in (parts | {"Every model": ModelOptions, "An entry of params": Parameter}).items():
        lines += [f"## {title}", "", *table(options)]
    for role, classes in registry().built_in.items():
        lines += [f"## {role.title()}s", ""]
        for name, cls in sorted(classes.items()):
            summary = " ".join(cls.__doc__.split())
            lines += [f"### {name}", "", cell(summary), "", *table(cls.Options, ModelOptions.model_fields)]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
