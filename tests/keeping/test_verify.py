"""verify and checkpoint."""

import sqlite3
from contextlib import closing
from threading import Thread

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench import faults
from harn.core.events import Event
from harn.ledger import verify as checks
from harn.ledger.anchor import anchor_path, note_missed
from harn.ledger.chain import body_digest
from harn.ledger.exported import Export, verify_export
from harn.ledger.journal import Journal
from harn.ledger.store import reading

CHANGE = "UPDATE events SET body = replace(body, 'Prompt', 'prompt') WHERE seq = 7"


def quick(ledger):
    with reading(ledger.project) as db:
        return checks.quick_check(db, ledger.project)


def test_a_whole_ledger_verifies_and_an_unused_project_stays_untouched(ledger):
    assert "Nothing has been recorded" in ledger.harn("verify", "--acknowledge")
    assert "Nothing has been recorded" in ledger.harn("checkpoint", code=1)
    assert not ledger.project.state_dir.exists()
    ledger.turn()
    assert ledger.harn("verify") == "✓ 6 events verified\n"


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        (CHANGE, "Event 7 was changed"),
        ("UPDATE events SET body = CAST(x'7bff7d' AS TEXT) WHERE seq = 7", "Event 7 was changed"),
        ("UPDATE events SET type = CAST(x'ff' AS TEXT) WHERE seq = 7", "Event 7 was changed"),
        ("UPDATE events SET body = CAST(body AS BLOB) WHERE seq = 7", "Event 7 was changed"),
        # In base64, which is how JSON spells a blob, these bytes read "live".
        ("UPDATE events SET provenance = x'962bde' WHERE seq = 7", "Event 7 was changed"),
        ("UPDATE events SET hash = zeroblob(32) WHERE seq = 7", "Event 7 was changed"),
        ("UPDATE events SET body = NULL, salt = NULL WHERE seq = 7", "Event 7 was changed"),
        (
            "UPDATE events SET salt = CAST(salt || '{' AS BLOB), body = substr(body, 2) WHERE seq = 7",
            "Event 7 was changed",
        ),
        ("DELETE FROM events WHERE seq = 7", "Event 7 was removed"),
        ("DELETE FROM events WHERE seq < 3", "Events 1 to 2 were removed"),
        ("DELETE FROM events WHERE seq > 10", "cut after event 10. It had reached event 14"),
        ("DELETE FROM events", "is empty. It had reached event 14"),
        (None, "is missing. It had reached event 14"),
    ],
)
def test_damage_is_named_and_fails_until_acknowledged_while_recording_goes_on(filled, statement, said):
    filled.sql(statement) if statement else filled.delete()
    assert said in filled.harn("verify", code=1)
    assert len(filled.damage()) == 1
    assert not quick(filled).ok
    filled.harn("checkpoint", code=1)

    filled.turn("Afterwards")
    assert filled.events("turn.started")[-1]["payload"]["prompt"] == "Afterwards"
    assert len(filled.damage()) == 1

    assert "Acknowledged" in filled.harn("verify", "--acknowledge")
    filled.turn()
    assert filled.json("verify")["ok"]
    assert quick(filled).ok
    filled.sql("UPDATE events SET time = time + 1 WHERE seq = 5")
    assert filled.damage() == [("changed", 5, 5)]


def test_a_missing_ledger_can_be_acknowledged_at_once_but_only_that_once(filled):
    for _ in range(2):
        filled.delete()
        assert filled.damage()[0][0] == "head_lost"
        filled.harn("verify", "--acknowledge")
        assert len(filled.json("verify")["acknowledged"]) == 1


@pytest.mark.parametrize("first", [CHANGE, "DELETE FROM events WHERE seq = 6"])
def test_an_acknowledgement_does_not_cover_a_second_change_in_the_same_place(filled, first):
    filled.sql(first)
    filled.harn("verify", "--acknowledge")
    filled.sql("UPDATE events SET body = replace(body, '1', '2') WHERE seq = 7")
    assert len(filled.damage()) == 1


def test_a_body_removed_with_a_true_digest_needs_an_erasure_on_record(filled):
    [(salt, body)] = filled.sql("SELECT salt, body FROM events WHERE seq = 7")
    emptied = "UPDATE events SET digest = ?, salt = NULL, body = NULL WHERE seq = 7"
    filled.sql(emptied, body_digest(salt, body.encode()))
    assert filled.damage() == [("emptied", 7, 7)]
    filled.harn("erase", "ses_a", "--yes")
    assert filled.damage() == [("emptied", 7, 7)]


@pytest.mark.parametrize("page", ["header", "events"])
@pytest.mark.parametrize("record_first", [False, True])
def test_a_corrupt_file_fails_until_acknowledged_and_is_kept(filled, page, record_first):
    [(root,)] = filled.sql("SELECT rootpage FROM sqlite_master WHERE name = 'events'")
    with filled.path.open("r+b") as file:
        file.seek(0 if page == "header" else (root - 1) * 4096)
        file.write(b"\xff" * 100)
    assert filled.damage()[0][0] == "unreadable"
    if record_first:
        with closing(Journal(filled.project, "opencode")) as journal:
            with pytest.raises(checks.CorruptLedgerError), journal.entry("redacted"):
                pass
            with journal.entry("redacted"):
                pass
        assert {kind for kind, _, _ in filled.damage()} == {"set_aside", "head_lost"}
    assert "set aside as damaged-" in filled.harn("verify", "--acknowledge")
    assert len(list(filled.project.state_dir.glob("damaged-*.db"))) == 1


def test_a_gap_in_recording_is_reported_but_is_no_damage(filled):
    note_missed(filled.project, 3)
    filled.turn()
    assert filled.json("verify")["gaps"] == [{"seq": 15, "reason": "ledger_unwritable", "frames": 3}]
    assert "harn import" in filled.harn("verify")


def test_only_a_checkpoint_catches_a_rewrite_of_both_ledger_and_anchor(filled, tmp_path):
    line = filled.harn("checkpoint").strip()
    kept = tmp_path / "head.txt"
    kept.write_text(f"\ufeff{line.upper()}\r\n")
    filled.turn()
    assert "checkpoint at event 14 holds" in filled.harn("verify", "--against", kept)
    assert "not a checkpoint" in filled.harn("verify", "--against", line[:-1], code=2)

    filled.sql(CHANGE)
    filled.harn("verify", "--acknowledge")
    assert filled.damage("--against", line) == [("changed", 7, 7)]
    filled.harn("verify", "--against", filled.harn("checkpoint"))

    filled.delete()
    anchor_path(filled.project).unlink()
    for _ in range(4):
        filled.turn()
    filled.harn("verify")
    assert filled.damage("--against", line) == [("checkpoint", 14, 14)]


def test_the_quick_check_says_how_much_it_covered_and_remembers_old_losses(filled, monkeypatch):
    assert (quick(filled).events, quick(filled).complete) == (14, True)
    monkeypatch.setattr(checks, "QUICK_EVENTS", 4)
    filled.sql(CHANGE)
    found = quick(filled)
    assert (found.ok, found.events, found.complete) == (True, 4, False)
    filled.sql("UPDATE events SET time = 0 WHERE seq BETWEEN 9 AND 13")
    assert not quick(filled).ok
    filled.harn("verify", "--acknowledge")
    assert quick(filled).ok
    filled.delete()
    filled.turn()
    filled.turn()
    assert [fault.kind for fault in quick(filled).damage] == ["head_lost"]


def test_verify_finds_nothing_wrong_while_a_recorder_writes(filled):
    writer = Thread(target=lambda: [filled.turn() for _ in range(30)])
    writer.start()
    seen = set()
    while writer.is_alive():
        found = checks.verify(filled.project)
        assert found.ok
        seen.add(found.events)
    assert len(seen) > 1


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
payloads = st.dictionaries(st.text(max_size=3), json_values, max_size=3)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(payloads, payloads), min_size=2, max_size=6),
    st.sampled_from(faults.DAMAGE),
    st.randoms(),
)
def test_any_chain_verifies_here_and_exported_until_it_is_damaged(events, damage, random):
    with faults.scratch_project() as project:
        with closing(Journal(project, "any")) as journal, journal.entry("redacted") as entry:
            for facts, content in events:
                entry.append(Event("check.completed", 1, facts, content))
        whole, file = checks.verify(project), project.root / "export.jsonl"
        with reading(project) as db:
            file.write_bytes(b"".join(Export(db, None, None).lines()))
        assert whole.ok
        assert verify_export(file) == whole
        with closing(sqlite3.connect(project.ledger_path, isolation_level=None)) as db:
            seq = damage(db, random, whole.events)
        assert checks.verify(project).damage[0].seq == seq


def test_killed_recorders_lose_nothing_and_all_random_damage_is_caught():
    figures = list(faults.measure(quick=True))
    assert len(figures) == 11
    assert [str(figure) for figure in figures if figure.missed] == []
