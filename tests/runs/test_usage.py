"""Requests that are refused before any host starts, the plan, and the docs' examples."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from ruamel.yaml import YAML

from harn import Budget, HarnError, SpawnRequest, UsageError
from harn.cli.run import command
from harn.core.result import ErrorClass
from tests.support.host import write
from tests.support.running import STEP
from tests.support.sandbox import BIN, CHECKOUT

PAGE = (CHECKOUT / "docs" / "running.md").read_text()


def example(language):
    (code,) = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return code


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"prompt": " \n"}, "empty"),
        ({"prompt": "caf\udce9"}, "UTF-8"),
        ({"timeout": 0}, "--timeout"),
        ({"max_cost": float("nan")}, "--max-cost"),
        ({"model": "sonnet"}, "provider/model"),
        ({"env": {"HARN_MODEL": "a/b c"}}, "provider/model"),
        ({"fork": True}, "--resume"),
        ({"resume": ""}, "--resume is empty"),
        ({"attempts": 2}, "--schema"),
        ({"sealed": True, "files": ["a"]}, "no --file"),
        ({"budget": Budget(usd=1)}, "max_cost"),
        ({"prompt": None}, "prompt has the wrong type"),
        ({"timeout": "5"}, "timeout has the wrong type"),
        ({"budget": 1.0}, "budget has the wrong type"),
        ({"max_steps": 1.5}, "max_steps has the wrong type"),
        ({"files": "a.txt"}, "files has the wrong type"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(fields, said):
    with pytest.raises(UsageError, match=said):
        SpawnRequest(**{"prompt": "Go", **fields})


def test_wrong_usage_exits_2_and_a_dry_run_does_nothing(box, model):
    schema = box.write("schema.json", '{"type": "text"}')
    for flags, said in {
        ("--schema", schema): "not valid at $.type",
        ("--cwd", "nowhere"): "not a folder",
        ("--resume", "last"): "No session",
        ("--transcript", "no/such/folder"): "cannot be written",
        ("--file", schema, "--transcript", "./schema.json"): "would overwrite",
    }.items():
        assert said in box.harn("run", "Go", *flags, code=2).stderr
    (plan,) = box.rows("run", "Private", "--dry-run", "--model", "scripted/second", env={"HARN_MODEL": "a/b"})
    assert (plan["model"], plan["prompt"], plan["host_version"]) == (
        "scripted/second",
        "Private",
        box.version,
    )
    assert "Private" not in str(plan["commands"])
    assert (model.requests, box.processes(), box.events()) == ([], [], [])


def test_streams_that_stay_open_are_closed_or_are_full(box):
    with box.start(BIN / "harn", "run", "--timeout", 0.2, "--json") as waiting:
        assert json.loads(waiting.stdout.read())["error_class"] == "timeout"
    hostless = {"env": {"PATH": f"{BIN}:/usr/bin:/bin"}, "code": 1}
    assert "host_missing" in box.run("sh", "-c", "harn run Go --json 2>&-", **hostless).stdout
    full = box.run("sh", "-c", "harn run Go --json >/dev/full", **hostless)
    assert full.stderr == "✗ No space left on device\n"


def test_a_budget_is_not_overdrawn_by_threads():
    budget = Budget(usd=1, attempts=50)

    def attempt(_):
        try:
            budget.reserve(0.1)
        except HarnError:
            return False
        return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(attempt, range(40))) == 10
    budget.settle(0.1, 0.02, succeeded=True)
    budget.settle(0.1, 0.02, succeeded=False)
    budget.settle(0.1, None, succeeded=True)
    assert budget.charged_usd == 0.92
    once = Budget(attempts=1)
    once.reserve(0)
    with pytest.raises(HarnError, match="1 attempt"):
        once.reserve(0)


def test_importing_harn_loads_none_of_the_api():
    code = "import sys, harn; print([name for name in sys.modules if name.startswith('harn.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_the_page_names_every_flag_and_class():
    flags = [option.opts[0] for option in command.params if option.opts[0].startswith("--")]
    assert [name for name in (*flags, *ErrorClass.__args__) if f"`{name}" not in PAGE] == []


def test_the_ci_recipe(box, model):
    box.write("scripts/test", "#!/bin/sh\ntest -e fixed\n").chmod(0o755)
    model.script("failing tests", "I see nothing wrong")
    model.script("The project's check", write(box, "fixed"), "Fixed")
    steps = YAML(typ="safe").load(example("yaml"))["steps"]
    script = "\n".join(step["run"] for step in steps if step.get("name") in ("Fix", "Keep the record"))
    box.run("sh", "-ec", script)
    result = json.loads((box.root / "result.json").read_text())
    assert (result["ok"], result["text"], result["files_changed"]) == (True, "Fixed", ["fixed"])
    assert "I see nothing wrong" in (box.root / "report.html").read_text()


def test_the_python_example(box, model):
    model.script("crashes", '{"label": "bug"}')
    model.script("dark mode", '{"label": "wish"}', '{"label": "feature"}')
    printed = box.run(BIN / "python", "-c", example("python"), env={"HARN_MODEL": "scripted/model"}).stdout
    assert printed.split("\n") == ["bug", "feature", f"Charged ${0.05 + 2 * STEP:.3f}", ""]
