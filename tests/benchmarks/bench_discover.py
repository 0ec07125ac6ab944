"""discover beside Operon. The error is 1 if the law is not recovered, and else 0."""

from functools import partial
from itertools import count

from tests.benchmarks.harness import Job
from tests.benchmarks.laws import LAWS
from tests.benchmarks.study_discover import by_fitkit, by_operon, is_recovered, measured

NAMES = ("Newton's cooling", "relativistic mass", "Planck", "Poiseuille")


def missed(search, law, seeds):
    """Each call has fresh noise, since a search of the same data is remembered."""
    x, y, is_relative = measured(law, next(seeds))
    return float(not is_recovered(law, x, y, is_relative, search(x, y, "medium")[1]))


def jobs():
    for law in (law for law in LAWS if law.name in NAMES):
        ours, peer = (partial(missed, search, law, count()) for search in (by_fitkit, by_operon))
        yield Job(f"find a law from 200 points: {law.name}", ours, {"Operon": peer})
