"""export, and verify on what it writes."""

import csv
import io
import json
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harn.core.errors import HarnError
from harn.ledger.exported import verify_export
from tests.support.sandbox import BIN, CHECKOUT


@pytest.fixture
def file(filled, tmp_path):
    filled.turn("naïve \u2028 ☃", session="ses_b")
    filled.turn("Last")
    filled.harn("erase", "--matching", "Prompt 0", "--yes")
    filled.harn("export", "--output", tmp_path / "out.jsonl")
    return tmp_path / "out.jsonl"


def test_an_export_is_the_public_events_and_verifies_with_no_project(filled, file, tmp_path, monkeypatch):
    logged = [json.loads(line) for line in filled.harn("log", "--all", "--json").split("\n") if line]
    exported = [json.loads(line) for line in file.read_bytes().splitlines()]
    assert [{name: value for name, value in e.items() if name != "proof"} for e in exported] == logged
    assert file.stat().st_mode & 0o077 == 0
    here, head = filled.json("verify"), filled.harn("checkpoint")
    filled.delete()
    monkeypatch.chdir(tmp_path)
    assert filled.json("verify", file, "--against", head) == here
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert filled.json("verify", file) == here


def test_the_checker_in_the_docs_needs_nothing_of_harn(filled, file):
    [script] = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/keeping.md").read_text(), re.DOTALL)

    def check():
        return subprocess.run([sys.executable, "-IS", "-c", script, file], capture_output=True, check=False)

    assert check().stdout.decode() == filled.harn("checkpoint")
    file.write_bytes(file.read_bytes().replace(b"Prompt 1", b"Prompt 9"))
    assert check().returncode == 1


def edited(old, new, times=-1):
    return lambda lines: [*lines[:6], lines[6].replace(old, new, times), *lines[7:]]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (edited(b"Prompt 1", b"Prompt 9", 1), "Event 7 was changed"),
        (edited(b"Prompt 1", b"Prompt 9"), "Event 7 was changed"),
        (edited(b'"erased":false', b'"erased":0'), "Event 7 was changed"),
        (edited(b'{"contract"', b'{"note":1,"contract"'), "Event 7 was changed"),
        (edited(b"Prompt", b"\xffrompt"), "Line 7 is not an event"),
        (lambda lines: lines[:6] + lines[7:], "Line 7 was line 8"),
        (lambda lines: lines[1:], "Line 1 was line 2"),
        (lambda lines: lines + lines[-1:], "Line 25 was line 24"),
        (lambda lines: [*lines[:6], lines[7], lines[6], *lines[8:]], "Line 7 was line 8"),
        (lambda lines: lines[:-1], "ends after line 23 of 24"),
        (lambda lines: [*lines[:-1], lines[-1][:50]], "Line 24 is not an event"),
        (lambda lines: [], "holds no events"),
        (lambda lines: [b"seq,time\n", b"1,2\n"], "Line 1 is not an event"),
    ],
)
def test_damage_to_an_export_is_caught(filled, file, spoil, said):
    file.write_bytes(b"".join(spoil(file.read_bytes().splitlines(keepends=True))))
    assert said in filled.harn("verify", file, code=1)


def test_a_removed_line_is_caught_even_if_the_rest_are_renumbered(filled, file):
    events = [json.loads(line) for line in file.read_bytes().splitlines()]
    del events[6]
    for number, event in enumerate(events, 1):
        event["proof"] |= {"line": number, "lines": len(events)}
    file.write_text("".join(json.dumps(event) + "\n" for event in events))
    assert filled.damage(file) == [("removed", 7, 7)]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 10**6), st.integers(1, 255))
def test_no_changed_byte_passes_unless_the_events_still_read_the_same(file, place, flip):
    whole, copy = file.read_bytes(), file.with_suffix(".copy")
    data = bytearray(whole)
    data[place * 7919 % len(data)] ^= flip
    copy.write_bytes(data)
    with suppress(HarnError):
        if verify_export(copy).ok:
            assert data.lower().split() == whole.lower().split()  # The case of a hex digit, or white space.


def test_a_filtered_export_says_what_it_cannot_prove(filled, file):
    filled.harn("export", "--session", "ses_a", "--since", "1h", "--output", file)
    assert "cannot show" in filled.harn("verify", file)
    found = filled.json("verify", file)
    assert (found["events"], found["complete"]) == (17, False)
    lines = file.read_bytes().splitlines(keepends=True)
    for spoiled in (lines[:-1], lines[:3] + lines[4:], [line.replace(b"Last", b"Lost") for line in lines]):
        file.write_bytes(b"".join(spoiled))
        assert filled.damage(file)


@pytest.mark.parametrize(
    "change", ["body = replace(body, '1', '9')", "body = body || x'ff'", "time = 'noon'"]
)
def test_exporting_does_not_launder_a_damaged_ledger(filled, file, change):
    filled.sql(f"UPDATE events SET {change} WHERE seq = 7")
    filled.harn("export", "--output", file)
    assert [seq for _, seq, _ in filled.damage(file)] == [7]
    assert len(filled.harn("export", "--format", "csv").split("\n")) == 26


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(ledger):
    titles = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", 'a;=1,"b"\nc ☃', "x" * 40_000]
    ledger.record(*(("session-rename", {"title": title}) for title in titles))
    ledger.turn(tool="=cmd", output={"metadata": {"exit": -1}})
    text = ledger.harn("export", "--format", "CSV")
    assert text.startswith('\ufeff"seq","time"')
    rows = list(csv.DictReader(io.StringIO(text[1:])))
    shown = [row["text"] for row in rows if row["event_type"] == "session.renamed"]
    assert shown[:7] == [*(f"'{title}" for title in titles[:6]), titles[6]]
    assert max(len(cell) for row in rows for cell in row.values()) < 32_767
    assert (rows[-2]["tool"], rows[-2]["exit_code"]) == ("'=cmd", "-1")


def test_wrong_options_are_refused_and_overwrite_nothing(filled, file):
    before = file.read_bytes()
    assert "--follow does not apply" in filled.harn("export", "--follow", code=2)
    assert "--output does not apply" in filled.harn("export", "--format", "otlp", "-o", file, code=2)
    assert "own folder" in filled.harn("export", "--output", filled.path, code=2)
    assert "Cannot write" in filled.harn("export", "--output", Path("no/such/folder"), code=2)
    filled.harn("export", "--session", "ses_none", "--output", file, code=2)
    assert file.read_bytes() == before


def test_a_closed_pipe_gives_no_traceback(box, ledger):
    for _ in range(5):
        ledger.turn(output="long " * 10_000)
    piped = box.run("sh", "-c", f"{BIN}/harn export | head -1")
    assert (json.loads(piped.stdout)["seq"], piped.stderr) == (1, "")
