"""Events as CSV that a spreadsheet shows as it is, and never runs."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from msgspec.json import encode

from harn.core.events import Recorded, iso_time
from harn.views.terminal import summarize

_ENVELOPE = ("seq", "time", "event_type", "provenance", "session_id", "turn_id", "call_id")
_FACTS = ("tool", "outcome", "decision", "rule", "exit_code", "duration_ms", "model", "cost_usd")
_TEXTS = ("title", "prompt", "answer", "question", "error")
HEADER = (*_ENVELOPE, *_FACTS, "text", "payload", "hash")
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@＝＋－＠]")
_CELL_LIMIT = 32_000  # Excel spills a cell of more than 32,767 characters into the rows below.


def csv_lines(events: Iterable[Recorded]) -> Iterator[bytes]:
    """The header, then a record for each event. Without the byte order mark, Excel misreads UTF-8."""
    buffer = io.StringIO("\ufeff")
    buffer.seek(1)
    # Every text is quoted, so that a program set to split at semicolons cannot start a cell inside one.
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    for row in chain([HEADER], map(_row, events)):
        writer.writerow(row)
        yield buffer.getvalue().encode()
        buffer.seek(0)
        buffer.truncate()


def _row(event: Recorded) -> list[Any]:
    payload = event.payload
    text = next((payload[name] for name in _TEXTS if payload.get(name)), None)
    cells = (
        *(
            event.seq,
            iso_time(event.time),
            event.type,
            event.provenance,
            event.session,
            event.turn,
            event.call,
        ),
        *map(payload.get, _FACTS),
        text or summarize(payload.get("tool"), payload.get("input"), 1000),
        encode(payload).decode(),
        event.hash.hex(),
    )
    return [_as_text(cell) if isinstance(cell, str) else cell for cell in cells]


def _as_text(cell: str) -> str:
    if len(cell) > _CELL_LIMIT // 2:  # The limit counts UTF-16 units.
        units = cell.encode("utf-16-le")
        if len(units) > _CELL_LIMIT * 2:
            cell = units[: _CELL_LIMIT * 2].decode("utf-16-le", errors="ignore") + "… [cut]"
    return f"'{cell}" if _FORMULA.match(cell) else cell
