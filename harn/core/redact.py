"""Remove secrets from text, and keep the names and the context that make it readable.

RE2 sets say which patterns occur at all, so clean text costs four linear scans and nothing else. Only
those patterns are then compiled and run. All of it works on UTF-8 bytes, whose offsets RE2 gives for free.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache, partial
from typing import Any

import re2

from harn.core.secret_clues import CLUES, Clue, reach, suspects
from harn.core.secret_names import (
    STEMS,
    Hint,
    could_be_password,
    hint_of,
    is_base64_key,
    is_loose_token,
    is_secret_literal,
    is_secret_setting,
    is_secret_word,
    is_spoken_password,
    looks_random,
    stands_in,
)
from harn.core.secret_shapes import (
    BREAK,
    CERTAIN,
    KEY_TAIL,
    LIKELY,
    LOOSE,
    LOOSE_BASE64,
    MARGIN,
    PLACED,
    PLAUSIBLE,
    SPOKEN,
    START,
)

MARKER = "[redacted]"
MAX_DEPTH = 64
TOO_DEEP = f"[nested deeper than {MAX_DEPTH}]"

Span = tuple[int, int]
Known = tuple[bytes, ...]  # Secrets that go wherever they stand.
_Finder = Callable[[bytes], Iterator[Span]]

# A verdict on a value needs only its start, which keeps the work for each name constant.
_JUDGED = 200
_NAME = rf"[\w.-]*(?i:{STEMS})[\w.-]*"
_ASSIGNED = rf"""{_NAME}[\\"'\]]*(?:: ?(?:str|string|String|&str) )?[ \t]*(?::=|=>|\?=|[:=])[ \t]*"""
_FLAG = rf"(?:(?:^|\s|\\n)-|{START}(?:set|ENV|setx|setenv|define) +){_NAME} +"
_DIRECTIVE = rf"{START}(?:requirepass|masterauth|bindpw|rootpw) +"
_PAIRED = (
    rf"""(?:<key>{_NAME}</key>(?:{BREAK}{MARGIN})?<string>|<{_NAME}>|"""
    rf"""(?:<name>{_NAME}</name>|name=\\?"{_NAME}\\?"[^<>\n]*>)(?:{BREAK}{MARGIN})?<value>|"""
    rf"""\( ?\\?["']{_NAME}\\?["'], *|(?i:name|key)[\\"']*[:=] *[\\"']*{_NAME}[\\"',]*"""
    rf"""(?:{BREAK}{MARGIN}| +)[\\"']*[\w:]*(?i:value)[\\"']*[:=] *)"""
)
_NAME_IN = re.compile(rb"[\w.-]+")
_OPENING = re.compile(rb"""[bfru]?(\\{0,7}["'`])""")
_BARE = re.compile(rb"""(?:[^\s"'`\\,;&)<]|[,;&)<](?=[^\s"'`\\,;&)/:])(?![\w.-]{1,40}=))*+""")
_LINE_END = re.compile(rb"""[ \t]*(?:[\r\n#"']|\\[rn"]|$)""")
_BLOCK = re.compile(rb"[|>][+-]?(?:\r?\n|\\n)(?:[+-]| *\d{1,9}[:|\t])?[ \t]+")
# A password such as `postgres` is also the name of programs and folders, which must stay readable.
_COMMONPLACE = re.compile(rb".{0,7}|[A-Za-z][a-z_. -]{0,18}|\d{1,11}|[/~].*/.*\..*", re.DOTALL)


def redact(text: str, known: Known = ()) -> str:
    """`text` with each secret replaced by a marker, and each lone surrogate by `?`."""
    data = text.encode(errors="replace")
    # A marker changes its neighbours' context, so look again. Real text is settled after one round.
    for _ in range(8):
        spans = _found(data)
        for secret in known:
            if secret in data:
                spans += (match.span() for match in re.finditer(re.escape(secret), data))
        if not spans or (cleaned := _without(data, spans)) == data:
            return data.decode(errors="replace")
        data = cleaned
    return MARKER


def redact_value(value: Any, known: Known = ()) -> Any:
    """Parsed JSON with its strings and keys redacted, and the values of keys that name a secret."""
    return _walk(value, Hint.NONE, MAX_DEPTH, known)


def secrets_in(environment: Mapping[str, str]) -> Known:
    """The secrets that an agent's shell can print with nothing around them to show what they are."""
    found = set()
    for name, value in environment.items():
        data, hint = value.encode(errors="replace"), hint_of(name)
        if hint in (Hint.TOKEN, Hint.PASSWORD) and is_secret_setting(hint, value[:_JUDGED]):
            found.add(data)
        elif "://" in value or value.startswith("{"):
            found.update(data[start:end] for start, end in _found(data))
    return tuple(secret for secret in found if not _COMMONPLACE.fullmatch(secret))


def _found(data: bytes) -> list[Span]:
    scanners = _scanners()[: 1 if len(data) < 32 else None]  # The others need 32 bytes to match.
    present = [finders[index] for scanner, finders in scanners for index in scanner.Match(data) or ()]
    return [span for find in present for span in find(data)]


def _walk(value: Any, hint: Hint, room: int, known: Known) -> Any:
    if isinstance(value, str):
        return MARKER if is_secret_setting(hint, value[:_JUDGED]) else redact(value, known)
    if not isinstance(value, dict | list | tuple):
        return MARKER if hint is Hint.PASSWORD and type(value) is int and abs(value) > 999 else value
    if not room:
        return TOO_DEEP
    if not isinstance(value, dict):
        return [_walk(item, hint, room - 1, known) for item in value]
    walked = {}
    for key, item in value.items():
        name = value.get("name", value.get("key")) if key == "value" else key
        hint = hint_of(name[-80:]) if isinstance(name, str) else Hint.NONE
        walked[redact(key, known) if isinstance(key, str) else key] = _walk(item, hint, room - 1, known)
    return walked


def _without(data: bytes, spans: list[Span]) -> bytes:
    kept: list[bytes] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not kept:
            kept.append(data[done:start])
        done = max(done, end)
    return MARKER.encode().join([*kept, data[done:]])


def _shaped(accept: Callable[[str], bool], pattern: str, data: bytes) -> Iterator[Span]:
    for match in _compiled(pattern).finditer(data):
        start, end = match.span(match.lastindex)
        if accept(_sample(data, start, end)):
            yield start, end


def _named(pattern: str, data: bytes) -> Iterator[Span]:
    """The values after the names that `pattern` finds."""
    done = 0
    for match in _compiled(pattern).finditer(data):
        begin, start = match.span()
        if start < done:
            continue
        hint, literal = _read_lead(data[max(0, begin - 1, start - _JUDGED) : start])
        if hint is not Hint.NONE and (span := _value(data, start, hint, literal=literal)):
            done = span[1]
            yield span


def _clued(pattern: str, data: bytes) -> Iterator[Span]:
    done = dict.fromkeys(Clue, 0)  # No stretch is read twice for one kind of clue.
    for match in _compiled(pattern).finditer(data):
        clue, start = Clue(match.lastindex), match.end()
        if start >= done[clue]:
            done[clue] = reach(data, start)
            yield from suspects(clue, data, start, done[clue])


@lru_cache(maxsize=4096)
def _read_lead(lead: bytes) -> tuple[Hint, bool]:
    """The hint in the text that leads up to a value, and whether an unquoted word there is surely data."""
    names = [name.decode() for name in _NAME_IN.findall(re.sub(rb"\\[nrt]", b" ", lead))]
    name = max(names, key=lambda name: hint_of(name).value, default="")
    if lead.rstrip().endswith(b",") and not name.isupper() and hint_of(name) is Hint.PASSWORD:
        return Hint.TOKEN, False  # `("password", "email")` is more often a list of fields than a setting.
    in_variable = lead.endswith(b"=") and (name.isupper() or lead[:1] in (b"?", b"&", b";"))
    in_element = lead.endswith(b">") and not lead.endswith(b"=>")
    return hint_of(name), name.startswith("-") or in_variable or in_element or lead.endswith(
        (b"requirepass ", b"pw ")
    )


def _value(data: bytes, start: int, hint: Hint, *, literal: bool) -> Span | None:
    if opening := _OPENING.match(data, start):
        start, body = opening.end(), _quoted(opening[1])
        end = _end(body, data, start, start + _JUDGED)
        judge = is_secret_setting if literal else is_secret_literal
        # After `"Password: "` comes the code that follows a string, not a value.
        secret = data[start : start + 1] not in b" ,)" and judge(hint, _sample(data, start, end))
    else:
        start, body = block.end() if (block := _BLOCK.match(data, start)) else start, _BARE
        end = _end(body, data, start, start + _JUDGED)
        value = _sample(data, start, end)
        if value.startswith(("=", "--")):
            return None
        if literal:
            secret = is_secret_setting(hint, value) and (value[0] != "-" or looks_random(value))
        else:
            is_argument = data[start - 1 : start] == b"=" and data[end : end + 1] in (b" ", b";", b"&")
            complete = is_argument or _LINE_END.match(data, end, end + 80) is not None
            secret = is_secret_word(hint, value, complete=complete)
    return (start, _end(body, data, start, len(data))) if secret else None


def _end(body: re.Pattern[bytes], data: bytes, start: int, limit: int) -> int:
    return match.end() if (match := body.match(data, start, limit)) else start


@cache
def _quoted(quote: bytes) -> re.Pattern[bytes]:
    """The inside of a string, up to its closing quote or the end of the line."""
    return re.compile(rb"(?:(?!%s)(?:\\.|[^\r\n]))*+" % re.escape(quote))


def _sample(data: bytes, start: int, end: int) -> str:
    return data[start : min(end, start + _JUDGED)].decode(errors="replace")


def _options() -> Any:
    options = re2.Options()
    options.encoding, options.log_errors = re2.Options.Encoding.LATIN1, False
    return options


@cache
def _compiled(pattern: str) -> Any:
    return re2.compile(pattern.encode(), _options())


@cache
def _scanners() -> list[tuple[Any, list[_Finder]]]:
    scanners: list[tuple[Any, list[_Finder]]] = []
    for group in _GROUPS:
        scanner = re2.Set.SearchSet(_options())
        for pattern in group:
            scanner.Add(pattern.encode())
        scanner.Compile()
        scanners.append((scanner, [partial(find, pattern) for pattern, find in group.items()]))
    return scanners


# The last three count characters in any word. In one automaton with the rest, they would multiply its
# states past RE2's cache and make the scan 25 times as slow.
_GROUPS: tuple[dict[str, Callable[[str, bytes], Iterator[Span]]], ...] = (
    {
        **dict.fromkeys(CERTAIN, partial(_shaped, bool)),
        **dict.fromkeys(PLACED, partial(_shaped, lambda value: not stands_in(value))),
        **dict.fromkeys(LIKELY, partial(_shaped, looks_random)),
        **dict.fromkeys(PLAUSIBLE, partial(_shaped, could_be_password)),
        SPOKEN: partial(_shaped, is_spoken_password),
        CLUES: _clued,
        **dict.fromkeys((_ASSIGNED, _FLAG, _DIRECTIVE, _PAIRED), _named),
    },
    {KEY_TAIL: partial(_shaped, bool)},
    {LOOSE: partial(_shaped, is_loose_token)},
    {LOOSE_BASE64: partial(_shaped, is_base64_key)},
)
