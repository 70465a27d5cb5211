"""When the ledger fails: the guard decides, nothing stored is lost, and recording resumes."""

import fcntl
import json
import os
import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest

from harn.adapters.registry import get_adapter
from harn.hook import desk
from harn.hook.protocol import read_payload
from harn.system.project import find_project
from tests.support.resident import STOP, Resident, post, pre, prompt
from tests.support.sandbox import until


@contextmanager
def file_lock(box, resident):
    with open(box.root / ".git/harn/ledger.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def sqlite_lock(box, resident):
    with closing(sqlite3.connect(box.root / ".git/harn/ledger.db")) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def full_disk(box, resident):
    """No file of the recorder's may grow, which holds for root too."""
    resource.prlimit(resident.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    yield
    resource.prlimit(resident.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


@pytest.mark.parametrize("fault", [file_lock, sqlite_lock, full_disk])
def test_events_wait_out_a_fault(box, fault):
    resident = Resident(box, instance="i", pid=os.getpid())
    resident.send(prompt())
    with fault(box, resident):
        denied, allowed = resident.send(pre("a", command="rm -rf ~")), resident.send(pre("b", command="ls"))
        resident.send(post("b", "ok"))
        resident.send(STOP)
    assert (denied["decision"], allowed["decision"]) == ("deny", "allow")
    assert "ledger.db" in allowed["unsaved"]
    assert resident.listen() == {"saved": 5}
    assert "ledger" in resident.close()
    assert [p["outcome"] for p in box.payloads("tool.completed")] == ["denied", "succeeded"]
    box.harn("verify")


def test_events_wait_for_a_read_only_ledger(box):
    box.serve(prompt())
    ledger = box.root / ".git/harn/ledger.db"
    ledger.chmod(0o400)
    resident = Resident(box, pid=os.getpid())
    assert "readonly" in resident.send(pre("a", command="ls"))["unsaved"]
    ledger.chmod(0o600)
    assert resident.listen() == {"saved": 1}
    assert len(box.events("tool.requested")) == 1


def test_what_could_never_be_stored_becomes_a_gap(box):
    box.serve(prompt())
    with file_lock(box, None):
        assert box.hook("pre-tool-use", **pre("a", command="rm -rf ~")[1])["decision"] == "deny"
    box.serve(STOP)
    box.serve(prompt())
    assert box.payloads("ledger.gap") == [{"reason": "ledger_unwritable", "frames": 1}]


def test_a_corrupt_file_is_set_aside(box):
    box.serve(prompt(), STOP)
    ledger = box.root / ".git/harn/ledger.db"
    ledger.write_bytes(damaged := b"not a database" * 500)
    assert "damaged" in box.harn("log", code=1).stderr
    assert "unsaved" not in box.serve(prompt("again"))[0]
    corrupt, lost = box.payloads("ledger.gap")
    assert ledger.with_name(corrupt["kept_as"]).read_bytes() == damaged
    assert lost["reason"] == "head_lost"
    assert box.payloads("turn.started")[0]["prompt"] == "again"
    box.harn("verify", code=1)


def test_a_ledger_deleted_under_a_recorder_is_begun_again(box):
    resident = Resident(box)
    resident.send(prompt())
    resident.send(STOP)
    shutil.rmtree(box.root / ".git/harn")
    resident.send(prompt("again"))
    resident.close()
    assert [p["reason"] for p in box.payloads("ledger.gap")] == ["head_lost"]
    assert [p["prompt"] for p in box.payloads("turn.started")] == ["again"]


def test_a_ledger_from_a_newer_harn_is_left_alone(box):
    box.serve(prompt())
    ledger = box.root / ".git/harn/ledger.db"
    with closing(sqlite3.connect(ledger)) as db:
        db.execute("PRAGMA user_version = 99")
    before = ledger.read_bytes()
    assert "format 99" in box.hook("stop")["unsaved"]
    assert "Upgrade harn" in box.harn("log", code=1).stderr
    assert ledger.read_bytes() == before


def test_a_clock_that_jumps_back_makes_no_negative_duration(box):
    hooks = [prompt(), pre("c", command="ls"), post("c", "ok"), STOP]
    box.serve(
        *[
            (name, fields | {"time": 1_700_000_000_000 - n * 3_600_000})
            for n, (name, fields) in enumerate(hooks)
        ]
    )
    assert [p["duration_ms"] for p in box.payloads("tool.completed") + box.payloads("turn.completed")] == [
        0,
        0,
    ]
    box.harn("verify")


def test_what_overflows_the_queue_becomes_a_gap(box, monkeypatch):
    monkeypatch.setattr(desk, "MAX_WAITING_BYTES", 1000)
    box.serve(prompt())
    adapter = get_adapter("opencode")
    waiting = desk.Desk(find_project(box.root), adapter)
    waiting.journal.store.wait_at_most(0)
    with file_lock(box, None):
        for n in range(5):
            payload = {"session_id": "ses_a", "cwd": str(box.root), "prompt": f"{n}" + " " * 300}
            waiting.take([read_payload(adapter, "user-prompt-submit", json.dumps(payload).encode())])
    until(lambda: waiting.flush() or waiting.failure is None)
    waiting.close()
    assert box.payloads("ledger.gap") == [{"reason": "ledger_unwritable", "frames": 3}]
    assert [p["prompt"].strip() for p in box.payloads("turn.steered")] == ["3", "4"]
