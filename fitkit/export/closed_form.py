"""The graph of a fitted curve, with every part that does not depend on x worked out."""

from collections.abc import Callable
from math import nan

import numpy as np

from fitkit.arrays import Array
from fitkit.core.curve import Curve
from fitkit.core.link import Link
from fitkit.data.columns import Data
from fitkit.errors import FitError
from fitkit.formula import Node, Op, apply, constant, evaluate, in_order, parse, substitute, variable
from fitkit.formula.graph import ZERO

_FAITHFUL = 3e-14
"""Of the curve's size: a plainer form is taken if it is this near to the fit."""
_POINTS_TRIED = 500
_INVERSES = {"identity": "f", "log": "exp(f)", "logit": "1/(1 + exp(-f))"}
_INVERSES |= {"probit": "ndtr(f)", "cloglog": "-expm1(-exp(f))"}
"""As a reader would write them, with no guard against overflow."""


def arguments(data: Data) -> list[Node]:
    """A variable for each row of x, named by its number."""
    return [variable(str(row)) for row in range(len(data.names))]


def whose(data: Data) -> str:
    """What a legend adds to the name of y."""
    return ", on the population's curve and not a subject's own" * bool(data.subjects)


def sample(data: Data) -> dict[str, Array]:
    """The arguments at some of the points, among them the extremes of each."""
    points = [*range(0, data.n, data.n // _POINTS_TRIED + 1), *data.x.argmin(axis=1), *data.x.argmax(axis=1)]
    return {str(row): column for row, column in enumerate(data.x[:, points])}


def plainest_form(curve: Curve, values: Array, data: Data, faithful: float = _FAITHFUL) -> Node:
    """On the link's scale."""
    x, probes, root = arguments(data), sample(data), None
    with np.errstate(all="ignore"):
        heights = curve.predict(np.array(list(probes.values())), values)
    for root in curve.closed_forms(x, values):
        if np.abs(evaluate([root], probes)[0] - heights).max() <= faithful * np.abs(heights).max():
            break
    if root is None:
        raise FitError("This curve has no closed form to export. Save the fit, or tabulate it with predict.")
    return rewritten(root, _folded)


def closed_form(curve: Curve, values: Array, link: Link, data: Data) -> Node:
    """What `predict` gives."""
    x, probes, root = arguments(data), sample(data), plainest_form(curve, values, data)
    root = rewritten(substitute(parse(_INVERSES[link.name]).root, {"f": root}), _folded)
    for name, levels in (data.levels or {}).items():  # an unknown level must not pass for the first
        tests = [apply(Op.EQUAL, x[data.names.index(name)], level) for level in range(len(levels))]
        if not np.isnan(evaluate([root], probes | {str(data.names.index(name)): -1})[0]).all():
            root = apply(Op.WHERE, sum(tests[1:], tests[0]), root, nan)
    return root


def complex_parts(root: Node, data: Data) -> list[Node]:
    """The real and the imaginary part of the curve of a complex y."""
    which = arguments(data)[-1].name
    return [rewritten(substitute(root, {which: constant(part)}), _one_part) for part in (0, 1)]


def _one_part(old: Node, node: Node) -> Node:
    """The other part is multiplied by 0."""
    return ZERO if node.op is Op.MULTIPLY and ZERO in node.args else _folded(old, node)


def rewritten(root: Node, rule: Callable[[Node, Node], Node]) -> Node:
    """`rule` gets each node as it was, and with its arguments rewritten."""
    new: dict[Node, Node] = {}
    for node in in_order([root]):
        new[node] = rule(node, apply(node.op, *(new[arg] for arg in node.args)) if node.args else node)
    return new[root]


def _folded(_: Node, node: Node) -> Node:
    if node.args and all(arg.op in (Op.CONSTANT, Op.TABLE) for arg in node.args):
        return constant(float(evaluate([node], {})[0]))
    if node.op is Op.WHERE and node.args[0].op is Op.CONSTANT:
        return node.args[1 if node.args[0].value else 2]
    return node
