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
    LOG10 = auto()
    LOG2 = auto()
    LOG1P = auto()
    EXPM1 = auto()
    CBRT = auto()
    HYPOT = auto()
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
    ERFCX = auto()
    EXPIT = auto()
    GAMMA = auto()
    LGAMMA = auto()
    J0 = auto()
    J1 = auto()
    JINC = auto()
    """j1(u)/u, and 1/2 at 0."""
    SINC = auto()
    """sin(u)/u, and 1 at 0. A formula's sinc(u) is this of pi*u."""
    VOIGT = auto()
    MOD = auto()
    """The remainder, with the divisor's sign."""
    INTERP = auto()
    """(u, table) -> the broken line through the table's points, level beyond its ends."""
    TABLE = auto()

    # Only in derivatives.
    CHAIN = auto()
    """A product in which zero beats infinity and NaN. That takes the limit at a dose of 0."""
    POWER_SLOPE = auto()
    """(base, exponent, power) -> exponent * base**(exponent - 1), mostly without a second power."""
    DIGAMMA = auto()
    INTERP_SLOPE = auto()
    VOIGT_BY_X = auto()
    VOIGT_BY_SIGMA = auto()
    VOIGT_BY_GAMMA = auto()

    # Only in programs.
    EXACT_POWER = auto()
    """The C library's power, which is slower, for a value whose last bit can decide a comparison."""
    COPY = auto()
    SPREAD = auto()
    LOAD_X = auto()
    LOAD_Y = auto()
    LOAD_WEIGHT = auto()


STEPS = frozenset({Op.LESS, Op.LESS_EQUAL, Op.EQUAL, Op.SIGN, Op.FLOOR})
KINKED = STEPS | {Op.ABS, Op.WHERE, Op.MIN, Op.MAX, Op.ARCTAN2, Op.MOD, Op.INTERP}
WAVES = frozenset({Op.SIN, Op.COS, Op.TAN, Op.SINC, Op.J0, Op.J1, Op.JINC})
VOIGTS = (Op.VOIGT, Op.VOIGT_BY_X, Op.VOIGT_BY_SIGMA, Op.VOIGT_BY_GAMMA)
