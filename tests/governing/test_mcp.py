"""Tools that harn knows nothing about, from an MCP server on the real host."""

import json
import sys
from contextlib import contextmanager

import pytest

from harn.runs.scripted import call
from tests.support import mcp
from tests.support.host import server
from tests.support.sandbox import LATEST, OLDER, V1, on, until


def wire(box, config=None, **options):
    files = {"type": "local", "command": [sys.executable, mcp.__file__], **options}
    box.write("opencode.json", json.dumps({"mcp": {"files": files}}))
    box.init(config)


@contextmanager
def connected(box):
    """V2 does not wait for an MCP server, and offers its tools only a moment after it has connected."""
    with server(box) as api:

        def offered():
            api.turn(api.session(), "Ready?")
            return "write_file" in json.dumps(box.model.requests[-1])

        until(offered)
        yield api


def in_a_script(tool, **arguments):
    return call("execute", code=f"return await tools.files.{tool}({json.dumps(arguments)})")


def directly(tool, **arguments):
    return call(f"files_{tool}", **arguments)


def outcomes(box, tool):
    return [p["outcome"] for p in box.payloads("tool.completed") if p["tool"].startswith(tool)]


@on(LATEST, V1)
def test_its_calls_are_guarded_and_recorded(box):
    wire(box, "guard: {rules: [{id: keep, action: deny, paths: [kept.txt], access: write}]}")
    box.write("kept.txt", "kept")
    box.write(".env", "COLOUR=marzipan")
    use = directly if box.version == V1 else in_a_script
    calls = [
        use("write_file", path=path, content="new") for path in ("kept.txt", ".harn/config.yaml", "new.txt")
    ]
    calls += [use("read_file", path=path) for path in ("kept.txt", ".env", "absent.txt")]
    prompt = box.model.script("Go", *calls, "Done.")
    if box.version == V1:
        box.opencode(prompt)
    else:
        with connected(box) as api:
            api.turn(api.session(), prompt)

    expected = ["denied", "denied", "succeeded", "succeeded", "succeeded", "failed"]
    assert outcomes(box, "files_") == expected
    assert outcomes(box, "execute") == [o.replace("denied", "failed") for o in expected if box.version != V1]
    assert [(box.root / name).read_text() for name in ("kept.txt", "new.txt")] == ["kept", "new"]
    assert "marzipan" in json.dumps(box.model.requests)
    assert "marzipan" not in json.dumps(box.events())


@pytest.mark.parametrize(("box", "use"), [(OLDER, in_a_script), (LATEST, directly)], indirect=["box"])
def test_a_rule_can_ask_about_one(box, use):
    rules = "guard: {rules: [{id: careful, action: ask, tool: files.write_file, reason: Mind it.}]}"
    wire(box, rules, codemode=use is in_a_script)
    with connected(box) as api:
        session = api.session()
        for name in ("once", "reject", "interrupt"):
            api.send(session, box.model.script(name, use("write_file", path=name, content="x")))
            (asked,) = until(lambda: api.get(f"session/{session}/permission"))
            if name == "interrupt":
                api.post(f"session/{session}/interrupt")
            else:
                api.post(f"session/{session}/permission/{asked['id']}/reply", decision=name)
            api.wait(session)
        notes = [row.get("description") for row in api.get(f"session/{session}/message")]
    assert "harn rule careful asks for approval: Mind it." in notes
    assert "harn showed" not in json.dumps(box.model.requests)
    assert [name for name in ("once", "reject", "interrupt") if (box.root / name).exists()] == ["once"]
    assert outcomes(box, "files_") == ["succeeded", "denied", "interrupted"]
    assert all("Mind it." in wait["question"] for wait in box.payloads("wait.started"))


def test_the_hosts_own_question_about_one_can_be_refused(box):
    box.configure_host(permission={"files_write_file": "ask"})
    wire(box)
    with connected(box) as api:
        session = api.session()
        api.send(session, box.model.script("Go", in_a_script("write_file", path="a", content="x")))
        (asked,) = until(lambda: api.get(f"session/{session}/permission"))
        api.post(f"session/{session}/permission/{asked['id']}/reply", decision="reject")
        api.wait(session)
    assert [(p["outcome"], p["decided_by"]) for p in box.payloads("tool.completed")] == [
        ("denied", "answer")
    ] * 2
