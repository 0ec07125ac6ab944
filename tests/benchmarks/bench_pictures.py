"""Plots as PNG files of the same size, and the page of a large run."""

import io
import tempfile
from functools import partial
from pathlib import Path

import lmfit
import numpy as np
from matplotlib.figure import Figure

import fitkit
from fitkit.plots import plot_fit, plot_groups
from fitkit.plots.canvas import SCREEN_DPI, render
from fitkit.report import page as report
from tests.benchmarks.harness import Job

START = {"a": 4.0, "k": 0.4}


def decay(x, a, k):
    return a * np.exp(-k * x)


def curves(count, points):
    x = np.linspace(0, 10, points)
    return x, decay(x, 5, 0.3) + np.random.default_rng(0).normal(0, 0.1, (count, points))


def ours(draw, subject):
    render(partial(draw, subject), ["png"])


def shade(axes, result):
    x = np.linspace(0, 10, 200)
    middle, spread = result.eval(x=x), result.eval_uncertainty(x=x, sigma=2)
    axes.fill_between(x, middle - spread, middle + spread, alpha=0.25)


def lmfit_plot(result):
    figure = Figure(figsize=(6.4, 4.8), layout="constrained")
    main, beneath = figure.subplots(2, sharex=True, height_ratios=[3.2, 1])
    result.plot_fit(ax=main)
    result.plot_residuals(ax=beneath)
    shade(main, result)
    figure.savefig(io.BytesIO(), format="png", dpi=SCREEN_DPI)


def lmfit_grid(results):
    figure = Figure(figsize=(8.45, 7.1), layout="constrained")
    for axes, result in zip(figure.subplots(4, 4).flat, results):
        result.plot_fit(ax=axes)
        axes.get_legend().remove()
        shade(axes, result)
    figure.savefig(io.BytesIO(), format="png", dpi=SCREEN_DPI)


def lmfit_page(results, path):
    path.write_text("".join(result._repr_html_() for result in results), encoding="utf-8")


def jobs():
    peer = lmfit.Model(decay)
    for points in (100, 1_000_000):
        x, (y,) = curves(1, points)
        fit, result = fitkit.fit("a*exp(-k*x)", x, y, params=START), peer.fit(y, x=x, **START)
        name = f"plot with band and residuals, {points:,} points"
        yield Job(name, partial(ours, plot_fit, fit), {"lmfit": partial(lmfit_plot, result)})

    x, table = curves(1000, 20)
    results = [peer.fit(y, x=x, **START) for y in table]
    fits = fitkit.fit_many("a*exp(-k*x)", x, table[:16], params=START)
    yield Job(
        "grid of 16 plots", partial(ours, plot_groups, fits), {"lmfit": partial(lmfit_grid, results[:16])}
    )

    columns = {"curve": np.repeat(np.arange(1000), 20), "x": np.tile(x, 1000), "y": table.ravel()}
    data = {
        "columns": {name: values.tolist() for name, values in columns.items()},
        "x": "x",
        "y": "y",
        "by": "curve",
    }
    with tempfile.TemporaryDirectory() as folder:
        run = fitkit.run({"data": data, "models": ["a*exp(-k*x)"], "plots": []}, out=Path(folder) / "run")
        page = partial(report.write, run.folder, run.results, run.fits.__getitem__, formats=())
        yield Job(
            "page of 1,000 fits, without plots",
            page,
            {"lmfit": partial(lmfit_page, results, Path(folder) / "peer.html")},
        )
