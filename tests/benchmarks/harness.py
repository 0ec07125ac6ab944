"""What a benchmark is made of. Each bench_*.py has a `jobs()` generator of `Job`s."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

REFERENCE_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


@dataclass
class Job:
    """One row of the table: fitkit beside its peers, of which the fastest counts.

    Each callable does the whole job and returns its error (an RSS, a count of misses; lower is
    better), or None where there is no accuracy to compare. Where one call covers only part of the
    job, as a slow peer's loop may, `peer_share` is that part, and the time is scaled up.
    """

    name: str
    ours: Callable[[], float | None]
    peers: dict[str, Callable[[], float | None]]
    target: float = 2.0
    peer_share: float = 1.0
