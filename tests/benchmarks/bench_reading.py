"""`fitkit fit` as a whole process, beside the script that a user would write instead.

Run this file directly to see the peak memory of both as well.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from tests.benchmarks.harness import Job

SIZES = (100, 5_000_000)
PEER = """
import json, sys
import lmfit, numpy as np, pandas as pd
table = pd.read_csv(sys.argv[1])
model = lmfit.Model(lambda x, a, k, c: a * np.exp(-k * x) + c)
result = model.fit(table["counts"].to_numpy(), x=table["time"].to_numpy(), a=2, k=1, c=0.3)
print(json.dumps({"fits": [{"rss": result.chisqr}]}))
"""


def write_decay(path, rows):
    random = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("time,counts\n")
        for start in range(0, rows, 100_000):
            x = np.arange(start, min(rows, start + 100_000)) * (10 / rows)
            y = 3 * np.exp(-0.7 * x) + 0.5 + random.normal(0, 0.05, len(x))
            file.writelines(f"{a:.7f},{b:.7f}\n" for a, b in zip(x.tolist(), y.tolist()))


def commands(path):
    """fitkit is given no starting values; the script is given good ones."""
    fitkit = str(Path(sys.executable).with_name("fitkit"))
    return {
        "fitkit": [fitkit, "fit", str(path), "-m", "a*exp(-k*x) + c", "--json"],
        "pandas + lmfit": [sys.executable, "-c", PEER, str(path)],
    }


def measure(command):
    """The RSS of the fit, and the resources that the process used."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    return json.loads(output)["fits"][0]["rss"], usage


def rss_of(command):
    return measure(command)[0]


def tables():
    with tempfile.TemporaryDirectory() as folder:
        for rows in SIZES:
            write_decay(path := Path(folder) / f"decay{rows}.csv", rows)
            yield rows, commands(path)


def jobs():
    for rows, both in tables():
        peers = {name: partial(rss_of, command) for name, command in both.items()}
        yield Job(f"fitkit fit, whole process, {rows:,} rows", peers.pop("fitkit"), peers, target=1.0)


if __name__ == "__main__":
    for rows, both in tables():
        for name, command in both.items():
            measure(command)
            start = time.perf_counter()
            rss, usage = measure(command)
            print(
                f"{rows:>9,} rows  {name:15} {time.perf_counter() - start:6.2f} s  "
                f"{usage.ru_utime + usage.ru_stime:6.2f} s of CPU  "
                f"{usage.ru_maxrss / 1024:5.0f} MB  RSS {rss:.10g}"
            )
