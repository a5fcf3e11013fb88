import pickle

import pytest

from klgui.runtime.errors import InputError
from klgui.runtime.messages import format_names, get_message_code, tr, tr_plural


def test_parameters_are_not_parsed_as_templates():
    assert tr("No class {name}.", name="{0!r} {x}") == "No class {0!r} {x}."


@pytest.mark.parametrize(("count", "expected"), [(0, "0 rows"), (1, "1 row"), (1200, "1,200 rows")])
def test_plural_forms(count, expected):
    assert tr_plural("{count:,} row", "{count:,} rows", count) == expected


def test_plain_text_has_no_code():
    assert get_message_code("cancelled") == ""


def test_error_keeps_code_of_finished_message():
    error = InputError(tr("No class {name}.", code="unknown_class", name="{a}"))
    assert (str(error), error.code) == ("No class {a}.", "unknown_class")


def test_error_survives_pickling():
    error = pickle.loads(pickle.dumps(InputError("No class {name}.", code="unknown_class", name="{a}")))
    assert (str(error), error.code, error.message.parameters) == ("No class {a}.", "unknown_class", {"name": "{a}"})


def test_long_name_list_is_truncated():
    assert format_names(list("abcd"), 2) == "'a', 'b' and 2 more"
