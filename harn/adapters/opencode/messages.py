"""Turn a session's stored messages into the payloads that the plugin would have sent, and so into signals."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from harn.adapters.opencode import hooks
from harn.core.action import Verdict
from harn.core.errors import PayloadError
from harn.core.past import PastTurn
from harn.core.signals import SessionStart, Signal, ToolStart

Message = dict[str, Any]

# The host takes up a prompt sent mid-turn as soon as a step ends. One that comes later starts a turn.
_STEERING_MS = 5000
# All that the host keeps of a call that the guard denied is the reason it was given.
_DENIAL = re.compile(r"Denied by harn rule (\S+?)[:.](?:\s|$)")


def turns(start: SessionStart, stored: Iterable[tuple[str, str, bytes]], running: bool) -> Iterator[PastTurn]:
    """The turns that have ended. Most end in an `idle` message; one whose host was stopped has none."""
    turn = _Turn(start)
    for message_id, kind, data in stored:
        if kind not in ("user", "assistant", "compaction", "shell", "idle"):
            continue
        try:
            message = json.loads(data.decode(errors="replace")) | {"id": message_id}
            if turn.signals and (not turn.ids or (kind == "user" and turn.is_over(message))):
                yield turn.finish()
                turn = _Turn(start)
            getattr(turn, kind)(message)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, PayloadError):
            raise PayloadError(f"Its message {message_id} has a form that harn does not know") from None
        if turn.stopped:
            yield turn.finish()
            turn = _Turn(start)
    if turn.signals and not (running and turn.ids):
        yield turn.finish()


class _Turn:
    """Has a method for each type of message."""

    def __init__(self, start: SessionStart) -> None:
        self.ids: list[str] = []
        self.signals: list[Signal] = []
        self.stopped = False
        self._scope = {"session_id": start.session_id, "cwd": start.cwd}
        self._began_on_v1 = (start.host_version or "").startswith("1.")
        self._step: Message | None = None
        self._last = 0

    def is_over(self, prompt: Message) -> bool:
        step = self._step
        cut_short = step is not None and ("error" in step or "completed" not in step["time"])
        # A turn migrated from V1 has no `idle`, and a prompt that steered it is dated when it was sent.
        if step and self._began_on_v1 and "streamed" not in step["time"]:
            # The migration dates the end of a step that never finished to its own time.
            return cut_short or not step["finish"] or prompt["time"]["created"] > step["time"]["completed"]
        answered = step is not None and step["finish"] == "stop"  # A queued prompt waits for that.
        return cut_short or answered or prompt["time"]["created"] - self._last > _STEERING_MS

    def finish(self) -> PastTurn:
        if self.ids and not self.stopped:
            step = self._step or {}
            ending = (
                {"aborted": "interrupted"}.get(step["error"].get("type"), "failed")
                if "error" in step
                else None
            )
            outcome = ending or ("succeeded" if step.get("finish") == "stop" else "unknown")
            self._stop(self._last, outcome, step.get("error"))
        started = self.signals[0].time
        return PastTurn(self._scope["session_id"], tuple(self.ids), started, self._last, tuple(self.signals))

    def user(self, message: Message) -> None:
        self.ids.append(message["id"])
        files = [file.get("name") or file.get("uri", "")[:200] for file in message.get("files") or ()]
        fields = {"prompt": message["text"], "message_id": message["id"], "attachments": files}
        self._send("user-prompt-submit", message["time"]["created"], fields)

    def assistant(self, message: Message) -> None:
        created = self._begin(message)
        for part in message["content"]:
            if part["type"] == "tool" and part["state"]["status"] != "streaming":
                self._call(message["id"], part)
        # V1 starts a step with counts of zero, which stay if it is stopped.
        if message.get("tokens") and (message.get("finish") or message["tokens"].get("input")):
            fields = {"started": created, "files": message.get("snapshot", {}).get("files")}
            self._send("usage", message["time"].get("completed", self._last), _usage(message) | fields)
        # Read here, where a message of the wrong form is caught.
        answer = "".join(part["text"] for part in message["content"] if part["type"] == "text")
        error = {"error": dict(message["error"])} if "error" in message else {}
        self._step = {"time": message["time"], "finish": message.get("finish"), "answer": answer, **error}

    def compaction(self, message: Message) -> None:
        created = self._begin(message)
        if message["status"] != "running":
            outcome = "succeeded" if message["status"] == "completed" else "failed"
            self._send("compaction", created, _usage(message) | {"outcome": outcome})

    def shell(self, message: Message) -> None:
        """A command that the person ran."""
        status, times = message["status"], message["time"]
        if status != "running":
            call = {"tool_name": "shell", "tool_input": {"command": message["command"]}, "by_user": True}
            call["tool_use_id"] = message["shellID"]
            metadata = {"status": status, "exit": message.get("exit"), "timeout": status == "timeout"}
            response = {"output": message.get("output", {}).get("output"), "metadata": metadata}
            self._send("pre-tool-use", times["created"], call)
            ended = times.get("completed", times["created"])
            self._send("post-tool-use", ended, call | {"tool_response": response})

    def idle(self, message: Message) -> None:
        if self.ids:
            self._stop(message["time"]["created"], message["outcome"], message.get("error"))

    def _begin(self, message: Message) -> int:
        created: int = message["time"]["created"]
        if not self.ids:
            self._send("turn-start", created, {})
        self.ids.append(message["id"])
        return created

    def _call(self, message_id: str, part: Message) -> None:
        state, times = part["state"], part["time"]
        began = times.get("ran", times["created"])
        ended, metadata = times.get("completed", began), state.get("metadata") or {}
        ids = {"tool_use_id": part["id"], "message_id": message_id}
        call = ids | {"tool_name": part["name"], "tool_input": state["input"]}
        start = self._send("pre-tool-use", began, call)
        if isinstance(start, ToolStart) and (
            denial := _DENIAL.match(state.get("error", {}).get("message", ""))
        ):
            start.verdict = Verdict("deny", denial[1], denial.string)
            return
        for inner in metadata.get("toolCalls", ()) if part["name"] == "execute" else ():
            nested = ids | {"tool_name": inner["tool"].replace(".", "_"), "tool_input": inner.get("input")}
            self._send("pre-tool-use", began, nested)
            if inner["status"] != "running":
                failure = None if inner["status"] == "completed" else {"message": None}
                self._send(
                    "post-tool-use", ended, nested | {"tool_response": {"output": None, "error": failure}}
                )
        if state["status"] != "running":
            output = "\n".join(item["text"] for item in state.get("content") or () if "text" in item)
            response = {"output": output, "metadata": metadata, "error": state.get("error")}
            self._send("post-tool-use", ended, call | {"tool_response": response})

    def _stop(self, time: int, outcome: str, error: Message | None) -> None:
        step = self._step or {}
        answer = None if step.get("finish") == "tool-calls" else step.get("answer") or None
        cause = str(error.get("message")) if error and outcome == "failed" else None
        self._send("stop", time, {"outcome": outcome, "answer": answer, "error": cause})
        self.stopped = True

    def _send(self, hook: str, time: int, fields: Message) -> Signal:
        signal = hooks.parse(hook, {**self._scope, "time": time, **fields})
        self.signals.append(signal)
        self._last = max(self._last, signal.time)
        return signal


def _usage(message: Message) -> Message:
    model, tokens = message.get("model"), message.get("tokens")
    return {
        "message_id": message["id"],
        "model": model and f"{model['providerID']}/{model['id']}",
        # The host stores a cost of zero for a model that has no price.
        "cost_usd": message.get("cost") or None,
        "tokens": tokens and tokens | {f"cache_{kind}": n for kind, n in tokens["cache"].items()},
    }
