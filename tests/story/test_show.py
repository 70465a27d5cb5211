import difflib
import json
import re
import sqlite3
from collections import Counter
from contextlib import closing
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harn.core.errors import UsageError
from harn.core.events import EventType
from harn.ledger.schema import SCHEMA
from harn.views import report
from harn.views.otlp_spans import finished_spans
from harn.views.story import tell
from harn.views.story_words import diff_lines, diff_size
from tests.story.scene import OUTPUT, PROMPT


def told(scribe, *args):
    return json.loads(scribe.harn("show", "--json", *args))


def of_kind(step, kind):
    return [inner for inner in step["steps"] if inner["kind"] == kind]


def commands(step):
    return [call["input"]["command"] for call in of_kind(step, "call")]


def test_a_real_session_reads_as_a_story(real):
    shown = real.harn("show", env={"PYTHONPROFILEIMPORTTIME": "1"})
    lines = [
        f"› {re.escape(PROMPT)}",
        r"edit +hello.txt +\+2 −1",
        "✗ exit 3.*→ made",
        "subagent +Scout",
        "│   shell +ls",
        "git push --force +⊘ denied by no-force-push",
        r"db/1.sql +⊘ not approved \(rule migrations\)",
        "asked .* ⊘ rejected",
        "✓ 6 calls, 1 failed, 2 denied, 2 files changed, context 1%",
    ]
    assert re.search(".*".join(lines), shown.stdout, re.DOTALL), shown.stdout
    assert not re.search(r"\| +(rich|jinja2|pydantic|httpx)$", shown.stderr, re.MULTILINE)
    assert OUTPUT not in shown.stdout
    assert OUTPUT in real.harn("show", "--outputs").stdout

    (story,) = real.rows("show", shown.stdout.split()[0][:-2])
    assert story["cost_usd"] == pytest.approx(sum(use["cost_usd"] for use in real.payloads("usage.observed")))
    assert story["files_changed"] == ["hello.txt", "made"]
    (scout,) = of_kind(story["steps"][0], "call")[2]["steps"]
    assert real.rows("show", scout["session_id"])[0]["calls"] == scout["calls"] == 1


def test_a_call_id_used_again_or_a_result_with_no_request(scribe):
    scribe.session()
    scribe.turn("go")
    scribe.call("first", outcome="failed", exit_code=1)
    scribe.call("second")
    scribe.answer("c", outcome="timed_out")
    scribe.ask("outer", "code", tool="execute")
    scribe.ask("outer.1", "inner", parent_call_id="outer")
    scribe.answer("outer.1")
    scribe.answer("outer", tool="execute")
    calls = of_kind(told(scribe)["steps"][0], "call")
    assert [call["outcome"] for call in calls] == ["failed", "succeeded", "timed_out", "succeeded"]
    assert commands(calls[3]) == ["inner"]


@pytest.mark.parametrize(("owner", "outcome"), [("alive", "running"), ("gone", "unknown")])
def test_an_open_turn_runs_only_while_its_process_does(scribe, owner, outcome):
    scribe.session()
    scribe.turn("go", owner=getattr(scribe, owner))
    scribe.ask("c", "make")
    scribe.add("wait.started", call="c", facts={"kind": "permission", "wait_id": "w"}, question="May I?")
    story = told(scribe)
    (call,) = story["steps"][0]["steps"]
    assert {story["outcome"], call["outcome"], call["steps"][0]["outcome"]} == {outcome}
    assert ("◆ waiting" in scribe.harn("show")) == (outcome == "running")


def test_what_is_unknown_stays_unknown(scribe):
    scribe.session()
    scribe.turn("go")
    assert "cost unknown" in scribe.harn("show")
    scribe.call("sed -i s/a/b/ *")
    scribe.add("files.changed", facts={"source": "snapshot", "call_ids": ["c"], "paths": None})
    scribe.pay(1.5)
    scribe.pay(None)
    story = told(scribe)
    assert (story["cost_usd"], story["cost_complete"], story["files_unknown"]) == (1.5, False, True)
    assert re.search(
        r"≥ \$1.50\n.*changed files unknown, 1 request with no price", scribe.harn("show"), re.DOTALL
    )


def test_everything_else_that_happens_in_a_turn(scribe):
    scribe.session(title="\x1b[2Jtitle")
    scribe.turn("go")
    scribe.call("npm start", outcome="unknown", background=True)
    scribe.add("turn.steered", prompt="use tabs\x07")
    scribe.add("turn.retried", facts={"attempt": 2}, error="overloaded")
    scribe.pay(2, kind="context.compacted")
    scribe.add("budget.exceeded", facts={"budget": "session_usd", "spent_usd": 2, "limit_usd": 1})
    scribe.stop(outcome="interrupted")
    scribe.add("tool.exited", call="c", facts={"outcome": "failed", "exit_code": 7})
    scribe.add(
        "check.completed", facts={"outcome": "failed", "exit_code": 1, "handed_back": True}, command="make"
    )
    shown = scribe.harn("show")
    lines = [
        r"\\x1b\[2Jtitle.*\$2.00",
        "npm start +✗ exit 7  7.0s",
        r"› use tabs\\x07",
        "retry +attempt 2, overloaded",
        r"compact +acme/big, 175 tokens, \$2.00",
        r"budget +stopped: \$2.00 spent, and session_usd is \$1.00",
        "■ interrupted",
        "check +make +✗ exit 1, handed back",
    ]
    assert re.search(".*".join(lines), shown, re.DOTALL), shown


def test_each_call_to_a_subagent_holds_the_turn_it_caused(scribe):
    scribe.session()
    scribe.turn("go")
    for name in ("one", "two", "cut short"):
        scribe.ask(name, name, tool="subagent")
        if name == "one":
            scribe.session("ses_kid", parent="ses_a")
        scribe.turn(name, "ses_kid")
        scribe.pay(1, "ses_kid")
        scribe.stop("ses_kid")
        scribe.answer(name, tool="subagent", **({} if " " in name else {"child_session_id": "ses_kid"}))
    story = told(scribe)
    one, two, _, unclaimed = story["steps"][0]["steps"]
    parts = [*one["steps"], *two["steps"], unclaimed]
    assert [[turn["prompt"] for turn in part["steps"]] for part in parts] == [["one"], ["two"], ["cut short"]]
    assert (story["cost_usd"], story["context_used"]) == (3, None)


def test_imports_go_in_by_time_and_a_clock_set_back_reorders_nothing(scribe):
    scribe.session()
    scribe.turn("live")
    scribe.call("before")
    scribe.time -= 3_600_000
    scribe.call("after")
    scribe.stop()
    scribe.time, scribe.provenance = scribe.time - 86_400_000, "imported"
    scribe.turn("older")
    scribe.stop()
    story = told(scribe)
    assert [turn["prompt"] for turn in story["steps"]] == ["older", "live"]
    assert commands(story["steps"][1]) == ["before", "after"]
    assert story["imported"]


def test_content_that_was_never_kept_or_is_erased_or_damaged(scribe, tmp_path):
    scribe.capture = "metadata"
    scribe.session("ses_m")
    scribe.turn("private", "ses_m")
    scribe.call("private", "ses_m", outcome="denied", decided_by="host")
    assert re.search("no prompt, or none kept.*shell +⊘ denied by the host", scribe.harn("show"), re.DOTALL)

    scribe.capture = "redacted"
    scribe.session()
    scribe.turn("private")
    scribe.call("private")
    scribe.pay(3)
    scribe.stop()
    scribe.harn("erase", "ses_a", "--yes")
    shown = scribe.harn("show")
    assert "private" not in shown
    assert re.search(r"\$3.00.*content erased.*shell +\(erased\)", shown, re.DOTALL)

    with closing(sqlite3.connect(scribe.project.ledger_path)) as db, db:
        db.execute("UPDATE events SET facts = '{' WHERE type = 'tool.completed'")
    assert "is damaged" in scribe.harn("show")
    assert "is damaged" in scribe.harn("report", "ses_a", "ses_m", "--output", "-")


def test_a_loop_is_one_story(scribe):
    scribe.loop()
    story = told(scribe)
    assert story == told(scribe, "run_l")
    assert (story["kind"], story["run_id"], story["cost_usd"], story["calls"]) == ("loop", "run_loop", 10, 4)
    assert [
        (run["role"], run["round"], run["cost_usd"], commands(run["steps"][0])) for run in story["steps"]
    ] == [
        ("implementer", 1, 1, ["command 1"]),
        ("reviewer", 1, 2, ["command 2"]),
        ("implementer", 2, 3, ["command 3"]),
        ("reviewer", 2, 4, ["command 4"]),
    ]
    assert re.search(
        r"Add a flag.*\$10.00.*reviewer +round 2.*in all +✓ 4 calls", scribe.harn("show"), re.DOTALL
    )
    assert told(scribe, "run_3") == told(scribe, "ses_i")
    assert re.search(r"\$4.00\n.*part of loop run_loop", scribe.harn("show", "ses_i"))
    with pytest.raises(UsageError, match="5 runs start with run_"):
        scribe.harn("show", "run_")
    with pytest.raises(UsageError, match="No session starts with"):
        scribe.harn("show", "%")


def test_a_run_that_the_recorder_did_not_see(scribe):
    scribe.add("run.started", None, facts={"run_id": "run_a"}, prompt="go")
    scribe.add("run.completed", "ses_a", facts={"run_id": "run_a", "outcome": "succeeded", "cost_usd": 0.5})
    scribe.add("run.started", None, facts={"run_id": "run_b"}, prompt="go")
    scribe.add(
        "run.completed", None, facts={"run_id": "run_b", "outcome": "failed", "error_class": "host_missing"}
    )
    assert told(scribe, "run_a")["cost_usd"] == 0.5
    assert re.search("cost unknown.*✗ run: host_missing", scribe.harn("show", "run_b"), re.DOTALL)


def test_calls_that_nothing_recorded_are_not_none(scribe):
    scribe.add("run.started", facts={"run_id": "run_a", "tool_calls_recorded": False})
    scribe.session()
    scribe.turn("go")
    scribe.stop()
    scribe.add("run.completed", facts={"run_id": "run_a", "outcome": "succeeded"}, files_changed=["a"])
    assert "✓ calls not recorded" in scribe.harn("show")
    assert (told(scribe)["calls_unknown"], told(scribe)["files_changed"]) == (True, ["a"])


LINES = st.lists(st.sampled_from(["a", "b", "", "-- sql", "++ c", "@@ -1 +1 @@", "x\r"]), max_size=8)


@given(LINES, LINES, st.text())
def test_diffs_are_counted_by_their_hunks(old, new, noise):
    diff = "".join(line + "\n" for line in difflib.unified_diff(old, new, "a", "b", lineterm=""))
    same = sum(block.size for block in difflib.SequenceMatcher(None, old, new).get_matching_blocks())
    assert diff_size(diff * 2) == (2 * (len(new) - same), 2 * (len(old) - same))
    assert diff_lines(noise)


IDS = st.sampled_from([None, "x", "y"])
EVENTS = st.tuples(
    st.sampled_from(get_args(EventType)), st.sampled_from(["ses_a", "ses_kid"]), IDS, IDS, st.integers(0, 9)
)


@given(st.lists(EVENTS, min_size=1, max_size=40))
def test_events_in_any_order_lose_no_call_and_no_money(events):
    facts = {"run_id": "r", "tool": "t", "outcome": "failed", "child_session_id": "ses_kid"}
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(SCHEMA)
        add = "INSERT INTO sessions (id, parent, root, started, updated) VALUES (?, ?, 'ses_a', 0, 0)"
        db.executemany(add, [("ses_a", None), ("ses_kid", "ses_a")])
        add = "INSERT INTO events (type, session, turn, call, time, adapter, provenance, facts, hash) VALUES"
        for *event, time in [("session.started", "ses_a", None, None, 5), *events]:
            paid = event[0] in ("usage.observed", "context.compacted")
            stored = json.dumps(facts | {"cost_usd": 1 if paid else None}, separators=(",", ":"))
            db.execute(f"{add} (?, ?, ?, ?, ?, 'a', 'live', ?, x'00')", (*event, time * 1000, stored))
        story = tell(db, "ses_a")
        assert report.render(db, [story], "project", False)
    kinds = Counter(event[0] for event in events)
    assert story.totals.known_cost == kinds["usage.observed"] + kinds["context.compacted"]
    assert story.totals.calls >= max(kinds["tool.requested"], kinds["tool.completed"])
    spans = [span.span_id for span in finished_spans(story, 0, content=True)]
    assert len(spans) == len(set(spans))
    assert all(step.start <= step.end for step in story.walk())
