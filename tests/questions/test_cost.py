from collections import Counter
from datetime import datetime

import pytest

from harn.core import signals
from harn.core.events import iso_time
from harn.core.usage import Tokens, Total
from harn.core.when import local
from harn.ledger import queries, totals
from harn.ledger.derive import USAGE_TYPES
from harn.ledger.store import reading
from harn.system.project import find_project


def test_subagents_compaction_and_titles_count_once_and_a_fork_or_resume_adds_nothing(diary):
    diary.start("ses_a")
    diary.spend("ses_a", 1)
    diary.start("ses_kid", parent_session_id="ses_a")
    diary.spend("ses_kid", 2, "a/small")
    diary.spend("ses_a", 4, kind=signals.Compaction)
    total = Total(5.25, Tokens(250, 20, 2, 2000, 10))
    diary.send(signals.UsageTotal, "ses_a", total=total)
    diary.stop("ses_a")
    diary.start("ses_a", total=total)
    diary.send(signals.UsageTotal, "ses_a", total=total)
    diary.stop("ses_a")
    diary.start("ses_fork", forked_from="ses_a")
    (row,) = diary.rows("cost", "--by", "session")
    assert (row["session_id"], row["cost_usd"], row["cost_complete"]) == ("ses_a", 7.25, True)
    assert row["tokens"] == {
        "input": 350,
        "output": 30,
        "reasoning": 3,
        "cache_read": 3000,
        "cache_write": 15,
    }
    models = [(row["model"], row["cost_usd"]) for row in diary.rows("cost", "--by", "model")]
    assert models == [("a/b", 5), ("a/small", 2), (None, 0.25)]
    assert sum(row["cost_usd"] for row in diary.rows("cost")) == 7.25
    listed = [(row["session_id"], row["subagents"], row["cost_usd"]) for row in diary.rows("sessions")]
    assert listed == [("ses_a", 1, 7.25), ("ses_fork", 0, None)]


def test_a_model_with_no_price_is_unknown_and_totals_say_so(diary):
    diary.start("ses_a")
    diary.spend("ses_a", None, "local/free")
    assert [row["cost_usd"] for row in diary.rows("cost")] == [None]
    assert "$" not in diary.text("cost") + diary.text("sessions") + diary.text("status")
    diary.spend("ses_a", 2)
    (row,) = diary.rows("cost", "--by", "session")
    assert (row["cost_usd"], row["cost_complete"], row["unpriced_requests"]) == (2, False, 1)
    assert "partly unknown: 1 request had no price" in diary.text("cost")
    assert all("≥ $2.00" in diary.text(name) for name in ("cost", "sessions", "status"))


def test_a_day_is_the_users_own(diary, zone):
    zone("Asia/Kathmandu")
    diary.clock = round(datetime.fromisoformat("2027-01-01T23:59:56+05:45").timestamp() * 1000)
    diary.start("ses_a")
    diary.spend("ses_a", 1)
    diary.spend("ses_a", 2)
    assert [(row["day"], row["cost_usd"]) for row in diary.rows("cost")] == [
        ("2027-01-01", 1),
        ("2027-01-02", 2),
    ]
    assert [row["cost_usd"] for row in diary.rows("cost", "--by", "session", "--since", "2027-01-02")] == [2]
    lines = [line.split()[:3] for line in diary.text("cost", "-n", 1).splitlines()[1:]]
    assert lines == [["other", "days", "$1.00"], ["2027-01-02", "$2.00", "1"], ["total", "$3.00", "2"]]


def test_every_grouping_equals_the_events_from_any_moment_on(varied, zone):
    zone("America/St_Johns")
    with reading(find_project(varied[30_000])) as db:
        usage = list(queries.events(db, types=USAGE_TYPES))
        for since in (None, *(event.time for event in usage[5::1500])):
            days = Counter()
            for event in (event for event in usage if event.time >= (since or 0)):
                days[local(event.time).date()] += event.facts["cost_usd"] or 0
            found = {day: spent.cost for day, spent in totals.by_day(db, since, None)}
            assert found == pytest.approx(dict(days)), iso_time(since or 0)
            assert list(found) == sorted(days)
            for rows in (totals.by_model(db, since), totals.by_session(db, since, None)):
                assert sum(spent.cost for _, spent in rows) == pytest.approx(days.total())
            assert totals.overall(db, since).cost == pytest.approx(days.total())


def test_a_subagent_whose_parent_was_never_recorded_still_counts(diary):
    diary.start("ses_kid", parent_session_id="ses_lost")
    diary.spend("ses_kid", 2)
    for question in (("cost", "--by", "session"), ("sessions", "--since", "2h"), ("status",)):
        assert [(row["session_id"], row["cost_usd"]) for row in diary.rows(*question)] == [("ses_kid", 2)]
