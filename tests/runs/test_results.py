"""What a run reports, on the real host."""

import json
import os
import pty
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harn import Budget
from harn.runs.scripted import Reply, call
from harn.system.project import find_project
from tests.support.host import shell, subagent, write
from tests.support.running import STEP, one_host, prompts, recorded, run, wrap_host
from tests.support.sandbox import BIN

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def test_the_command_line_in_a_project_that_is_not_wired(box, model):
    prompt = '-x "Look" $HOME ' + "é" * 100_000
    notes, folder = box.write("notes.txt", "Attached words"), box.write("sub dir/keep", "").parent
    look = shell(box, "pwd > where; ps -eww -o args > argv; echo API_KEY=sk-live-abcdef0123456789abcdef")
    model.script("Help", "Helped")
    narration = Reply("First \x1b[2J this.", calls=look.calls)
    model.script("Look", narration, subagent(box, "Help"), Reply("The whole ", finish="length"), "answer")
    flags = ("--cwd", folder, "--file", "notes.txt", "--title", "Mine", "--transcript", "raw.ndjson")
    done = box.harn(
        "run",
        "--adapter",
        "opencode",
        *flags,
        "-",
        input=prompt,
        env={"PWD": "/", "HARN_MODEL": "scripted/second#high"},
    )

    assert done.stdout == "The whole answer\n"
    assert prompts(box)[0].startswith(prompt)
    assert notes.read_text() in prompts(box)[0]
    assert (model.requests[0]["model"], model.requests[0]["reasoning_effort"]) == ("second", "high")
    assert (folder / "where").read_text() == f"{folder}\n"
    assert "éééé" not in (folder / "argv").read_text()
    for said in (
        "Tool calls are not being recorded",
        "First \\x1b[2J this.",
        "✓ shell  pwd",
        "5 steps, $0.0100",
    ):
        assert said in done.stderr
    assert not re.search("\x1b|abcdef0123456789", done.stderr)
    raw = box.root / "raw.ndjson"
    assert json.loads(raw.read_text().split("\n")[0])["type"] == "step_start"
    assert raw.stat().st_mode & 0o777 == 0o600
    (session,) = box.rows("sessions")
    assert (session["title"], session["cost_usd"]) == ("Mine", pytest.approx(5 * STEP))
    assert "The whole answer" in box.harn("show", "last").stdout


def test_the_record_settles_a_stream_that_is_odd_and_cut_short(box, model):
    noise = box.write("noise", 'not JSON\n[1]\n{"type": "text"}\n')
    wrap_host(box, f'cat "{noise}"; "$real" "$@" | sed \'$d\'')
    answer = "a\u2028b" + "x" * 5_000_000
    result = run(box, model.script("Go", answer), "--transcript", "raw")
    assert "step_finish" not in (box.root / "raw").read_text()
    assert (result["ok"], result["text"] == answer, result["cost_usd"]) == (True, True, STEP)


def test_failures_of_the_provider_and_the_model(box, model):
    box.configure_host(permission={"bash": "ask"})
    with one_host(box) as spawn:
        replies = {
            "auth": Reply("Wrong key sk-ant-api03-" + "a1B2" * 20, status=401),
            "quota": Reply("Pay up", status=402),
            "bad_request": Reply("No such option", status=400),
            "refusal": Reply("I was about to", finish="content_filter"),
        }
        for expected, reply in replies.items():
            result = spawn(model.script(f"Fail as {expected}", reply))
            assert (result.ok, result.error_class, result.text) == (False, expected, None)
            assert "a1B2a1B2" not in result.error
        assert spawn(model.script("Say nothing", *[""] * 5)).error_class == "incomplete"
        recovered = spawn(model.script("Stumble", Reply("Oops", status=500), "Recovered"))
        assert (recovered.ok, recovered.text, recovered.steps) == (True, "Recovered", 1)
        unpriced = spawn("Hello", model="scripted/unpriced")
        assert (unpriced.ok, unpriced.cost_usd, unpriced.tokens.input) == (True, None, 1000)
        assert "Use one of: low" in spawn("Hello", model="scripted/model#nope").error

        asked = spawn(model.script("Ask", shell(box, "touch asked"), "Refused"))
        assert [(d.tool, d.rule) for d in asked.denied] == [("shell", None)]
        assert spawn(model.script("Approve", shell(box, "touch ok"), "Done"), auto=True).files_changed == [
            "ok"
        ]

        def interrupt(event):
            if type(event).__name__ == "ToolStarted":
                spawn.connection.server.driver(str(box.root), lambda: None).interrupt(event.session_id)

        narrated = Reply("Narration", calls=shell(box, "sleep 30").calls)
        cut = spawn(model.script("Be interrupted", narrated), interrupt, auto=True)
        assert (cut.error_class, cut.text) == ("incomplete", None)


def test_read_only_loosens_no_rule_on_reading(box, model):
    box.write("opencode.json", '{"permission": {"read": {"*.txt": "deny"}}}')
    box.write("private.txt", "Private words")
    result = run(box, model.script("Go", call("read", path="private.txt"), "Denied"), "--read-only", "--auto")
    assert [denial["tool"] for denial in result["denied"]] == ["read"]
    assert "Private words" not in str(model.requests)


def test_a_session_resumed_in_another_folder_goes_on_in_a_copy_there(box, model):
    folder = box.write("sub/keep", "").parent
    (box.home / "link").symlink_to(box.root)
    with one_host(box) as spawn:
        first = spawn("Remember this")
        assert spawn("Same place", resume="last", cwd=box.home / "link").session_id == first.session_id
        moved = spawn(model.script("Elsewhere", shell(box, "touch here"), "Done"), resume="last", cwd=folder)
        assert (moved.files_changed, prompts(box)[0]) == (["sub/here"], "Remember this")
        assert moved.session_id != first.session_id
        assert "began in another folder" in moved.warnings[0]
        assert not any("history lacks" in warning for warning in moved.warnings)
        outside = box.home / "plain"
        outside.mkdir()
        assert spawn(model.script("Blind", shell(box, "touch a"), "Done"), cwd=outside).files_changed is None
        assert spawn(model.script("Named", write(box, "b"), "Done"), cwd=outside).files_changed == ["b"]


def test_schemas_and_a_shared_budget(box, model):
    with one_host(box) as spawn:
        budget = Budget(usd=0.05)
        shared = {"schema": SCHEMA, "attempts": 2, "max_cost": 0.02, "budget": budget}
        mended = spawn(model.script("Count", '{"n": "one"}', '```json\n{"n": 1}\n```'), **shared)
        assert (mended.ok, mended.data, mended.cost_usd) == (True, {"n": 1}, pytest.approx(2 * STEP))
        assert '"required":["n"]' in prompts(box)[0]
        assert "$.n: 'one' is not of type 'integer'" in prompts(box)[1]
        assert budget.charged_usd == pytest.approx(0.01 + STEP)  # The malformed attempt keeps its share.
        wrong = spawn(model.script("Ramble", "One", "Two"), **shared)
        assert (wrong.error_class, wrong.data, wrong.text) == ("invalid_output", None, "Two")
        assert budget.charged_usd == pytest.approx(0.03 + STEP)

        # There is room for one more share, and the runs that do not get it never reach the model.
        model.script("Race", Reply("Denied", status=403))
        asked = len(model.requests)
        with ThreadPoolExecutor() as pool:
            results = list(pool.map(lambda _: spawn("Race", **shared), range(3)))
        assert sorted(result.error_class for result in results) == ["auth", "budget", "budget"]
        assert len(model.requests) == asked + 1


def test_checks(box, model):
    box.init("stop: {check: 'test -e fixed', mode: enforce, max_rounds: 1}")
    with one_host(box) as spawn:
        assert spawn("Change nothing").check is None
        model.script("The project's check", Reply("No credit", status=402))
        lost = spawn(model.script("First", write(box, "a"), "My answer"))
        assert (lost.error_class, lost.text, lost.check.outcome) == ("quota", "My answer", "failed")

        model.script("echo Broken", "I tried")
        failed = spawn(model.script("Second", "Answer"), check="echo Broken in $SANDBOX_MARK; exit 3")
        assert (failed.error_class, failed.answers) == ("check_failed", ["Answer", "I tried"])
        assert f"Broken in {box.env['SANDBOX_MARK']}" in prompts(box)[-1]
        checks = recorded(box, "check.completed", failed.session_id)
        assert [(e.facts["exit_code"], e.facts["handed_back"]) for e in checks] == [(3, True), (3, False)]

        model.script("The project's check", write(box, "fixed"), "Fixed")
        fixed = spawn(model.script("Third", write(box, "b"), "Answer"))
        assert (fixed.ok, fixed.text, fixed.cost_usd) == (True, "Fixed", pytest.approx(4 * STEP))

        box.write(".harn/config.yaml", "stop: {check: exit 1}")
        observed = spawn(model.script("Fourth", write(box, "c"), "Answer"))
        assert (observed.ok, observed.check.outcome, observed.steps) == (True, "failed", 2)

        late = spawn("Fifth", check="sleep 311", timeout=3)
        assert (late.error_class, late.text, box.processes("sleep 311")) == ("timeout", "Done.", [])
    assert len(recorded(box, "check.completed", observed.session_id)) == 1


def test_a_ledger_that_cannot_be_written_costs_only_a_warning(box):
    find_project(box.root).ledger_path.mkdir(parents=True)
    result = run(box, "Hello")
    assert (result["ok"], result["text"], result["cost_usd"]) == (True, "Done.", STEP)
    assert "missing from the ledger" in result["warnings"][0]


def test_auto_is_refused_when_the_guard_cannot_be_told_of_the_run(box, model):
    box.init()
    ledger = find_project(box.root).ledger_path
    ledger.unlink(missing_ok=True)
    ledger.mkdir(parents=True)
    assert ("--auto" in run(box, "Hello", "--auto")["error"], model.requests) == (True, [])


def test_a_terminal_is_left_as_it_was_found(box, model):
    screen, terminal = pty.openpty()
    prompt = model.script("Go", "Red \x1b[31m[bold]")
    process = box.start(BIN / "harn", "run", prompt, stdout=terminal, stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with pytest.raises(OSError, match="Input/output"):  # noqa: PT012
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    process.communicate()
    assert b"starting" in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")  # The cursor is back.
    assert b"\x1b[2KRed \\x1b[31m[bold]\r\n" in shown
