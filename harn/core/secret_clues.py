"""Secrets that nothing assigns: a word that looks like one, shortly after a word that speaks of one."""

import re
from collections.abc import Iterator
from enum import IntEnum

from harn.core.secret_names import is_chosen, is_unexplained, looks_random
from harn.core.secret_shapes import BREAK


class Clue(IntEnum):
    """The groups of CLUES, from the strongest."""

    PASSWORD = 1
    LOGIN = 2
    TOKEN = 3
    KEY = 4


CLUES = (
    r"((?i:passw(?:or)?d|passphrase|passcode|securestring|\bpwd?\b|[_.]pass\b))"
    r"|((?i:log ?[io]n\b|sign[ -]?in\b|cred(?:s\b|ential)|auth(?:enticat|\b)|secret|keychain))"
    r"|((?i:token|api.?key|access.?key|bearer|webhook|_key\b))"
    r"|(\b[Kk]ey\b|[a-z]Key\b)"
)

_MARGIN = r"""[ \t\d:|>#"'+-]{0,40}"""  # Bounded, because `re` backtracks.
# The rest of the sentence or command, and the next line if that is a single word.
_REACH = re.compile(
    rf"(?:[^\r\n\\;|&]|\\(?![rn])|&(?!&)){{0,120}}+[^\s\\]{{0,200}}+"
    rf"(?:(?:{BREAK}{_MARGIN}){{1,2}}[^\s\\]{{8,200}}+(?={BREAK}|$))?".encode()
)
_WORD = re.compile(
    rb"""(?:(?<=[\s"'`(,>+])|(?<=\\[nt]))(?<![\w/]\+)(?:(?<=\n)\+|(?<=\\n)\+)?+"""
    rb"""([\w!#%*+/@^-][\w!#$%*+/@^-]{7,199}+=*+)(?=[\s"'`\\),;<]|[.:?](?:[\s\\"]|$)|$)"""
)
_QUOTES = b"\"'`"


def reach(data: bytes, start: int) -> int:
    """How far a clue that ends at `start` speaks for."""
    return match.end() if (match := _REACH.match(data, start)) else start


def suspects(clue: Clue, data: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    for match in _WORD.finditer(data, start, end):
        first, last = match.span(1)
        if _is_secret(clue, match[1].decode(), quoted=data[first - 1] in _QUOTES):
            yield first, last


def _is_secret(clue: Clue, word: str, *, quoted: bool) -> bool:
    if clue is not Clue.PASSWORD and not quoted and word.islower() and word.count("-") in (1, 2, 3):
        return False  # The name of a pod, a branch or the like.
    if clue is Clue.KEY:
        return len(word) >= 20 and is_unexplained(word) and not ("/" in word and word.islower())
    if is_unexplained(word) or (quoted and looks_random(word, 0.28) and word[:8].isalnum()):
        return True
    return clue is not Clue.TOKEN and is_chosen(word)
