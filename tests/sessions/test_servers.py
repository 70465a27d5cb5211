"""Whose server it is, how it ends, and what is refused."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest

import harn
from harn.adapters.opencode.api import Api
from harn.adapters.opencode.remote import Remote
from harn.runs.server import Server
from tests.support.host import said, shell
from tests.support.live import PASSWORD, Gate, ask, foreign_server, free_port, python_examples, start_service
from tests.support.running import host_rows, recorded
from tests.support.sandbox import OLDER, V1, on, until


def test_closing_ends_an_owned_server_and_a_cursor_resumes_on_the_service(box):
    box.init()
    gate = Gate(box, "close")
    notes = box.home / ".local/state/harn/servers"
    with harn.connect(cwd=box.root, env=box.env) as server:
        session = server.create(title="Test")
        turn = session.send(box.model.script("Remember 42", gate.call, "Revived"))
        gate.reached()
        assert [note.stat().st_mode & 0o777 for note in notes.iterdir()] == [0o600]
    assert turn.wait().error_class == "cancelled"
    until(lambda: not box.processes())
    assert list(notes.iterdir()) == []
    assert recorded(box, "turn.completed")[0].facts["outcome"] == "interrupted"

    with pytest.raises(harn.HarnError, match="service is not running"), harn.connect("service", env=box.env):
        pass
    service = start_service(box)
    with harn.connect("service", cwd=box.root, env=box.env | {"FROM_CALLER": "mine"}) as server:
        again = server.resume(session.cursor)
        assert (again.id, again.origin, server.remote.pid) == (session.id, "resumed", service["pid"])
        assert again.send(box.model.script("And now", shell(box, "echo $FROM_CALLER"), "Here")).wait().ok
        assert "Revived" not in [entry.text for entry in again.thread()]
    assert "Remember 42" in said(box.model.requests[-1], "user")
    assert "mine" in said(box.model.requests[-1], "tool")

    gate = Gate(box, "service")  # With no flag, the commands find the service, and leave it running.
    box.harn("session", "send", "last", box.model.script("Slowly", gate.call), "--no-wait")
    gate.reached()
    assert box.rows("session", "interrupt", "last") == [{"session_id": session.id, "interrupted": True}]
    assert service["pid"] in [process.pid for process in box.processes()]


@on(OLDER)
def test_an_attached_server_is_left_running_and_its_errors_are_raised(box):
    env, gate = box.env | {"OPENCODE_PASSWORD": PASSWORD}, Gate(box, "attached")
    with foreign_server(box) as (url, process):
        with harn.connect(url, cwd=box.root, env=env) as server:
            session = server.create(title="Test")
            turn = session.send(box.model.script("Go", gate.call, ask(("Sure?", ("yes",), False))))
            gate.reached()
        with pytest.raises(harn.HarnError, match="stopped following"):
            turn.wait()

        for password, problem in (("wrong", "refused the password"), ("", "needs a password")):
            refused = box.harn(
                "session", "thread", session.id, "--server", url, env={"OPENCODE_PASSWORD": password}, code=1
            )
            assert problem in refused.stderr
        # A password that has changed, and a 404 that is not the server's word on the session.
        for api in (Api(url, "wrong"), Api(f"{url}/api/proxy", PASSWORD)):
            with pytest.raises(harn.HarnError, match=r"with 40[14]"):
                Server(server.adapter, Remote(api, 0), str(box.root), env, False).resume(session.cursor)
        assert host_rows(box, "SELECT count(*) FROM session_v2") == [(1,)]

        with harn.connect(url, cwd=box.root, env=env) as server:
            session = server.resume(session.cursor)
            assert session.busy
            session.steer("Carry on")
            gate.open()
            session.answer(until(session.pending)[0].id, "yes")
            until(lambda: not session.busy)
            session.revert(session.plan_revert())
            gate = Gate(box, "dying")
            turn, events = session.send(box.model.script("Again", gate.call)), session.events()
            gate.reached()
            process.kill()
            for operation in (turn.wait, lambda: list(events)):
                with pytest.raises(harn.HarnError, match="server went away"):
                    operation()
            with pytest.raises(harn.HarnError, match="does not answer"):
                server.resume(session.cursor)


def test_an_owned_server_that_dies_is_a_clear_error_and_leaves_nothing(box):
    gate = Gate(box, "dying")
    with harn.connect(cwd=box.root, env=box.env) as server:
        session = server.create(title="Test")
        turn = session.send(box.model.script("Go", gate.call))
        gate.reached()
        os.kill(server.remote.pid, signal.SIGKILL)
        with pytest.raises(harn.HarnError, match="server went away"):
            turn.wait()
        with pytest.raises(harn.HarnError, match="does not answer"):
            server.resume(session.cursor)
    assert not box.processes()


@pytest.mark.parametrize(
    "url",
    [
        "http://opencode:hunter2@127.0.0.1:1",
        "http://opencode:hunter2/x@127.0.0.1:1",
        "opencode:hunter2@127.0.0.1",
        "http://127.0.0.1:1/?auth_token=hunter2",
        "http://127.0.0.1:1/#hunter2",
        "http://127.0.0.1:99999",
        "",
    ],
)
def test_a_url_with_a_password_is_refused_and_not_repeated(url):
    with pytest.raises(harn.UsageError, match="no password") as refused, harn.connect(url, env={}):
        pass
    assert "hunter2" not in str(refused.value)


def test_the_note_of_a_killed_service_is_not_followed(box):
    gone = box.start("true")
    gone.communicate()
    noted = {"url": box.model.url, "pid": gone.pid, "password": PASSWORD}
    box.write(box.home / ".local/state/opencode/service.json", json.dumps(noted))
    with pytest.raises(harn.HarnError, match="service is not running"), harn.connect("service", env=box.env):
        pass


def test_a_server_of_another_kind_is_named_as_such(model):
    with pytest.raises(harn.HarnError, match="not an OpenCode server"), harn.connect(model.url, env={}):
        pass


@on(V1)
def test_v1_is_refused_by_name(box):
    assert "OpenCode V1, and this is 1.19.5" in box.harn("session", "send", "new", "Hello", code=2).stderr
    env = {"OPENCODE_SERVER_PASSWORD": PASSWORD}
    process = box.start(box.binary, "serve", "--hostname", "127.0.0.1", "--port", free_port(), env=env)
    url = process.stdout.readline().split()[-1]
    refused = box.harn("session", "thread", "ses_a", "--server", url, env=env, code=2)
    assert "OpenCode V1, and this is 1.19.5" in refused.stderr


def test_the_docs_examples_run(box):
    box.init("guard: {rules: [{id: tests, action: ask, command: echo}]}")
    steps = shell(box, "echo fixed > test.txt"), ask(("Which?", ("sqlite", "redis"), False)), "It passes now"
    box.model.script("Fix the failing test", *steps)
    first, second = python_examples("sessions.md")
    assert "It passes now" in box.run(sys.executable, "-c", first).stdout
    assert Path(box.root, "test.txt").exists()
    assert box.run(sys.executable, "-c", second).stdout == "resumed\n['test.txt']\n"
    assert not Path(box.root, "test.txt").exists()
