"""Flatten graphs into a program for the compiled interpreter in `fitkit.kernels`.

A program is one integer array. Row 0 holds the end of the scalar part, the number of registers, the number of
outputs and the number of rows that tables take. The tables come next: a row (0, length), then (0, x, height,
slope) for each point. Each other row is (operation, target, a, b, c), naming registers. The scalar part runs
once for each set of parameters; the rest runs on each block of points and leaves output i in register i.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fitkit.arrays import Indices
from fitkit.formula.graph import Lookup, Node, depending_on, in_order
from fitkit.formula.opcodes import STEPS, VOIGTS, Op

RESPONSE, ROOT_WEIGHT = "`y", "`w"  # no formula can spell a backtick inside a name


def assemble(
    outputs: Sequence[Node],
    parameters: Sequence[str],
    predictors: Mapping[str, int],
    blanks: Sequence[str] = (),
) -> Indices:
    """The program for `outputs`. `predictors` gives each predictor's row of x.

    `blanks` are constants for `with_constants`, so that one program serves a robust loss at every scale.
    """
    loads = {name: (Op.LOAD_X, row) for name, row in predictors.items()}
    loads |= {RESPONSE: (Op.LOAD_Y, 0), ROOT_WEIGHT: (Op.LOAD_WEIGHT, 0)}
    order, repeats = _voigts_together(in_order(outputs))
    pointwise = depending_on(order, loads)
    deciding = set(in_order(node for node in order if node.op in STEPS))
    loads |= {name: (Op.VARIABLE, index) for index, name in enumerate(parameters)}
    # As floats these are NaNs that no arithmetic gives.
    loads |= {name: (Op.CONSTANT, -1 - index) for index, name in enumerate(blanks)}

    register: dict[Node, int] = {}
    rows: list[Sequence[int]] = []
    size = len(outputs)
    heads: dict[Node, float] = {}
    for node in order:
        if type(node) is Lookup:
            heads[node] = len(rows) + 1
            rows += _table_rows(node)
    table_rows = len(rows)

    def emit(node: Node, target: int) -> None:
        register[node] = target
        if node.op is Op.CONSTANT or node in heads:
            rows.append((Op.CONSTANT, target, int(np.float64(heads.get(node, node.value)).view(np.int64))))
        elif node in repeats:
            rows.append((Op.COPY, target, VOIGTS.index(node.op) - len(VOIGTS)))
        elif node.op is Op.VARIABLE:
            rows.append((loads[node.name][0], target, loads[node.name][1]))
        else:
            is_exact = node.op is Op.POWER and (node in deciding or node not in pointwise)
            rows.append(
                (Op.EXACT_POWER if is_exact else node.op, target, *[register[arg] for arg in node.args])
            )

    for node in order:
        if node not in pointwise:
            emit(node, size)
            size += 1
    last_user = {arg: node for node in order if node in pointwise for arg in node.args}
    rows += [(Op.SPREAD, register[node]) for node in register if node in last_user or node in outputs]
    scalar_end = len(rows) + 1

    spare: list[int] = []
    for node in filter(pointwise.__contains__, order):
        if node in outputs:
            emit(node, outputs.index(node))
        elif spare:
            emit(node, spare.pop())
        else:
            emit(node, size)
            size += 1
        # Freed only now: a loop that writes over its own input is not vectorised.
        spent = [arg for arg in dict.fromkeys(node.args) if last_user[arg] is node]
        spare += [register[arg] for arg in spent if arg in pointwise and arg not in outputs]
    rows += [
        (Op.COPY, index, register[node]) for index, node in enumerate(outputs) if register[node] != index
    ]

    program = np.zeros((len(rows) + 1, 5), dtype=np.int64)
    for target, row in zip(program, [(scalar_end, size, len(outputs), table_rows), *rows]):
        target[: len(row)] = row
    return program


def _voigts_together(order: list[Node]) -> tuple[list[Node], set[Node]]:
    """The order with each profile beside its slopes, and those of them that follow another.

    The first leaves all four in the last registers, from where the others are copied.
    """
    groups: dict[object, list[Node]] = {}
    for node in order:
        groups.setdefault(node.args if node.op in VOIGTS else node, []).append(node)
    together = [node for group in groups.values() for node in group]
    return together, {node for group in groups.values() for node in group[1:]}


def _table_rows(table: Lookup) -> list[Sequence[int]]:
    x, heights = table.points
    columns = [np.zeros(len(x)), x, heights, np.append(np.diff(heights) / np.diff(x), 0.0)]
    return [(0, len(x)), *np.column_stack(columns).view(np.int64).tolist()]


def with_constants(program: Indices, constants: Iterable[float]) -> Indices:
    """A copy with the blanks filled in."""
    filled = program.copy()
    bits = np.fromiter(constants, np.float64).view(np.int64)
    for row, (op, _, blank, _, _) in enumerate(program[1 : program[0, 0]].tolist(), 1):
        if -len(bits) <= blank < 0 and op == Op.CONSTANT:
            filled[row, 2] = bits[-1 - blank]
    return filled
