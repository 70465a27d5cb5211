"""erase and prune."""

import json
import os
import pty
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harn.core.events import Event, now
from harn.ledger import erase
from harn.ledger.journal import Journal
from harn.ledger.matching import Needle
from harn.system.copies import new_folder
from tests.support.sandbox import BIN

SECRET = "marzipan-otter"


def test_a_secret_leaves_every_file_while_a_recorder_holds_the_ledger_open(box, ledger):
    recorder = box.start(BIN / "agent-hook", "serve", "--adapter", "opencode")

    def send(hook, **fields):
        payload = {"session_id": "ses_a", "cwd": str(box.root), **fields}
        print(json.dumps({"id": 1, "hook": hook, "payload": payload}), file=recorder.stdin, flush=True)
        assert "unsaved" not in json.loads(recorder.stdout.readline())

    call = {"tool_name": "write", "tool_input": {"path": f"{SECRET}.txt"}, "tool_use_id": "c1"}
    send("session-start", title=f"About {SECRET}")
    send("user-prompt-submit", prompt=f"Use {SECRET}")
    send("pre-tool-use", **call)
    send("post-tool-use", **call, tool_response=f"{'x' * 9000} {SECRET} " * 5)
    (ledger.project.state_dir / "damaged-1.db").write_text(SECRET)
    assert {"ledger.db-wal", "damaged-1.db"} <= set(ledger.holding(SECRET))

    said = box.harn("erase", "--matching", "-", "--yes", input=f"\ufeff{SECRET}\r\n").stdout
    assert "content of 5 events" in said
    assert "damaged-1.db" in said
    assert SECRET not in said
    assert ledger.holding(SECRET) == []

    send("stop", answer="Still recording")
    recorder.communicate()
    assert ledger.events()[-1]["payload"]["answer"] == "Still recording"
    assert ledger.json("verify")["erased"] == 5
    assert ledger.holding(SECRET) == []


def test_it_asks_on_a_terminal_and_refuses_without_one(box, filled):
    assert "--yes" in filled.harn("erase", "last", code=2)
    assert "--yes" in filled.harn("prune", "--before", "now", code=2)
    for answer, code in ((b"\n", 1), (b"y\n", 0)):
        assert filled.holding("Prompt 1")
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        asked = box.run(BIN / "harn", "erase", "last", stdin=terminal, input=None, code=code).stdout
        os.close(keyboard), os.close(terminal)
        assert "This removes the content of 10 events" in asked
    assert filled.holding("Prompt 1") == []


def test_a_session_goes_with_its_subagents_and_its_run_and_nothing_else(ledger):
    with closing(Journal(ledger.project, "opencode")) as journal, journal.entry("redacted") as entry:
        entry.append(Event("run.started", now(), {"run_id": "r"}, {"prompt": "launcher"}))
        entry.append(Event("run.completed", now(), {"run_id": "r", "outcome": "failed"}, session="ses_a"))
    ledger.turn("parent-words")
    ledger.turn("bystander", session="ses_b")
    ledger.record(("session-start", {"parent_session_id": "ses_a"}), session="ses_c")
    ledger.turn("child-words", session="ses_c")
    ledger.harn("erase", "ses_a", "--yes")
    words = ("launcher", "parent-words", "child-words", "bystander")
    assert [word for word in words if ledger.holding(word)] == ["bystander"]
    assert [e["payload"]["outcome"] for e in ledger.events("tool.completed")] == ["succeeded"] * 3
    assert "holds no such content" in ledger.harn("erase", "ses_a", "--yes")
    ledger.harn("prune", "--before", "now", "--yes")
    ledger.harn("verify")


@pytest.mark.parametrize(
    "text", ['say "hi" \\ there', "two\nlines", "naïve ☃", "tab\there", "100%_", "31337"]
)
def test_a_text_is_found_however_json_spells_it(ledger, text):
    ledger.turn(f"a {text} b")
    ledger.turn(output=text.replace("\n", "\r\n"))
    ledger.turn(output={"output": {"nested": text}})
    ledger.turn(input={"list": [int(text) if text.isdigit() else text]})
    assert "Erased the content of 4 events" in ledger.harn("erase", "--matching", text, "--yes")
    ledger.harn("verify")


@given(st.text(), st.text(min_size=1), st.text())
def test_any_text_is_found_in_any_value(before, text, after):
    with closing(sqlite3.connect(":memory:")) as db:
        body = json.dumps({"a": [{"b": before + text + after}]}, ensure_ascii=False)
        db.execute("CREATE TABLE events AS SELECT 1 AS seq, ? AS body", (body,))
        assert Needle(text).bodies(db) == ([1], [])


def test_keys_and_envelopes_are_not_erased_but_are_owned_up_to(ledger):
    ledger.turn(tool="acme_lookup", output="acme replied")
    said = ledger.harn("erase", "--matching", "command", "--yes")
    assert "nothing to remove" in said
    assert "name of a field in 1 event" in said
    assert "envelope" not in ledger.harn("erase", "--matching", "exit_code", "--yes")
    said = ledger.harn("erase", "--matching", "acme", "--yes")
    assert "Erased the content of 1 event" in said
    assert "envelope (an id, or a tool, model or rule name) of 2 events (seq 4, 5)" in said


def test_a_kept_copy_that_holds_the_text_is_named_and_left(filled):
    folder = new_folder(filled.project, "revert")
    for name, text in {"held.txt": f"a {SECRET}", "clean.txt": "other", "empty.txt": ""}.items():
        (folder / name).write_text(text)
    said = filled.harn("erase", "--matching", SECRET, "--yes")
    assert [path.name for path in folder.iterdir() if str(path) in said] == ["held.txt"]


@pytest.mark.parametrize(
    "args", [(), ("last", "--matching", "x"), ("--matching", " "), ("--matching", "-"), ("ses_none",)]
)
def test_a_wrong_request_erases_nothing(filled, args):
    filled.harn("erase", *args, "--yes", input="\n", code=2)
    assert filled.json("verify")["erased"] == 0


@pytest.mark.parametrize(
    "change",
    ["body = replace(body, '1', '9')", "body = CAST(body AS BLOB)", "salt = NULL", "body = body || x'ff'"],
)
def test_erasing_a_tampered_body_does_not_launder_it(filled, change):
    filled.sql(f"UPDATE events SET {change} WHERE seq = 7")
    before = filled.json("verify", code=1)["damage"]
    filled.harn("erase", "--matching", "Prompt", "--yes")
    assert filled.holding("Prompt") == []
    assert filled.json("verify", code=1)["damage"] == before


def test_prune_takes_only_what_is_older_and_gives_the_space_back(ledger):
    for _ in range(20):
        ledger.turn("ancient", "old output " * 5000, time=1_600_000_000_000)
    ledger.turn("recent")
    size = ledger.path.stat().st_size
    ledger.harn("prune", "--before", "2021-01-01", "--yes")
    assert ledger.path.stat().st_size < size / 5
    assert (ledger.holding("ancient"), ledger.holding("recent")) == ([], ["ledger.db"])
    assert ledger.events("ledger.erased")[0]["payload"]["ranges"] == [[2, 81]]
    assert ledger.json("verify")["erased"] == 61


def test_a_reader_in_the_way_is_an_error_and_a_repeat_finishes_the_job(ledger, monkeypatch):
    monkeypatch.setattr(erase, "_PATIENCE", 0.05)
    ledger.turn(SECRET)
    with closing(sqlite3.connect(ledger.path)) as reader:
        rows = reader.execute("SELECT * FROM events")
        assert "repeat this command" in ledger.harn("erase", "--matching", SECRET, "--yes", code=1)
        rows.close()
        ledger.harn("erase", "--matching", SECRET)
        assert ledger.holding(SECRET) == []
