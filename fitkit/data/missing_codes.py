"""Finding a number such as -9999 that stands for a missing value, though nothing has said so."""

import numpy as np

from fitkit.arrays import Array, Indices, Mask

_NINES = {float("9" * whole + "." + "9" * decimals) for whole in range(2, 11) for decimals in range(7)}
# Powers of ten, SCPI's overflow and NaN, Surfer's and netCDF's defaults, and the largest float32.
_FILL_VALUES = {float(f"1e{power}") for power in (20, *range(30, 39))} | {9.9e37, 9.91e37, 1.70141e38}
_FILL_VALUES |= {
    float(f"{value:.{digits}e}")  # to however many digits they were written
    for value in (9.969209968386869e36, float(np.finfo(np.float32).max))
    for digits in range(1, 17)
}
_SIZES = _NINES | {9900, 9990, 99900, 99990, 9998, 8888, 7777, 32767} | _FILL_VALUES
_POSITIVE = (_SIZES - {99, 99.9}) | {65535, 2**31 - 1}  # 99 and 99.9 are ordinary percentages
_REPEATS = {float(digit * count) for digit in "12345678" for count in range(3, 7)}
_THOUSANDS = {*range(1000, 10_001, 1000), *range(1999, 9000, 1000)}
_NEGATIVE = _SIZES | _REPEATS | _THOUSANDS | {*range(9991, 9998), 9.99, 9.999, 999.25, 32768, 2**31}
_CODES = np.sort([*_POSITIVE, *(-size for size in _NEGATIVE)])
_STEPS = 3
"""A gap of so many of the data's own steps no longer continues a series."""


def _are_codes(values: Array) -> Mask:
    """Which values are numbers that archives and instruments write in place of a reading."""
    return np.asarray(values == _CODES.take(_CODES.searchsorted(values), mode="clip"))


def far_codes(column: Array, rows: Indices | None) -> list[int]:
    """Those of `rows` (by default, all) that hold a usual code, far from the values in the others."""
    values = column if rows is None else column[rows]
    if not (len(values) and _are_codes(np.array([np.fmin.reduce(values), np.fmax.reduce(values)])).any()):
        return []
    rows, is_code = np.arange(len(column)) if rows is None else rows, _are_codes(values)
    others = _readings(values)
    if len(others) < 2:  # A group may hold nothing but the code.
        others = _readings(column)
    far = []
    for code in sorted(np.unique(values[is_code]).tolist(), key=abs):
        if _is_far(code, others):
            far.append(code)
        elif len(others) > 1:  # It is data, as in the series 9.99, 99.9, 999.
            others = np.union1d(others, [code])
    return [int(row) for row in rows[np.isin(values, far)]]


def _readings(values: Array) -> Array:
    return np.unique(values[np.isfinite(values) & ~_are_codes(values)])


def _is_far(code: float, others: Array) -> bool:
    """Whether `code` lies far from `others`, which are sorted and distinct, on a linear and a log scale."""
    if len(others) < 2:
        return bool(len(others) and code < 0 <= others[0])
    if others[0] <= code <= others[-1]:
        return False
    if code < others[0]:
        code, others = -code, -others[::-1]
    gap, has_other_sign = code - others[-1], code > 0 >= others[-1]
    if gap < abs(code) / 2 or not (has_other_sign or gap > others[-1] - others[0]):
        return False
    nearer = others[(len(others) - 1) // 2 :]
    if gap <= _STEPS * np.diff(nearer).max():
        return False
    if not (np.sign(nearer) == np.sign(code)).all():
        return True
    steps = np.abs(np.diff(np.log(np.abs([*nearer, code]))))
    return bool(steps[-1] > _STEPS * steps[:-1].max())
