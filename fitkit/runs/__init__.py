"""Running an experiment from start to report, and using or checking a finished run."""

from fitkit.runs.launching import run, run_plan
from fitkit.runs.result import Labels, Run

__all__ = ["Labels", "Run", "run", "run_plan"]
