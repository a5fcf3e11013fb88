import pytest

from klgui import InputError
from klgui.data.tables.entered_table import MAX_ENTERED_LENGTH, parse_entered_table


@pytest.mark.parametrize(
    "text",
    ["1.5  -2 A\n\n3 4 B\n", "1.5, −2, A\n3, 4, B", "p\tq\tkind\r\n1,5\t-2\tA\r\n3\t4\tB", "1.5，-2，A\n３，4，B"],
)
def test_separators_give_one_table(text):
    table = parse_entered_table(text)
    assert table.values.tolist() == [[1.5, -2], [3, 4]] and table.labels == ("A", "B")


def test_numeric_last_column_is_a_class_on_request():
    assert parse_entered_table("1 1\n3 2").labels == ()
    assert parse_entered_table("1 1\n3 2", has_labels=True).labels == ("1", "2")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("1 2", "too_short"),
        ("a b\n1 2", "too_short"),
        ("1 2\n3", "ragged"),
        ("1 2\nnan 4", "not_a_number"),
        ("1 2\n3 4\n5 6o", "not_a_number"),
        ("a a\n1 2\n3 4", "duplicate_names"),
        ("1,250\t2\n3\t4", "ambiguous_number"),
        pytest.param("1\n" * MAX_ENTERED_LENGTH, "too_long", id="long"),
    ],
)
def test_bad_tables_are_refused(text, code):
    with pytest.raises(InputError) as error:
        parse_entered_table(text)
    assert error.value.code == f"entered_table_{code}"
