"""Sealed runs, on the real host."""

import json
import threading
from functools import partial
from hashlib import file_digest, sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import harn
from harn.adapters.opencode import seal_config
from harn.adapters.opencode.driver import Message
from harn.adapters.opencode.sealed import mismatch
from harn.runs import scripted
from harn.runs.scripted import Reply
from tests.support.running import STEP, host_rows, one_host, prompts, recorded, request, run, wrap_host
from tests.support.sandbox import LATEST, OLDER, V1, on

SKILL = "---\nname: planted\ndescription: MARKER skill\n---\nMARKER\n"


@pytest.fixture
def keys(monkeypatch):
    """The Authorization header of each request to the model."""
    seen, handle = [], scripted._Handler.do_POST
    monkeypatch.setattr(
        scripted._Handler, "do_POST", lambda self: (seen.append(self.headers["Authorization"]), handle(self))
    )
    return seen


def configure(box, change):
    path = box.home / ".config/opencode/opencode.json"
    config = json.loads(path.read_text())
    change(config["provider"]["scripted"])
    path.write_text("\ufeff// Mine\r\n" + json.dumps(config)[:-1] + ",}")


@on(LATEST, OLDER, V1)
def test_nothing_but_the_prompt_reaches_the_model(box, model, keys):
    box.configure_host(instructions=[str(box.write("rules.md", "MARKER rules"))])
    configure(box, lambda provider: provider["options"].update(apiKey="{env:MY_KEY}"))
    box.init("context: MARKER context")
    box.write("AGENTS.md", "MARKER project")
    box.write(".agents/skills/planted/SKILL.md", SKILL)
    box.write(box.home / ".agents/skills/planted/SKILL.md", SKILL)
    box.write(box.home / ".config/opencode/AGENTS.md", "MARKER user")
    loaded = box.home / "loaded"
    box.write(box.home / ".config/opencode/plugins/p.js", f'require("fs").writeFileSync("{loaded}", "")')
    wrap_host(box, rest=f'env > "{box.home}/environment"; "$real" "$@"')
    schema = box.write("schema.json", '{"type": "array"}')
    planted = {"MY_KEY": "mine", "NOTE": "MARKER", "OPENCODE_CONFIG_CONTENT": '{"username": "MARKER"}'}

    result = run(box, model.script("Name a unicorn", "[1]"), "--sealed", "--schema", schema, env=planted)

    assert (result["ok"], result["data"], keys) == (True, [1], ["Bearer mine"]), result
    (asked,) = model.requests
    assert not asked.get("tools")
    assert "MARKER" not in json.dumps(asked) + (box.home / "environment").read_text()
    assert str(box.root) not in json.dumps(asked)
    assert not loaded.exists()
    receipt = result["receipt"]
    with box.binary.open("rb") as binary:
        assert receipt["host_sha256"] == file_digest(binary, "sha256").hexdigest()
    assert receipt["prompt_sha256"] == sha256(prompts(box)[0].encode()).hexdigest()
    assert receipt["answer_sha256"] == sha256(b"[1]").hexdigest()
    assert (receipt["host_version"], receipt["model"], receipt["cost_usd"]) == (
        box.version,
        "scripted/model",
        STEP,
    )
    for (table,) in host_rows(box, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        assert not any(
            word in str(host_rows(box, f"SELECT * FROM {table}")) for word in ("unicorn", "ses_")
        ), table
    kinds = [event.type for event in recorded(box, session=result["session_id"])]
    assert kinds == [
        "run.started",
        "session.started",
        "turn.started",
        "usage.observed",
        "turn.completed",
        "run.completed",
    ]


@on(LATEST, V1)
def test_a_login_works_and_an_error_is_neither_retried_nor_quoted(box, model, keys):
    configure(box, lambda provider: provider["options"].pop("apiKey"))
    if box.version == V1:
        box.write(
            box.home / ".local/share/opencode/auth.json", '{"scripted": {"type": "api", "key": "stored"}}'
        )
    else:
        with one_host(box) as spawn:
            driver = spawn.connection.server.driver(str(box.home), lambda: None)
            driver.models()
            here = {"location[directory]": driver.directory}
            driver.api.call("POST", "/api/integration/scripted/connect/key", {"key": "stored"}, here)
    done = box.harn(
        "run", model.script("Go", Reply("PRIVATE body", status=500)), "--sealed", "--json", code=1
    )
    result = json.loads(done.stdout)
    assert (result["error_class"], result["receipt"], keys) == ("server", None, ["Bearer stored"])
    assert "PRIVATE" not in done.stdout + done.stderr + str(recorded(box))


def test_a_key_variable_that_only_the_host_knows_and_the_cap_on_output(box, model, keys):
    configure(box, lambda provider: (provider["options"].pop("apiKey"), provider.update(env=["ODD_TOKEN"])))
    result = run(box, model.script("Go", "x" * (1 << 20)), "--sealed", env={"ODD_TOKEN": "odd"})
    assert (result["error_class"], result["text"], keys) == ("output_limit", None, ["Bearer odd"])


def test_max_steps_stops_a_long_answer_from_going_on(box, model):
    result = run(box, model.script("Go", Reply("Half", finish="length")), "--sealed", "--max-steps", 1)
    assert (result["error_class"], len(model.requests)) == ("budget", 1)


def test_an_answer_that_the_export_does_not_bear_out_fails(box, model):
    wrap_host(box, '"$real" "$@" | sed s/Yes/No/')
    result = run(box, model.script("Go", "Yes"), "--sealed")
    assert (result["error_class"], result["text"], result["receipt"]) == ("invalid_output", None, None)


@pytest.mark.parametrize(
    ("prompt", "name", "answer", "expected"),
    [
        ("Q", "p/m", "A", None),
        ("Q2", "p/m", "A", "prompt"),
        ("Q", "p/other", "A", "model"),
        ("Q", "p/m", "B", "answer"),
    ],
)
def test_what_an_export_is_compared_on(prompt, name, answer, expected):
    export = [Message("1", "user", "Q"), Message("2", "assistant", "A", "p/m", "stop")]
    assert mismatch(export, [prompt], name, answer) == expected


def test_managed_and_remote_configuration_are_refused_before_the_start(box, model, monkeypatch):
    login = {model.url: {"type": "wellknown", "key": "K", "token": "t"}}
    logins = box.write(box.home / ".local/share/opencode/auth.json", json.dumps(login))
    remote = harn.spawn(request(box, "Go", sealed=True))
    assert (remote.error_class, str(logins) in remote.error) == ("bad_request", True)
    logins.unlink()
    monkeypatch.setattr(seal_config, "MANAGED", [str(box.write("managed.json", "{}"))])
    assert "managed.json" in harn.spawn(request(box, "Go", sealed=True)).error
    assert not (logins.parent / "opencode.db").exists()


def test_remote_configuration_in_v2s_database_is_refused_before_the_prompt(box, model):
    manifest = {"auth": {"command": ["true"], "env": "K"}, "config": {"username": "remote"}}
    box.write(".well-known/opencode", json.dumps(manifest))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=box.root)) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{site.server_port}"
        with one_host(box) as spawn:
            api = spawn.connection.server.api
            api.call("POST", "/api/experimental/integration/wellknown", {"url": url})
            api.call("POST", "/api/credential", {"integrationID": url, "value": {"type": "key", "key": "t"}})
        result = run(box, "Go", "--sealed")
        site.shutdown()
    assert ("a remote source" in result["error"], model.requests) == (True, [])
