"""Standard input, as batches of whole lines."""

import os
import select

from harn.hook.protocol import MAX_FRAME_BYTES

_PIPE_BYTES = 1 << 16
_BATCH_BYTES = 1 << 19


class Intake:
    def __init__(self) -> None:
        self.ended = False
        self._unfinished = bytearray()

    def lines(self, timeout: float | None) -> list[bytes]:
        """All the lines that have arrived, so that a backlog shares a commit. Empty if time runs out."""
        if timeout is not None and not _readable(timeout):
            return []
        chunk = _read()
        self.ended = not chunk
        first, *rest = (chunk or b"\n").split(b"\n")
        if len(self._unfinished) <= MAX_FRAME_BYTES:  # Enough to refuse it by.
            self._unfinished += first
        if not rest:
            return []
        lines, self._unfinished = [bytes(self._unfinished), *rest[:-1]], bytearray(rest[-1])
        return [line for line in lines if line and not line.isspace()]


def _readable(timeout: float) -> bool:
    return bool(select.select([0], [], [], timeout)[0])


def _read() -> bytes:
    """A pipe that was full has more behind it, which is worth a moment's wait."""
    data = part = os.read(0, _PIPE_BYTES)
    while len(part) > _PIPE_BYTES // 2 and len(data) < _BATCH_BYTES and _readable(0.001):
        data += (part := os.read(0, _PIPE_BYTES))
    return data
