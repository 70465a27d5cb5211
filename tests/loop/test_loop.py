"""`harn loop` on the real hosts."""

import json
import re
import shutil
import signal
import sys

import pytest

import harn
from harn.runs.scripted import Reply, call
from tests.support.host import said, shell, write
from tests.support.live import Gate, python_examples
from tests.support.running import STEP, recorded
from tests.support.sandbox import BIN, LATEST, V1, on, until

FIRST, SECOND = "scripted/model", "scripted/second"
IMPLEMENTER, REVIEWER, FINDINGS = "You are the implementer", "You are a reviewer", "has not passed review"
PASS, BLOCK = "VERDICT: PASS", "VERDICT: BLOCK"


def loop(box, **flags):
    return harn.loop(harn.LoopRequest("Set the answer", cwd=box.root, env=box.env, **flags))


def outline(result):
    return [(step.role, step.round, step.verdict or step.result.error_class) for step in result.steps]


def asked(box, cue):
    return [request for request in box.model.requests if cue in said(request, "user")]


@on(V1)
def test_block_fix_pass_on_v1(box):
    box.model.script(IMPLEMENTER, write(box, "answer.py", "answer = 41\n"), "Wrote it")
    box.model.script(FINDINGS, shell(box, "sed -i s/41/42/ answer.py"), "Fixed it")
    box.model.script(REVIEWER, shell(box, "touch meddled"), BLOCK, PASS)
    box.init()
    result = loop(box, reviewers=[SECOND])
    assert [verdict for _, _, verdict in outline(result)] == [None, "BLOCK", None, "PASS"]
    assert (result.ok, result.files_changed) == (True, ["answer.py"])
    assert result.cost_usd == pytest.approx(7 * STEP)
    assert "Wrote it" in said(asked(box, FINDINGS)[0], "assistant")
    assert "+answer = 42" in said(asked(box, REVIEWER)[-1], "user")


def test_block_fix_pass_is_one_run_in_the_ledger(box):
    box.init()
    box.write("staged.txt", "earlier work\n")
    box.git("add", "staged.txt")
    box.write("loose.txt", "earlier work\n")
    index = (box.root / ".git/index").read_bytes()
    model = box.model
    model.script("You are the designer", "Put it in answer.py")
    model.script(IMPLEMENTER, write(box, "answer.py", "answer = 41\n"), "Wrote it")
    model.script(FINDINGS, shell(box, "sed -i s/41/42/ answer.py"), "Fixed it")
    meddling = Reply(calls=[*write(box, "meddled").calls, *shell(box, "touch meddled").calls])
    model.script(REVIEWER, meddling, f"It is off by one.\n\n**{BLOCK}**", f"```\n{PASS}\n```", model="second")
    model.script(REVIEWER, f"Lovely.\n{PASS}", PASS, model="model")

    flags = ("--designer", SECOND, "--implementer", FIRST, "--reviewer", SECOND, "--reviewer", FIRST)
    done = box.harn("loop", "Set the answer", *flags, "--check", "test -e answer.py", "--json")
    result = json.loads(done.stdout)
    assert (result["ok"], result["rounds"], result["files_changed"]) == (True, 2, ["answer.py"])
    assert result["cost_usd"] == pytest.approx(10 * STEP)
    steps = [
        ("designer", 1, None),
        *(("implementer", 1, None), ("reviewer", 1, "BLOCK"), ("reviewer", 1, "PASS")),
        *(("implementer", 2, None), ("reviewer", 2, "PASS"), ("reviewer", 2, "PASS")),
    ]
    assert [(step["role"], step["round"], step["verdict"]) for step in result["steps"]] == steps
    for line in ("designer .*done", "implementer .*write", "reviewer 1 .*✗ BLOCK", "reviewer 2 .*✓ PASS"):
        assert re.search(f"^{line}", done.stderr, re.MULTILINE)

    fixing = said(asked(box, FINDINGS)[0], "user", "assistant")
    assert re.search("Put it in answer.py.*Wrote it.*off by one", fixing, re.DOTALL)
    assert "Lovely" not in fixing
    reviews = [said(request, "user") for request in asked(box, REVIEWER)]
    assert "+answer = 41" in reviews[0]
    assert "+answer = 42" in reviews[-1]
    assert all("Set the answer" in review and "earlier work" not in review for review in reviews)
    assert not (box.root / "meddled").exists()
    assert (box.root / ".git/index").read_bytes() == index
    assert (box.root / "loose.txt").read_text() == "earlier work\n"
    until(lambda: not box.processes())

    assert len({event.facts["host"] for event in recorded(box, "run.started") if event.session}) == 1
    (story,) = box.rows("show", "last")
    assert (story["kind"], story["run_id"], story["outcome"]) == ("loop", result["run_id"], "succeeded")
    assert story["cost_usd"] == pytest.approx(result["cost_usd"])
    assert sorted((run["role"], run["round"], run.get("verdict")) for run in story["steps"]) == sorted(steps)
    box.harn("report", "--output", box.home / "report.html")
    page = (box.home / "report.html").read_text()
    assert page.count('id="story-') == 1
    assert all(part in page for part in (result["run_id"], "a loop of 7 runs", "$0.0200"))
    assert box.events()[-1]["payload"]["cost_usd"] == result["cost_usd"]

    *some, rest = {step["result"]["session_id"] for step in result["steps"]}
    for name in ("last", result["run_id"][:10]):
        assert "in 6 sessions" in box.harn("erase", name, code=2).stdout
    for name in some:
        box.harn("erase", name, "--yes")
    assert recorded(box, "run.started")[0].content["prompt"] == "Set the answer"
    box.harn("erase", rest, "--yes")
    assert "Set the answer" not in json.dumps(box.events())
    box.harn("verify")


def test_a_403_fails_its_step_and_halts_the_others(box):
    box.model.script(REVIEWER, Reply("No access to this model", status=403), model="second")
    box.model.script(REVIEWER, Reply(PASS, delay=60), model="model")
    result = loop(box, reviewers=[FIRST, SECOND])
    assert outline(result) == [
        ("implementer", 1, None),
        ("reviewer", 1, "cancelled"),
        ("reviewer", 1, "auth"),
    ]
    assert (result.ok, result.error_class) == (False, "auth")
    assert result.error.startswith("reviewer 2: No access to this model")
    assert "No access to this model" in result.steps[-1].result.error
    assert len(result.warnings) == 1  # That the project is not wired, once.
    assert not box.processes()


def test_a_failing_check_and_an_unclear_verdict_use_up_the_rounds(box):
    box.model.script("Fix the cause", write(box, "ready"), "Ready now")
    box.model.script(REVIEWER, "Looks good to me", f"Still wrong.\n{BLOCK}")
    done = box.harn("loop", "Set it", "--reviewer", SECOND, "--check", "cat ready", "--rounds", 3, code=1)
    steps = re.findall(r"^(\w+).*[✓✗] (.*)  round (\d)", done.stderr, re.MULTILINE)
    assert steps == [
        ("implementer", "check_failed", "1"),
        *(("implementer", "done", "2"), ("reviewer", "no clear verdict", "2")),
        *(("implementer", "done", "3"), ("reviewer", "BLOCK", "3")),
    ]
    assert "No such file" in said(asked(box, "Fix the cause")[0], "user")
    assert "Out of rounds: after 3 rounds, 1 reviewer did not pass" in done.stderr
    assert "Still wrong." in done.stdout
    assert recorded(box, "run.completed")[-1].facts["outcome"] == "failed"


@pytest.mark.parametrize(("box", "number"), [(LATEST, signal.SIGINT), (V1, signal.SIGTERM)], indirect=["box"])
def test_a_signal_midway_leaves_nothing_running(box, number):
    gate = Gate(box, "midway")
    box.model.script(IMPLEMENTER, shell(box, "touch half; rm mine"), gate.call)
    mine = box.write("mine", "earlier work\n")
    process = box.start(BIN / "harn", "loop", "Set it", "--reviewer", SECOND, "--json")
    gate.reached()
    process.send_signal(number)
    result = json.loads(process.communicate(timeout=30)[0])
    assert (process.returncode, result["error_class"], result["files_changed"]) == (1, "cancelled", ["half"])
    assert result["cost_usd"] >= STEP
    assert (mine.read_text(), "put it back" in result["warnings"][-1]) == ("earlier work\n", True)
    assert not box.processes()
    assert [event.facts["outcome"] for event in recorded(box, "run.completed")] == ["interrupted"] * 2


def test_reviewers_that_are_each_under_the_cost_limit_are_stopped_together(box):
    reading = call("read", path=str(box.write("file", "x")))
    for name in ("model", "second"):
        box.model.script(REVIEWER, reading, Reply(PASS, delay=60), model=name)
    result = loop(box, reviewers=[FIRST, SECOND], max_cost=2.5 * STEP)
    assert (result.error_class, result.cost_usd) == ("budget", pytest.approx(3 * STEP))
    assert "The loop has spent $0.0060" in result.error


def test_the_diff_is_that_of_a_repository_inside_the_wired_project(box):
    box.init()
    box.git("init", "-q", "library")
    (folder := box.root / "library/src").mkdir()
    box.model.script(IMPLEMENTER, write(box, "new.py"), "Wrote it")
    result = harn.loop(harn.LoopRequest("Add it", cwd=folder, env=box.env))
    assert (result.ok, result.files_changed) == (True, ["src/new.py"])
    assert "Nothing judged" in result.warnings[0]


def test_a_check_that_cannot_run_halts_the_loop(box):
    result = loop(box, check="pytets")
    assert (result.rounds, result.error_class, "cannot run" in result.error) == (1, "check_failed", True)
    assert "--resume" not in result.steps[0].result.error


def test_a_deadline_halts_the_loop(box):
    box.model.script(IMPLEMENTER, Reply("Late", delay=60))
    assert loop(box, timeout=1).error_class == "timeout"
    assert not box.processes()


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ({"reviewers": ["scripted/typo"]}, "no model scripted/typo"),
        ({"reviewers": ["scripted/unpriced"], "max_cost": 1}, "has no price"),
    ],
)
def test_a_reviewers_model_is_checked_before_anything_is_spent(box, flags, problem):
    result = loop(box, **flags)
    assert problem in result.error
    assert "--max-steps" not in result.error
    box.harn("erase", result.run_id, "--yes")
    assert "Set the answer" not in json.dumps(box.events())
    assert (result.steps, result.cost_usd, box.model.requests) == ([], None, [])


def test_a_dry_run_and_a_wrong_request_start_nothing(box):
    (plan,) = box.rows("loop", "Set it", "--reviewer", SECOND, "--dry-run", env={"HARN_MODEL": FIRST})
    assert plan["steps"] == [
        {"role": "implementer", "model": FIRST, "read_only": False},
        {"role": "reviewer", "model": SECOND, "read_only": True},
    ]
    wrong = [{"rounds": 0}, {"reviewers": ["bare"]}, {"reviewers": [""]}, {"reviewers": [FIRST] * 17}]
    for flags in (*wrong, {"max_cost": float("nan")}, {"check": " "}):
        with pytest.raises(harn.UsageError):
            loop(box, **flags)
    assert not (box.root / ".git/harn").exists()
    shutil.rmtree(box.root / ".git")
    assert "not in a git repository" in box.harn("loop", "Set it", code=2).stderr
    assert (box.model.requests, list(box.root.iterdir())) == ([], [])


def test_the_docs_example_runs(box):
    (example,) = python_examples("loop.md")
    box.model.script(REVIEWER, PASS)
    box.model.script(IMPLEMENTER, write(box, "cli.py"), "Added")
    example = re.sub(r'"(anthropic|openai)/[^"]+"', f'"{SECOND}"', example).replace("make test", "true")
    assert (
        box.run(sys.executable, "-c", example).stdout == "1 implementer None\n1 reviewer PASS\nTrue 0.006\n"
    )
