"""The derived tables, and the work that questions and recording do, counted in SQLite's own steps."""

import re
import sqlite3
from contextlib import closing

import pytest

from bench import ledgers
from harn.core import signals
from harn.ledger import activity, blocks, derive, live, queries, totals
from harn.ledger.blame import blame
from harn.ledger.schema import DERIVED
from harn.ledger.store import reading
from harn.system.project import find_project


def derived(db):
    return {
        name: db.execute(f"SELECT * FROM {name}").fetchall() for name in re.findall(r"TABLE (\w+)", DERIVED)
    }


@pytest.fixture
def copy(varied):
    with reading(find_project(varied[3000])) as source, closing(sqlite3.connect(":memory:")) as db:
        source.backup(db)
        yield db


def test_a_rebuild_equals_live_derivation_and_keeps_claims(copy):
    live.claim(copy, "/a", live.open_turns(copy)[0].root)
    before = derived(copy)
    assert all(before[name] for name in ("sessions", "spend", "turns", "open_turns", "blocks"))
    copy.execute("UPDATE sessions SET cost = 0")
    derive.rebuild(copy)
    assert derived(copy) == before
    assert copy.execute("SELECT path FROM claims").fetchall() == [("/a",)]


@pytest.mark.parametrize("every", [1, 3])
def test_forgetting_equals_a_rebuild(copy, every):
    before = derived(copy)
    erase = "UPDATE events SET body = NULL, digest = x'00' WHERE body NOT NULL AND seq % ? = 0 RETURNING seq"
    derive.forget(copy, [seq for (seq,) in copy.execute(erase, (every,)).fetchall()])
    forgotten = derived(copy)
    derive.rebuild(copy)
    assert before != forgotten == derived(copy)
    assert every > 1 or not re.search("Fix the|varied", repr(forgotten))


def test_erased_events_show_without_content(diary):
    diary.start("ses_a", "hunter2", title="hunter2")
    diary.send(signals.SessionRename, "ses_a", title="hunter2")
    diary.call("ses_a", "write", output="hunter2", path="hunter2")
    diary.stop("ses_a")
    diary.harn("erase", "ses_a", "--yes")
    assert "write  ✓  1.0s  (erased)" in diary.text("log")
    assert "hunter2" not in diary.text("log") + diary.text("sessions") + diary.text("sessions", "--json")
    assert diary.rows("search", "hunter2") == diary.rows("blame", "hunter2") == []


def test_a_waiting_call_writes_no_derived_table_even_when_a_block_is_due(diary):
    diary.start("ses_a")
    statements = []
    with diary.journal.store.locked() as db:
        db.set_trace_callback(statements.append)
    for _ in range(blocks.SIZE):
        diary.request("ses_a", "read", path="a")
    assert set(re.findall(r"(?:INTO|UPDATE|FROM) (\w+)", " ".join(statements))) == {"events", "states"}
    assert len(db.execute("PRAGMA index_list(events)").fetchall()) == 2
    assert len(diary.rows("log", "--all", "--tool", "read")) == blocks.SIZE


QUESTIONS = {
    "log": lambda db: list(queries.events(db, last=50)),
    "last session": lambda db: list(
        queries.events(db, sessions=[queries.resolve_session(db, "last")], last=50)
    ),
    "rare type": lambda db: list(queries.events(db, types=["turn.retried"], last=50)),
    "rare tool": lambda db: list(queries.events(db, tool=ledgers.RARE_TOOL, last=50)),
    "no such pair": lambda db: list(queries.events(db, tool="read", outcome="interrupted", last=50)),
    "rare path": lambda db: list(queries.events(db, paths=[ledgers.RARE_PATH], last=50)),
    "until": lambda db: list(queries.events(db, until=queries.event_at(db, 5).time, last=50)),
    "since": lambda db: list(queries.events(db, since=2**50, last=50)),
    "sessions": lambda db: totals.recent(db, None, 10),
    "cost": lambda db: totals.by_day(db, None, None),
    "blame": lambda db: blame(db, [ledgers.HOT_PATH], 5, tracked=True),
    "rare blame": lambda db: blame(db, [ledgers.RARE_PATH], 5, tracked=True),
    "status": activity.current,
}


def steps(root, question):
    ticks = []
    with reading(find_project(root)) as db:
        db.set_progress_handler(lambda: ticks.append(1), 10)
        question(db)
    return 10 * len(ticks)


@pytest.mark.parametrize("name", QUESTIONS)
def test_no_question_reads_every_event(varied, name):
    """The plainest pass over the events, or over an index of them, takes three steps for each."""
    (few, small), (many, large) = varied.items()
    assert steps(large, QUESTIONS[name]) - steps(small, QUESTIONS[name]) < many - few


def test_a_long_session_makes_its_latest_events_no_dearer(tmp_path):
    short, long = (ledgers.build_marathon(tmp_path / str(calls), calls) for calls in (300, 2500))
    for name in ("last session", "sessions", "status"):
        assert steps(long, QUESTIONS[name]) - steps(short, QUESTIONS[name]) < 2500, name


def test_an_event_without_content_takes_at_most_500_bytes(tmp_path):
    root = ledgers.build(tmp_path / "project", 10_000, "metadata")
    assert find_project(root).ledger_path.stat().st_size <= 500 * 10_000
