"""Each operation and rule, on a real server that harn owns and on one that it attaches to."""

import base64
import json
import re
from contextlib import ExitStack

import pytest

import harn
from harn import run_events as run
from harn.adapters.opencode.offline import offline_env
from harn.core.control import write_cursor
from harn.runs.scripted import Reply, ScriptedModel
from tests.support.host import on_file, said, shell, subagent
from tests.support.live import PASSWORD, Gate, ask, foreign_server
from tests.support.running import STEP, host_rows, recorded
from tests.support.sandbox import Sandbox, until

CONFIG = """
guard:
  rules:
    - {id: careful, action: ask, command: mkdir}
"""
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.fixture(scope="module", params=["owned", "attached"])
def live(request, tmp_path_factory):
    with ExitStack() as stack:
        model = stack.enter_context(ScriptedModel())
        box = stack.enter_context(Sandbox(tmp_path_factory.mktemp("live"), model))
        settings = box.home / ".config/opencode/opencode.json"
        config = json.loads(settings.read_text())
        config["provider"]["scripted"]["models"]["second"]["variants"] = {"high": {"reasoningEffort": "high"}}
        offline_env(box.home, model.url, "", config)
        box.init(CONFIG)
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("HOME", str(box.home))
        url = stack.enter_context(foreign_server(box))[0] if request.param == "attached" else None
        env = box.env | {"OPENCODE_PASSWORD": PASSWORD}
        yield box, stack.enter_context(harn.connect(url, cwd=box.root, env=env))


def waiting(turn):
    return next(event for event in turn if isinstance(event, run.Waiting))


def spoken(session):
    return [(entry.turn, entry.text) for entry in session.thread() if entry.text and entry.role != "note"]


def test_a_send_streams_typed_events_and_settles(live):
    box, server = live
    box.model.script("Look around", "Nothing here")
    prompt = box.model.script(
        '-- "Write" it\u2028now',
        on_file(box, "write", "a.txt", content="a"),
        subagent(box, "Look around"),
        "Written",
    )
    session = server.create(title="Test")
    turn = session.send(prompt)
    events, result = list(turn), turn.wait()
    assert (type(events[0]), type(events[-1])) == (run.TurnStarted, run.TurnEnded)
    assert [e.action.tool for e in events if isinstance(e, run.ToolEnded)] == ["write", "subagent"]
    assert [e.parent_id for e in events if isinstance(e, run.SessionStarted)] == [session.id]
    assert (result.ok, result.text, result.files_changed, result.steps) == (True, "Written", ["a.txt"], 4)
    assert result.cost_usd == pytest.approx(4 * STEP)
    assert spoken(session) == [(1, prompt), (1, "Written")]
    assert [call.tool for entry in session.thread() for call in entry.calls] == ["write", "subagent"]

    failed = session.send(box.model.script("Again", Reply("Key revoked", status=403))).wait()
    assert (failed.ok, failed.text, failed.error_class) == (False, None, "auth")
    assert "Key revoked" in failed.error


def test_a_send_chooses_model_variant_and_agent_and_attaches_files(live):
    box, server = live
    session = server.create(title="Test")
    files = [box.write(box.home / name, f"text of {name}") for name in ("nö tes#1.md", "app.ts", "data.json")]
    (image := box.home / "dot.png").write_bytes(base64.b64decode(PNG))
    choices = {"model": "scripted/second", "variant": "high", "agent": "plan"}
    assert session.send("Read", files=[*files, image], **choices).wait().model == "scripted/second"
    request = box.model.requests[-1]
    assert (request["model"], request["reasoning_effort"]) == ("second", "high")
    assert all(f"text of {file.name}" in said(request, "user") for file in files)
    assert host_rows(box, f"SELECT agent FROM session_v2 WHERE id = '{session.id}'") == [("plan",)]
    assert session.thread()[0].attachments == [file.name for file in (*files, image)]

    before = session.thread()
    wrong = {"model": "scripted/none", "variant": "none", "agent": "none", "files": ["none"]}
    for name, value in wrong.items():
        with pytest.raises(harn.HarnError, match="none"):
            session.send("Never", **{name: value})
    assert session.thread() == before
    assert session.send("Later").wait().model == "scripted/second"


def test_a_steer_joins_the_running_turn_and_a_failed_one_leaves_it_intact(live):
    box, server = live
    session, gate = server.create(title="Test"), Gate(box, "steer")
    with pytest.raises(harn.StateError, match="no turn running"):
        session.steer("Too early")
    box.model.script("Use tabs", "Tabs it is")
    turn = session.send(box.model.script("Format it", gate.call))
    gate.reached()
    with pytest.raises(harn.StateError, match="is busy"):
        session.send("Another")
    with pytest.raises(harn.UsageError, match="not a file"):
        session.steer("With a file", files=["missing.txt"])
    with pytest.raises(TimeoutError):
        turn.wait(0.01)
    session.steer("Use tabs")
    gate.open()
    assert (turn.wait().ok, turn.wait().text) == (True, "Tabs it is")
    assert spoken(session) == [(1, "Format it"), (1, "Use tabs"), (1, "Tabs it is")]
    until(lambda: recorded(box, "turn.completed", session.id))
    kinds = [event.type for event in recorded(box, None, session.id) if event.type.startswith("turn.")]
    assert kinds == ["turn.started", "turn.steered", "turn.completed"]


def test_a_steer_that_loses_the_race_with_the_turns_end_starts_nothing(live, monkeypatch):
    box, server = live
    session = server.create(title="Test")
    session.send("First").wait()
    with monkeypatch.context() as patch:
        patch.setattr(harn.Session, "busy", True)  # As it was a moment ago.
        with pytest.raises(harn.StateError):
            session.steer("Too late")
    assert not session.busy
    session.send("Second").wait()
    assert "Too late" not in said(box.model.requests[-1], "user")


def test_an_interrupt_stops_subagents_and_drops_an_unread_steer(live):
    box, server = live
    session, gate = server.create(title="Test"), Gate(box, "interrupt")
    box.model.script("Dig in", gate.call)
    turn = session.send(box.model.script("Delegate", subagent(box, "Dig in")))
    gate.reached()
    session.steer("Never read")
    assert session.interrupt()
    result = turn.wait()
    assert (result.ok, result.error_class) == (False, "cancelled")
    assert "steer" in result.warnings[0]
    assert not server.remote.busy()
    until(lambda: not box.processes("interrupt.open"))
    assert not session.interrupt()
    assert session.send("Go on").wait().ok
    assert "Never read" not in said(box.model.requests[-1], "user")


def test_a_guards_ask_waits_for_a_person_and_a_stale_reply_is_refused(live):
    box, server = live
    session = server.create(title="Test")
    box.model.script("Help out", shell(box, "mkdir refused"), "I could not")
    steps = shell(box, "mkdir allowed"), subagent(box, "Help out"), shell(box, "mkdir never")
    turn = session.send(box.model.script("Make folders", *steps))

    first = waiting(turn)
    assert (first.kind, first.text, session.pending()) == ("permission", "shell mkdir allowed", [first])
    assert "careful" in first.reason
    with pytest.raises(harn.UsageError, match="allow, always or deny"):
        session.answer(first.id, "maybe")
    session.answer(first.id, "always")  # The guard asks about the next one all the same.
    with pytest.raises(harn.StateError, match="not pending"):
        session.answer(first.id, "deny")
    assert not server.remote.decide(first, "deny", None)  # As when another client wins the race.

    second = waiting(turn)
    assert second.session_id != session.id
    assert session.pending() == [second]
    session.deny(second.id, "Not that one")

    third = waiting(turn)
    assert "Not that one" in json.dumps(box.model.requests[-2])
    session.interrupt()
    assert session.pending() == []
    with pytest.raises(harn.StateError, match="not pending"):
        session.answer(third.id, "allow")
    assert [(box.root / name).exists() for name in ("allowed", "refused", "never")] == [True, False, False]


def test_questions_are_answered_or_declined(live):
    box, server = live
    session = server.create(title="Test")
    both = ask(("Which store?", ("sqlite", "redis"), False), ("Which tests?", ("unit", "e2e", "fuzz"), True))
    turn = session.send(box.model.script("Ask me", both, ask(("Sure?", ("yes", "no"), False)), "Thanks"))
    wait = waiting(turn)
    assert wait.questions[1] == run.Question("Which tests?", ("unit", "e2e", "fuzz"), True)
    assert session.pending() == [wait]
    for wrong in (["redis"], [["redis", "sqlite"], "unit"], [" ", "unit"]):
        with pytest.raises(harn.UsageError, match="answer"):
            session.answer(wait.id, *wrong)
    session.answer(wait.id, "files, plain", "unit,fuzz")
    assert not server.remote.answer(wait, [["redis"], ["unit"]])
    session.deny(waiting(turn).id, "Decide yourself")
    assert turn.wait().text == "Thanks"
    told = said(box.model.requests[-1], "tool")
    assert re.search('"files, plain".*"unit, fuzz".*Decide yourself', told, re.DOTALL)


def test_events_follow_turns_that_another_client_begins(live):
    box, server = live
    session = server.create(title="Test")
    with session.events() as events:
        server.session(session.id).send(box.model.script("From elsewhere", "Heard")).wait()
        assert next(event.text for event in events if isinstance(event, run.Text)) == "Heard"
    list(events)  # It ends, and raises nothing.
    assert events.done


def test_a_revert_names_its_files_before_it_changes_them(live):
    box, server = live
    session, edited = server.create(title="Test"), box.write("edited.txt", "zero\n")
    doomed = box.write("doomed.txt", "mine\n")
    box.write("data.csv", "1234567\n" * 400_000)  # Too large for the host's snapshot.
    commands = {"One": "echo one > edited.txt", "Two": "echo two > edited.txt; rm doomed.txt"}
    for prompt, command in (commands | {"Three": "echo > made.txt; echo 1 > data.csv"}).items():
        session.send(box.model.script(prompt, shell(box, command), "Did it")).wait()
    bystander = box.write("bystander.txt", "mine too\n")
    with pytest.raises(harn.UsageError, match="has 3 turns"):
        session.plan_revert(4)
    stale = session.plan_revert()
    session.send("Four").wait()
    with pytest.raises(harn.StateError, match="has changed since"):
        session.revert(stale)

    plan = session.plan_revert(3)
    assert (plan.prompts, plan.files) == (
        ["Two", "Three", "Four"],
        ["data.csv", "doomed.txt", "edited.txt", "made.txt"],
    )
    assert plan.deletes == ["data.csv", "made.txt"]
    for method, wrong in ((session.revert, 1), (server.resume, b"{}"), (server.resume, edited)):
        with pytest.raises(harn.UsageError):
            method(wrong)
    assert (edited.read_text(), doomed.exists()) == ("two\n", False)
    kept = session.revert(plan)
    assert {f.name: f.read_text() for f in kept.iterdir()} == {
        "data.csv": "1\n",
        "edited.txt": "two\n",
        "made.txt": "\n",
    }
    assert kept.stat().st_mode & 0o077 == 0
    assert [file.read_text() for file in (edited, doomed, bystander)] == ["one\n", "mine\n", "mine too\n"]
    assert not (box.root / "made.txt").exists()
    assert spoken(session) == [(1, "One"), (1, "Did it")]
    assert session.send("Five").wait().ok
    assert "Two" not in said(box.model.requests[-1], "user")

    box.git("worktree", "add", "-q", "--detach", box.home / "linked")
    moved = server.resume(session.cursor, cwd=box.home / "linked")
    with pytest.raises(harn.StateError, match="another worktree"):
        moved.plan_revert(2)
    moved.send(box.model.script("Six", shell(box, "touch six"), "Did it")).wait()
    moved.revert(moved.plan_revert(2))  # "Five" changed no file.
    assert not (box.home / "linked/six").exists()


def test_a_fork_has_the_history_and_goes_its_own_way(live):
    box, server = live
    session = server.create(title="Test")
    session.send("Shared past").wait()
    copy = session.fork(title="Copy")
    assert (copy.forked_from, copy.origin) == (session.id, "forked")
    assert server.session("last").id == copy.id
    assert copy.send("Only in the copy").wait().cost_usd == pytest.approx(STEP)
    assert f"This is session {copy.id}" in json.dumps(box.model.requests[-1])
    until(lambda: recorded(box, "turn.completed", copy.id))
    assert [event.content["title"] for event in recorded(box, "session.started", copy.id)] == ["Copy"]
    assert [event.facts["cost_usd"] for event in recorded(box, "usage.observed", copy.id)] == [
        pytest.approx(STEP)
    ]
    assert [text for _, text in spoken(copy)] == ["Shared past", "Done.", "Only in the copy", "Done."]
    assert [text for _, text in spoken(session)] == ["Shared past", "Done."]


def test_only_a_missing_cursor_or_session_starts_fresh(live):
    _, server = live
    kept = server.create(title="Test")
    cursors = {
        None: "fresh_no_cursor",
        kept.cursor[:-3]: "fresh_unreadable_cursor",
        kept.cursor.replace('"version":1', '"version":2'): "fresh_unreadable_cursor",
        write_cursor("another", kept.id): "fresh_unreadable_cursor",
        write_cursor("opencode", "ses_gone"): "fresh_not_found",
        write_cursor("opencode", "../info"): "fresh_not_found",
        f"\ufeff{kept.cursor}\r\n": "resumed",
    }
    for cursor, origin in cursors.items():
        session = server.resume(cursor)
        assert (session.origin, session.id == kept.id) == (origin, origin == "resumed")


def test_another_directory_forks_with_the_current_permissions_and_another_spelling_does_not(live):
    box, server = live
    session = server.create(title="Test", permissions=[harn.Permission("shell", "*", "deny")])
    session.send("Remember 42").wait()
    (link := box.home / "link").symlink_to(box.root)
    for spelling in (link, f"{box.root}/", f"{box.root}/.git/.."):
        assert server.resume(session.cursor, cwd=spelling).id == session.id

    def tools():
        return {tool["function"]["name"] for tool in box.model.requests[-1]["tools"]}

    assert {"shell", "webfetch"} & tools() == {"webfetch"}
    (elsewhere := box.home / "elsewhere").mkdir()
    moved = server.resume(session.cursor, cwd=elsewhere, permissions=[("webfetch", "*", "deny")])
    assert (moved.origin, moved.forked_from, moved.directory) == ("forked", session.id, str(elsewhere))
    result = moved.send(box.model.script("Mark it", shell(box, "touch here"), "Marked")).wait()
    assert "not being recorded" in result.warnings[0]
    assert (elsewhere / "here").exists()
    assert {"shell", "webfetch"} & tools() == {"shell"}
    assert "Remember 42" in said(box.model.requests[-1], "user")
    assert moved.plan_revert().files is None  # Outside git.
    assert server.session(session.id).directory == str(box.root)


def test_an_enforced_stop_check_hands_back_within_the_send(live):
    box, server = live
    box.write(".harn/config.yaml", "stop: {check: test -e mended, mode: enforce, max_rounds: 1}")
    try:
        session = server.create(title="Test")
        box.model.script("test -e mended", shell(box, "touch mended"), "Mended")
        turn = session.send(box.model.script("Break it", shell(box, "touch broken"), "Broken"))
        assert [e.check.outcome for e in turn if isinstance(e, run.Checked)] == ["failed", "succeeded"]
        assert (turn.wait().ok, turn.wait().text) == (True, "Mended")
        assert turn.wait().cost_usd == pytest.approx(4 * STEP)
        again = session.send(box.model.script("Undo it", shell(box, "rm mended"), "Undone")).wait()
        assert (again.error_class, again.check.exit_code) == ("check_failed", 1)
    finally:
        box.write(".harn/config.yaml", CONFIG)


def test_the_password_is_in_no_argv_log_or_ledger(live):
    box, server = live
    password = server.remote.address.password
    assert (
        server.create(title="Test").send(box.model.script("Show env", shell(box, "env"), "Shown")).wait().ok
    )
    assert not box.processes(password)
    assert password not in repr(vars(server.remote))
    files = [*(box.root / ".git/harn").iterdir(), *box.home.rglob("*.log")]
    assert len(files) > 2
    assert [file for file in files if file.is_file() and password.encode() in file.read_bytes()] == []
