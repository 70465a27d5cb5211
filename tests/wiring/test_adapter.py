"""`harn adapter`, and the recordings that its bench replays."""

import json
import re

import pytest
from click.testing import CliRunner

from harn.adapters.opencode import install
from harn.adapters.opencode.profile import PROFILE
from harn.cli.adapter import command
from harn.wiring.capabilities import CAPABILITIES
from tests.wiring.record import record


def bench(monkeypatch, tmp_path, recording, generation="V2"):
    """The exit code, and the capabilities that fail, when `recording` stands for this generation."""
    (tmp_path / "recording.json").write_text(recording)
    monkeypatch.setattr(install, "recording", lambda _: tmp_path / "recording.json")
    for other in set(PROFILE.capabilities) - {generation}:
        monkeypatch.delitem(PROFILE.capabilities, other)
    done = CliRunner().invoke(command, ["bench", "--json"], catch_exceptions=False)
    rows = map(json.loads, done.stdout.splitlines())
    return done.exit_code, {row["capability"] for row in rows if row["result"] == "fails"}


def test_list_show_and_bench_need_no_host_and_leave_nothing(box, snapshot):
    before, bare = snapshot(box.root.parent), {"PATH": ""}
    assert [row["id"] for row in box.rows("adapter", "list", env=bare)] == ["opencode"]
    (profile,) = box.rows("adapter", "show", "opencode", env=bare)
    assert all(list(column) == list(CAPABILITIES) for column in profile["capabilities"].values())
    assert re.search(r"^ask +native +unsupported", box.harn("adapter", "show", env=bare).stdout, re.MULTILINE)
    assert "Use one of: opencode" in box.harn("adapter", "show", "nope", code=2).stderr
    results = {
        (r["generation"], r["capability"]): r["result"] for r in box.rows("adapter", "bench", env=bare)
    }
    assert results["V2", "ask"] == results["V1", "deny"] == "holds"
    assert (results["V1", "ask"], results["V2", "sealed"]) == ("not claimed", "needs a live host")
    assert snapshot(box.root.parent) == before


def test_a_false_claim_fails(monkeypatch, tmp_path):
    for name in ("ask", "title_cost"):
        monkeypatch.setitem(PROFILE.capabilities["V1"], name, "native")
    assert bench(monkeypatch, tmp_path, install.recording("V1").read_text(), "V1") == (
        1,
        {"ask", "title_cost"},
    )


def test_every_check_can_fail(monkeypatch, tmp_path):
    recording = json.loads(install.recording("V2").read_text())
    recording |= {"frames": [f for f in recording["frames"] if f["hook"] == "stop"][:1], "stream": []}
    checked = {name for name, capability in CAPABILITIES.items() if capability.holds}
    assert bench(monkeypatch, tmp_path, json.dumps(recording)) == (1, checked)


def test_a_fresh_recording_passes_too(box, monkeypatch, tmp_path):
    recording = record(box)
    assert tmp_path.name not in recording
    assert bench(monkeypatch, tmp_path, recording) == (0, set())
    # A rehearsal that differs from its call is no error, and doubles the time that a call waits.
    calls = [frame for frame in json.loads(recording)["frames"] if frame["hook"] == "pre-tool-use"]
    real = [frame["payload"] | {"time": 0} for frame in calls if "rehearsal" not in frame]
    rehearsed = [frame["payload"] | {"time": 0} for frame in calls if "rehearsal" in frame]
    assert rehearsed
    assert all(payload in real for payload in rehearsed)


@pytest.mark.parametrize("generation", PROFILE.capabilities)
def test_a_shipped_recording_names_no_machine(generation):
    assert not re.search(
        r"(?<!recorded)/(tmp|home|root|work|Users|var)\b", install.recording(generation).read_text()
    )
