"""Running an experiment from start to report, and using or checking a finished run."""

from fitkit.runs.launching import run, run_plan
from fitkit.runs.result import Run

__all__ = ["Run", "run", "run_plan"]
