"""Rewrite sin(u)/u and j1(u)/u, however the product is spelt, so that they take their limit at 0."""

from functools import lru_cache, reduce
from operator import mul

from fitkit.formula.graph import MINUS_ONE, ONE, Node, apply, in_order
from fitkit.formula.opcodes import Op

_OVER_ARGUMENT = {Op.SIN: Op.SINC, Op.J1: Op.JINC}
# The power to which a product raises each argument.
_EXPONENTS = {Op.MULTIPLY: (1, 1), Op.DIVIDE: (1, -1), Op.SQUARE: (2,), Op.NEGATE: (1,)}

Factors = dict[Node, int]


@lru_cache(maxsize=512)
def with_limits(root: Node) -> Node:
    """`root` with sin(u) as u*sinc(u) wherever that cancels a factor of the denominator."""
    order = in_order([root])
    operations = {node.op for node in order}
    if Op.DIVIDE not in operations or operations.isdisjoint(_OVER_ARGUMENT):
        return root
    new: dict[Node, Node] = {}
    for node in order:
        new[node] = apply(node.op, *[new[arg] for arg in node.args]) if node.args else node
        if node.op in (Op.MULTIPLY, Op.DIVIDE):
            new[node] = _cancelled(new[node])
    return new[root]


def _factors(product: Node, known: Factors) -> Factors:
    """Each factor's power. Of a - b and b - a, the one that is `known` or comes first stands for both."""
    powers: Factors = {}
    stack = [(product, 1)]
    while stack:
        node, power = stack.pop()
        if node.op is Op.SUBTRACT and (turned := node.args[1] - node.args[0]) is not node:
            node = -turned if turned in known or turned in powers else node
        if node.op is Op.NEGATE:
            stack.append((MINUS_ONE, power))
        if node.op in _EXPONENTS:
            stack += [(arg, power * exponent) for arg, exponent in zip(node.args, _EXPONENTS[node.op])][::-1]
        else:
            powers[node] = powers.get(node, 0) + power
    return powers


def _cancelled(product: Node) -> Node:
    powers = _factors(product, {})
    waves = {node: _factors(node.args[0], powers) for node in powers if node.op in _OVER_ARGUMENT}
    zeros = {
        wave: {node for node, power in inside.items() if power > 0 and node.op is not Op.CONSTANT}
        for wave, inside in waves.items()
    }
    above = {node for wave in waves if powers[wave] > 0 for node in zeros[wave]}
    below = {node for wave in waves if powers[wave] < 0 for node in zeros[wave]}
    shared = {node for node in above if node in below or powers.get(node, 0) < 0}
    if not shared:
        return product
    for wave, inside in waves.items():
        if zeros[wave] & shared:
            power = powers.pop(wave)
            for node, exponent in {**inside, apply(_OVER_ARGUMENT[wave.op], *wave.args): 1}.items():
                powers[node] = powers.get(node, 0) + power * exponent
    top, bottom = (
        reduce(mul, [node ** abs(power) for node, power in powers.items() if power * sign > 0], ONE)
        for sign in (1, -1)
    )
    return top / bottom
