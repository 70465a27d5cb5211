"""import, on what the real host stores."""

import json
import os

import pytest

from harn.adapters.opencode import history, messages
from harn.core.signals import SessionStart
from harn.ledger.anchor import anchor_path
from harn.ledger.recorded import RecordedTurns
from harn.ledger.store import reading
from harn.runs.scripted import Reply, call
from tests.support.sandbox import LATEST, OLDER, on

SECRET = "marzipan-otter"
COMPARED = {
    "session.started": ("parent_session_id", "root_session_id", "forked_from", "host_version"),
    "turn.started": ("prompt", "worktree"),
    "turn.completed": ("outcome", "answer", "error"),
    "tool.requested": ("tool", "input", "paths"),
    "tool.completed": ("tool", "outcome", "exit_code", "child_session_id"),
    "files.changed": ("paths", "source"),
    "usage.observed": ("model", "message_id", "tokens"),
}


def account(ledger):
    """What a ledger says happened, in a form that does not depend on when it was recorded."""
    told = [
        [e["event_type"], e["scope"]["session_id"], e["scope"]["call_id"], *map(e["payload"].get, names)]
        for e in ledger.events()
        if (names := COMPARED.get(e["event_type"]))
    ]
    totals = ledger.sql("SELECT id, title, turns, calls, denied, round(cost, 9), unpriced FROM sessions")
    return sorted(map(json.dumps, told)), totals


def session_of(run):
    return json.loads(run.stdout.split("\n")[0])["sessionID"]


def missing(ledger):
    with reading(ledger.project) as db:
        return history.missing_turns(ledger.project, os.environ, 0, RecordedTurns(db))


@on(LATEST, OLDER)
def test_live_recording_and_import_agree_and_nothing_is_counted_twice(box, model, ledger):
    box.init("guard: {rules: [{id: no-tags, action: deny, command: git tag}]}")
    model.script("errand", call("shell", command="echo kid"), "Kid done")
    prompt = model.script(
        "work",
        call("shell", command="echo hi > x; exit 3"),
        Reply(calls=[("shell", {"command": "sleep 9", "timeout": 50}), ("read", {"path": "nowhere"})]),
        call("edit", path="x", oldString="hi", newString="ho"),
        call("shell", command="git tag v1"),
        call("shell", command="git push --force"),
        call("execute", code="return await tools.opencode.session_rename({title: 'Renamed'})"),
        call("subagent", description="Errand", prompt="errand", agent="general"),
        "Finished",
    )
    first = session_of(box.opencode(prompt))
    box.opencode(model.script("branch", Reply("No key", status=401)), "--session", first, "--fork", code=1)
    live = account(ledger)
    outcomes = {e["payload"]["outcome"] for e in ledger.events("tool.completed")}
    assert outcomes == {"succeeded", "failed", "timed_out", "denied"}
    assert missing(ledger) == []
    assert ledger.json("import")["sessions"] == 0
    assert account(ledger) == live

    ledger.delete()
    anchor_path(ledger.project).unlink()
    assert len(missing(ledger)) == 3
    assert "Imported 3 turns and 10 calls in 3 sessions" in box.harn("import").stdout
    assert account(ledger) == live
    assert {event["provenance"] for event in ledger.events()} == {"imported"}
    assert missing(ledger) == []

    box.opencode(model.script("resume", "Resumed"), "--session", first)
    assert ledger.json("import")["sessions"] == 0
    [(turns, cost)] = ledger.sql("SELECT turns, cost FROM sessions WHERE id = ?", first)
    assert (turns, cost) == (2, pytest.approx(9 * 0.002 + 0.0002))
    ledger.harn("verify")


@pytest.mark.parametrize(("sent", "turns"), [(150, 1), (250, 2)])
def test_a_turn_migrated_from_v1_ends_without_an_idle_message(sent, turns):
    stored = [
        ("first", "user", {"text": "First", "time": {"created": 0}}),
        ("step", "assistant", {"content": [], "finish": "stop", "time": {"created": 100, "completed": 200}}),
        ("second", "user", {"text": "Second", "time": {"created": sent}}),
    ]
    start = SessionStart(session_id="ses_a", cwd="/", host_version="1.19.5")
    rows = [(name, kind, json.dumps(data).encode()) for name, kind, data in stored]
    assert len(list(messages.turns(start, rows, running=False))) == turns


def test_an_unwired_run_is_completed_and_an_erased_secret_stays_out(box, model, ledger):
    prompt = model.script("work", call("shell", command=f"echo {SECRET}"), "Finished")
    [run] = box.rows("run", "--adapter", "opencode", prompt)
    ledger.harn("import")
    assert ledger.sql("SELECT turns, calls, cost FROM sessions") == [(1, 1, pytest.approx(run["cost_usd"]))]
    assert len(ledger.events("usage.observed")) == 2

    box.opencode(model.script(f"Never recorded: {SECRET}", "Fine"))
    assert "own history still holds the text" in ledger.harn("erase", "--matching", SECRET, "--yes")
    assert ledger.json("import")["without_content"] == 1
    assert ledger.sql("SELECT sum(turns) FROM sessions") == [(2,)]
    assert ledger.holding(SECRET) == []
    assert missing(ledger) == []
    ledger.harn("verify")


def test_a_prompt_after_a_v1_step_that_never_finished_starts_a_turn():
    stored = [
        ("msg_1", "user", {"text": "First", "time": {"created": 1}}),
        ("msg_2", "assistant", {"content": [], "time": {"created": 2, "completed": 9}}),
        ("msg_3", "user", {"text": "Second", "time": {"created": 8}}),
    ]
    start = SessionStart(session_id="ses_a", cwd="/", host_version="1.19.5")
    turns = messages.turns(start, [(*row[:2], json.dumps(row[2]).encode()) for row in stored], running=False)
    assert [turn.ids for turn in turns] == [("msg_1", "msg_2"), ("msg_3",)]
