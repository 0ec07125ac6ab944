"""The terms of a linear model, as its analysis of variance needs them."""

from typing import NamedTuple

from fitkit.core.coding import factors_of
from fitkit.formula import Formula, Node, Op


class ModelTerm(NamedTuple):
    name: str
    formula: Formula
    parameters: tuple[str, ...]
    """One, or for a category several."""

    @property
    def factors(self) -> frozenset[Node]:
        """What it is a product of, apart from numbers. An interaction has all those of its main effects."""
        return frozenset(node for node in factors_of(self.formula.root) if node.op is not Op.CONSTANT)
