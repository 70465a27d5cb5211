"""The recorder alone: orderings that the host really produces, and any ordering at all."""

from collections import Counter

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harn.adapters.opencode.hooks import parse
from harn.core.contract import PAYLOADS
from harn.core.recorder import record
from harn.core.state import SessionState
from harn.core.step import Step
from tests.support.resident import STOP, post, pre, prompt


def play(*hooks):
    state, events = SessionState("s", "s"), []
    for time, (name, fields) in enumerate(hooks):
        signal = parse(name, {"session_id": "s", "cwd": "/p", "time": time * 10, **fields})
        step = Step(state, signal.time, "/p")
        record(step, signal)
        events += step.events
        state = msgspec.json.decode(msgspec.json.encode(state), type=SessionState)
    return state, events


def facts(events, kind, name):
    return [event.facts.get(name) for event in events if event.type == kind]


def spent(cost, tokens, **more):
    return "usage", {"model": "m", "cost_usd": cost, "tokens": {"input": tokens}, **more}


def total(cost, tokens):
    return "usage-total", {"total": {"cost_usd": cost, "tokens": {"input": tokens}}}


ASKED = ("wait-start", {"wait_id": "w", "kind": "permission", "tool_use_id": "c"})
INTERRUPTED = ("stop", {"outcome": "interrupted"})


def replied(reply):
    return "wait-end", {"wait_id": "w", "reply": reply}


def failed(kind):
    return {"error": {"type": kind, "message": "no"}}


@pytest.mark.parametrize(
    ("hooks", "outcome", "decided_by"),
    [
        ([post("c", {"output": "", "metadata": {"exit": 0}, "permission": "allow"})], "succeeded", "host"),
        ([post("c", {"output": "", "metadata": {"exit": 3}})], "failed", None),
        ([post("c", {"output": "", "exit_code": 3})], "failed", None),
        ([post("c", "plain text")], "succeeded", None),
        ([post("c", {"metadata": {"timeout": True}})], "timed_out", None),
        ([post("c", {"metadata": {"status": "running"}})], "unknown", None),
        ([post("c", failed("Permission.BlockedError"))], "denied", "host"),
        ([ASKED, replied("once"), post("c", "ok")], "succeeded", "answer"),
        ([ASKED, post("c", failed("Permission.CorrectedError")), replied("reject")], "denied", "answer"),
        ([ASKED, post("c", failed("aborted")), INTERRUPTED], "interrupted", None),
        ([ASKED, INTERRUPTED], "interrupted", None),
        ([STOP, post("c", "late")], "unknown", None),
        ([post("c", "ok"), post("c", "again")], "succeeded", None),
    ],
)
def test_a_call_ends_once(hooks, outcome, decided_by):
    state, events = play(prompt(), pre("c"), *hooks)
    assert facts(events, "tool.completed", "outcome") == [outcome]
    assert facts(events, "tool.completed", "decided_by") == [decided_by]
    assert not state.calls
    assert not state.waits


def test_a_prompt_in_mid_turn_steers():
    _, events = play(prompt("one"), ("turn-start", {}), prompt("two"), STOP, prompt("three"))
    kinds = [event.type.split(".")[1] for event in events if event.type.startswith("turn")]
    assert kinds == ["started", "steered", "completed", "started"]
    assert len({event.turn for event in events[1:]}) == 2


def test_nested_calls_get_their_own_ids_and_results():
    _, events = play(
        pre("c", "execute", code="x"),
        pre("c", "lookup", key="a"),
        pre("c", "lookup", key="b"),
        pre("c", "webfetch", url="u"),
        post("c", "about b", "lookup", key="b"),
        post("c", "about a", "lookup", key="a"),
        post("c", "all", "execute", code="x"),
    )
    ends = [(e.call, e.content.get("output")) for e in events if e.type == "tool.completed"]
    assert ends == [("c.2", "about b"), ("c.1", "about a"), ("c.3", None), ("c", "all")]
    assert facts(events, "tool.requested", "parent_call_id") == [None, "c", "c", "c"]


@pytest.mark.parametrize(
    ("hooks", "costs"),
    [
        ([total(1, 10), spent(1, 10), STOP], [1]),
        ([spent(1, 10), total(1.5, 12), STOP], [1, 0.5]),
        ([spent(1, 10), total(1, 10), STOP, total(1.5, 12)], [1, 0.5]),
        ([spent(None, 10), total(0, 12), STOP], [None, None]),
        ([("session-start", {"total": total(7, 70)[1]["total"]}), spent(1, 10), total(8, 80), STOP], [1]),
    ],
)
def test_the_hosts_total_adds_only_what_no_step_reported(hooks, costs):
    assert facts(play(prompt(), *hooks)[1], "usage.observed", "cost_usd") == costs


@pytest.mark.parametrize(
    ("tool", "seen", "changes"),
    [
        ("shell", ["a.py", "b.py"], [["a.py"], ["b.py"]]),
        ("shell", ["a.py"], [["a.py"]]),
        ("shell", None, [["a.py"], None]),
        ("read", ["a.py", "b.py"], [["a.py"]]),
    ],
)
def test_changed_files_go_to_the_calls_that_could_have_changed_them(tool, seen, changes):
    hooks = [pre("e", "edit", path="a.py"), post("e", "ok", "edit", path="a.py"), pre("c", tool)]
    in_step = [(name, fields | {"message_id": "m"}) for name, fields in hooks]
    _, events = play(*in_step, spent(1, 1, message_id="m", files=seen))
    assert [e.content.get("paths") for e in events if e.type == "files.changed"] == changes


_ids, _tools = st.sampled_from("cde"), st.sampled_from(["shell", "execute", "edit"])
_hooks = st.one_of(
    st.builds(pre, _ids, _tools),
    st.builds(post, _ids, st.sampled_from(["ok", failed("aborted"), {"exit": 1}]), _tools),
    st.sampled_from(
        [prompt(), STOP, INTERRUPTED, ASKED, replied("once"), ("turn-start", {}), ("session-end", {})]
    ),
    st.builds(spent, st.none() | st.floats(0, 9), st.integers(0, 99)),
    st.builds(total, st.floats(0, 9), st.integers(0, 99)),
)


@given(st.lists(_hooks, max_size=40))
def test_whatever_opens_is_closed_exactly_once(hooks):
    state, events = play(*hooks, STOP)
    pairs = {
        "tool.completed": "tool.requested",
        "turn.completed": "turn.started",
        "wait.ended": "wait.started",
    }
    opened = Counter()
    for event in events:
        PAYLOADS[event.type].model_validate(event.facts | event.content)
        key = (pairs.get(event.type, event.type), event.turn, event.call)
        opened[key] += -1 if event.type in pairs else event.type in pairs.values()
        assert opened[key] in (0, 1)
    assert not +opened
    assert (state.turn, state.calls, state.waits, state.steps) == (None, {}, {}, {})
    assert [event.type for event in events].count("session.started") == 1
