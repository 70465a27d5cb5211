"""The stream, the bus, errors, JSONC and schemas, on input that the real host does not give on demand."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harn import UsageError
from harn.adapters.opencode import seal_config
from harn.adapters.opencode.bus import V1Translator, V2Translator
from harn.adapters.opencode.failures import classify, classify_retry
from harn.adapters.opencode.stream import Stream, loads
from harn.core.result import ErrorClass
from harn.runs.schema import Schema, read_schema
from harn.system.process import Child

NAMES = st.sampled_from(
    ("type", "part", "text", "reason", "error", "data", "message", "status", "name", "info", "tokens", "id")
)
LEAVES = st.none() | st.booleans() | st.integers(-5, 600) | st.text(max_size=20)
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(NAMES | st.text(max_size=4), inner, max_size=4)
    ),
    max_leaves=8,
)
JUNK = st.binary(max_size=40) | VALUES.map(lambda value: json.dumps(value).encode())


def line(kind, **part):
    return json.dumps({"type": kind, "part": part}, ensure_ascii=False).encode()


@given(
    narration=st.lists(st.text(), max_size=3),
    pieces=st.lists(st.text(), min_size=1, max_size=3),
    junk=JUNK,
    whole=st.booleans(),
)
def test_the_streams_answer_is_its_last_steps_text(narration, pieces, junk, whole):
    steps = [(text, "tool-calls") for text in narration] + [(text, "length") for text in pieces]
    steps[-1] = pieces[-1], "stop"
    lines = []
    for text, reason in steps:
        retried = [line("step_start"), line("text", text="abandoned")]
        lines += [
            *retried,
            line("step_start"),
            junk,
            line("text", text=text),
            line("step_finish", reason=reason),
        ]
    stream = Stream()
    for each in lines if whole else lines[:-1]:
        stream.feed(each)
    assert (stream.answer, stream.failure) == ("".join(pieces), None)


def test_half_a_surrogate_pair_does_not_lose_its_line():
    assert loads(b'{"text": "a\\ud83d b\xff"}') == {"text": "a\ufffd b\ufffd"}
    assert loads(b"[" * 100_000) is None


@given(VALUES)
def test_any_error_gets_a_class_and_a_message(error):
    failure = classify(error)
    assert failure.error_class in ErrorClass.__args__
    assert failure.message


@pytest.mark.parametrize(
    ("status", "message", "expected"),
    [
        (401, "No", "auth"),
        (402, "No", "quota"),
        (429, "You exceeded your current quota", "quota"),
        (429, "No", "rate_limit"),
        (404, "No", "bad_request"),
        (529, "No", "server"),
        (None, "Cannot connect", "server"),
    ],
)
def test_v1_errors_get_the_classes_of_v2s(status, message, expected):
    assert (
        classify({"name": "APIError", "data": {"message": message, "statusCode": status}}).error_class
        == expected
    )


def test_v1_retries_are_classed_by_their_words():
    said = ("Too Many Requests", "Rate limited", "Overloaded")
    assert [classify_retry(words).error_class for words in said] == ["rate_limit", "rate_limit", "server"]


KINDS = (
    "session.created",
    "session.step.started",
    "session.step.ended",
    "session.tool.failed",
    "session.execution.failed",
    "message.updated",
    "message.part.updated",
    "session.status",
    "session.error",
)


@given(
    st.sampled_from((V1Translator, V2Translator)),
    st.sampled_from(KINDS),
    st.sampled_from(("ours", "theirs")),
    st.dictionaries(NAMES, VALUES, max_size=4),
)
def test_the_bus_tells_only_of_its_own_sessions(translator, kind, session, fields):
    events = translator(["ours"], "/", ()).translate({"type": kind, "data": fields | {"sessionID": session}})
    assert {event.session_id for event in events} <= {"ours"}


@given(VALUES | st.just('// "/* ,] */" \\'), st.sampled_from(("", ' // a "b\n', ' /* ", \n */ ')))
def test_jsonc_comments_and_last_commas_are_dropped_outside_strings(value, comment):
    text = f'{comment}{{"a": [{json.dumps(value)},{comment}]{comment},{comment}}}'
    assert seal_config.parse_jsonc(text) == {"a": [value]}


def test_a_sealed_host_gets_the_chosen_provider_from_every_config_file(tmp_path):
    home, project = tmp_path / "home", tmp_path / "project"
    for path, providers in {
        home / ".config/opencode/opencode.jsonc": {
            "p": {"key": "{file:~/key}", "url": "old"},
            "q": "{env:OTHER}",
        },
        project / "opencode.json": {"p": {"url": "{env:URL}", "ca": "{file:ca.pem}"}},
    }.items():
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps({"provider": providers, "instructions": ["x"]}))
    env = {"HOME": str(home), "URL": "u", "OTHER": "o", "AWS_PROFILE": "a", "https_proxy": "h"}
    config = seal_config.sealed_config(seal_config.user_config(env, project), "p")
    expected = {"key": f"{{file:{home}/key}}", "url": "{env:URL}", "ca": f"{{file:{project}/ca.pem}}"}
    assert (config["provider"], "instructions" in config) == ({"p": expected}, False)
    assert env.keys() & seal_config.sealed_env(env, home, "p", config).keys() == {
        "HOME",
        "URL",
        "https_proxy",
    }
    assert "AWS_PROFILE" in seal_config.sealed_env(env, home, "amazon-bedrock", {})


@given(VALUES, st.sampled_from(("{}", "\n {} \n", "```json\n{}\n```", "Here:\r\n```\r\n{}\r\n```\r\nEnjoy")))
def test_an_answer_is_read_with_or_without_a_fence(value, form):
    assert Schema({}).read(form.replace("{}", json.dumps(value).replace("`", "\\u0060"))) == (value, None)


@pytest.mark.parametrize(
    "answer", ["NaN", "1 2", "1e999", "```\n1\n```\n```\n2\n```", "[" * 50_000, '"1"'], ids=lambda a: a[:9]
)
def test_an_unclear_answer_is_not_data(answer):
    data, problem = Schema({"type": "number"}).read(answer)
    assert data is None
    assert problem.startswith("The answer")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schema_file_is_read_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "s.json").write_bytes('{\r\n"const": "é"}\r\n'.encode(encoding))
    assert read_schema(tmp_path / "s.json") == {"const": "é"}


def test_references_are_followed_inside_a_schema_and_never_fetched():
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/s.json"
        with pytest.raises(UsageError, match="which is not in it"):
            Schema({"properties": {"a": {"$ref": url}}})
        # This one is where no keyword leads, so only validation comes upon it.
        hidden = Schema({"$ref": "#/odd", "odd": {"$ref": url}})
        assert hidden.read("1") == (None, "The answer cannot be checked against the schema")
        server.shutdown()
    assert asked == []
    local = Schema({"items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}})
    assert (local.read("[1]"), local.read("[[]]")[0]) == (([1], None), None)


@pytest.mark.parametrize("spool", [False, True])
def test_a_child_is_fed_and_read_without_deadlock(tmp_path, spool):
    echo = "import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)"
    child, got = Child([sys.executable, "-c", echo], {}, str(tmp_path), spool), []
    child.send(b"a\rb\n" + b"x" * 3_000_000)
    child.read(got.append, lambda: got.append("end")).join()
    child.kill()
    assert got == [b"a\rb\n", b"x" * 3_000_000, "end"]
