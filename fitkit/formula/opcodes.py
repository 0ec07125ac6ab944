"""The operations that a formula is made of."""

from enum import IntEnum, auto


class Op(IntEnum):
    CONSTANT = auto()
    VARIABLE = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    NEGATE = auto()
    SQUARE = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    POWER = auto()
    SIN = auto()
    COS = auto()
    ABS = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    EQUAL = auto()
    WHERE = auto()
    MIN = auto()
    MAX = auto()
    SIGN = auto()
    FLOOR = auto()
    LOG1P = auto()
    EXPM1 = auto()
    CBRT = auto()
    TAN = auto()
    ARCSIN = auto()
    ARCCOS = auto()
    ARCTAN = auto()
    ARCTAN2 = auto()
    SINH = auto()
    COSH = auto()
    TANH = auto()
    ARCSINH = auto()
    ARCCOSH = auto()
    ARCTANH = auto()
    ERF = auto()
    ERFC = auto()

    # Only in derivatives.
    CHAIN = auto()
    """A product in which zero beats infinity and NaN. That takes the limit at a dose of 0."""
    POWER_SLOPE = auto()
    """(base, exponent, power) -> exponent * base**(exponent - 1), mostly without a second power."""

    # Only in programs.
    COPY = auto()
    SPREAD = auto()
    LOAD_X = auto()
    LOAD_Y = auto()
    LOAD_WEIGHT = auto()


KINKED = frozenset(
    {Op.ABS, Op.LESS, Op.LESS_EQUAL, Op.EQUAL, Op.WHERE, Op.MIN, Op.MAX, Op.SIGN, Op.FLOOR, Op.ARCTAN2}
)
