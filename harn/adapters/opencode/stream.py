"""The lines of `opencode run --format json`, read in constant memory but for the answer itself."""

import json
import re
from typing import Any

import msgspec

from harn.adapters.opencode.failures import classify
from harn.core.result import Failure

_SURROGATE = re.compile("[\ud800-\udfff]")


def loads(data: bytes) -> Any:
    """A JSON value, or None. JavaScript cuts strings between surrogates; such a half becomes U+FFFD."""
    try:
        return msgspec.json.decode(data)
    except (ValueError, RecursionError):
        try:
            lenient = json.dumps(json.loads(data.decode(errors="replace")), ensure_ascii=False)
            return json.loads(_SURROGATE.sub("\ufffd", lenient))
        except (ValueError, RecursionError):
            return None


class Stream:
    """What the lines so far add up to. A line that is not one of OpenCode's is skipped."""

    def __init__(self) -> None:
        self.failure: Failure | None = None
        self._parts: list[str] = []
        self._kept = 0  # How many parts are from earlier steps that `length` cut short.

    @property
    def answer(self) -> str:
        return "".join(self._parts)

    def feed(self, line: bytes) -> None:
        match loads(line):
            case {"type": "step_start"}:
                del self._parts[self._kept :]
                self.failure = None
            case {"type": "text", "part": {"text": str(text)}}:
                self._parts.append(text)
            case {"type": "step_finish", "part": {"reason": reason}}:
                if reason == "tool-calls":  # What came before a call was narration.
                    self._parts.clear()
                self._kept = len(self._parts) if reason == "length" else 0
            case {"type": "error", "error": error}:
                self.failure = classify(error)
