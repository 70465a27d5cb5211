"""Find a text in what was recorded: literally, in any letter case, and never in the JSON around it.

There is no text index, because recording would pay for one on every event and erasing would have to
clean it. Whole blocks are sifted as raw bytes on several cores, and only those with a hit are decoded.
"""

import os
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from queue import SimpleQueue
from sqlite3 import Connection
from typing import Any, NamedTuple
from unicodedata import normalize

import re2
from msgspec.json import encode

from harn.core.events import Recorded
from harn.ledger.scan import Scan
from harn.ledger.store import reading
from harn.system.project import Project

# These name the project's folder on every turn, and `blame` is the way to ask about changed files.
_PLACES = {"session.started": "cwd", "turn.started": "worktree"}
_TEXT = f"""CASE WHEN type = 'files.changed' THEN NULL WHEN type IN {tuple(_PLACES)} AND json_valid(body)
            THEN json_remove(body, '$.cwd', '$.worktree') ELSE body END"""
_SPAN = f"SELECT CAST(group_concat({_TEXT}, char(10)) AS BLOB) FROM events WHERE seq BETWEEN ? AND ?"
# The start of a text is enough to sift by, and keeps the automaton small.
_SIFTED = 100
_WORKERS = min(os.cpu_count() or 1, 4)
_AHEAD = 4 * _WORKERS
_BATCH = 8


class Hit(NamedTuple):
    event: Recorded
    field: str
    text: str  # The whole value in which the match lies.
    start: int
    end: int


def search(project: Project, scan: Scan, text: str, backwards: bool) -> Generator[Hit, None, None]:
    """The first match in each of a scan's events."""
    spellings = {text, normalize("NFC", text), normalize("NFD", text)}
    exact = re.compile("|".join(map(re.escape, spellings)), re.IGNORECASE)
    could_match = _sifter(spellings)
    scan.db.create_function("could_match", 1, could_match)
    scan.where(f"could_match(CAST({_TEXT} AS BLOB))")
    with ExitStack() as stack:
        idle: SimpleQueue[Connection] = SimpleQueue()
        for _ in range(_WORKERS):
            idle.put(stack.enter_context(reading(project)))
        pool = stack.enter_context(ThreadPoolExecutor(_WORKERS))

        def sift(spans: list[Any]) -> list[Any]:
            db = idle.get()
            try:
                return [span for span in spans if could_match(db.execute(_SPAN, span[:2]).fetchone()[0])]
            finally:
                idle.put(db)

        def sieve(spans: Iterable[Any]) -> Iterator[Any]:
            rest = iter(spans)
            running: deque[Future[list[Any]]] = deque()
            while True:
                while len(running) < _AHEAD and (batch := list(islice(rest, _BATCH))):
                    running.append(pool.submit(sift, batch))
                if not running:
                    return
                yield from running.popleft().result()

        scan.sieve = sieve
        stack.callback(pool.shutdown, cancel_futures=True)
        for event in scan.run(backwards):
            if hit := _first_hit(event, exact):
                yield hit


def _sifter(spellings: set[str]) -> Callable[[bytes | None], bool]:
    """A test of stored JSON, one body a line, that passes whenever a string value holds the text."""
    literal = b"(?i:%s)" % b"|".join(re2.escape(encode(text[:_SIFTED])[1:-1]) for text in sorted(spellings))
    # Whole escapes before the text keep it out of one. A key's closing quote is followed by a colon.
    in_a_value = literal + rb'(?:[^"\\]|\\.)*"[,}\]]'
    anywhere = re2.compile(in_a_value)  # RE2 can skip ahead to a pattern that starts with its literal.
    properly = re2.compile(rb"(?m)^(?:[^\\\n]|\\[^u]|\\u....)*" + in_a_value)
    return lambda stored: bool(stored and anywhere.search(stored) and properly.search(stored))


def _first_hit(event: Recorded, exact: re.Pattern[str]) -> Hit | None:
    for field, value in event.content.items():
        if field != _PLACES.get(event.type):
            for text in _strings(value):
                if match := exact.search(text):
                    return Hit(event, field, text, *match.span())
    return None


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
