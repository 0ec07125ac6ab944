"""Coefficients on the scale of a logit or a logarithm, as the ratios that they stand for."""

from math import exp, inf

from fitkit.plugin.report import Column, Paragraph, Part, Record, Row, Table, span, to_error

_MOST_ROWS = 30
_LARGEST_EXPONENT = 700.0
_BY_NOISE = {"poisson": "rate ratio", "negative_binomial": "rate ratio", "binomial": "risk ratio"}
"""What a coefficient stands for under the log link."""


def ratio_table(record: Record) -> list[Part]:
    """Empty for other links. The limits are those of the coefficients, so they follow the same method."""
    if not (title := _title(record)):
        return []
    has_intercept, intervals = "intercept" in record["params"], record.get("intervals") or {}
    names = [
        name
        for name in record["params"]
        # With no intercept, a level's coefficient may be its own odds or rate, and no ratio.
        if name not in ("intercept", "1", *record["fixed"]) and (has_intercept or "]" not in name)
    ]
    rows = []
    for name in names[:_MOST_ROWS]:
        error, limits = record["stderr"][name], intervals.get(name)
        # A value with no error may be one that has run off, which means only "very large".
        ratio = _exp(record["params"][name]) if error else None
        low, high = map(_exp, limits or (None, None))
        error = ratio * min(error, 1.0) if ratio else (low or high or 0) / 10
        interval = span(low, high, error) if limits else ""
        rows += [Row([name, to_error(ratio, error), interval])] * bool(ratio or interval)
    columns = [Column("parameter", is_text=True), Column(title)]
    table = Table([*columns, Column(f"{100 * record.get('level', 0.95):g}% interval")], rows).filled()
    rest = Paragraph(f"The other {len(names) - _MOST_ROWS:,} are exp of their parameters too.", "quiet")
    return [table, *[rest] * (len(names) > _MOST_ROWS)] if rows else []


def _title(record: Record) -> str:
    if record.get("link") != "log":
        return "odds ratio" if record.get("link") == "logit" else ""
    noise = (record.get("score") or {}).get("noise")
    return _BY_NOISE.get(str(noise), "ratio of means")


def _exp(value: float | None) -> float | None:
    return None if value is None else exp(value) if value < _LARGEST_EXPONENT else inf
