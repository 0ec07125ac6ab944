"""linear_tree beside linear-tree 0.3.5, which needs an old scikit-learn and so runs in a venv of its own.

The peer is a warm process that fits on request, so neither side's time holds imports or file reading.
"""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np

import fitkit
from tests.benchmarks.harness import Job

PEER_VENV = Path(__file__).resolve().parents[2] / ".venv-linear-tree"
PEER_PACKAGES = ["linear-tree==0.3.5", "scikit-learn==1.5.2"]
DEPTH, LEAF_SIZE = 5, 100

PEER_PROGRAM = f"""
import sys
import numpy as np
from lineartree import LinearTreeRegressor
from sklearn.linear_model import LinearRegression

x, y, fresh_x, fresh_y = np.load(sys.argv[1]).values()
print("ready", flush=True)
for request in sys.stdin:
    tree = LinearTreeRegressor(LinearRegression(), max_depth={DEPTH}, min_samples_leaf={LEAF_SIZE}).fit(x, y)
    print(np.mean((tree.predict(fresh_x) - fresh_y) ** 2), flush=True)
"""


def regimes(x):
    low = np.where(x[:, 1] < 0.62, 1 + 2 * x[:, 2] - x[:, 3], 4 - 3 * x[:, 2] + x[:, 4])
    high = np.where(x[:, 3] < 0.45, 5 * x[:, 0] - 2 * x[:, 1], 2 * x[:, 4] - x[:, 0])
    return np.where(x[:, 0] < 0.37, low, high)


def friedman(x):
    """The smooth test function of Friedman (1991), on which any tree is only an approximation."""
    return 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]


def peer_python():
    python = PEER_VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not (PEER_VENV / "ready").exists():
        venv.create(PEER_VENV, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
        (PEER_VENV / "ready").touch()
    return python


def job(name, truth, noise):
    random = np.random.default_rng(0)
    x, fresh_x = random.random((2, 20_000, 5))
    y, fresh_y = (truth(rows) + random.normal(0, noise, len(rows)) for rows in (x, fresh_x))
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "data.npz", x, y, fresh_x, fresh_y)
        command = [peer_python(), "-c", PEER_PROGRAM, Path(folder) / "data.npz"]
        # It ends when its input closes, at the latest with this process.
        peer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        if peer.stdout.readline() != "ready\n":
            raise RuntimeError(f"linear-tree did not start. Delete {PEER_VENV} to have it built again.")

    def ours():
        fit = fitkit.fit("linear_tree", x, y, max_depth=DEPTH, min_points=LEAF_SIZE)
        return float(np.mean((fit.predict(fresh_x) - fresh_y) ** 2))

    def theirs():
        print(file=peer.stdin, flush=True)
        return float(peer.stdout.readline())

    return Job(f"tree, 20,000 x 5, {name} (error on fresh data)", ours, {"linear-tree": theirs}, target=30)


def jobs():
    yield job("four regimes", regimes, 0.3)
    yield job("a smooth surface", friedman, 1.0)
