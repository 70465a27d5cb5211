"""Sessions on the real host, checked against its own database."""

import pytest

from harn.runs.scripted import Reply, call
from tests.support.host import host_record, on_file, server, shell, subagent
from tests.support.sandbox import BARE_PATH, LATEST, OLDER, V1, on, until

PATCH = "*** Begin Patch\n*** Add File: patched.txt\n+new\n*** End Patch"


def outcomes(box):
    return [(p["tool"], p["outcome"], p["exit_code"]) for p in box.payloads("tool.completed")]


def turns_done(box, number, **options):
    return until(lambda: len(box.events("turn.completed", **options)) == number)


@pytest.mark.parametrize(
    ("box", "service"),
    [(LATEST, False), (LATEST, True), (OLDER, False), (OLDER, True), (V1, False)],
    indirect=["box"],
)
def test_a_session_is_recorded_whole(box, service):
    """The conformance scenario: every host gives the same events, but where V1's matrix says otherwise."""
    v1 = box.version == V1
    box.configure_host(permission={"bash": {"echo ask*": "ask"}})
    box.env["DB_PASS"] = "Falcon77"
    box.write("notes.txt", "old\n")
    box.init()
    both = Reply(calls=[*shell(box, "echo a").calls, *shell(box, "echo b $DB_PASS").calls])
    box.model.script("Child", shell(box, "echo $OPENCODE_SESSION_ID"), "Child done.")
    box.model.script(
        "First",
        both,
        on_file(box, "read", "notes.txt"),
        on_file(box, "edit", "notes.txt", oldString="old", newString="new"),
        shell(box, "echo x > made.txt; exit 3"),
        shell(box, "sleep 9", timeout=100),
        call("nosuch", a=1),
        subagent(box, "Child"),
        "All done.",
    )
    patch = call("apply_patch" if v1 else "patch", patchText=PATCH)
    box.model.script("Second", patch, shell(box, "echo ask me"), "Refused.")
    box.opencode("First", service=service)
    box.opencode("Second", "--continue", "--model", "scripted/gpt-5", service=service)
    if service:
        turns_done(box, 3)

    events = box.rows("log", "--all")
    assert events == box.events()
    of = lambda kind: [event for event in events if event["event_type"] == kind]  # noqa: E731
    assert not of("diagnostic") + of("ledger.gap")
    assert outcomes(box) == [
        *[("shell", "succeeded", 0)] * 2,
        ("read", "succeeded", None),
        ("edit", "succeeded", None),
        ("shell", "failed", 3),
        ("shell", "timed_out", None),
        ("nosuch", "failed", None),
        ("shell", "succeeded", 0),
        ("subagent", "succeeded", None),
        ("patch", "succeeded", None),
        ("shell", "denied", None),
    ]
    calls, cost = host_record(box)
    for kind in ("tool.requested", "tool.completed"):
        assert sorted((e["scope"]["session_id"], e["scope"]["call_id"]) for e in of(kind)) == calls
    assert sum(e["payload"]["cost_usd"] for e in of("usage.observed")) == pytest.approx(cost)
    first = of("usage.observed")[0]["payload"]
    assert (first["model"], first["context_used"], first["context_limit"]) == (
        "scripted/model",
        1100,
        100_000,
    )

    parent, child = of("session.started")
    results = [e["payload"] for e in of("tool.completed")]
    assert child["payload"]["parent_session_id"] == parent["scope"]["session_id"]
    assert results[7]["output"].strip() == results[8]["child_session_id"] == child["scope"]["session_id"]
    assert {result["output"].strip() for result in results[:2]} == {"a", "b [redacted]"}
    assert "+new" in results[3]["diff"]
    assert "+new" in results[9]["diff"]
    assert [e["payload"]["paths"] for e in of("files.changed")] == [
        ["notes.txt"],
        ["made.txt"],
        ["patched.txt"],
    ]
    assert [(e["payload"]["kind"], e["payload"]["outcome"]) for e in of("wait.ended")] == [
        ("permission", "denied")
    ]
    assert results[10]["decided_by"] == "answer"
    # V1 ends a turn when a permission is refused.
    ends = [(e["payload"]["outcome"], e["payload"].get("answer")) for e in of("turn.completed")]
    last = ("interrupted", None) if v1 else ("succeeded", "Refused.")
    assert ends == [("succeeded", "Child done."), ("succeeded", "All done."), last]
    assert [e["payload"]["prompt"].split("\n")[-1] for e in of("turn.started")] == [
        "First",
        "Child",
        "Second",
    ]
    box.harn("verify")


@on(LATEST, OLDER, V1)
def test_a_provider_error_and_a_model_with_no_price(box):
    box.init()
    box.model.script("Go", shell(box, "true"), Reply("Key revoked", status=403))
    box.opencode("Go", "--model", "scripted/unpriced", code=1)
    (end,) = box.payloads("turn.completed")
    assert (end["outcome"], end["error"]) == ("failed", "Key revoked")
    assert {p["cost_usd"] for p in box.payloads("usage.observed")} == {None}


def test_one_server_with_two_projects_and_a_subfolder(box):
    """The server has a bare PATH and its cwd at HOME, and the project has modules named like harn's own."""
    for name in ("harn/__init__.py", "json.py", "click.py", "msgspec.py", "sub/argparse.py"):
        box.write(name, "raise SystemExit('imported')")
    other = box.root.with_name("other")
    box.git("init", "-q", other)
    box.init()
    box.harn("init", "--adapter", "opencode", cwd=other)
    with server(box, PATH=BARE_PATH, PYTHONPATH=".") as api:
        sessions = {folder.name: api.session(folder) for folder in (box.root, box.root / "sub", other)}
        for name, session in sessions.items():
            api.send(
                session,
                box.model.script(f"In {name}", call("write", path=f"{name}.txt", content="x"), "Done."),
            )
        turns_done(box, 2)
        turns_done(box, 1, cwd=other)
        plugins = api.get(f"plugin?location[directory]={box.root}")
        assert not [plugin for plugin in plugins if plugin["state"]["status"] == "failed"]
    assert sorted(p["prompt"] for p in box.payloads("turn.started")) == ["In project", "In sub"]
    assert sorted(p["paths"] for p in box.payloads("files.changed")) == [["project.txt"], ["sub/sub.txt"]]
    assert len(box.events("usage.observed")) == 4
    assert {e["scope"]["session_id"] for e in box.events(cwd=other)} == {None, sessions["other"]}
    until(lambda: not box.processes("agent-hook"))


@on(LATEST, OLDER)
def test_the_rest_of_a_live_session(box):
    """Code mode, a background job, a question, a steer, a user's shell, compaction, a fork, a deletion."""
    box.init()
    code = "await tools.opencode.models({limit: 1}); return 1"
    question = {
        "question": "Which one?",
        "header": "Pick",
        "options": [{"label": "a", "description": "First"}],
    }
    box.model.script(
        "Go",
        call("execute", code=code),
        call("shell", command="exit 4", background=True),
        call("question", questions=[question]),
        "Done.",
    )
    with server(box) as api:
        session = api.session()
        api.send(session, "Go")
        (form,) = until(lambda: api.get(f"session/{session}/form"))
        api.send(session, "And this")
        api.post(f"session/{session}/form/{form['id']}/reply", answer={"q0": "a"})
        api.wait(session)
        until(lambda: box.events("tool.exited"))
        api.wait(session)
        api.post(f"session/{session}/shell", command="echo mine")
        until(lambda: len(box.events("tool.completed")) == 5)
        api.post(f"session/{session}/compact")
        api.wait(session)
        fork = api.post(f"session/{session}/fork")["id"]
        api.turn(fork, "Forked")
        cost = host_record(box)[1]
        api.client.delete(f"/api/session/{fork}").raise_for_status()
        until(lambda: box.events("session.ended"))
    assert outcomes(box) == [
        ("opencode_models", "succeeded", None),
        ("execute", "succeeded", None),
        ("shell", "unknown", None),
        ("question", "succeeded", None),
        ("shell", "succeeded", 0),
    ]
    assert box.payloads("tool.exited") == [{"outcome": "failed", "exit_code": 4}]
    assert box.payloads("tool.requested")[-1]["by_user"]
    assert "Which one?" in box.payloads("wait.started")[0]["question"]
    assert box.payloads("wait.ended")[0]["reply"] == "answered"
    assert [p["prompt"] for p in box.payloads("turn.steered")] == ["And this"]
    assert box.payloads("session.started")[1]["forked_from"] == session
    (compaction,) = box.payloads("context.compacted")
    assert compaction["cost_usd"] + sum(
        p["cost_usd"] for p in box.payloads("usage.observed")
    ) == pytest.approx(cost)
    assert len(box.events("turn.started")) == len(box.events("turn.completed"))
    assert not box.events("diagnostic") + box.events("ledger.gap")


def test_outside_git_a_shells_changes_are_unknown(box):
    box.root = box.root.with_name("plain földer")
    box.root.mkdir()
    box.init()
    box.opencode(box.model.script("Go", shell(box, "touch a"), call("write", path="b", content="x"), "Done."))
    assert [p["paths"] for p in box.payloads("files.changed")] == [None, ["b"]]


def test_a_change_that_the_snapshot_cannot_see_is_not_taken_for_none(box):
    box.write("docs/page.md", "")
    box.write(".gitignore", "*.log\n")
    box.init("stop: {check: 'true'}")
    for command, expected in [("ls", []), ("echo x >> ../LICENSE", [None]), ("echo x > a.log", [None])]:
        before = len(box.events("files.changed"))
        (result,) = box.rows(
            "run", box.model.script("Go", shell(box, command), "Done."), cwd=box.root / "docs"
        )
        assert [p["paths"] for p in box.payloads("files.changed")][before:] == expected
        assert (result["files_changed"], bool(result["check"])) == ((None, True) if expected else ([], False))
    assert box.rows("blame", "LICENSE")[0]["certainty"] == "unknown"


def test_a_repository_inside_the_project_is_under_its_rules_and_in_its_ledger(box):
    box.init("guard: {rules: [{id: no-touch, action: deny, command: touch}]}")
    inner = box.root / "vendor/lib"
    box.git("init", "-q", inner)
    box.git("commit", "-q", "--allow-empty", "-m", "Start", cwd=inner)
    box.opencode(box.model.script("Go", shell(box, "touch a"), shell(box, "echo x > b"), "Done."), cwd=inner)
    assert [outcome for _, outcome, _ in outcomes(box)] == ["denied", "succeeded"]
    assert [p["paths"] for p in box.payloads("files.changed")] == [["vendor/lib/b"]]
    assert not (inner / ".git/harn").exists()
