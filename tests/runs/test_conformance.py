"""The same scenarios, with the same results, on each version of the real host."""

import json
import re
import threading

import pytest
from jsonschema import Draft202012Validator

from harn import run_events
from harn.adapters.opencode.api import Api
from harn.runs.scripted import Reply, call
from tests.support.host import shell, subagent, write
from tests.support.running import STEP, one_host, prompts, recorded, run, wrap_host
from tests.support.sandbox import LATEST, OLDER, V1, on, until

AWKWARD = '--help "quoted" $HOME `id` \\n é\u2028\n' + "word " * 40_000 + "end"
EVERYTHING = '{"permission": {"*": "allow"}, "agent": {"build": {"permission": {"*": "allow"}}}}'


@on(LATEST, OLDER, V1)
def test_scenarios(box, model, monkeypatch):
    calls, send = [], Api._request
    monkeypatch.setattr(Api, "_request", lambda *given: (calls.append(given[2:]), send(*given))[1])
    box.write("opencode.json", EVERYTHING)
    box.init()
    wrap_host(box)  # The plugin is loaded by the wrapper's child, which must not be taken for an intruder.
    with one_host(box) as spawn:
        first = works_with_a_subagent(box, model, spawn)
        resumes(box, model, spawn, first)
        reads_only(box, model, spawn)
        stops_at_a_limit(box, model, spawn)
        is_cancelled_in_a_shell(box, model, spawn)
        refused = spawn(model.script("Be refused", Reply("Bad key", status=403)))
        assert (refused.error_class, refused.text) == ("auth", None)
        assert refused.error == "Bad key (HTTP 403)\nLog in again with: opencode auth login"
        assert spawn("Hello", model="scripted/nope").error_class == "no_model"
        assert "no price" in spawn("Hello", model="scripted/unpriced", max_cost=1).error
        kept = box.write("kept.jsonl", "kept")
        assert "\nUse one of: build" in spawn("Hello", agent="nope", transcript=kept).error
        assert kept.read_text() == "kept"
        api = spawn.connection.server.api
        keeps_to_the_published_api(
            calls[:], api.call("GET", "/doc" if box.version == V1 else "/openapi.json")
        )
    assert box.processes() == []
    assert len(recorded(box, "run.started")) == len(recorded(box, "run.completed"))
    assert len(recorded(box, "turn.started")) == len(recorded(box, "turn.completed"))


def test_max_steps_is_exact_and_the_runs_own_files_are_not_the_agents(box, model):
    box.init()
    model.script("Go", Reply("Slow down", status=429), *(shell(box, f"touch z{n}") for n in range(4)))
    box.write("raw", "stale")
    command = "harn run Go --max-steps 2 --transcript raw --json 2>log"
    result = json.loads(box.run("sh", "-c", command, code=1).stdout)
    assert (result["error_class"], result["steps"], len(model.requests)) == ("budget", 2, 3)
    assert result["files_changed"] == sorted(path.name for path in box.root.glob("z*")) == ["z0", "z1"]
    assert [event.content["paths"] for event in recorded(box, "files.changed")] == [["z0"], ["z1"]]
    assert (box.root / "raw").read_text().startswith("{")


@on(V1)
def test_one_home_for_both_generations(box, model):
    v2 = {"PATH": box.env["PATH"].replace(V1, LATEST)}
    box.init()
    first = run(box, model.script("First", shell(box, "true"), "One"), "--max-steps", 1)
    assert (first["steps"], first["cost_usd"], len(model.requests)) == (1, STEP, 1)
    assert [event.facts["outcome"] for event in recorded(box, "turn.completed")] == ["interrupted"]
    assert run(box, "Second", "--resume", "last", env=v2)["warnings"] == []
    assert box.rows("import")[0]["sessions"] == 0
    model.script("Third", subagent(box, "Help"))
    third = run(box, "Third", "--resume", "last", "--max-steps", 1)
    assert "lacks 1 turn" in third["warnings"][0]
    assert (third["steps"], len(model.requests)) == (1, 3)
    assert third["cost_usd"] in (None, STEP)  # The step was stopped in its call.
    apart = {"XDG_DATA_HOME": str(box.home / "apart")}
    assert (
        run(box, "Check", "--check", "false", "--read-only", env=v2 | apart)["error_class"] == "check_failed"
    )
    assert box.rows("sessions")[-1]["state"] == "failed"
    assert run(box, "Hello", env=apart)["error"].startswith("OpenCode 1 cannot open a database")


def keeps_to_the_published_api(calls, spec):
    assert len(calls) > 50
    for method, path, body, query in calls:
        template = re.sub(r"/ses_\w+", "/{sessionID}", path)
        operation = spec["paths"][template][method.lower()]
        known = {parameter["name"] for parameter in operation.get("parameters", ())}
        assert {name.partition("[")[0] for name in query or ()} <= known, path
        if body is not None:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            Draft202012Validator(schema | {"components": spec["components"]}).validate(body)


def works_with_a_subagent(box, model, spawn):
    model.script("Do the part", shell(box, "echo part > part.txt"), "Part done")
    narrated = Reply("Let me see.", calls=shell(box, "git push --force").calls)
    model.script(AWKWARD[:20], narrated, subagent(box, "Do the part"), "All\u2028done")
    events = []
    result = spawn(AWKWARD, events.append, auto=True)
    assert (result.ok, result.text, result.model) == (True, "All\u2028done", "scripted/model")
    assert any(text.startswith(AWKWARD) for text in prompts(box))
    assert (result.steps, result.cost_usd, result.tokens.input) == (5, pytest.approx(5 * STEP), 5000)
    assert (result.files_changed, result.warnings) == (["part.txt"], [])
    # An `ask` rule is a denial under a run, even with --auto.
    assert [(d.tool, d.rule, d.input) for d in result.denied] == [
        ("shell", "force-push", {"command": "git push --force"})
    ]
    tools = [(e.action.tool, e.outcome) for e in events if isinstance(e, run_events.ToolEnded)]
    assert tools == [("shell", "failed"), ("shell", "succeeded"), ("subagent", "succeeded")]
    ledger = recorded(box, session=result.session_id)
    assert (ledger[0].type, ledger[-1].type) == ("run.started", "run.completed")
    assert sum(e.facts["cost_usd"] for e in ledger if e.type == "usage.observed") == pytest.approx(5 * STEP)
    assert ledger[-1].facts["cost_usd"] == result.cost_usd
    return result


def resumes(box, model, spawn, first):
    again = spawn(model.script("Once more", "Again"), resume="last", model="scripted/second")
    assert (again.session_id, again.text, again.model) == (first.session_id, "Again", "scripted/second")
    assert (again.cost_usd, again.denied, again.files_changed) == (pytest.approx(STEP), [], [])
    assert again.warnings == []
    copy = spawn("In a copy", resume=first.session_id[:-3], fork=True)
    assert copy.session_id != first.session_id
    assert copy.cost_usd == pytest.approx(STEP)
    assert any("Once more" in text for text in prompts(box))
    asked = len(model.requests)
    mistyped = spawn("Hello", resume=first.session_id + "x")
    assert (mistyped.error_class, mistyped.session_id, len(model.requests)) == ("bad_request", None, asked)


def reads_only(box, model, spawn):
    model.script("Write for me", write(box, "c"))
    tries = (write(box, "a"), shell(box, "touch b"), subagent(box, "Write for me"))
    code = call("execute", code='await tools.write({path: "d", content: "x"})')
    read = call("read", **{"filePath" if box.version == V1 else "path": "part.txt"})
    attempts = Reply(calls=[reply.calls[0] for reply in (*tries, code, read)])
    result = spawn(model.script("Only look", attempts, "Looked"), read_only=True, auto=True)
    assert (result.ok, result.files_changed) == (True, [])
    assert not any((box.root / name).exists() for name in "abcd")
    offered = {tool["function"]["name"] for tool in model.requests[-1]["tools"]}
    assert {"read", "grep"} <= offered <= {"read", "grep", "glob", "skill", "webfetch", "websearch"}
    assert "1: part" in str(model.requests[-1]["messages"])
    later = spawn(model.script("Now write", write(box, "a"), "Written"), resume=result.session_id)
    if box.version == V1:
        assert "OpenCode 1 cannot switch --read-only" in later.error
        elsewhere = spawn("Hello", resume=result.session_id, cwd=box.root / ".harn", fork=True)
        assert "OpenCode 1 cannot resume a session in another folder" in elsewhere.error
    else:
        assert later.files_changed == ["a"]


def stops_at_a_limit(box, model, spawn):
    slow = Reply(calls=shell(box, "touch late").calls, delay=20)
    model.script("Spend it", shell(box, "true"), shell(box, "true"), slow)
    result = spawn(model.script("Delegate", subagent(box, "Spend it")), max_cost=2 * STEP)
    assert result.error_class == "budget"
    assert 2 * STEP <= result.cost_usd <= 3 * STEP + 1e-9
    assert recorded(box, "turn.completed")[-1].facts["outcome"] == "interrupted"
    assert not (box.root / "late").exists()


def is_cancelled_in_a_shell(box, model, spawn):
    cancel = threading.Event()
    threading.Thread(target=lambda: (until(lambda: box.processes("sleep 301")), cancel.set())).start()
    result = spawn(model.script("Sleep", shell(box, "true"), shell(box, "sleep 301")), cancel=cancel)
    assert result.error_class == "cancelled"
    assert result.cost_usd == (STEP if box.version == V1 else 2 * STEP)
    assert any("leave out a step" in warning for warning in result.warnings) == (box.version == V1)
    until(lambda: not box.processes("sleep 301"), seconds=5)


@on(V1)
def test_v1_from_the_command_line_in_a_project_that_is_not_wired(box, model):
    stray = shell(box, "nohup sleep 302 >/dev/null 2>&1 &")
    result = run(box, model.script("Go", stray, Reply("Half", finish="length")), "--transcript", "raw")
    lines = [json.loads(line)["type"] for line in (box.root / "raw").read_text().splitlines()]
    assert lines == ["step_start", "tool_use", "step_finish", "step_start", "text", "step_finish"]
    # V1 does not go on after `length`, as V2 does.
    assert (result["error_class"], result["text"]) == ("incomplete", "Half")
    assert box.processes() == []
    usage = [event.facts["cost_usd"] for event in recorded(box, "usage.observed", result["session_id"])]
    assert usage == [STEP, STEP]
