from contextlib import suppress
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harn.core.errors import UsageError
from harn.core.events import iso_time
from harn.core.when import parse_when


def ms(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


NOW = ms("2027-01-20T20:00Z")  # Already the 21st in Kathmandu, which is 5:45 ahead.


@pytest.mark.parametrize(
    ("texts", "moment"),
    [
        (["2027-01-15", "2027/1/15", "20270115", "15.01.2027", "1/15/2027"], "2027-01-14T18:15Z"),
        (["Jan 15, 2027", "15 JANUARY 2027", "jan 15", "\ufeff 2027-01-15\r\n"], "2027-01-14T18:15Z"),
        (["today", "Today"], "2027-01-20T18:15Z"),
        (["yesterday"], "2027-01-19T18:15Z"),
        (["2h", "2 hours ago", "120m", "7200 S"], "2027-01-20T18:00Z"),
        (["1.5d", "36h"], "2027-01-19T08:00Z"),
        (["2027-01-02 14:30", "2027-01-02t14:30:00", "2 Jan 2027 2:30pm"], "2027-01-02T08:45Z"),
        (["2027-01-02T14:30:00.000Z", "2027-01-02 16:30+02:00", "Jan 2 2027 14:30 UTC"], "2027-01-02T14:30Z"),
        (["01:00", "1am"], "2027-01-20T19:15Z"),
        (["now"], "2027-01-20T20:00Z"),
    ],
)
def test_times_are_read_in_the_users_own_zone(zone, texts, moment):
    zone("Asia/Kathmandu")
    assert {text: parse_when(text, NOW) for text in texts} == dict.fromkeys(texts, ms(moment))


def test_a_day_ends_at_midnight_even_when_the_clocks_change(zone):
    zone("America/New_York")
    assert parse_when("2027-03-14", NOW, end=True) - parse_when("2027-03-14", NOW) == 23 * 3_600_000
    assert parse_when("2h", NOW, end=True) == parse_when("2h", NOW)


@pytest.mark.parametrize(
    "text",
    ["", "5", "2027", "-2h", "2mo", "soon", "2027-02-30", "01/02/2027", "Jan 2 9:00 CST", "Jan 2 9:00 UTC+2"],
)
def test_what_would_be_a_guess_is_refused(text):
    with pytest.raises(UsageError, match="2027-01-02"):
        parse_when(text, NOW)


@given(st.text() | st.text("0123456789-/:. TZ+hdjanpm", max_size=30))
def test_any_text_is_a_time_that_sqlite_can_hold_or_a_refusal(text):
    with suppress(UsageError):
        assert abs(parse_when(text, NOW, end=True)) < 2**63


@given(st.integers(0, 4 * 10**12))
def test_a_printed_time_reads_back(moment):
    assert parse_when(iso_time(moment), NOW) == moment
