"""A scripted model: an OpenAI-compatible server on loopback that plays back fixed replies."""

import json
import secrets
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

ToolCall = tuple[str, Mapping[str, Any]]

TITLE = "Scripted session"
_TITLE_CUES = ("title generator", "You name conversations")
# A host accepts a compaction summary only under the headings it asked for.
SUMMARY = "\n".join(
    f"{heading}\n- none"
    for heading in (
        "## Objective",
        "## Requirements",
        "## Decisions",
        "## Work State",
        "### Completed",
        "### Active",
        "### Blocked",
        "## Next Move",
        "## Relevant Files",
    )
)


@dataclass(frozen=True)
class Reply:
    """One model response. A `status` other than 200 makes `text` the provider's error message."""

    text: str = ""
    calls: Sequence[ToolCall] = ()
    status: int = 200
    finish: str | None = None
    delay: float = 0
    input_tokens: int = 1000
    output_tokens: int = 100


def call(tool: str, /, **arguments: Any) -> Reply:
    """A reply that is one tool call."""
    return Reply(calls=[(tool, arguments)])


class ScriptedModel:
    """Answers each request with the next reply of the script cued by its latest matching user message."""

    def __init__(self) -> None:
        self.requests: list[dict[str, Any]] = []
        self._scripts: dict[tuple[str, str | None], deque[Reply]] = {}
        self._closed = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def script(self, cue: str, *replies: Reply | str, model: str | None = None) -> str:
        """Play `replies` in order to prompts that contain `cue`, and return the cue for use as a prompt."""
        self._scripts[cue, model] = deque(Reply(r) if isinstance(r, str) else r for r in replies)
        return cue

    def answer(self, request: dict[str, Any]) -> Reply:
        """The next reply. Requests for a title are answered aside and left out of `requests`."""
        messages = request["messages"]
        if any(cue in text_of(messages[0])[:200] for cue in _TITLE_CUES):
            return Reply(TITLE, input_tokens=100, output_tokens=10)
        self.requests.append(request)
        if "## Work State" in text_of(messages[-1]) and SUMMARY not in text_of(messages[-1]):
            return Reply(SUMMARY)
        for text in (text_of(m) for m in reversed(messages) if m["role"] == "user"):
            for (cue, model), replies in list(self._scripts.items()):
                if replies and cue in text and model in (None, request["model"]):
                    reply = replies.popleft()
                    self._closed.wait(reply.delay)
                    return reply
        return Reply("Done.")


def text_of(message: Mapping[str, Any]) -> str:
    """The text of one chat message, whether it came as a string or in parts."""
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


class _Server(ThreadingHTTPServer):
    model: ScriptedModel


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.model.answer(request)
        if reply.status == 200:
            kind = "text/event-stream"
            body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in _chunks(reply)) + "data: [DONE]\n\n"
        else:
            kind, body = "application/json", json.dumps({"error": {"message": reply.text}})
        with suppress(ConnectionError):  # An interrupted host hangs up.
            self.send_response(reply.status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: the terminal belongs to the command that started the model."""


def _chunks(reply: Reply) -> Iterator[dict[str, Any]]:
    delta: dict[str, Any] = {"role": "assistant", "content": reply.text}
    if reply.calls:
        delta["tool_calls"] = [
            {
                "index": index,
                "id": f"call_{secrets.token_hex(6)}",
                "type": "function",
                "function": {"name": tool, "arguments": json.dumps(arguments)},
            }
            for index, (tool, arguments) in enumerate(reply.calls)
        ]
    finish = reply.finish or ("tool_calls" if reply.calls else "stop")
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
    yield {"choices": [{"index": 0, "delta": delta}]}
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}
