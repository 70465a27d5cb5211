import gzip
import json
import os
import signal
import threading
from collections import Counter
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from harn.core.errors import HarnError, UsageError
from harn.views import otlp, otlp_http
from tests.story.scene import OUTPUT, PROMPT
from tests.support.sandbox import BIN, until

OTEL = "OTEL_EXPORTER_OTLP_"
SECRET = "hunter2-key"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        (batch,) = ExportTraceServiceRequest.FromString(body).resource_spans
        self.server.posts.append(
            SimpleNamespace(path=self.path, headers=self.headers, body=body, batch=batch)
        )
        status, headers, reply = self.server.replies.pop(0) if self.server.replies else (200, {}, b"")
        if status == 200:
            self.server.spans += batch.scope_spans[0].spans
        if status:  # Otherwise, hang up.
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def collector(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.spans, server.replies, server.waits = [], [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv(f"{OTEL}ENDPOINT", server.url)
        monkeypatch.setattr(otlp_http, "time", SimpleNamespace(sleep=server.waits.append, time=lambda: 0))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def export(scribe, endpoint=None, restart=False):
    return otlp.export_otlp(scribe.project, endpoint, False, False, restart)


def values(holder):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in holder.attributes}


def lineage(spans):
    """For each span, the names from its root down. Every parent must have been sent, and nothing twice."""
    by_id = {(span.trace_id, span.span_id): span for span in spans}
    assert len(by_id) == len(spans)

    def path(span):
        above = f"{path(by_id[span.trace_id, span.parent_span_id])} > " if span.parent_span_id else ""
        return above + span.name

    return Counter(map(path, spans))


def three_calls(scribe):
    scribe.session()
    scribe.turn("go")
    for _ in range(3):
        scribe.call("ls")
    scribe.stop()


def test_a_real_session(real, collector):
    argv = ("export", "--format", "otlp", "--endpoint", collector.url)
    assert "Sent 18 spans" in real.harn(*argv).stdout
    plain, turn = list(collector.spans), "invoke_agent opencode"
    paths = lineage(plain)
    assert paths[f"{turn} > execute_tool subagent > {turn} > execute_tool shell"] == 1
    assert paths[f"{turn} > execute_tool write > wait permission"] == 1
    assert (paths[f"{turn} > chat model"], len({span.trace_id for span in plain})) == (6, 1)
    facts = [values(span) for span in plain]
    assert sum(f.get("harn.cost_usd", 0) for f in facts) == pytest.approx(real.rows("show")[0]["cost_usd"])
    errors = [values(s)["error.type"] for s in plain if s.status.code == s.status.STATUS_CODE_ERROR]
    assert errors == ["failed", "denied", "denied", "denied"]
    for text in (
        PROMPT,
        OUTPUT,
        "hello.txt",
        "git push",
        "All done",
        "Scout",
        "pull request",
        str(real.root),
    ):
        assert text.encode() not in collector.posts[0].body

    collector.spans.clear()
    real.harn(*argv, "--content", "--restart")
    assert [span.span_id for span in collector.spans] == [span.span_id for span in plain]
    (asked,) = json.loads(values(collector.spans[0])["gen_ai.input.messages"])
    assert asked == {"role": "user", "parts": [{"type": "text", "content": PROMPT}]}
    assert any(OUTPUT in values(span).get("gen_ai.tool.call.result", "") for span in collector.spans)


def test_exporting_after_every_event_sends_what_one_export_would(scribe, collector, monkeypatch):
    add = scribe.add
    monkeypatch.setattr(scribe, "add", lambda *args, **named: (add(*args, **named), export(scribe)))
    scribe.session()
    scribe.turn("go")
    scribe.ask("slow", "make")
    scribe.call("npm start", outcome="unknown", background=True)
    scribe.ask("kid", "help", tool="subagent")
    scribe.session("ses_kid", parent="ses_a")
    scribe.turn("help", "ses_kid")
    scribe.pay(None, "ses_kid")
    scribe.stop("ses_kid")
    scribe.answer("kid", tool="subagent", child_session_id="ses_kid")
    scribe.add("tool.exited", call="c", facts={"outcome": "failed", "exit_code": 7})
    scribe.answer("slow")
    scribe.add("turn.retried", facts={"attempt": 2}, error="overloaded")
    scribe.stop()
    scribe.add("check.completed", facts={"outcome": "failed", "duration_ms": 500})
    scribe.loop()
    bit_by_bit, collector.spans = collector.spans, []
    assert export(scribe) == 0
    assert export(scribe, restart=True) == len(bit_by_bit) == 20
    assert lineage(bit_by_bit)["invoke_agent opencode > check"] == 1
    assert {(s.trace_id, s.span_id) for s in bit_by_bit} == {(s.trace_id, s.span_id) for s in collector.spans}
    assert lineage(bit_by_bit) == lineage(collector.spans)
    assert lineage(bit_by_bit)["invoke_workflow loop > invoke_agent opencode > chat big"] == 4
    assert [event.name for span in bit_by_bit for event in span.events] == ["harn.retry"]
    chat = values(next(span for span in bit_by_bit if span.name == "chat big"))
    assert (chat["gen_ai.provider.name"], chat["gen_ai.conversation.id"]) == ("acme", "ses_kid")
    assert (chat["gen_ai.usage.input_tokens"], chat["gen_ai.usage.output_tokens"]) == (160, 15)
    assert "harn.cost_usd" not in chat


def test_the_cursor(scribe, collector, monkeypatch):
    three_calls(scribe)
    monkeypatch.setattr(otlp, "_BATCH_SPANS", 2)
    collector.replies = [(200, {}, b""), (500, {}, b"")]
    with pytest.raises(HarnError, match="500 Internal Server Error"):
        export(scribe)
    assert (len(collector.spans), collector.waits) == (2, [])
    scribe.turn("more")
    scribe.stop()
    assert export(scribe) == 3
    assert lineage(collector.spans).total() == 5
    assert export(scribe, f"{collector.url}/another") == 5

    for cursor in scribe.project.state_dir.glob("otlp-*.json"):
        cursor.write_text("{")
    assert export(scribe) == 5
    for path in scribe.project.state_dir.glob("ledger.db*"):
        path.unlink()
    three_calls(scribe)
    assert export(scribe) == 4


def test_retries(scribe, collector):
    three_calls(scribe)
    later = {"Retry-After": formatdate(90, usegmt=True)}
    collector.replies = [
        (429, {"Retry-After": "7"}, b""),
        (503, later, b""),
        *((s, {}, b"") for s in (502, 504, 0)),
    ]
    assert export(scribe) == 4
    assert collector.waits[:2] == [7, 90]
    assert collector.waits[2:] == pytest.approx([2, 4, 8], rel=0.2)
    assert collector.waits[2:] != [2, 4, 8]
    assert len({post.body for post in collector.posts}) == 1

    collector.replies = [(503, {}, b"")] * 6
    with pytest.raises(HarnError, match="503 Service Unavailable"):
        export(scribe, restart=True)
    collector.replies = [(200, {"Content-Type": "text/html"}, b"<p>Sign in")]
    with pytest.raises(HarnError, match="a web page"):
        export(scribe)
    collector.replies, collector.spans = [(413, {}, b"")], []
    assert export(scribe) == lineage(collector.spans).total() == 4


def test_settings_and_partial_success_and_secrets(scribe, collector, monkeypatch, capsys):
    three_calls(scribe)
    for name, value in {
        f"{OTEL}ENDPOINT": f"http://me:{SECRET}@127.0.0.1:{collector.server_port}/base/",
        f"{OTEL}HEADERS": "ignored=1",
        f"{OTEL}TRACES_HEADERS": f"x-key = Bearer%20{SECRET}, x-pad=a==",
        f"{OTEL}COMPRESSION": "GZIP",
        "OTEL_SERVICE_NAME": "shop",
        "OTEL_RESOURCE_ATTRIBUTES": "service.name=lost,team=a%2Cb",
    }.items():
        monkeypatch.setenv(name, value)
    partial = ExportTraceServiceResponse(
        partial_success={"rejected_spans": 1, "error_message": f"bad {SECRET}"}
    )
    collector.replies = [(200, {}, partial.SerializeToString())]
    with pytest.raises(HarnError, match=r"Sent 3 spans .* rejected 1 more") as raised:
        export(scribe)
    assert export(scribe) == 0
    (post,) = collector.posts
    assert (post.path, post.headers["Content-Type"]) == ("/base/v1/traces", "application/x-protobuf")
    assert [post.headers[name] for name in ("x-key", "x-pad", "ignored")] == [f"Bearer {SECRET}", "a==", None]
    assert values(post.batch.resource) == {"service.name": "shop", "team": "a,b"}
    printed = "".join(capsys.readouterr())
    assert "rejected 1 span: bad" in printed
    assert SECRET not in printed + str(raised.value)

    monkeypatch.setenv(f"{OTEL}TRACES_ENDPOINT", f"{collector.url}/exact")
    export(scribe)
    assert collector.posts[-1].path == "/exact"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HEADERS", SECRET),
        ("HEADERS", f"key={SECRET}%0D%0AHost: x"),
        ("ENDPOINT", f"{SECRET}:4318"),
        ("PROTOCOL", "grpc"),
        ("TIMEOUT", "10s"),
        ("CERTIFICATE", "missing.pem"),
    ],
)
def test_a_bad_setting_is_named(scribe, collector, monkeypatch, name, value):
    monkeypatch.setenv(OTEL + name, value)
    with pytest.raises(UsageError, match=OTEL + name) as raised:
        export(scribe)
    assert SECRET not in str(raised.value)


def test_follow(scribe, collector, real):
    three_calls(scribe)
    argv = ("export", "--format", "otlp", "--endpoint", collector.url, "--follow")
    follower = real.start(BIN / "harn", *argv, cwd=scribe.project.root)
    until(lambda: len(collector.spans) == 4)
    with pytest.raises(HarnError, match="Another harn export"):
        export(scribe)
    scribe.turn("more")
    scribe.stop()
    until(lambda: len(collector.spans) == 5)
    follower.send_signal(signal.SIGINT)
    assert "Sent" in follower.communicate(timeout=30)[0]
    assert follower.returncode == 0


WORDS = st.text(st.characters(codec="utf-8"), min_size=1).filter(lambda text: text == text.strip())


@given(st.dictionaries(WORDS, WORDS, max_size=3), st.text())
def test_the_parsers(pairs, noise):
    text = " , ".join(f"{quote(name)}={quote(value)}" for name, value in pairs.items())
    assert otlp_http.parse_pairs("X", text) == pairs
    assert (otlp_http.retry_after(noise, 0) or 0) >= 0
