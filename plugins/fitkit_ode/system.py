"""Rate equations as formulas, and as the programs that the integrator runs."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from fitkit.formula import (
    Node,
    Op,
    assemble,
    constant,
    gradient,
    in_order,
    is_linear,
    parse,
    substitute,
    variable,
)
from fitkit.plugin import FitError, Indices
from fitkit.plugin.report import listing

TIME = "`t"  # no formula can spell a backtick inside a name
Function = tuple[Indices, Indices, Indices, Indices]
_COMPARISONS = (Op.LESS, Op.LESS_EQUAL)
_JUMPS = (*_COMPARISONS, Op.SIGN, Op.FLOOR, Op.MOD)
_FEWEST_DRIVEN_STEPS, _FEWEST_PULSED_STEPS = 100, 500


def names_in(*roots: Node) -> list[str]:
    return [node.name for node in in_order(roots) if node.name]


class System:
    """`clocks` are the names that mean the time, and `constants` the columns that differ between runs."""

    def __init__(
        self,
        equations: Mapping[str, str],
        initial: Mapping[str, str],
        observe: Mapping[str, str],
        clocks: Collection[str],
        constants: Sequence[str],
        declared: Collection[str],
    ) -> None:
        self.states, self.responses, self.constants = tuple(equations), tuple(observe), tuple(constants)
        self.equations, self.initial_texts, self.observe = equations, initial, observe
        texts = [*equations.values(), *(initial[state] for state in equations), *observe.values()]
        formulas = [parse(text, declared={*equations, *constants, *declared}) for text in texts]
        clock = {name: variable(TIME) for name in clocks if name not in equations}
        used = dict.fromkeys(name for formula in formulas for name in formula.names)
        self.parameters = tuple(name for name in used if name not in {*equations, *clock, *constants})
        self.formulas = tuple(formulas)
        self.has_euler = any(formula.has_euler for formula in formulas)
        roots, count = [substitute(formula.root, clock) for formula in formulas], len(equations)
        self.rates, self.initial, self.observed = roots[:count], roots[count : 2 * count], roots[2 * count :]
        for state, root in zip(self.states, self.initial):
            if others := [name for name in names_in(root) if name in equations]:
                raise FitError(
                    f"The initial value of {state} uses {listing(others)}, which changes with time. "
                    f"Write it in parameters, such as {others[0]}0."
                )
        self._find_switches()

    def _find_switches(self) -> None:
        """The times at which a comparison such as t < lag changes. The integrator stops at each."""
        self.switches: list[Node] = []
        self.has_exact_jacobian = True
        """False if the rates jump at a time that is not among `switches` and may move."""
        varying, timeless = {*self.states, *self.parameters}, {}
        for node in in_order(self.rates):
            if node.op not in _JUMPS:
                continue
            gap = node.args[0] - node.args[-1] if len(node.args) > 1 else node.args[0]
            names = names_in(gap)
            is_timed = TIME in names and not set(names) & set(self.states) and is_linear(gap, [TIME])
            if is_timed and node.op not in (Op.FLOOR, Op.MOD):
                self.switches.append(-substitute(gap, {TIME: constant(0)}) / gradient(gap, [TIME])[0])
                timeless[node] = constant(0)
            elif varying.intersection(names):
                self.has_exact_jacobian = False
        self.is_smooth = self.has_exact_jacobian and not varying.intersection(names_in(*self.switches))
        reached, waiting = set(), list(self.rates)
        while waiting:
            if (node := waiting.pop()) not in reached and node not in timeless:
                reached.add(node)
                waiting += node.args
        self.fewest_steps = 1
        """A system at rest would step over a short input that is not among the switches."""
        if variable(TIME) in reached:
            has_pulses = any(node.op in _JUMPS and TIME in names_in(node) for node in reached)
            self.fewest_steps = _FEWEST_PULSED_STEPS if has_pulses else _FEWEST_DRIVEN_STEPS

    @cached_property
    def forwards(self) -> tuple[Function, ...]:
        return tuple(map(self._compiled, ([*self.initial, *self.switches], self.rates, self.observed)))

    @cached_property
    def backwards(self) -> tuple[Function, ...]:
        """The same in the negative of the time."""
        parts = [*self.initial, *(-at for at in self.switches)], [-rate for rate in self.rates], self.observed
        turned = {TIME: -variable(TIME)}
        return tuple(self._compiled([substitute(root, turned) for root in roots]) for roots in parts)

    def _compiled(self, roots: Sequence[Node]) -> Function:
        """A program; its part for values alone; their registers; the Jacobian's (row, input, register)."""
        varying = [*self.states, *self.parameters]
        derivatives = {
            (row, source): derivative
            for row, root in enumerate(roots)
            for source, derivative in enumerate(gradient(root, varying))
            if derivative is not constant(0)
        }
        program = assemble([*roots, *derivatives.values()], [*varying, *self.constants, TIME], {})
        # Without points all of it is the scalar part, and copies of the outputs are all that follows.
        registers = program[program[0, 0] :, 2].copy()
        values_only, ends = program.copy(), np.zeros(program[0, 1], np.int64)
        rows = np.arange(1 + program[0, 3], program[0, 0])
        rows = rows[program[rows, 0] != Op.SPREAD]
        ends[program[rows, 1]] = rows + 1
        program[0, 0], values_only[0, 0] = ends.max(), ends[registers[: len(roots)]].max()
        places = np.array(list(derivatives), dtype=np.int64).reshape(-1, 2)
        return (
            program,
            values_only,
            registers[: len(roots)],
            np.column_stack([places, registers[len(roots) :]]),
        )
