"""Run the benchmarks and print a Markdown table: python -m tests.benchmarks [--only WORD] [AREA ...]

Each area runs in a process of its own. Memory is the peak that Python and NumPy allocate in one call.
"""

import argparse
import importlib
import os
import signal
import subprocess
import sys
import time
import tracemalloc
import warnings
from pathlib import Path

HEADER = (
    "| job | fitkit | best peer | its time | speed-up | target | error: fitkit / peer | MB: fitkit / peer |"
)
SECONDS_FOR_REPEATS = 0.3
SLOW = 3.0
PATIENCE = 30
"""The seconds after which a peer is stopped. Its row then gives a lower limit."""


class Stopped(BaseException):
    """Not an Exception, which a peer might catch."""


def _stop(*_):
    raise Stopped


def measure_peer(call):
    """The first call is the warm-up; one that is slow needs none."""
    signal.signal(signal.SIGALRM, _stop)
    signal.alarm(PATIENCE)
    started = time.perf_counter()
    try:
        error = call()
    except Stopped:
        return time.perf_counter() - started, Stopped, None
    finally:
        signal.alarm(0)
    seconds = time.perf_counter() - started
    return (seconds, error, None) if seconds > SLOW else measure(call)


def measure(call):
    """The best time of a warm call, its error, and its peak memory if another call is affordable."""
    started = time.perf_counter()
    error = call()
    times = [time.perf_counter() - started]
    if times[0] > 4 * SLOW:
        return times[0], error, None
    started = time.perf_counter()
    while len(times) < 2 or time.perf_counter() - started < SECONDS_FOR_REPEATS:
        before = time.perf_counter()
        call()
        times.append(time.perf_counter() - before)
    if min(times) > SLOW / 3:
        return min(times), error, None
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), error, peak / 1e6


def duration(seconds):
    scale, unit = next(step for step in ((1, "s"), (1e-3, "ms"), (0, "µs")) if seconds >= step[0])
    return f"{float(f'{seconds / (scale or 1e-6):.3g}'):g} {unit}"


def pair(ours, theirs, style):
    return " / ".join("-" if value is None else format(value, style) for value in (ours, theirs))


def row(job):
    ours = measure(job.ours)
    if ours[0] > 4 * SLOW:  # that call may have compiled
        ours = measure(job.ours)
    peers = {name: measure_peer(call) for name, call in job.peers.items()}
    if not peers:
        return f"| {job.name} | {duration(ours[0])} | none | | | | | {pair(ours[2], None, '.1f')} |"
    best = min(peers, key=lambda name: peers[name][0])
    seconds, error, memory = peers[best]
    ratio = seconds / job.peer_share / ours[0]
    shown = f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.2g}x"
    over, error = ("over ", None) if error is Stopped else ("", error)
    shown = over + shown
    cells = [job.name, duration(ours[0]), best, over + duration(seconds / job.peer_share)]
    cells += [shown if ratio >= job.target else f"**{shown}**", f"{job.target:,g}x"]
    return "| " + " | ".join([*cells, pair(ours[1], error, ".7g"), pair(ours[2], memory, ".1f")]) + " |"


def run_area(area, only):
    warnings.simplefilter("ignore")
    print(f"\n### {area.capitalize()}\n\n{HEADER}\n{'| --- ' * 8}|", flush=True)
    for job in importlib.import_module(f"tests.benchmarks.bench_{area}").jobs():
        if only in job.name:
            print(row(job), flush=True)


def main():
    areas = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"any of {', '.join(areas)}; all by default")
    parser.add_argument("--only", default="", metavar="WORD", help="just the jobs whose name has this")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        return run_area(arguments.areas[0], arguments.only)
    one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    command = [sys.executable, "-m", "tests.benchmarks", "--here", "--only", arguments.only]
    return max(
        subprocess.call([*command, area], env=os.environ | one_thread) for area in arguments.areas or areas
    )


if __name__ == "__main__":
    sys.exit(main())
