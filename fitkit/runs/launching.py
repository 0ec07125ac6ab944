"""From an experiment to its results and its report."""

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from fitkit.errors import FitError
from fitkit.experiment.folder import claim
from fitkit.experiment.plan import ExperimentPlan
from fitkit.experiment.planning import plan, plan_file
from fitkit.experiment.running import Progress, execute
from fitkit.experiment.tasks import one_blas_thread
from fitkit.registry import registry
from fitkit.runs.result import Run


def run(
    experiment: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    plugins: Iterable[str | Path] = (),
) -> Run:
    """Fit every model of an experiment with every solver, on every data set.

    experiment: a YAML file, or a mapping with the same keys whose paths are relative to the working folder.
    out: the run folder to write or resume. Without it, nothing is written.
    jobs: how many local processes may fit at once; by default 1, or all cores for many curves.
    scheduler: the address of a Dask scheduler whose workers do the fitting.
    plugins: local Python files that define models or solvers.
    """
    for path in [plugins] if isinstance(plugins, str | Path) else plugins:
        registry().load_file(path)
    if not isinstance(experiment, Mapping | str | os.PathLike):
        raise FitError(f"An experiment is a YAML file's path or a mapping, not {type(experiment).__name__}.")
    with one_blas_thread():
        if isinstance(experiment, Mapping):
            # With no file to go by, only a name can say that this is the same experiment as before.
            origin = os.path.join(os.getcwd(), "") if experiment.get("name") else None
            resolved = plan(experiment, Path(), "experiment", origin)
        else:
            resolved = plan_file(Path(experiment))
        return run_plan(resolved, None if out is None else Path(out), jobs, scheduler)


def run_plan(
    plan: ExperimentPlan,
    out: Path | None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    or_beside: bool = False,
) -> Run:
    with nullcontext() if out is None else claim(plan, out, or_beside) as folder:
        plan = plan if folder is None else folder.continued(plan)
        results, outcomes, reused = execute(plan, folder, jobs, scheduler, progress)
        curves = {data.label: data.curves for data in plan.data}
        finished = Run(
            results, outcomes.get, curves.__getitem__, None if folder is None else folder.path, reused
        )
        if folder is not None:
            from fitkit.report import page, workbook

            workbook.write(folder.path, results)
            page.write(folder.path, results, finished.fits.build, plan.plots, every=plan.plot_all)
    return finished
