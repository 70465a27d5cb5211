"""A ledger of each released format, and the events it held. Neither file may ever be rewritten."""

import json
import shutil
from pathlib import Path

import pytest

from harn.ledger.schema import FORMAT
from tests.support.resident import STOP, prompt

HERE = Path(__file__).parent


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_it_opens_whole_and_takes_more(box, number):
    (box.root / ".git/harn").mkdir()
    shutil.copyfile(HERE / f"{number}.db", box.root / ".git/harn/ledger.db")
    held = [json.loads(line) for line in (HERE / f"{number}.jsonl").read_text().splitlines()]
    box.harn("verify")
    assert box.events() == held
    assert {row["session_id"]: row["cost_usd"] for row in box.rows("cost", "--by", "session")} == {
        "ses_first": 1.0,
        "ses_erased": None,
    }
    assert {row["session_id"] for row in box.rows("blame", "menu.txt")} == {"ses_first", "ses_child"}
    assert "denied by no-push" in box.harn("show", "ses_first").stdout

    box.serve(*[(name, fields | {"session_id": "ses_first"}) for name, fields in (prompt("More"), STOP)])
    assert "More" in [p.get("prompt") for p in box.payloads("turn.started")]
    box.harn("verify", "--against", "{seq}:{hash}".format(**max(held, key=lambda event: event["seq"])))
