"""Limits, signals and the host's background service, on the real host."""

import json
import signal
import socket
from contextlib import contextmanager

import psutil
import pytest

import harn
from harn.runs.scripted import Reply
from tests.support.host import shell, subagent
from tests.support.running import STEP, host_rows, one_host, recorded, request, run, start_run, wrap_host
from tests.support.sandbox import V1, on, until

SUSPENDED = "SELECT id FROM session_v2 WHERE time_suspended NOT NULL"
WAIT_FOR_GO = "echo ran >> count; until [ -e go ]; do sleep 0.05; done"


@contextmanager
def service(box):
    """The background service of this sandbox's HOME, on a port of its own. It revives unfinished sessions."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    box.run(box.binary, "service", "set", "port", port)
    box.run(box.binary, "service", "start")
    try:
        yield
    finally:
        box.run(box.binary, "service", "stop")


def restarts(box):
    return host_rows(box, "SELECT 1 FROM session_message WHERE data LIKE '%The server restarted%'")


def test_a_stopped_run_leaves_nothing_and_does_not_come_back(box, model):
    mark = box.root / "pid"
    for stop, expected in ((signal.SIGINT, "cancelled"), (signal.SIGTERM, "cancelled"), (None, "timeout")):
        stray = shell(box, "setsid nohup sleep 303 >/dev/null 2>&1 &")
        model.script("Help", shell(box, "trap '' TERM; env -i sleep 304 & echo $! > pid; sleep 305"))
        process = start_run(
            box, model.script("Go", stray, subagent(box, "Help")), "--timeout", 60 if stop else 8
        )
        hidden = psutil.Process(int(until(lambda: mark.exists() and mark.read_text())))
        mark.unlink()
        if stop:
            process.send_signal(stop)
        result = json.loads(process.stdout.read())  # Its stdin is still open.
        process.communicate()
        assert (process.returncode, result["error_class"]) == (1, expected)
        assert result["cost_usd"] >= STEP
        assert box.processes() == []
        assert not hidden.is_running() or hidden.status() == "zombie"
    # A subagent and a shell that a finished run left in the background would be revived too.
    model.script("Linger", Reply("Late", delay=60))
    left = (subagent(box, "Linger", background=True), shell(box, "sleep 306", background=True))
    result = run(box, model.script("Leave", *left, "Left"))
    assert (result["ok"], result["text"]) == (True, "Left")
    assert "in the background" in result["warnings"][-1]
    assert (host_rows(box, SUSPENDED), box.processes()) == ([], [])
    asked = len(model.requests)
    with service(box):
        box.opencode("Is it up?", "--title", "Probe", service=True)
    assert (len(model.requests), restarts(box)) == (asked + 1, [])
    outcomes = [event.facts["outcome"] for event in recorded(box, "run.completed")]
    assert outcomes == ["interrupted", "interrupted", "timed_out", "succeeded"]
    assert len(recorded(box, "turn.started")) == len(recorded(box, "turn.completed"))


def test_the_session_of_a_killed_run_runs_no_tool_when_the_service_revives_it(box, model):
    box.init()
    process = start_run(box, model.script("Go", shell(box, "sleep 307"), shell(box, "touch revived")))
    until(lambda: box.processes("sleep 307"))
    process.kill()
    process.communicate()
    until(lambda: not box.processes("opencode"))
    assert host_rows(box, SUSPENDED)
    with service(box):
        until(lambda: restarts(box) and not host_rows(box, SUSPENDED))
    assert not (box.root / "revived").exists()
    assert len(model.requests) == 1


@pytest.mark.parametrize("wired", [True, False])
def test_the_service_starts_during_a_run(box, model, wired):
    if wired:
        box.init()
    process = start_run(box, model.script("Go", shell(box, WAIT_FOR_GO), "The answer"))
    until((box.root / "count").exists)
    with service(box):
        until(lambda: restarts(box) and not host_rows(box, SUSPENDED))
        box.write("go", "")
        result = json.loads(process.communicate()[0])
    if wired:
        assert (result["ok"], result["text"], result["cost_usd"]) == (True, "The answer", 2 * STEP)
        assert (len(model.requests), (box.root / "count").read_text()) == (2, "ran\n")
        assert [event.facts["outcome"] for event in recorded(box, "turn.completed")] == ["succeeded"]
    else:  # Nothing can stop the service there, so the run owns up.
        assert result["error_class"] == "host_error"
        assert "background service" in result["error"]


@on(V1)
def test_a_v1_server_and_its_shell_end_with_a_killed_run(box, model):
    process = start_run(box, model.script("Go", shell(box, "sleep 312")))
    until(lambda: box.processes("sleep 312"))
    process.kill()
    process.communicate()
    until(lambda: not box.processes(), seconds=10)


def test_limits(box, model):
    box.init("budget: {session_usd: 0.009}")
    slow = Reply("Late", delay=30)
    with one_host(box) as spawn:
        exact = spawn(model.script("Two", shell(box, "true"), "Done"), max_steps=2, max_cost=2 * STEP)
        assert exact.ok
        model.script("Help", shell(box, "true"), slow)
        steps = spawn(model.script("Steps", subagent(box, "Help")), max_steps=2)
        assert (steps.error_class, steps.error.split("\n")[0]) == (
            "budget",
            "The run reached its limit of 2 steps",
        )
        dear = spawn(model.script("Dear", "An answer"), max_cost=STEP / 2)
        assert (dear.error_class, dear.text, dear.cost_usd) == ("budget", "An answer", STEP)
        assert spawn(model.script("Long", "x" * 9000), max_output=5000).error_class == "output_limit"
        limited = spawn(model.script("Busy", *[Reply("Slow down", status=429)] * 5), timeout=3)
        assert limited.error_class == "rate_limit"
        assert "time limit of 3.0s while retrying after a rate limit error: Slow down" in limited.error
        costly = Reply(calls=shell(box, "true").calls, output_tokens=900)
        configured = spawn(model.script("Spend", costly, shell(box, "touch late")))
        assert not (box.root / "late").exists()
        assert configured.error_class == "budget"
        assert "budget.session_usd" in configured.error


def test_a_callback_that_raises_stops_the_run_in_good_order(box, model):
    def on_event(event):
        if isinstance(event, harn.run_events.ToolStarted):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        harn.spawn(request(box, model.script("Go", shell(box, "sleep 308"))), on_event)
    assert (box.processes(), host_rows(box, SUSPENDED)) == ([], [])
    assert [event.facts["error_class"] for event in recorded(box, "run.completed")] == ["cancelled"]


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGSTOP])
def test_a_server_that_dies_or_hangs(box, model, sent):
    process = start_run(box, model.script("Go", shell(box, "true"), shell(box, "sleep 309")))
    until(lambda: box.processes("sleep 309"))
    box.processes("serve --stdio")[0].send_signal(sent)
    if sent == signal.SIGSTOP:
        process.terminate()
    result = json.loads(process.communicate()[0])
    assert result["error_class"] == ("host_error" if sent == signal.SIGKILL else "cancelled")
    assert (result["cost_usd"], box.processes()) == (STEP, [])


def test_a_host_that_is_missing_or_does_not_start(box):
    missing = run(box, "Hello", env={"PATH": "/usr/bin:/bin"})
    assert (missing["error_class"], missing["cost_usd"], missing["session_id"]) == (
        "host_missing",
        None,
        None,
    )
    assert "npm install -g @opencode/cli" in missing["error"]
    wrap_host(
        box, rest='[ "$1" = serve ] && { printf "\\033[91mNo\\033[0m room" >&2; exit 3; }; "$real" "$@"'
    )
    broken = run(box, "Hello")
    assert (broken["error_class"], "No room" in broken["error"]) == ("host_error", True)
    wrap_host(box, rest="sleep 310")
    assert run(box, "Hello", "--timeout", "0.5")["error_class"] == "timeout"
    assert box.processes() == []
