"""Governing, shown by what happened on disk and what reached the model."""

import pytest

from harn.runs.scripted import Reply, call
from tests.support.host import said, server, shell, subagent, write
from tests.support.sandbox import LATEST, OLDER, V1, on, until

RULES = """
context: Run the tests before you finish.
guard:
  rules:
    - {id: no-touch, action: deny, command: touch, reason: Use the write tool.}
    - {id: migrations, action: ask, paths: [db/], access: write}
    - {id: web, action: deny, tool: webfetch}
"""
CHECK = "stop: {check: 'cat state; grep -q good state', mode: enforce, max_rounds: 2}"


@on(LATEST, OLDER, V1)
def test_deny_ask_and_introduction(box):
    box.init(RULES)
    plugin = ".opencode/plugins/harnery/index.ts"
    box.model.script(
        "Go", shell(box, "touch a"), write(box, "db/1.sql"), write(box, plugin), write(box, "b"), "Done."
    )
    box.opencode("Go")
    assert [(box.root / name).exists() for name in ("a", "db/1.sql", "b")] == [False, False, True]
    box.harn("init", "--adapter", "opencode", "--check")
    told = said(box.model.requests[-1], "tool")
    assert "no-touch" in told
    assert "Use the write tool." in told
    # V1 cannot raise a question, so there an ask is a denial.
    asked = ("deny", "harn") if box.version == V1 else ("ask", "answer")
    history = zip(box.payloads("tool.requested"), box.payloads("tool.completed"), strict=True)
    assert [(request["rule"], request["decision"], result["decided_by"]) for request, result in history][
        :3
    ] == [
        ("no-touch", "deny", "harn"),
        ("migrations", *asked),
        ("protect-harn", "deny", "harn"),
    ]

    if box.version == LATEST:  # The recorder decides whether an introduction is due, so one host will do.
        box.opencode("Again", "--continue")
    session = box.events("session.started")[0]["scope"]["session_id"]
    for request in box.model.requests:
        assert said(request, "user", "system").count(f"This is session {session}") == 1
        assert "Run the tests before you finish." in said(request, "user")
        assert "Other sessions" not in said(request, "system")


def test_an_approved_ask_a_host_denial_and_a_fetch_inside_execute(box):
    box.configure_host(permission={"bash": {"mkdir *": "deny"}})
    box.init(RULES)
    fetch = call("execute", code=f"return (await fetch('{box.model.url}')).status")
    box.opencode(
        box.model.script("Go", write(box, "db/1.sql"), shell(box, "mkdir d"), fetch, "Done."), "--auto"
    )
    assert [(box.root / name).exists() for name in ("db/1.sql", "d")] == [True, False]
    results = box.payloads("tool.completed")
    assert [(p["tool"], p["outcome"], p["decided_by"]) for p in results[:3]] == [
        ("write", "succeeded", "answer"),
        ("shell", "denied", "host"),
        ("webfetch", "denied", "harn"),
    ]
    assert results[0]["wait_ms"] >= 0
    assert box.payloads("wait.ended")[0]["reply"] == "once"
    assert "harn rule web" in said(box.model.requests[-1], "tool")


@on(LATEST, V1)
def test_claims_and_context_between_two_hosts(box):
    box.init()
    box.model.script("Child", write(box, "shared.txt", "child"), "Child done.")
    hold = shell(box, "touch begun; while [ ! -e go ]; do sleep 0.05; done")
    first = box.start(*box.host_argv())
    first.stdin.write(
        box.model.script("Hold", write(box, "shared.txt"), subagent(box, "Child"), hold, "Done.")
    )
    first.stdin.close()
    until((box.root / "begun").exists)
    holder, before = box.events("session.started")[0]["scope"]["session_id"], len(box.model.requests)
    box.opencode(
        box.model.script("Clash", write(box, "shared.txt", "second"), write(box, "mine.txt"), "Done.")
    )
    assert (box.root / "shared.txt").read_text() == "child"
    during = box.model.requests[before:]
    assert f"held by session {holder}" in said(during[-1], "tool")
    assert f"{holder} holds shared.txt" in said(during[0], "system")
    assert len({said(request, "system") for request in during}) == 1

    box.write("go", "")
    assert first.wait(60) == 0
    assert box.hook("user-prompt-submit", prompt="Retry").get("context") is None
    again = {"tool_name": "write", "tool_input": {"path": "shared.txt"}, "tool_use_id": "c"}
    assert box.hook("pre-tool-use", **again)["decision"] == "allow"


def test_the_introduction_survives_compaction(box):
    box.init(RULES)
    with server(box) as api:
        session = api.session()
        api.turn(session, "One")
        api.post(f"session/{session}/compact")
        until(lambda: box.events("context.compacted"))
        api.turn(session, "Two")
    assert "Run the tests before you finish." in said(box.model.requests[-1], "system")


@pytest.mark.parametrize(("fix", "outcomes"), [("good", ["failed", "succeeded"]), ("worse", ["failed"] * 3)])
def test_an_enforced_check_hands_a_failure_back(box, fix, outcomes):
    box.init(CHECK)
    box.model.script("Go", write(box, "state", "broken"), "First answer.")
    box.model.script("failed with exit code 1", write(box, "state", fix), "Second answer.")
    with server(box) as api:
        session = api.session()
        api.turn(session, "Only talk")
        api.send(session, "Go")
        until(lambda: [p for p in box.payloads("check.completed") if not p["handed_back"]])
    assert [p["outcome"] for p in box.payloads("check.completed")] == outcomes
    assert "broken" in said(box.model.requests[-1], "user")
    assert [p["answer"] for p in box.payloads("turn.completed")][1:3] == ["First answer.", "Second answer."]


@on(V1)
def test_an_enforced_check_on_a_v1_server(box):
    box.init(CHECK)
    box.model.script("Go", write(box, "state", "broken"), "First answer.")
    host = box.start(box.binary, "serve", "--port", "0")
    url = next(word for line in host.stdout for word in line.split() if word.startswith("http://"))
    box.opencode("Go", "--attach", url)
    until(lambda: [p for p in box.payloads("check.completed") if not p["handed_back"]])
    assert [p["handed_back"] for p in box.payloads("check.completed")] == [True, True, False]
    assert "failed with exit code 1" in said(box.model.requests[-1], "user")


@on(LATEST, V1)
def test_an_enforced_check_only_observes_a_host_that_exits(box):
    box.init("stop: {check: 'echo $PYTHONPATH; false', mode: enforce}")
    box.opencode(box.model.script("Go", write(box, "state"), "Answer."), env={"PYTHONPATH": "src"})
    until(lambda: not box.processes("agent-hook"))
    assert [(p["outcome"], p["handed_back"]) for p in box.payloads("check.completed")] == [("failed", False)]
    assert box.payloads("check.completed")[0]["output"] == "src\n"
    assert len(box.model.requests) == 2


@on(LATEST, OLDER, V1)
def test_a_budget_stops_a_session_and_its_subagent(box):
    box.init("budget: {session_usd: 0.5}")
    dear = Reply(calls=shell(box, "true").calls, input_tokens=60_000, output_tokens=20_000)  # 26 cents.
    box.model.script("Child", *[dear] * 9)
    box.opencode(box.model.script("Go", subagent(box, "Child"), *[dear] * 9), "--title", "t", code=None)
    # One for the parent, two to pass the budget, and at most one more.
    assert len(box.model.requests) in (3, 4)
    (exceeded,) = box.payloads("budget.exceeded")
    assert (exceeded["budget"], exceeded["limit_usd"]) == ("session_usd", 0.5)
    assert all("budget.session_usd" in p["error"] for p in box.payloads("turn.completed"))

    if box.version == V1:  # The next test has V2's.
        before = len(box.model.requests)
        box.opencode("More", "--continue", code=None)
        assert len(box.model.requests) == before


def test_a_session_goes_on_once_its_budget_is_raised(box):
    box.init("budget: {session_usd: 0.001}")
    with server(box) as api:
        session = api.session()
        for prompt in ("Spend", "Stopped"):
            api.turn(session, prompt)
        box.write(".harn/config.yaml", "budget: {session_usd: 50}")
        api.turn(session, "Raised")
    assert [p["outcome"] for p in box.payloads("turn.completed")] == ["succeeded", "interrupted", "succeeded"]
    assert len(box.model.requests) == 2
    assert "budget.session_usd" in said(box.model.requests[-1], "user")
