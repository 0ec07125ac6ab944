"""Broken lines beside pwlf, piecewise-regression and R's segmented, and beside a sort of the points."""

import shutil
import subprocess
from contextlib import contextmanager

import numpy as np
import piecewise_regression
import pwlf
import ruptures

import fitkit
from tests.benchmarks.harness import Job
from tests.piecewise.problems import long_series

# It stays alive between fits, so that R's start-up is not counted.
R_PROGRAM = """
suppressMessages(library(segmented)); input <- file("stdin", "r")
x <- scan(input, nlines = 1, quiet = TRUE); y <- scan(input, nlines = 1, quiet = TRUE)
while (length(count <- scan(input, nlines = 1, quiet = TRUE))) {
  set.seed(1)
  invisible(capture.output(fit <- suppressWarnings(segmented(lm(y ~ x), npsi = count))))
  cat(sprintf("%.17g\\n", sum(resid(fit)^2))); flush(stdout())
}
"""


def broken_line(n, segments):
    rng = np.random.default_rng(n)
    x = rng.uniform(0, 10, n)
    knots = np.linspace(0, 10, segments + 1) + np.r_[0, rng.uniform(-3, 3, segments - 1) / segments, 0]
    return x, np.interp(x, knots, rng.normal(0, 1, segments + 1)) + rng.normal(0, 0.1, n)


def ours(x, y, **options):
    return lambda: fitkit.fit("piecewise", x, y, **options).rss


def by_pwlf(x, y, method, segments, *arguments, weights=None):
    def job():
        model = pwlf.PiecewiseLinFit(x, y, seed=0, weights=None if weights is None else np.sqrt(weights))
        getattr(model, method)(segments, *arguments)
        return float(np.sum((y - model.predict(x)) ** 2 * (1 if weights is None else weights)))

    return job


def by_piecewise_regression(x, y, segments):
    def job():
        np.random.seed(0)
        return piecewise_regression.Fit(x, y, n_breakpoints=segments - 1).get_results()["rss"]

    return job


@contextmanager
def segmented_if_present(x, y, segments):
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(segmented)"], capture_output=True).returncode
    ):
        yield {}
        return
    pipe = subprocess.PIPE
    with subprocess.Popen(["Rscript", "-e", R_PROGRAM], stdin=pipe, stdout=pipe, text=True) as process:
        for column in (x, y):
            print(*column.tolist(), file=process.stdin)

        def job():
            print(segments - 1, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield {"R segmented": job}


def long_jobs():
    noise = np.random.default_rng(0).normal(size=50_000)
    x, steps, _ = long_series(500, 100, 0)
    steps, kinks = steps + noise, long_series(500, 100, 1)[1] + noise

    def by_ruptures():
        ruptures.KernelCPD("linear", min_size=2).fit(steps).predict(pen=3 * np.log(len(x)))

    def timed(y, degree):
        def job():
            fitkit.fit("piecewise", x, y, degree=degree)

        return job

    yield Job(
        "500 steps in 50,000 points, count unknown", timed(steps, 0), {"ruptures KernelCPD": by_ruptures}
    )
    peers = {"ruptures KernelCPD on the steps": by_ruptures}
    yield Job("500 kinks in 50,000 points, count unknown", timed(kinks, 1), peers, target=0.01)


def jobs():
    yield from long_jobs()
    for n, segments, method, target in (
        (2000, 8, "fit", 1000),
        (2000, 8, "fitfast", 20),
        (200, 3, "fit", 50),
    ):
        x, y = broken_line(n, segments)
        peers = {f"pwlf {method}": by_pwlf(x, y, method, segments)}
        yield Job(
            f"{n:,} points, {segments} segments, against {method}",
            ours(x, y, segments=segments),
            peers,
            target,
        )

    for n, segments in ((20, 2), (200, 3), (2000, 4)):
        x, y = broken_line(n, segments)
        with segmented_if_present(x, y, segments) as peers:
            peers["pwlf fitfast"] = by_pwlf(x, y, "fitfast", segments)
            if n <= 200:
                peers["piecewise-regression"] = by_piecewise_regression(x, y, segments)
            yield Job(f"{n:,} points, {segments} segments, all peers", ours(x, y, segments=segments), peers)

    x, y = broken_line(200, 3)
    weights = 1 + x
    peers = {"pwlf fitfast": by_pwlf(x, y, "fitfast", 3, weights=weights)}
    yield Job("200 points, 3 segments, weights", ours(x, y, segments=3, weights=weights), peers)
    peers = {"pwlf fit": by_pwlf(x, y, "fit", 3, [0.0], [1.0])}
    yield Job("200 points, 3 segments, through a point", ours(x, y, segments=3, through=[[0, 1]]), peers)

    def counts_by_pwlf():
        sums = [by_pwlf(x, y, "fitfast", count)() for count in range(2, 7)]
        return min(zip(len(x) * np.log(sums) + 3 * np.arange(2, 7) * np.log(len(x)), sums))[1]

    peers = {"pwlf fitfast, each count": counts_by_pwlf}
    yield Job("200 points, `segments: auto` up to 6", ours(x, y, max_segments=6), peers)
    yield Job(
        "the same, by cross-validation", ours(x, y, max_segments=6, criterion="cv"), peers, peer_share=1 / 11
    )
    yield Job("200 points, 3 segments, Huber loss", ours(x, y, segments=3, loss="huber"), {})

    x, y = broken_line(1_000_000, 8)

    def sort():
        np.argsort(x)

    yield Job(
        "1,000,000 points, 8 segments", ours(x, y, segments=8), {"numpy.argsort of x": sort}, target=0.1
    )
