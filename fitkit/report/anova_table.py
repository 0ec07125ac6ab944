"""The tests of terms as a table, from what `Anova.to_dict` gives."""

from dataclasses import fields

from fitkit.document import Column, Paragraph, Part, Record, Row, Table
from fitkit.engine.comparison import Comparison, tested_by
from fitkit.errors import listing
from fitkit.report.numbers import NO_VALUE, general, significant


def anova_parts(tests: Record) -> list[Part]:
    rows, notes = [], dict[str, list[str]]()
    for term, test in tests.items():
        if test["reason"]:
            rows.append(Row([term, *[NO_VALUE] * 3]))
            notes.setdefault(f"No test. {test['reason']}", []).append(term)
            continue
        name, statistic = tested_by(test)
        rows.append(Row([term, name, significant(statistic, 4), general(test["p_value"], 3)]))
        if words := allowed_for(test):
            notes.setdefault(f"The test allows for {words}.", []).append(term)
    columns = [Column("term", is_text=True), Column("test", is_text=True), Column("statistic"), Column("p")]
    return [
        Table(columns, rows),
        *(Paragraph(note, "quiet", listing(terms)) for note, terms in notes.items()),
    ]


def allowed_for(test: Record) -> str:
    """In the words with which the test prints itself; empty if it is the textbook's."""
    own = Comparison(**{field.name: test[field.name] for field in fields(Comparison) if field.name in test})
    return repr(own).partition(", allowing for ")[2]
