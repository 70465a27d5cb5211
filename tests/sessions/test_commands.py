"""`harn session`, as a person uses it from several terminals."""

import json
import os
import pty
import re
import signal

from harn.cli.session import command
from tests.support.host import said, shell
from tests.support.live import PASSWORD, Gate, ask, foreign_server
from tests.support.sandbox import BIN, until

ASKING = "guard: {rules: [{id: careful, action: ask, command: touch}]}"


def typing(box, text, *args, **options):
    """Run harn on a terminal at which someone types `text`."""
    ours, theirs = pty.openpty()
    os.write(ours, text.encode())
    try:
        return box.harn(*args, stdin=theirs, input=None, **options)
    finally:
        os.close(ours)
        os.close(theirs)


def test_what_status_suggests_answers_a_send_in_another_terminal(box):
    box.init(ASKING)
    gate = Gate(box, "send")
    steps = shell(box, "touch made"), ask(("Which?", ("red", "blue"), False)), gate.call
    sending = box.start(BIN / "harn", "session", "send", "new", box.model.script("Go", *steps), "--json")

    def suggested(kind):
        return until(lambda: re.search(rf"harn (session answer \S+ {kind}\S+)", box.harn("status").stdout))[
            1
        ].split()

    answer = suggested("per")
    assert "allow, always or deny" in box.harn(*answer, code=2).stderr
    assert (
        "agent's session" in box.harn(*answer, "allow", env={"OPENCODE_SESSION_ID": "ses_a"}, code=1).stderr
    )
    assert "touch made" in typing(box, "allow\n", *answer).stderr
    assert "not pending" in box.harn(*answer, "allow", code=1).stderr

    answer = suggested("frm")
    (wait,) = box.rows("session", "pending", "last")
    assert (wait["id"], wait["questions"][0]["options"]) == (answer[-1], ["red", "blue"])
    assert box.rows(*answer, "blue")[0]["outcome"] == "answered"
    gate.reached()
    assert '"blue"' in said(box.model.requests[-1], "tool")

    sending.send_signal(signal.SIGINT)
    stdout, stderr = sending.communicate(timeout=30)
    result = json.loads(stdout)
    assert (sending.returncode, result["error_class"], result["files_changed"]) == (1, "cancelled", ["made"])
    assert f"harn {' '.join(answer)}" in stderr
    until(lambda: not box.processes())


def test_each_command_on_an_attached_server(box):
    box.init()
    box.env["OPENCODE_PASSWORD"] = PASSWORD
    gate = Gate(box, "attached")
    with foreign_server(box) as (url, process):

        def session(*args, **options):
            return box.rows("session", *args, "--server", url, **options)

        (sent,) = session("send", "new", "-", "--no-wait", input=box.model.script("Begin", gate.call))
        name = sent["session_id"]
        gate.reached()
        assert "by another process" in box.harn("session", "interrupt", name, code=1).stderr
        box.model.script("Make a file", shell(box, "echo x > made"), "Made \x1b[31mit")
        assert session("steer", name[:12], "Make a file") == [{"session_id": name, "steered": True}]
        gate.open()
        until(lambda: box.payloads("turn.completed"))
        shown = box.harn("session", "thread", "last", "--server", url).stdout
        assert re.search(r"turn 1.*› Begin.*› Make a file.*echo x > made.*‹ Made \\x1b", shown, re.DOTALL)

        (copy,) = session("fork", name)
        assert session("thread", copy["session_id"][:-2])[0]["text"] == "Begin"
        assert box.rows("show", "last")[0]["forked_from"] == name
        (sub := box.root / "sub").mkdir()
        assert session("send", name, "From a subfolder", cwd=sub)[0]["session_id"] == name
        assert session("send", name, "Over there", "--cwd", sub)[0]["forked_from"] == name

        revert = ("session", "revert", name, "--turns", 2, "--server", url)
        assert box.rows(*revert, "--dry-run")[0]["files"] == ["made"]
        assert "--yes" in box.harn(*revert, code=2).stderr
        assert "\n  delete   made\n" in typing(box, "n\n", *revert, code=1).stdout
        assert (box.root / "made").exists()
        assert box.rows(*revert, "--yes")[0]["kept_in"].startswith(str(box.root / ".git/harn"))
        assert not (box.root / "made").exists()
        asking = box.model.script("Ask me", ask(("Which?", ("red", "blue"), False)), "Thanks")
        sending = box.start(BIN / "harn", "session", "send", name, asking, "--server", url)
        line = next(line for line in sending.stderr if "session answer" in line)
        box.harn(*line.split()[1:], "red")
        assert sending.communicate(timeout=30)[0] == "Thanks\n"
        assert process.poll() is None


def test_no_spelling_of_an_answer_gets_past_the_guard(box):
    box.init()
    spellings = [
        "harn session answer S ID allow",
        "harn -- session -- answer S ID allow",
        "harn session answer --json --adapter opencode --server service S ID allow",
        "harn session answer S ID allow --server --help --server service",
        "harn session answer S ID allow --adapter -h --adapter opencode",
        "harn session answer S ID --deny --message -h",
        "harn session answer S ID -- --help",
        "env -u OPENCODE_SESSION_ID python -m harn session answer S ID allow",
        "uv run harn session answer S ID allow",
    ]
    calls = [
        ("pre-tool-use", {"tool_name": "shell", "tool_input": {"command": line}, "tool_use_id": f"c{number}"})
        for number, line in enumerate([*spellings, "harn session pending S"])
    ]
    assert [reply["decision"] for reply in box.serve(*calls)] == ["deny"] * len(spellings) + ["allow"]


def test_every_option_of_answer_that_takes_a_value_is_known_to_the_guard(box):
    """Otherwise `OPTION --help` would read as a request for help, and be let through."""
    assert not command.params
    options = [
        name for p in command.commands["answer"].params if not getattr(p, "is_flag", True) for name in p.opts
    ]
    assert len(options) >= 3
    for option in options:
        box.harn("guard", "check", f"harn session answer S ID allow {option} --help", code=1)
