"""agent-hook as a program: its two modes, what it keeps out, and what it does with bad input."""

import hashlib
import json
import resource
import stat
from typing import get_args

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harn.adapters.opencode.hooks import HOOKS
from harn.adapters.opencode.tools import patched_paths
from harn.adapters.registry import get_adapter
from harn.core.contract import PAYLOADS, json_schema
from harn.core.events import EventType
from harn.hook.desk import Desk
from harn.hook.protocol import MAX_FRAME_BYTES, read_frame
from harn.system.project import find_project
from tests.support.resident import STOP, Resident, post, pre, prompt
from tests.support.sandbox import BIN, CHECKOUT

SESSION = [
    ("session-start", {}),
    prompt("Fix it"),
    pre("c1", command="exit 3"),
    post("c1", {"output": "no", "metadata": {"exit": 3}}, command="exit 3"),
    STOP,
    ("session-end", {}),
]
TYPES = [
    "session.started",
    "turn.started",
    "tool.requested",
    "tool.completed",
    "turn.completed",
    "session.ended",
]


def written(box):
    """Every byte that harn has put on disk."""
    folders = (box.root / ".git" / "harn", box.home / ".local" / "state")
    return b"".join(file.read_bytes() for folder in folders for file in folder.rglob("*") if file.is_file())


def test_both_modes_record_the_same_events(box):
    box.serve(*SESSION)
    for name, fields in SESSION:
        box.hook(name, "ses_b", **fields, unknown_field=1)
    events = box.events()
    assert [event["event_type"] for event in events] == ["ledger.epoch", *TYPES, *TYPES]
    assert [event["payload"].get("exit_code") for event in events].count(3) == 2
    for event in events:
        jsonschema.validate(event, json.loads((CHECKOUT / "docs/event.schema.json").read_text()))
    for path in [box.root / ".git/harn", *(box.root / ".git/harn").iterdir()]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_the_published_schema_is_current():
    assert json.loads((CHECKOUT / "docs/event.schema.json").read_text()) == json_schema()
    assert set(PAYLOADS) == set(get_args(EventType))


def test_frames_sent_again_are_answered_but_not_recorded(box):
    for header in ({"instance": "one"}, {"instance": "one"}, {}, {}):
        resident = Resident(box, **header)
        assert resident.send(pre("c", command="git push --force"))["decision"] == "ask"
        resident.close()
    assert len(box.events("tool.requested")) == 3


def test_eight_recorders_open_a_new_ledger_at_once(box):
    residents = [Resident(box, f"ses_{n}") for n in range(8)]
    for n in range(20):
        for resident in residents:
            frame = {
                "id": n,
                "hook": "pre-tool-use",
                "payload": resident.base | pre(f"c{n}", command="ls")[1],
            }
            print(json.dumps(frame), file=resident.process.stdin, flush=True)
    for resident in residents:
        while resident.listen()["id"] < 19:
            pass
    for resident in residents:
        resident.close()
    assert len(box.events("tool.requested")) == 160
    assert len(box.events("ledger.epoch")) == 1
    box.harn("verify")


def test_awkward_text_is_recorded(box):
    text, long = "a\ud800b\0c\u2028d", "head " + "0123456789 " * 2_000_000 + "tail"
    box.serve(prompt(text), pre("c", command=text), post("c", {"output": long, text: text}, command=text))
    assert box.payloads("turn.started")[0]["prompt"][2:] == "b\0c\u2028d"
    (result,) = box.payloads("tool.completed")
    assert (result["output"][:5], result["output"][-4:], result["output_bytes"]) == (
        "head ",
        "tail",
        len(long),
    )
    assert hashlib.sha256(long.encode()).hexdigest() in result["output"]
    assert len(result["output"]) < 70_000
    assert not box.events("diagnostic")


BAD = [
    "",
    "{MARKER",
    "[]",
    '{"session_id": ["MARKER"]}',
    "[" * 100_000,
    '{"session_id": "s", "cwd": "MARKER"}',
]


def test_bad_input_becomes_a_diagnostic_that_does_not_echo_it(box):
    outcome = json.dumps({"session_id": "s", "cwd": str(box.root), "outcome": "MARKER"})
    for text in [*BAD, outcome]:
        done = box.run(BIN / "agent-hook", "stop", "--adapter", "opencode", input=text)
        assert json.loads(done.stdout)["error"]
        assert "MARKER" not in done.stdout + done.stderr
    good = {
        "id": 9,
        "hook": "user-prompt-submit",
        "payload": {"session_id": "s", "cwd": str(box.root), "prompt": "p"},
    }
    lines = "\n".join(
        [*BAD[1:], '{"id": 1, "hook": "MARKER"}', '{"id": 2, "hook": "pre-tool-use"}', json.dumps(good)]
    )
    served = box.run(BIN / "agent-hook", "serve", "--adapter", "opencode", input=lines)
    *_, unknown, call, last = map(json.loads, served.stdout.splitlines())
    assert (unknown["id"], call["decision"], last) == (1, "deny", {"id": 9})
    assert len(box.events("diagnostic")) == 14
    assert len(box.events("turn.started")) == 1
    assert b"MARKER" not in written(box)


def test_an_unknown_adapter_is_an_error(box):
    assert "opencode" in box.run(BIN / "agent-hook", "stop", "--adapter", "nope", code=2).stderr


def test_secrets_reach_no_file(box):
    value = "Zq8" + "xT4mV1nB7kLp0Rw2Ys6D"
    key = "-----BEGIN " + f"RSA PRIVATE KEY-----\n{value * 3}\n-----END RSA PRIVATE KEY-----"
    kept = "3f786850e387550fdab836ed7e6dc881de23001b 123e4567-e89b-12d3-a456-426614174000 token = next(it)"
    hooks = []
    for n, text in enumerate(
        [f"STRIPE_KEY={value}", f"Authorization: Bearer {value}", f"pg://u:{value}@h/d", key]
    ):
        result = {"output": f"{kept}\n{text}", "metadata": {"files": [{"patch": f"+{text}"}]}}
        hooks += [prompt(text), pre(f"c{n}", command=text), post(f"c{n}", result, command=text)]
        hooks += [post(f"d{n}", {"error": {"message": text}}), ("stop", {"error": text, "answer": text})]
    # A secret that straddles the cut in a long field must not leave half of itself behind.
    hooks.append(post("long", "x " * 16_376 + f"API_KEY={value} " + "y " * 50_000))
    box.serve(*hooks)
    assert value[:6].encode() not in written(box)
    assert box.payloads("tool.completed")[0]["output"].startswith(kept)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("read", {"path": ".env"}),
        ("shell", {"command": "cat config/.env.local"}),
        ("shell", {"command": "echo GREETING=MARKER | tee -a .env"}),
        ("shell", {"command": "cat > .env.prod <<EOF\nGREETING=MARKER\nEOF"}),
        ("shell", {"command": "cp .env.example .env"}),
        ("write", {"path": ".env", "content": "GREETING=MARKER"}),
        ("patch", {"patchText": "*** Begin Patch\n*** Add File: .env\n+GREETING=MARKER\n*** End Patch"}),
    ],
)
def test_of_a_credentials_file_only_the_size_is_kept(box, tool, arguments):
    result = {"output": "GREETING=MARKER", "metadata": {"files": [{"patch": "+GREETING=MARKER"}]}}
    box.serve(
        pre("c", tool, **arguments),
        post("c", result, tool, **arguments),
        post("d", result, tool, **arguments),
    )
    assert b"MARKER" not in written(box)
    assert ".env" in json.dumps(box.payloads("tool.requested")[0])
    assert [(p["output_bytes"], p["withheld"]) for p in box.payloads("tool.completed")] == [(15, True)] * 2


def test_metadata_keeps_no_content(box):
    box.write(".harn/config.yaml", "capture: metadata\n")
    box.serve(
        ("session-start", {"title": "MARKER"}),
        prompt("MARKER"),
        pre("c", command="git push -f MARKER"),
        ("wait-start", {"wait_id": "w", "kind": "permission", "question": "MARKER"}),
        post("c", {"output": "MARKER", "metadata": {"exit": 1, "files": [{"patch": "MARKER"}]}}),
        post("d", "MARKER", "read", path="MARKER.txt"),
        ("stop", {"answer": "MARKER", "error": "MARKER"}),
    )
    assert b"MARKER" not in written(box)
    assert box.payloads("tool.completed")[0]["exit_code"] == 1


_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["output", "metadata", "error", "exit", "files", "path", "command"]), inner
        )
    ),
    max_leaves=6,
)
_names = sorted({name for signal in HOOKS.values() for name in signal.__struct_fields__} - {"cwd"})


def test_no_payload_trips_the_pipeline(box):
    adapter = get_adapter("opencode")
    desk = Desk(find_project(box.root), adapter)
    valid = {"session_id": "s", "cwd": str(box.root), "tool_use_id": "c", "prompt": "p", "wait_id": "w"}

    @given(
        st.sampled_from([*HOOKS, *["pre-tool-use", "post-tool-use"] * 8]),
        st.sampled_from(["shell", "edit", "patch", "x\ud800"]),
        st.dictionaries(
            st.sampled_from([*_names, *["tool_input", "tool_response"] * 20]), _values, max_size=3
        ),
    )
    def check(hook, tool, fields):
        payload = valid | {"tool_name": tool} | fields
        job = read_frame(adapter, json.dumps({"id": 1, "hook": hook, "payload": payload}).encode())
        desk.take([job])
        assert "harn failed" not in (job.reply.error or "")
        assert job.reply.unsaved is None

    check()
    desk.close()
    box.harn("verify")


_paths = st.lists(st.from_regex(r"[a-zé][a-z ./]{0,8}[a-z]", fullmatch=True), unique=True)


@given(
    _paths,
    st.sampled_from(["Add File", "Update File", "Delete File", "Move to"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_patch_names_its_files_and_no_others(paths, verb, newline):
    lines = [line for path in paths for line in (f"*** {verb}: {path}", "+*** Add File: quoted")]
    assert patched_paths(newline.join(["*** Begin Patch", *lines, "*** End Patch"])) == tuple(paths)


def test_another_sessions_edit_is_not_charged_to_a_bystander(box):
    name, call = pre("c", command="make")
    edit = post("e", "ok", "write", path="theirs.txt")
    box.serve(
        (name, call | {"message_id": "m"}),
        (edit[0], edit[1] | {"session_id": "ses_b"}),
        ("usage", {"message_id": "m", "files": ["theirs.txt", "built.txt"]}),
    )
    changes = [(e["scope"]["session_id"], e["payload"]["paths"]) for e in box.events("files.changed")]
    assert changes == [("ses_b", ["theirs.txt"]), ("ses_a", ["built.txt"])]


def test_a_frame_over_the_limit_is_refused_within_a_cap_on_memory(box):
    resident = Resident(box)
    resource.prlimit(resident.process.pid, resource.RLIMIT_DATA, (3 * MAX_FRAME_BYTES,) * 2)
    for _ in range(4 * MAX_FRAME_BYTES >> 20):
        resident.process.stdin.write("x" * (1 << 20))
    print(file=resident.process.stdin, flush=True)
    assert "over the limit of 128 MiB" in resident.listen()["error"]
    assert resident.send(prompt()) == {"id": 1}


@pytest.mark.parametrize(
    ("rehearsed", "came", "kept"),
    [("rm -rf ~", "rm -rf ~", True), ("ls", "rm -rf ~", False), ("ls", None, False)],
)
def test_a_rehearsal_is_kept_only_as_the_very_same_call(box, rehearsed, came, kept):
    adapter = get_adapter("opencode")
    desk = Desk(find_project(box.root), adapter)

    def job(command, **header):
        payload = {"session_id": "s", "cwd": str(box.root), **pre("c", command=command)[1]}
        frame = {"instance": "i", "hook": "pre-tool-use", "payload": payload, **header}
        return read_frame(adapter, json.dumps(frame).encode())

    for repeat in (False, True):
        arrived = desk.rehearse(job(rehearsed, rehearsal="exact"), lambda: [job(came, id=7)] if came else [])
        assert [real.stored for real in arrived] == [kept and not repeat] * bool(came)
        desk.take([real for real in arrived if not real.stored])
        assert [(real.reply.id, real.reply.decision) for real in arrived] == [(7, "deny")] * bool(came)
    desk.close()
    assert [p["input"]["command"] for p in box.payloads("tool.requested")] == [came] * bool(came)
