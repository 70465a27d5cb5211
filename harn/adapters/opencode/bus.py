"""The server's event bus, read into run events for one session and its subagents."""

import os.path
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from harn.adapters.opencode import tools
from harn.adapters.opencode.failures import classify, classify_retry
from harn.core import run_events as run
from harn.core.usage import Tokens

Fields = dict[str, Any]


def tokens_of(tokens: Fields) -> Tokens:
    cache = tokens["cache"]
    counts = (tokens["input"], tokens["output"], tokens["reasoning"], cache["read"], cache["write"])
    return Tokens(*(max(int(count), 0) for count in counts))


def model_of(reference: Fields | None) -> str | None:
    if not reference:
        return None
    return f"{reference['providerID']}/{reference.get('modelID') or reference['id']}"


class Translator(ABC):
    """The bus carries every session's events. `tree` grows as subagents start."""

    def __init__(self, tree: Iterable[str], directory: str, priced: Collection[str]) -> None:
        self.tree = dict.fromkeys(tree)
        self._directory, self._priced = directory, priced
        self._models: dict[str, str] = {}
        self._calls: dict[tuple[str, str], tuple[str, Any]] = {}

    def translate(self, event: Fields) -> list[run.RunEvent]:
        """Nothing for an event of another session, or of a shape that is not known."""
        try:
            data = event.get("data") or event["properties"]
            session, info = data["sessionID"], data.get("info", data)
            if event["type"] == "session.created" and info.get("parentID") in self.tree:
                self.tree[session] = None
                return [run.SessionStarted(session, info["parentID"], info.get("title"))]
            return list(self._read(event["type"], session, data)) if session in self.tree else []
        except (LookupError, TypeError, AttributeError, ValueError):
            return []

    @abstractmethod
    def _read(self, kind: str, session: str, data: Fields) -> Iterator[run.RunEvent]: ...

    def _step_started(self, session: str, message: str, reference: Fields) -> run.StepStarted:
        model = self._models[session] = str(model_of(reference))
        return run.StepStarted(session, message, model, model in self._priced)

    def _step_ended(self, session: str, message: str | None, data: Fields, files: Any) -> run.StepEnded:
        model = self._models.get(session)
        # The host reports a cost of zero for a model that has no price.
        cost = data.get("cost") if data.get("cost") or model in self._priced else None
        last = data.get("finish") == "stop"
        changed = None if files is None else tuple(files)
        return run.StepEnded(session, message, model, cost, tokens_of(data["tokens"]), last, changed)

    def _tool_started(self, session: str, call: str, tool: str, arguments: Any) -> run.ToolStarted:
        self._calls[session, call] = tool, arguments
        return run.ToolStarted(session, call, tools.action(tool, arguments, self._directory), arguments)

    def _tool_ended(self, session: str, call: str, response: Fields) -> run.ToolEnded:
        tool, arguments = self._calls.pop((session, call))
        action, result = tools.action(tool, arguments, self._directory), tools.result(response)
        return run.ToolEnded(session, call, action, arguments, result.outcome, result.exit_code, result.error)


class V2Translator(Translator):
    def _read(self, kind: str, session: str, data: Fields) -> Iterator[run.RunEvent]:
        match kind.removeprefix("session."):
            case "step.started":
                yield self._step_started(session, data["assistantMessageID"], data["model"])
            case "step.ended" | "step.failed" if data.get("tokens"):
                yield self._step_ended(session, data["assistantMessageID"], data, data.get("files"))
            case "compaction.ended" | "compaction.failed" if data.get("tokens"):
                yield self._step_ended(session, None, data, ())
            case "text.ended":
                yield run.Text(session, data["text"])
            case "tool.input.started":
                self._calls[session, data["id"]] = data["name"], None
            case "tool.called":
                yield self._tool_started(
                    session, data["id"], self._calls[session, data["id"]][0], data["input"]
                )
            case "tool.success" | "tool.failed":
                response = {"output": "", "metadata": data.get("metadata"), "error": data.get("error")}
                yield self._tool_ended(session, data["id"], response)
            case "retry.scheduled":
                yield run.Retrying(session, data["attempt"], classify(data["error"]))
            case "execution.succeeded":
                yield run.TurnEnded(session, "succeeded")
            case "execution.failed":
                yield run.TurnEnded(session, "failed", classify(data["error"]))
            case "execution.interrupted":
                yield run.TurnEnded(session, "interrupted")


class V1Translator(Translator):
    """V1 announces the new state of a message or a part, often more than once."""

    def __init__(self, tree: Iterable[str], directory: str, priced: Collection[str]) -> None:
        super().__init__(tree, directory, priced)
        self._steps: dict[str, Fields] = {}
        self._endings: dict[str, run.TurnEnded] = {}

    def _read(self, kind: str, session: str, data: Fields) -> Iterator[run.RunEvent]:
        match kind, data:
            case "message.updated", {"info": {"role": "assistant"} as info}:
                yield from self._message(session, info)
            case "message.part.updated", {"part": part} if session in self._steps:
                yield from self._part(session, part, self._steps[session])
            case "session.status", {"status": {"type": "retry"} as status}:
                yield run.Retrying(session, status["attempt"] + 1, classify_retry(status["message"]))
            case "session.status", {"status": {"type": "busy"}}:
                self._endings.setdefault(session, run.TurnEnded(session, "interrupted"))
            case "session.error", {"error": {"name": "MessageAbortedError"}}:
                self._endings[session] = run.TurnEnded(session, "interrupted")
            case "session.error", {"error": error}:
                self._endings[session] = run.TurnEnded(session, "failed", classify(error))
            case "session.idle", _ if session in self._endings:
                yield self._endings.pop(session)

    def _message(self, session: str, info: Fields) -> Iterator[run.RunEvent]:
        step = self._steps.get(session, {})
        if step.get("id") != info["id"]:
            if not info["time"].get("completed"):
                self._steps[session] = {"id": info["id"], "root": info["path"]["root"]}
                # An abort between requests is announced by nothing but the want of an answer.
                self._endings[session] = run.TurnEnded(session, "interrupted")
                yield self._step_started(session, info["id"], info)
        elif info["time"].get("completed") and step.pop("finished", False):
            spent = info | {"finish": None} if info.get("summary") else info
            yield self._step_ended(session, info["id"], spent, step.get("files"))

    def _part(self, session: str, part: Fields, step: Fields) -> Iterator[run.RunEvent]:
        if part["messageID"] != step["id"]:
            return
        match part:
            case {"type": "text", "time": {"end": _}}:
                yield run.Text(session, part["text"])
            case {"type": "step-finish"}:
                step.update(finished=True, files=[] if part.get("snapshot") else None)
                if part.get("reason") != "tool-calls":
                    self._endings[session] = run.TurnEnded(session, "succeeded")
            case {"type": "patch"}:
                step["files"] = [os.path.relpath(file, step["root"]) for file in part["files"]]
            case {"type": "tool", "callID": call, "state": state} if state["status"] != "pending":
                if call not in step:
                    step[call] = None
                    tool = state["input"].get("tool") if part["tool"] == "invalid" else part["tool"]
                    yield self._tool_started(session, call, str(tool), state["input"])
                if state["status"] != "running" and (session, call) in self._calls:
                    yield self._tool_ended(session, call, _v1_response(part["tool"], state))


def _v1_response(tool: str, state: Fields) -> Fields:
    if tool == "invalid":
        return {"error": state.get("output") or "There is no such tool"}
    if error := state.get("error"):
        refused = error.startswith(("The user rejected permission", "The user has specified a rule"))
        return {"error": {"type": "permission.rejected" if refused else None, "message": error}}
    metadata = state.get("metadata") or {}
    # A shell that was cut short has a null exit code, and says why only in its output.
    cut = state["output"].rpartition("<shell_metadata>")[2] if metadata.get("exit", 0) is None else ""
    if "aborted" in cut:
        return {"error": {"type": "aborted", "message": "Interrupted"}}
    return {"output": "", "metadata": {"exit": metadata.get("exit"), "timeout": "timeout" in cut}}
