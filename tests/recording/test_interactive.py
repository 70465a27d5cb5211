"""What a person does at the host's TUI, through the requests that it makes."""

from tests.support.host import on_file, said, server, shell, v1_session
from tests.support.sandbox import OLDER, V1, on, until

SUBTASK = "---\ndescription: Help\nagent: general\nsubtask: true\n---\nHelp with $ARGUMENTS\n"


def an_edit(box):
    box.write("a.txt", "one\n")
    edit = on_file(box, "edit", "a.txt", oldString="one", newString="two")
    return box.model.script("Edit", edit, shell(box, "echo b > 'b é.txt'"), "Edited.")


def assert_undone_and_redone(box):
    until(lambda: len(box.events("session.reverted")) >= 2)
    assert [p["redo"] for p in box.payloads("session.reverted")[:2]] == [False, True]
    assert [row["source"] for row in box.rows("blame", "a.txt")[:3]] == ["tool", "revert", "revert"]
    assert [row["source"] for row in box.rows("blame", "b é.txt")[:3]] == ["snapshot", "revert", "revert"]
    assert "put back by an undo" in box.harn("blame", "a.txt").stdout
    assert all("took back earlier turns" in box.harn(*line).stdout for line in (["log"], ["show", "last"]))


@on(OLDER)
def test_an_undo_and_a_redo_are_recorded(box):
    box.init()
    with server(box) as api:
        session = api.session()
        api.turn(session, an_edit(box))
        (prompt,) = [row["id"] for row in api.get(f"session/{session}/message") if row["type"] == "user"]
        api.post(f"session/{session}/revert/stage", messageID=prompt, files=True)
        api.client.delete(f"/api/session/{session}/revert").raise_for_status()
        api.wait(session)
    assert_undone_and_redone(box)
    assert len(box.events("turn.started")) == 1


@on(V1)
def test_v1s_shell_undo_and_subtask(box):
    box.write(".opencode/commands/assist.md", SUBTASK)
    box.init("context: House rule.")
    with v1_session(box) as post:
        post("shell", agent="build", command="ls absent")
        prompt = post("message", parts=[{"type": "text", "text": an_edit(box)}])["info"]["parentID"]
        for path in ("revert", "unrevert", "revert"):
            post(path, messageID=prompt)
        post("command", command="assist", arguments="this")
        until(lambda: len(box.events("turn.completed")) == 3)
    assert_undone_and_redone(box)
    assert len(box.events("session.reverted")) == 3
    assert box.payloads("tool.requested")[0]["by_user"]
    ends = [(p["tool"], p["outcome"]) for p in box.payloads("tool.completed")]
    assert ends == [
        ("shell", "unknown"),
        ("edit", "succeeded"),
        ("shell", "succeeded"),
        ("subagent", "succeeded"),
    ]
    assert [p["prompt"] for p in box.payloads("turn.started")] == ["Edit", *["Help with this"] * 2]
    assert said(box.model.requests[-1], "user").count("House rule.") == 1  # The first one was undone.


def test_a_queued_prompt_is_a_turn_of_its_own_unless_it_is_withdrawn(box):
    box.init()
    box.model.script("First", shell(box, "touch began; until [ -e go ]; do sleep 0.05; done"), "First answer")
    box.model.script("Second", on_file(box, "write", "b.txt", content="b"), "Second answer")
    with server(box) as api:
        session = api.session()
        api.send(session, "First")
        until((box.root / "began").exists)
        api.post(f"session/{session}/prompt", text="Second", delivery="queue")
        third = api.post(f"session/{session}/prompt", text="Third", delivery="queue")["id"]
        api.client.delete(f"/api/session/{session}/inbox/{third}").raise_for_status()
        api.post(f"session/{session}/shell", command="touch go")
        api.wait(session)
    events = box.events()
    assert [p["prompt"] for p in box.payloads("turn.started")] == ["First", "Second"]
    assert [p["answer"] for p in box.payloads("turn.completed")] == ["First answer", "Second answer"]
    assert box.payloads("turn.steered") == []
    assert [row["prompt"] for row in box.rows("blame", "b.txt")] == ["Second"]
    assert "!shell touch go" in box.harn("blame", "go").stdout
    box.harn("import")
    assert box.events() == events


def test_a_subtask_is_not_told_as_part_of_the_turn_before_it(box):
    box.write(".opencode/commands/assist.md", SUBTASK)
    box.init()
    with server(box) as api:
        session = api.session()
        api.turn(session, "Before")
        api.post(f"session/{session}/command", name="assist", text="this")
        until(lambda: len(box.events("turn.completed")) == 3)
    assert [step["kind"] for step in box.rows("show", session)[0]["steps"]] == ["turn", "session", "turn"]
    assert "Help with this" in box.harn("report", "-o", "-").stdout
