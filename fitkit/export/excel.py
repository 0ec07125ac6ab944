"""A formula for one cell, in row 2 beside the columns that were fitted."""

import re
from collections.abc import Mapping
from itertools import accumulate
from typing import ClassVar

import numpy as np

from fitkit.arrays import Array
from fitkit.data.columns import Data
from fitkit.errors import FitError
from fitkit.export.closed_form import complex_parts, rewritten, sample
from fitkit.export.sheet import FittedCells
from fitkit.export.writer import TEST, Phrase, Writer
from fitkit.formula import Node, Op, apply, evaluate, in_order, parse, substitute, variable
from fitkit.formula.opcodes import STEPS

MOST_CHARACTERS, MOST_LEVELS = 8192, 64
_FAR_OFFSET = 20
"""In ranges of the data. Beyond it, 15 digits of an offset give fewer than 13 of a distance from it."""
_JUMPS = STEPS | {Op.MOD}
_LARGEST_EXPONENT = 300.0
"""Its exponential can still be squared. Excel has no infinity, so an overflow is an error."""


class Excel(Writer):
    title, raised, test_as_number, is_not_zero = "Excel", "{}^{}", "IF({},1,0)", "{}<>0"
    signs: ClassVar[Mapping[Op, str]] = {op: sign.strip() for op, sign in Writer.signs.items()} | {
        Op.EQUAL: "="
    }
    not_finite: ClassVar[Mapping[str, str]] = {"nan": "NA()", "inf": "1E+300"}
    calls: ClassVar[Mapping[Op, str]] = {
        **{
            Op[name]: f"{name}({{}})" for name in "SQRT EXP LOG10 SIN COS TAN SINH COSH TANH ABS SIGN".split()
        },
        **{op: f"A{op.name[3:]}({{}})" for op in Op if op.name.startswith("ARC")},
        **{op: f"{op.name}({{}})" for op in (Op.ERF, Op.ERFC, Op.GAMMA)},
        **{op: f"{op.name}({{}},{{}})" for op in (Op.MIN, Op.MAX, Op.MOD)},
        Op.LOG: "LN({})",
        Op.FLOOR: "INT({})",
        Op.LGAMMA: "GAMMALN({})",
        Op.J0: "BESSELJ({},0)",
        Op.J1: "BESSELJ({},1)",
        Op.ARCTAN2: "ATAN2({1},{0})",
        Op.WHERE: "IF({},{},{})",
    }

    def __init__(self, data: Data) -> None:
        super().__init__(data)
        self.sheet = FittedCells(data)
        self.inputs: list[Phrase] = []
        """The cells in predictors' expressions. Their variables are numbered on from the rows of x."""

    def argument(self, row: int) -> Phrase:
        names = self.data.names
        if row >= len(names):
            return self.inputs[row - len(names)]
        if names[row] not in self.data.computed:
            return self.sheet.value(names[row])
        variables = {}
        for column in self.sheet.columns[names[row]]:
            variables[column["name"]] = variable(str(len(names) + len(self.inputs)))
            self.inputs.append(self.sheet.number(column))
        return self.phrase(self.spelled_out(substitute(parse(names[row]).root, variables)))

    def has_level(self, row: int, level: int) -> Phrase:
        name = self.data.names[row]
        if name in self.data.computed:
            return Phrase(f"{self.as_number(self.argument(row)).text}={self.levels[row][level]}", TEST)
        return Phrase(self.sheet.has_label(name, self.levels[row][level]), TEST)

    def number(self, value: float) -> str:
        return repr(value).removesuffix(".0").upper()

    def kept(self, node: Node, written: Phrase) -> Phrase:
        if len(written.text) >= MOST_CHARACTERS:
            raise FitError(
                f"The formula is longer than Excel's limit of {MOST_CHARACTERS:,} characters. "
                "Export to python or c, or tabulate the curve with predict."
            )
        return written

    def _with_exact_offset(self, _: Node, node: Node) -> Node:
        """Excel keeps 15 digits of a typed number, too few for the centre of some timestamps."""
        if node.op is not Op.SUBTRACT or not node.args[0].name or node.args[1].op is not Op.CONSTANT:
            return node
        x, offset = node.args[0], node.args[1].value
        if abs(offset) < _FAR_OFFSET * np.ptp(self.data.x[int(x.name)]):
            return node
        leading = float(f"{offset:.15g}")
        return x - leading - (offset - leading)

    def document(self, root: Node) -> str:
        self.sheet.rounds = any(node.op in _JUMPS for node in in_order([root]))
        if self.data.is_complex:
            text = "COMPLEX({},{})".format(*map(self._formula, complex_parts(root, self.data)))
        else:
            text = self._formula(root)
        self.kept(root, Phrase(text))
        if _nesting(text) > MOST_LEVELS:
            raise FitError(f"The formula nests more than Excel's limit of {MOST_LEVELS} functions.")
        return f"={text}"

    def _formula(self, root: Node) -> str:
        root = self.spelled_out(root)
        self.expression(root)  # refuses a long one before any work is spent on it
        root = _without_infinities(root, sample(self.data))
        return self.expression(rewritten(root, self._with_exact_offset))


def _nesting(text: str) -> int:
    opened: list[bool] = []
    changes = [0]
    for bracket in re.findall(r"\w?\(|\)", re.sub(r'"[^"]*"', "", text)):
        if bracket == ")":
            changes.append(-opened.pop())
        else:
            opened.append(len(bracket) > 1)
            changes.append(opened[-1])
    return max(accumulate(changes))


def _without_infinities(root: Node, probes: Mapping[str, Array]) -> Node:
    """A curve may pass through infinity to a finite value, as a sigmoid does at 0 or in its tail."""
    order = in_order([root])
    # An overflow comes back as 0 from a divisor, or from a negative exponent.
    absorbed = set(in_order(node.args[-1] for node in order if node.op in (Op.DIVIDE, Op.EXP)))
    variables = [node for node in order if node.name]
    far = {name: np.append(column, 10 * column - 9 * column.mean()) for name, column in probes.items()}
    heights = dict(zip(order, evaluate(order, far)))
    at_zero = {name: dict(zip(order, evaluate(order, {**probes, name: 0.0}))) for name in probes}

    def rule(old: Node, node: Node) -> Node:
        if old.op is Op.EXP and old in absorbed and (heights[old.args[0]] > _LARGEST_EXPONENT).any():
            return apply(Op.EXP, apply(Op.MIN, node.args[0], _LARGEST_EXPONENT))
        for x in variables if old.args and old.op is not Op.WHERE else ():
            if any(np.isinf(at_zero[x.name][arg]).any() for arg in old.args):
                limit = np.unique(at_zero[x.name][old])
                if len(limit) == 1 and np.isfinite(limit[0]):
                    node = apply(Op.WHERE, apply(Op.EQUAL, x, 0), limit[0], node)
        return node

    return rewritten(root, rule)
