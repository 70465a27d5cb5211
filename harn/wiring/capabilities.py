"""What each capability means, and what a replay must show of a host that claims it."""

import json
from collections.abc import Callable
from functools import cached_property
from math import isclose
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from harn.adapters.base import Adapter
from harn.adapters.profile import Support
from harn.core.events import Recorded
from harn.wiring import replay
from harn.wiring.replay import Played, Recording


class Replay:
    """One recording, played in each of the ways that the checks need."""

    def __init__(self, adapter: Adapter, recording: Recording) -> None:
        self.adapter, self.recording = adapter, recording
        self.played = replay.play(adapter, recording.frames, replay.CONFIG)
        self.of = self.played.of
        self.session = recording.frames[0]["payload"]["session_id"]

    @cached_property
    def on_a_budget(self) -> Played:
        budget = f"budget: {{session_usd: {self.recording.host_cost / 2:f}}}"
        return replay.play(self.adapter, self.recording.frames, replay.CONFIG + budget)

    @cached_property
    def with_a_rival(self) -> Played:
        """The session up to the end of its turn, and then the same again under another id."""
        own = [f for f in self.recording.frames if f["payload"]["session_id"] == self.session]
        first = [frame | {"instance": None} for frame in own if frame["hook"] != "stop"]
        second = json.loads(json.dumps(first).replace(self.session, "rival"))
        return replay.play(self.adapter, first + second, replay.CONFIG)

    def call(self, rule: str) -> list[Recorded]:
        """The events of the call that a rule decided."""
        calls = {event.call for event in self.of("tool.requested", rule=rule)}
        return [event for event in self.played.events if event.call in calls]

    def stream(self, lines: list[Any]) -> tuple[str, str | None]:
        return self.adapter.installer().read_stream(json.dumps(line).encode() for line in lines)


def _tool_calls(r: Replay) -> bool:
    expected = sorted(r.recording.host_calls)
    return all(
        sorted((e.session, e.call) for e in r.of(kind)) == expected
        for kind in ("tool.requested", "tool.completed")
    ) and bool(r.of("tool.completed", outcome="failed", exit_code=3))


def _sessions(r: Replay) -> bool:
    hosts = {session for session, _ in r.recording.host_calls}
    return sorted(str(e.session) for e in r.of("session.started")) == sorted(hosts) and not r.of("diagnostic")


def _turns(r: Replay) -> bool:
    started = r.of("turn.started", prompt=replay.PROMPT)
    ended = r.of("turn.completed", outcome="succeeded", answer=replay.ANSWER)
    return len(started) == 1 and [e.turn for e in ended] == [started[0].turn]


def _subagents(r: Replay) -> bool:
    children = [event.session for event in r.of("session.started", parent_session_id=r.session)]
    return len(children) == 1 and bool(r.of("tool.completed", child_session_id=children[0]))


def _waits(r: Replay) -> bool:
    return 0 < len(r.of("wait.started", kind="permission")) == len(r.of("wait.ended", outcome="succeeded"))


def _usage(r: Replay) -> bool:
    spent = sum(e.facts.get("cost_usd") or 0 for e in r.of("usage.observed") + r.of("context.compacted"))
    steps = r.of("usage.observed", purpose="step")
    measured = all(e.facts["tokens"] and e.facts["context_used"] and e.facts["context_limit"] for e in steps)
    return isclose(spent, r.recording.host_cost, abs_tol=1e-9) and bool(steps) and measured


def _changed_files(r: Replay) -> bool:
    paths = {path for event in r.of("files.changed") for path in event.payload.get("paths") or ()}
    return paths == {replay.EDITED, replay.SHELL_EDITED}


def _deny(r: Replay) -> bool:
    # The error is the recorded host's word that it obeyed.
    ends = [e.payload for e in r.call("keep-notes") if e.type == "tool.completed"]
    obeyed = any(
        "The notes stay." in json.dumps(f) for f in r.recording.frames if f["hook"] == "post-tool-use"
    )
    return (
        r.played.replied(decision="deny", rule="keep-notes")
        and obeyed
        and [e["outcome"] for e in ends] == ["denied"]
    )


def _ask(r: Replay) -> bool:
    return r.played.replied(decision="ask") and any(e.type == "wait.started" for e in r.call("ask-first"))


def _claims(r: Replay) -> bool:
    return {event.session for event in r.with_a_rival.of("tool.requested", rule="file-claim")} == {"rival"}


def _budgets(r: Replay) -> bool:
    played = r.on_a_budget
    return len(played.of("budget.exceeded")) == 1 and any(reply.get("stop") for reply in played.replies)


def _shell_identity(r: Replay) -> bool:
    return any(e.payload.get("output", "").strip() == e.session for e in r.of("tool.completed"))


def _headless_run(r: Replay) -> bool:
    answered, refused = r.stream(r.recording.stream), r.stream(r.recording.unauthorized_stream)
    return answered == (replay.ANSWER, None) and refused == ("", "auth")


class Capability(NamedTuple):
    meaning: str
    holds: Callable[[Replay], object] | None = None  # None if only a live host can show it.


CAPABILITIES = {
    "sessions": Capability("Each session is recorded once", _sessions),
    "turns": Capability("Prompts, answers and how each turn ended", _turns),
    "tool_calls": Capability("Each call, with its outcome and exit code", _tool_calls),
    "subagents": Capability("A subagent is linked to the call that started it", _subagents),
    "waits": Capability("Waits for a person's answer", _waits),
    "usage": Capability("Tokens, cost and context use of each model call", _usage),
    "title_cost": Capability(
        "The cost of naming a session", lambda r: r.of("usage.observed", purpose="other")
    ),
    "compaction": Capability(
        "Compactions, with their cost", lambda r: r.of("context.compacted", outcome="succeeded")
    ),
    "changed_files": Capability("Changed files, shell edits included (in git)", _changed_files),
    "user_shells": Capability("Commands that a person runs in a session"),
    "mcp_tools": Capability("Calls of tools from MCP servers"),
    "deny": Capability("A rule stops a call, and the model is told why", _deny),
    "ask": Capability("A rule puts a call to a person; where it cannot, it denies", _ask),
    "claims": Capability("A file that one session edits is refused to another", _claims),
    "context": Capability(
        "The model is told the project's context",
        lambda r: any(replay.CONTEXT in reply.get("context", "") for reply in r.played.replies),
    ),
    "stop_check": Capability(
        "A check runs after a turn that changed files", lambda r: r.of("check.completed", exit_code=7)
    ),
    "stop_enforce": Capability("A failed check goes back to the agent, on a host that stays up"),
    "budgets": Capability("A session stops at its budget", _budgets),
    "shell_identity": Capability("A shell knows its session, for harn whoami", _shell_identity),
    "headless_run": Capability("harn run reads the answer, or the class of failure", _headless_run),
    "run_limits": Capability("harn run --timeout, --max-cost and --max-steps"),
    "read_only": Capability("harn run --read-only, held by the host's permissions"),
    "sealed": Capability("harn run --sealed"),
    "schema": Capability("harn run --schema"),
    "resume": Capability("harn run --resume"),
    "fork": Capability("harn run --fork"),
    "session_control": Capability("harn session: send, steer, answer and revert"),
    "import": Capability("harn import, from the host's own history"),
}


class Result(Struct):
    adapter: str
    generation: str
    host_version: str
    capability: str
    claim: Support
    result: Literal["holds", "fails", "needs a live host", "not claimed"]


def bench(adapter: Adapter, generation: str) -> list[Result]:
    played = Replay(adapter, replay.load(adapter.installer().recording(generation)))
    results = []
    for name, claim in adapter.profile.capabilities[generation].items():
        result = Result(
            adapter.profile.id, generation, played.recording.host_version, name, claim, "not claimed"
        )
        if claim in ("native", "emulated"):
            holds = CAPABILITIES[name].holds
            result.result = "needs a live host" if holds is None else "holds" if holds(played) else "fails"
        results.append(result)
    return results
