import json
import signal
import sqlite3
from contextlib import closing
from random import Random

import pytest

from bench import ledgers
from harn.core import signals
from harn.core.action import Verdict
from harn.core.events import Event, iso_time
from harn.ledger import queries
from harn.ledger.store import reading
from harn.system.project import find_project
from tests.support.sandbox import BIN


def test_the_timeline_reads_as_what_happened(diary, zone):
    zone("UTC")
    diary.clock = 1_798_898_400_000
    diary.start("ses_a", "Fix the login")
    diary.call("ses_a", "shell", outcome="failed", command="pytest -q")
    diary.request("ses_a", "shell", Verdict("deny", "no-force", "No."), command="git push -f")
    diary.stop("ses_a", answer="Done")
    assert [" ".join(line.split()) for line in diary.text("log", "--session", "last").splitlines()] == [
        "Sat 2027-01-02",
        "14:00:01 ses_a session started",
        "14:00:02 ses_a › Fix the login",
        "14:00:03 ses_a shell pytest -q ✗ exit 3 1.0s",
        "14:00:05 ses_a shell git push -f ⊘ denied by no-force 0ms",
        "14:00:06 ses_a files unknown: the host could not tell",
        "14:00:06 ses_a ✓ turn succeeded 4.0s Done",
    ]
    assert "pytest -q" in diary.text("log", "--outcome", "failed")
    assert [e["seq"] for e in diary.rows("log", "-n", 2)] == [8, 9]
    assert "Earlier events" in diary.harn("log", "-n", 2).stderr
    assert len(diary.rows("log", "--type", "turn,session.started", "--type", "tool.*")) == 7
    assert len(diary.rows("log", "--session", "ses", "--since", "2027-01-02", "--until", "2027-01-02")) == 8


def test_filters_agree_with_reading_every_event(varied):
    with reading(find_project(varied[3000])) as db:
        everything, random = list(queries.events(db)), Random(1)
        assert sorted(event.seq for event in everything) == list(range(1, queries.last_seq(db) + 1))
        tests = {
            "sessions": lambda e, value: e.session in value,
            "types": lambda e, value: e.type in value,
            "since": lambda e, value: e.time >= value,
            "until": lambda e, value: e.time < value,
            "tool": lambda e, value: e.facts.get("tool") == value,
            "outcome": lambda e, value: e.facts.get("outcome") == value,
            "paths": lambda e, value: any(
                f"{p}/".startswith(f"{value[0]}/") for p in e.content.get("paths", ())
            ),
            "after": lambda e, value: e.seq > value,
        }
        answered = 0
        for _ in range(200):
            model = random.choice(everything)
            values = {
                "sessions": [model.session or ""],
                "types": [model.type, "turn.retried"],
                "since": model.time,
                "until": model.time + random.choice((0, 1)),
                "tool": model.facts.get("tool", ledgers.RARE_TOOL),
                "outcome": model.facts.get("outcome", "denied"),
                "paths": [
                    random.choice([*model.content.get("paths", ()), "src/app", "src/ap", ledgers.RARE_PATH])
                ],
                "after": model.seq - 1,
            }
            filters = {name: values[name] for name in random.sample(sorted(values), random.randint(1, 3))}
            wanted = [e.seq for e in everything if all(tests[n](e, value) for n, value in filters.items())]
            assert [e.seq for e in queries.events(db, **filters)] == wanted, filters
            assert [e.seq for e in queries.events(db, last=7, **filters)] == wanted[-7:], filters
            answered += bool(wanted)
        assert answered > 100


def test_imports_go_by_their_time_and_a_clock_set_back_reorders_nothing(diary):
    def session(name, clock, provenance):
        diary.clock, diary.journal.provenance = clock, provenance
        diary.start(name)
        for _ in range(70):
            diary.call(name, "read", path="a")
        diary.stop(name)

    start, hour = diary.clock, 3_600_000
    session("ses_live", start, "live")
    session("ses_set_back", start - hour, "live")
    session("ses_old", start - 5 * hour, "imported")
    session("ses_older", start - 9 * hour, "imported")

    def order(*flags):
        return list(
            dict.fromkeys(e["scope"]["session_id"] for e in diary.rows("log", "--type", "tool", *flags))
        )

    right = ["ses_older", "ses_old", "ses_live", "ses_set_back"]
    assert (
        order("--all") == order("-n", 500) == [row["session_id"] for row in diary.rows("sessions")] == right
    )
    assert order() == order("--session", "last") == ["ses_set_back"]
    assert order("--all", "--since", iso_time(start)) == ["ses_live"]
    assert order("--all", "--until", iso_time(start)) == ["ses_older", "ses_old", "ses_set_back"]


def test_a_session_brings_its_subagents_and_must_be_named_clearly(diary):
    assert "No session" in diary.refusal("log", "--session", "last").message
    assert "harn doctor" in diary.harn("log").stderr
    assert not diary.project.state_dir.exists()
    for name, parent in (("ses_a", None), ("ses_ab", "ses_a"), ("ses_ac", "ses_ab"), ("ses_b", None)):
        diary.start(name, parent_session_id=parent)
    for name, members in (("ses_a", {"ses_a", "ses_ab", "ses_ac"}), ("ses_ab", {"ses_ab", "ses_ac"})):
        assert {e["scope"]["session_id"] for e in diary.rows("log", "--session", name)} == members
    for flags in (
        ("--session", "ses_"),
        ("--session", "%"),
        ("--session", "\udcff"),
        ("--type", "tools"),
        ("--tool", ""),
        ("--all", "-n", 3),
        ("--since", "1h", "--until", "2h"),
    ):
        assert diary.refusal("log", *flags).exit_code == 2


def test_escape_sequences_are_shown_as_text(diary, monkeypatch):
    evil = "evil\x1b]0;x\x07\x1b[2J\x9b\u202e"
    diary.start("ses_a", evil, title=evil)
    diary.call("ses_a", evil, output=evil, command=evil)
    diary.call("ses_a", "write", path=f"src/{evil}")
    diary.spend("ses_a", model=evil)
    diary.request("ses_a", "shell", command=evil)
    diary.send(signals.WaitStart, "ses_a", wait_id="w", kind="question", question=evil)
    diary.append(Event("ledger.erased", diary.clock, {}, {"note": evil}))
    monkeypatch.setenv("OPENCODE_SESSION_ID", "ses_a")
    for line in (
        "log",
        "sessions",
        "cost --by model",
        "cost --by session",
        "blame src",
        "search evil",
        "status",
    ):
        text = diary.text(*line.split())
        assert "evil\\x1b]0;x\\x07\\x1b[2J" in text, line
        assert not set(text) & set("\x1b\x07\x9b\u202e"), line


def test_a_damaged_event_stops_neither_the_log_nor_recording(diary):
    diary.start("ses_a")
    diary.call("ses_a", "read", path="a")
    with closing(sqlite3.connect(diary.project.ledger_path)) as db, db:
        db.execute("UPDATE events SET body = CAST(x'7bff' AS TEXT) WHERE type = 'tool.requested'")
        db.execute("UPDATE events SET facts = '{}' WHERE type = 'tool.completed'")
    for _ in range(130):
        diary.call("ses_a", "read", path="b")
    assert "event 4 is damaged" in diary.text("log", "--all")
    assert len(diary.rows("log", "--all", "--path", "b")) == 130


def test_what_is_recorded_after_a_cut_tail_is_found(diary):
    diary.start("ses_a")
    for _ in range(140):
        diary.call("ses_a", "read", path="a")
    with closing(sqlite3.connect(diary.project.ledger_path)) as db, db:
        db.execute("DELETE FROM events WHERE seq > 200")
    diary.request("ses_a", "glob", pattern="*")
    assert len(diary.rows("log", "--tool", "glob")) == 1
    for _ in range(40):
        diary.call("ses_a", "read", path="a")
    assert len(diary.rows("log", "--tool", "glob")) == 1


def test_a_closed_pipe_is_no_error(box, varied):
    for flags in ("", "--json"):
        piped = box.run("sh", "-c", f"harn log --all {flags} | head -1", cwd=varied[3000])
        assert (piped.stdout.count("\n"), piped.stderr) == (1, "")


@pytest.mark.timeout(60)
def test_follow_shows_new_events_once_and_outlives_the_ledger(box):
    box.hook("user-prompt-submit", prompt="before")
    process = box.start(BIN / "harn", "log", "--follow", "--json", "--type", "turn")

    def following():
        return json.loads(process.stdout.readline())["payload"]["prompt"]

    assert following() == "before"
    box.hook("user-prompt-submit", "ses_b", prompt="after")
    assert following() == "after"
    (box.root / ".git/harn").rename(box.root / "old")
    box.hook("user-prompt-submit", "ses_c", prompt="anew")
    assert following() == "anew"
    process.send_signal(signal.SIGINT)
    assert (*process.communicate(), process.returncode) == ("", "", 0)


def test_the_shell_completes_commands_and_sessions(box):
    box.hook("user-prompt-submit", "ses_abc", prompt="Go")

    def complete(words):
        line = {
            "COMP_WORDS": words,
            "COMP_CWORD": str(len(words.split()) - 1),
            "_HARN_COMPLETE": "bash_complete",
        }
        return [item.partition(",")[2] for item in box.harn(env=line).stdout.split()]

    assert complete("harn se") == ["session", "sessions", "search"]
    assert complete("harn --v") == ["--version"]
    assert complete("harn log --session ses_a") == complete("harn show ses_a") == ["ses_abc"]
    assert complete("harn search x --session l") == ["last"]
    assert complete("harn log --since nonsense --type wait") == ["wait.started", "wait.ended"]
