"""Cursors, threads and forms, without a server."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harn import UsageError
from harn.adapters.opencode import attending
from harn.core.control import read_cursor, write_cursor


@given(st.text(), st.integers(min_value=1))
def test_a_cursor_is_read_whole_or_not_at_all(session, cut):
    cursor = write_cursor("opencode", session)
    assert read_cursor(cursor, "opencode") == session
    assert read_cursor(cursor[:-cut], "opencode") is None


@given(st.text(st.characters()))
def test_other_text_is_no_cursor(text):
    assert read_cursor(text, "opencode") is None


def test_a_turn_whose_host_was_killed_ends_without_an_idle_message():
    user = {"type": "user", "id": "u", "text": "Go", "time": {"created": 1}}
    cut = user | {"type": "assistant", "content": [], "model": {"providerID": "p", "id": "m"}}
    whole = cut | {"time": {"created": 1, "completed": 2}}
    rows = [user, cut, user, whole, user, whole, {"type": "idle"}, user]
    assert [entry.turn for entry in attending.entries(rows)] == [1, 1, 2, 2, 2, 2, 3]


def test_a_tools_form_gets_the_types_it_asks_for():
    kinds = ("boolean", "integer", "number", "string")
    form = {"fields": [{"key": kind, "type": kind} for kind in (*kinds, "external")]}
    filled = attending.filled(form, [["No"], ["3"], ["1.5"], ["4"]])
    assert filled == {"boolean": False, "integer": 3, "number": 1.5, "string": "4"}
    with pytest.raises(UsageError, match="not a valid integer"):
        attending.filled(form, [["yes"], ["three"], ["1"], [""]])
