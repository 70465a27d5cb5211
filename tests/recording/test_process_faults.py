"""The host or the recorder dies, hangs or reloads in the middle of a real session."""

import json
import signal

import pytest

from tests.support.host import said, server, shell
from tests.support.sandbox import BARE_PATH, BIN, LATEST, V1, on, until

PLUGIN = ".opencode/plugins/harnery"


def blocked(box):
    """A call that says it has begun, and runs until the test lets it go."""
    return shell(box, "touch begun; while [ ! -e go ]; do sleep 0.05; done")


def begin(box, *later):
    process = box.start(*box.host_argv())
    process.stdin.write(box.model.script("Go", blocked(box), *later, "Done."))
    process.stdin.close()
    until((box.root / "begun").exists)
    return process


@on(LATEST, V1)
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_host_that_ends_mid_call_leaves_nothing_open(box, how):
    box.init()
    client = begin(box)
    assert len(box.events("tool.requested")) == 1  # Committed before the call began.
    for process in box.processes(str(box.binary.name) + " serve") if how == signal.SIGKILL else ():
        process.kill()
    client.send_signal(how)
    client.wait(30)
    until(lambda: not box.processes("agent-hook"))
    ends = box.payloads("tool.completed") + box.payloads("turn.completed")
    assert len(ends) == 2
    assert {end["outcome"] for end in ends} <= {"interrupted", "unknown"}


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_hung_recorder_is_replaced(box, how):
    box.init()
    client = begin(box, shell(box, "echo after"))
    (recorder,) = box.processes("agent-hook")
    recorder.send_signal(how)
    box.write("go", "")
    assert client.wait(60) == 0
    assert [p["outcome"] for p in box.payloads("tool.completed")] == ["succeeded", "succeeded"]
    assert (len(box.events("usage.observed")), len(box.events("turn.completed"))) == (4, 1)
    until(lambda: not box.processes("agent-hook"))
    box.harn("verify")


def test_a_reload_leaves_one_recorder_and_one_turn(box):
    box.init()
    with server(box) as api:
        session = api.session()
        api.send(session, box.model.script("Go", blocked(box), shell(box, "echo after"), "Done."))
        until((box.root / "begun").exists)
        (old,) = box.processes("agent-hook")
        with open(box.root / PLUGIN / "index.ts", "a") as plugin:
            plugin.write("\n// edited\n")
        until(lambda: [process for process in box.processes("agent-hook") if process != old])
        box.write("go", "")
        until(lambda: box.events("turn.completed"))
        until(lambda: old not in box.processes("agent-hook"))
    assert [p["outcome"] for p in box.payloads("tool.completed")] == ["succeeded", "succeeded"]
    assert [p["outcome"] for p in box.payloads("turn.completed")] == ["succeeded"]
    assert [p["model"] for p in box.payloads("usage.observed")][1:] == ["scripted/model"] * 2
    assert not box.events("diagnostic") + box.events("ledger.gap")


@pytest.mark.parametrize("on_failure", ["refuse", "allow"])
def test_a_recorder_that_stays_down_and_then_comes_back(box, on_failure):
    box.init()
    launcher = box.write("launcher", "#!/bin/sh\nexit 1\n")
    launcher.chmod(0o755)
    box.write(f"{PLUGIN}/harnery.json", json.dumps({"launcher": str(launcher), "on_failure": on_failure}))
    with server(box, PATH=BARE_PATH) as api:
        api.turn(api.session(), box.model.script("Go", shell(box, "touch ran"), "Done."))
        launcher.write_text(f'#!/bin/sh\nexec "{BIN}/agent-hook" "$@"\n')
        until(lambda: box.events("turn.completed"))
    allowed = on_failure == "allow"
    assert (box.root / "ran").exists() == allowed
    assert ("harn init --adapter opencode" in said(box.model.requests[-1], "tool")) != allowed
    (request,), (result,) = box.payloads("tool.requested"), box.payloads("tool.completed")
    assert (request["decision"], result["outcome"]) == (
        (None, "succeeded") if allowed else ("deny", "denied")
    )
