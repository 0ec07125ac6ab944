import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from fitkit import FitError
from fitkit.experiment.yaml_reader import DEEPEST, MOST_BYTES, parse_document


def read(text):
    return parse_document(text if isinstance(text, bytes) else text.encode(), "e.yaml").value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("1E5", 100000.0),
        ("-.5", -0.5),
        ("010", 10),
        ("no", "no"),
        ("on", "on"),
        ("y", "y"),
        ("True", True),
        ("12:30", "12:30"),
        ("2024-03-01", "2024-03-01"),
        ("'1e-3'", "1e-3"),
        ("!!str 5", "5"),
        ("~", None),
        ("-.inf", float("-inf")),
    ],
)
def test_scalars_mean_what_a_person_means(text, value):
    found = read(f"a: {text}")["a"]
    assert found == value and type(found) is type(value)


def test_no_break_spaces_from_a_web_page_are_spaces():
    assert read("a:\n\xa0\xa0-\xa0b:\xa0[1,\xa02]") == {"a": [{"b": [1, 2]}]}


def test_keys_stay_as_typed():
    assert read("{1: a, no: b, null: c, 010: d}") == {"1": "a", "no": "b", "null": "c", "010": "d"}


def test_anchors_and_merges_agree_with_pyyaml():
    text = "a: &a {p: 1, q: [2]}\nb: &b {p: 5, r: 6}\nc: {<<: [*a, *b], q: 3}\nd: *a\n"
    assert read(text) == yaml.safe_load(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_editors_save_them(encoding):
    assert read("---\r\nx: Température (°C)  # µ\r\n".encode(encoding)) == {"x": "Température (°C)"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: 'a' is given twice; it is also on line 1"),
        ("a:\n\tb: 1", "line 2: .*not tabs"),
        ("a: 1\nb: {degree:2}", "line 2: Put a space after the colon"),
        ("a: {formula: max(a, b)*x}", "line 1: .*formula in quotes"),
        ("a: {start: 1,5}", "decimal point"),
        ("a: 1\ny: *", "line 2: .*Quote text"),
        ("a: 1\nb: [1, 2\nc: 3", "line 2: .*Close each bracket"),
        ("a: !!python/object/apply:os.getcwd []", "plain values only"),
        ("a: &a [*a]", "No anchor &a is complete"),
        ("a: 1\n---\nb: 2", "line 3: A second document"),
        ("{[1]: 2}", "A key must be a name"),
        ("a: " + "[" * 100, f"nested deeper than the limit of {DEEPEST}"),
        ("#" * (MOST_BYTES + 1), "over the limit of 2,000,000 bytes"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_name_the_line_and_the_cause(text, message):
    with pytest.raises(FitError, match=f"e.yaml.*{message}"):
        read(text)


@pytest.mark.parametrize("first", ["[1, 2]", "x" * 500_000], ids=["lists", "text"])
def test_aliases_cannot_expand_without_limit(first):
    lines = [f"a0: &a0 {first}", *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12))]
    with pytest.raises(FitError, match="aliases expanded"):
        read("\n".join(lines))


def test_aliases_cannot_nest_without_limit():
    lines = ["a0: &a0 1", *(f"a{n}: &a{n} [[[*a{n - 1}]]]" for n in range(1, 100))]
    with pytest.raises(FitError, match="nested deeper"):
        read("\n".join(lines))


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**9), 10**9)
    | st.floats(allow_nan=False)
    | st.text("ab :#,é"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("abc", min_size=1), inner),
    max_leaves=12,
)


@given(VALUES, st.booleans())
def test_reads_what_pyyaml_writes(value, flow):
    assert read(yaml.safe_dump({"k": value}, default_flow_style=flow)) == {"k": value}


def test_a_formula_cut_at_its_comma_in_a_list_is_named():
    with pytest.raises(FitError, match="line 1: .*'b\\)' on its own.*in quotes"):
        parse_document(b"models: [min(a*x, b)]", "e.yaml")
