"""Find a text in recorded JSON: in its values, however they are escaped, and not in its keys."""

from collections.abc import Iterator
from mmap import ACCESS_READ, mmap
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import msgspec
from msgspec.json import decode, encode

# The ids and the facts, as one JSON array.
_ENVELOPE = "printf('[%s,%s]', json_array(session || '', turn || '', call || ''), facts)"


class Needle:
    def __init__(self, text: str) -> None:
        unix = text.replace("\r\n", "\n")
        lines = {text, unix, unix.replace("\n", "\r\n")}
        # A tool's output is often JSON itself, in which the text is escaped once more.
        self._spellings = lines | {_escaped(line) for line in lines}
        self._stored = [_escaped(spelling).encode() for spelling in self._spellings]

    def is_in(self, value: Any) -> bool:
        if isinstance(value, dict | list | tuple):
            return any(map(self.is_in, value.values() if isinstance(value, dict) else value))
        if value is None or isinstance(value, bool):
            return False
        text = str(value)
        return any(spelling in text for spelling in self._spellings)

    def is_in_file(self, path: Path) -> bool:
        if path.is_symlink() or not path.is_file() or not path.stat().st_size:
            return False
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
            return any(data.find(spelling.encode()) >= 0 for spelling in self._spellings)

    def bodies(self, db: Connection) -> tuple[list[int], list[int]]:
        """The events with the text in a value of their body, and those that have it only in a key."""
        found: tuple[list[int], list[int]] = [], []
        for seq, body in self._candidates(db, "body"):
            try:
                content = decode(body)
            except (msgspec.DecodeError, UnicodeError):
                found[0].append(seq)  # In a damaged body, keys cannot be told from values.
                continue
            if self.is_in(content):
                found[0].append(seq)
            elif self.is_in(list(_keys(content))):
                found[1].append(seq)
        return found

    def envelopes(self, db: Connection) -> list[int]:
        """The events with the text in an id or a fact, which the chain keeps for good."""
        found = []
        for seq, data in self._candidates(db, _ENVELOPE):
            try:
                if self.is_in(decode(data)):
                    found.append(seq)
            except (msgspec.DecodeError, UnicodeError):
                found.append(seq)
        return found

    def _candidates(self, db: Connection, column: str) -> Iterator[tuple[int, bytes]]:
        test = " OR ".join(["instr(data, ?)"] * len(self._stored))
        query = f"SELECT seq, CAST({column} AS BLOB) AS data FROM events WHERE {test} ORDER BY seq"
        return db.execute(query, self._stored)


def _escaped(text: str) -> str:
    return encode(text).decode()[1:-1]


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _keys(item)
