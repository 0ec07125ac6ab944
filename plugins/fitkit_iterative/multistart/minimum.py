"""What a descent has reached, and how such minima rank."""

from dataclasses import dataclass, field
from math import exp, inf

from fitkit.plugin import Array
from fitkit.plugin.numerics import Leftover
from fitkit_iterative.multistart.artefacts import Artefact


@dataclass(eq=False)
class Minimum:
    values: Array
    cost: float
    hits: int = 1
    """How many descents ended here."""
    artefact: Artefact | None = None
    is_judged: bool = False
    """Whether it has been searched for an artefact."""
    leftover: Leftover | None = None
    twins: list[Array] = field(default_factory=list)
    """Other values of the same cost, of which one may be free of the artefact."""

    # What `refine` adds.
    message: str = ""
    is_final: bool = True
    """False if the descent was cut short, which is enough to compare it with others."""
    variance: float = 1.0
    """Of the weighted noise, as this fit shows it."""
    unit: float = 1.0
    """The cost that counts as 1 in chi-square."""

    @property
    def penalty(self) -> float:
        return 0.0 if self.artefact is None else self.artefact.penalty

    @property
    def is_natural(self) -> bool:
        return self.penalty < inf

    def rank(self, dof: float) -> tuple[bool, float]:
        """Natural ones first, by their penalised cost."""
        return not self.is_natural, self.cost * exp(self.penalty / dof if self.is_natural else 0.0)

    def lead_over(self, other: "Minimum") -> float:
        """By how much this one is the better, in chi-square."""
        return (other.cost - self.cost) / (self if self.cost < other.cost else other).unit
