"""import, on a made-up database in the host's form. test_import_real.py uses the host's own."""

import json
import os
import sqlite3
from contextlib import closing, suppress
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harn.adapters.opencode import history, messages
from harn.core.errors import HarnError, PayloadError
from harn.core.signals import Prompt, SessionStart, Stop
from harn.ledger import backfill
from harn.ledger.journal import Journal
from harn.system.owner import owner_of
from harn.system.project import alone

T0 = 1_700_000_000_000
TOKENS = {"input": 1000, "output": 100, "reasoning": 0, "cache": {"read": 0, "write": 0}}
SCHEMA = """
CREATE TABLE session_v2 (id, parent_id, fork_session_id, directory, title, version, cost DEFAULT 0,
  tokens_input DEFAULT 0, tokens_output DEFAULT 0, tokens_reasoning DEFAULT 0, tokens_cache_read DEFAULT 0,
  tokens_cache_write DEFAULT 0, time_created, time_updated, time_idle, time_suspended);
CREATE TABLE session_message (id, session_id, type, seq INTEGER PRIMARY KEY, time_created, data);
CREATE TABLE credential (value);
"""


def user(text="Fix it"):
    return "user", {"text": text}


def step(call=None, cost=0.5, path=None, **fields):
    tool, arguments = ("write", {"path": path}) if path else ("shell", {"command": "make"})
    state = {"status": "completed", "input": arguments, "content": [{"type": "text", "text": "built"}]}
    content = [{"type": "tool", "id": call, "name": tool, "state": state}] if call else []
    model, finish = {"providerID": "p", "id": "m"}, "tool-calls" if call else "stop"
    return "assistant", {
        "model": model,
        "content": content,
        "finish": finish,
        "cost": cost,
        "tokens": TOKENS,
        **fields,
    }


IDLE = "idle", {"outcome": "succeeded"}


class Host:
    def __init__(self, path, root):
        path.parent.mkdir(parents=True)
        self.path, self.root, self.time, self.count = path, root, T0, 0
        self.db = sqlite3.connect(path, isolation_level=None)
        self.db.executescript(f"PRAGMA synchronous = OFF; {SCHEMA}")

    def add(self, *stored, session="ses_a", **columns):
        """Messages are msg_1, msg_2 and so on, a second apart."""
        if not self.db.execute("SELECT 1 FROM session_v2 WHERE id = ?", (session,)).fetchone():
            row = {"id": session, "directory": str(self.root), "time_created": self.time, **columns}
            names, marks = ", ".join(row), ", ".join("?" * len(row))
            self.db.execute(f"INSERT INTO session_v2 ({names}) VALUES ({marks})", tuple(row.values()))
        for kind, message in stored:
            self.time, self.count = self.time + 1000, self.count + 1
            times = {"created": self.time, "completed": self.time + 10}
            for part in message.get("content", ()):
                part["time"] = times
            row = (f"msg_{self.count}", session, kind, self.time, json.dumps({"time": times, **message}))
            self.db.execute("INSERT INTO session_message VALUES (?, ?, ?, NULL, ?, ?)", row)
            spent = "tokens" in message
            self.db.execute(
                """UPDATE session_v2 SET time_updated = ?, cost = cost + ?, tokens_input = tokens_input + ?,
                   tokens_output = tokens_output + ? WHERE id = ?""",
                (self.time, message.get("cost", 0), 1000 * spent, 100 * spent, session),
            )


@pytest.fixture
def host(ledger):
    host = Host(history.database_path(os.environ), ledger.project.root)
    with closing(host.db):
        yield host


def totals(ledger):
    """Turns, calls and cost after an import, which a second one must leave as they are."""
    ledger.harn("import")
    assert ledger.json("import")["sessions"] == 0
    assert ledger.sql("SELECT * FROM open_turns") == []
    assert len(ledger.events("turn.started")) == len(ledger.events("turn.completed"))
    assert len(ledger.events("tool.requested")) == len(ledger.events("tool.completed"))
    ledger.harn("verify")
    return ledger.sql("SELECT sum(turns), sum(calls), sum(cost) FROM sessions")[0]


def live_step(call, message):
    fields = {"tool_name": "shell", "tool_use_id": call, "tool_response": "built"}
    usage = {"message_id": message, "cost_usd": 0.5, "tokens": {"input": 1000, "output": 100}}
    return ("pre-tool-use", fields), ("post-tool-use", fields), ("usage", usage)


PROMPT = "user-prompt-submit", {"prompt": "Fix it", "message_id": "msg_1"}
STOP = "stop", {"time": T0 + 5000}
TOTAL = "usage-total", {"total": {"cost_usd": 1.5, "tokens": {"input": 3000, "output": 300}}}


@pytest.mark.parametrize(
    "recorded",
    [
        (),
        (PROMPT, STOP),
        (PROMPT, *live_step("c", "msg_2"), STOP),
        (PROMPT, *live_step("c", "msg_2")),
        (PROMPT, live_step("c", "msg_2")[0]),
        (*live_step("c", "msg_3"), STOP),
        (PROMPT, *live_step("c", "msg_2"), TOTAL, STOP),
    ],
    ids=["nothing", "no step", "one step", "no end", "open call", "no prompt", "steps taken from the total"],
)
def test_a_turn_recorded_in_part_is_filled_though_its_calls_share_an_id(ledger, host, recorded, monkeypatch):
    monkeypatch.setattr(backfill, "_SIGNALS_AT_ONCE", 2)
    host.add(user(), step("c"), step("c"), step(), IDLE, user(), step("c"), IDLE)
    ledger.record(*recorded, time=T0 + 2000)
    assert totals(ledger) == (2, 3, 2.0)
    assert [e["payload"]["outcome"] for e in ledger.events("turn.completed")] == ["succeeded"] * 2


@pytest.mark.parametrize("transactions", range(1, 5))
def test_an_import_that_was_cut_short_is_finished_by_the_next(ledger, host, monkeypatch, transactions):
    host.add(user(), step("a"), step("b"), step(), IDLE)
    with monkeypatch.context() as patch:
        patch.setattr(backfill, "_SIGNALS_AT_ONCE", 2)
        pauses = [None] * (transactions - 1) + [KeyboardInterrupt]
        patch.setattr(backfill, "time", Mock(sleep=Mock(side_effect=pauses)))
        ledger.harn("import", code=1)
    assert totals(ledger) == (1, 2, 1.5)
    assert [e["payload"]["outcome"] for e in ledger.events("tool.completed")] == ["succeeded"] * 2


def test_steering_compaction_a_persons_shell_and_turns_with_no_end(ledger, host):
    shell = "shell", {"shellID": "sh_1", "command": "ls", "status": "exited", "exit": 2}
    compaction = "compaction", {"status": "completed", "cost": 0.5, "tokens": TOKENS}
    host.add(user(), step("a"), user("Steer \ud83d"), step(), IDLE, shell, compaction, IDLE)
    ledger.record(
        ("turn-start", {}),
        ("compaction", {"cost_usd": 0.5, "tokens": {"input": 1000, "output": 100}}),
        ("stop", {"time": T0 + 8000}),
        time=T0 + 6990,
    )
    host.add(user(), step("b", error={"type": "aborted", "message": "Step interrupted"}), user(), step())
    assert totals(ledger) == (4, 3, 2.5)
    assert [len(ledger.events(kind)) for kind in ("turn.steered", "context.compacted")] == [1, 1]
    assert [e["payload"]["outcome"] for e in ledger.events("turn.completed")][2:] == [
        "interrupted",
        "succeeded",
    ]


def test_running_turns_are_left_alone(ledger, host):
    host.add(user(), step(), IDLE, user("Running"), step("a"), time_suspended=T0)
    host.add(user(), step("b"), IDLE, session="ses_b")
    with closing(Journal(ledger.project, "opencode")) as journal, journal.entry("redacted") as entry:
        entry.record(Prompt(session_id="ses_b", cwd="/", prompt="Live"), owner_of(os.getpid()))
    assert ledger.json("import")["running"] == 2
    assert ledger.sql("SELECT id, turns, calls, cost FROM sessions") == [
        ("ses_a", 1, 0, 0.5),
        ("ses_b", 1, 0, 0),
    ]
    assert ledger.sql("SELECT session FROM open_turns") == [("ses_b",)]


def test_a_turn_that_a_rejection_ended_is_not_taken_for_running(ledger, host):
    host.add(user(), step("a", error={"type": "aborted", "message": "Step interrupted"}), time_suspended=T0)
    assert totals(ledger) == (1, 1, 0.5)


def test_only_this_projects_sessions_are_imported(box, ledger, host, tmp_path):
    box.git("worktree", "add", "-q", tmp_path / "tree")
    box.git("init", "-q", "vendor/nested")
    places = {
        "ses_sub": box.root / "src/deleted",
        "ses_tree": tmp_path / "tree",
        "ses_nested": box.root / "vendor/nested",
        "ses_sibling": f"{box.root}-2",
    }
    for session, place in places.items():
        host.add(user(), step("a", path="f"), IDLE, session=session, directory=str(place))
    ledger.harn("import")
    changed = {e["scope"]["session_id"]: e["payload"]["paths"] for e in ledger.events("files.changed")}
    assert changed == {"ses_sub": ["src/deleted/f"], "ses_tree": ["f"]}


def test_dry_run_since_and_an_unpriced_model(ledger, host):
    host.add(user(), step(), IDLE, session="ses_old")
    host.time += 10**10
    host.add(user(), step("a", cost=0), IDLE)
    before = host.path.read_bytes()
    planned = ledger.json("import", "--since", "2024-01-01", "--dry-run")
    assert not ledger.project.state_dir.exists()
    assert ledger.json("import", "--since", "2024-01-01") == planned | {"dry_run": False}
    assert ledger.sql("SELECT id, unpriced FROM sessions") == [("ses_a", 1)]
    assert ledger.events("usage.observed")[0]["payload"]["cost_usd"] is None
    assert host.path.read_bytes() == before


def test_redaction_and_the_capture_setting_apply(ledger, host):
    host.add(user("PASSWORD=correct-horse-9 opens it"), IDLE)
    ledger.harn("import")
    ledger.project.config_path.parent.mkdir()
    ledger.project.config_path.write_text("capture: metadata")
    host.add(user("private words"), IDLE)
    assert totals(ledger)[0] == 2
    assert [text for text in ("correct-horse", "private words", "opens it") if ledger.holding(text)] == [
        "opens it"
    ]


@pytest.mark.parametrize("removal", [("erase", "ses_a"), ("prune", "--before", "2024-01-01")])
def test_what_was_removed_stays_out_even_of_a_gap_that_is_filled_later(ledger, host, removal):
    host.add(user("old-prompt"), step("a", path="old-path"), IDLE)
    host.add(user("old-errand"), IDLE, session="ses_b", parent_id="ses_a", title="old-title")
    ledger.record(PROMPT, STOP, time=T0)
    ledger.harn(*removal, "--yes")
    host.time = ledger.sql("SELECT max(time) FROM events")[0][0]
    host.add(user("new-prompt"), IDLE)
    assert totals(ledger) == (3, 1, 0.5)
    assert not ledger.holding("old-")
    assert ledger.holding("new-prompt")


def test_a_message_of_an_unknown_form_costs_only_its_own_session(ledger, host):
    host.add(user(), ("assistant", {"content": [{"type": "tool"}]}), IDLE)
    host.add(user(), ("novel", {}), IDLE, session="ses_b")
    assert "ses_a was not imported in full. Its message msg_2" in ledger.harn("import", code=1)
    assert ledger.sql("SELECT id FROM sessions") == [("ses_b",)]


def test_the_database_is_found_as_the_host_finds_it_and_others_are_refused(
    ledger, host, tmp_path, monkeypatch
):
    host.add(user(), IDLE)
    with history._reading(host.path) as db, pytest.raises(sqlite3.DatabaseError, match="prohibited"):
        db.execute("SELECT * FROM credential")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    assert "no session of this project" in ledger.harn("import")
    monkeypatch.setenv("OPENCODE_DB", str(host.path))
    assert ledger.json("import", "--dry-run")["turns"] == 1

    monkeypatch.setenv("OPENCODE_DB", "other.db")
    other = tmp_path / "data/opencode/other.db"
    other.parent.mkdir(parents=True)
    with closing(sqlite3.connect(other)) as db:
        db.execute("CREATE TABLE session (id)")
    assert f"{other} is the database of OpenCode V1" in ledger.harn("import", code=1)
    other.write_text("not a database " * 100)
    assert "cannot be read" in ledger.harn("import", code=1)


def test_two_imports_do_not_run_at_once(ledger, host):
    host.add(user(), IDLE)
    with alone(ledger.project, "import", HarnError("taken")):
        assert "Another harn import" in ledger.harn("import", code=1)


VALID = [
    user(),
    step("a"),
    step(),
    IDLE,
    ("compaction", {"status": "failed"}),
    ("shell", {"status": "running"}),
]
junk = st.none() | st.integers() | st.text(max_size=3) | st.just([{}]) | st.just({"created": 1})
fields = st.sampled_from(
    ["time", "text", "files", "content", "tokens", "model", "error", "finish", "outcome"]
)


@given(st.lists(st.tuples(st.sampled_from(VALID), st.dictionaries(fields, junk, max_size=1)), max_size=6))
def test_any_messages_give_whole_turns_or_a_clear_error(drawn):
    stored = []
    for number, ((kind, message), spoiled) in enumerate(drawn):
        times = {"time": {"created": number, "completed": number}}
        content = {"content": [part | times for part in message.get("content", ())]}
        stored.append((f"msg_{number}", kind, json.dumps(message | times | content | spoiled).encode()))
    with suppress(PayloadError):
        for turn in messages.turns(SessionStart(session_id="s", cwd="/"), stored, running=False):
            assert [isinstance(signal, Stop) for signal in turn.signals].index(True) == len(turn.signals) - 1


def test_filling_in_an_older_turn_leaves_the_latest_outcome(ledger, host):
    host.add(user("missed"), IDLE)
    ledger.record(
        ("user-prompt-submit", {"prompt": "Later"}),
        ("stop", {"outcome": "failed"}),
        time=host.time + 3_600_000,
    )
    ledger.harn("import")
    assert ledger.sql("SELECT turns, outcome FROM sessions") == [(2, "failed")]
