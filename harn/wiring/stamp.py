"""How harn knows its own text: each piece carries a hash of itself."""

import re
from hashlib import sha256
from typing import Literal

from harn.system.assets import TEMPLATES

State = Literal["current", "missing", "outdated", "edited", "foreign"]

_BLANK = "harn-sha256:"
_STAMP = re.compile(f"{_BLANK}([0-9a-f]*)")
# Prettier adds or drops the last semicolon even of a statement that it is told to ignore.
_LINE_END = re.compile(r";?\r?(?:\n|\Z)")


def stamped(template: str, prose: bool, **fields: str) -> str:
    """A template's text, with the hash of that text where it says `stamp`."""
    from jinja2 import Environment, StrictUndefined

    jinja = Environment(trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    source = (TEMPLATES / template).read_text(encoding="utf-8")
    text = jinja.from_string(source).render(fields, stamp=_BLANK)
    return text.replace(_BLANK, _BLANK + _digest(text, prose), 1)


def state_of(found: str | None, wanted: str, prose: bool) -> State:
    if found is None:
        return "missing"
    if (stamp := _STAMP.search(found)) is None:
        return "foreign"
    if stamp[1] != _digest(found, prose):
        return "edited"
    return "current" if stamp[0] in wanted else "outdated"


def _digest(text: str, prose: bool) -> str:
    """Line ends are no edit, and neither is wrapping prose anew."""
    text = _STAMP.sub(_BLANK, text.removeprefix("\ufeff"), count=1)
    plain = " ".join(text.split()) if prose else _LINE_END.sub("\n", text).rstrip()
    return sha256(plain.encode()).hexdigest()[:32]
