"""The report: stories as one HTML page that loads nothing, and in which recorded text stays text."""

import re
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from sqlite3 import Connection
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup
from msgspec import json

from harn import __version__
from harn.core.errors import UsageError
from harn.core.events import now
from harn.core.text import count, dollars, duration, printable
from harn.core.when import local
from harn.ledger.anchor import head_of
from harn.system.assets import TEMPLATES
from harn.views import report_charts, story_words
from harn.views.step import Step
from harn.views.story_find import find_story, stories_of
from harn.views.terminal import MARKS

MOST_CALLS = 100_000  # Past this a browser is the wrong tool.
_OPEN_STEPS = 3000  # A longer report starts folded, so that it opens quickly.
_FOLDER = TEMPLATES / "report"
_WITHIN_LINES = re.compile(r"[^\n\t]+")


def choose(db: Connection, names: Sequence[str], since: int | None, outputs: bool) -> list[Step]:
    """The stories named and those active since a time, oldest first. With neither, the last one."""
    stories = [find_story(db, name, outputs) for name in names or ([] if since is not None else ["last"])]
    if since is not None:
        active = "FROM sessions WHERE root IN (SELECT root FROM sessions WHERE updated >= ?)"
        _check_size(db.execute(f"SELECT total(calls) {active}", (since,)).fetchone()[0])
        roots = [root for (root,) in db.execute(f"SELECT DISTINCT root {active}", (since,))]
        stories += stories_of(db, roots, outputs)
        if not stories:
            raise UsageError(
                f"No session has been active since {local(since):%Y-%m-%d %H:%M}",
                "To see when there were any, run: harn sessions",
            )
    stories = sorted({story.id: story for story in stories}.values(), key=lambda story: story.start)
    _check_size(sum(story.totals.calls for story in stories if story.totals))
    return stories


def render(db: Connection, stories: list[Step], project: str, outputs: bool) -> str:
    style, script = ((_FOLDER / name).read_text("utf-8") for name in ("page.css", "page.js"))
    # A subagent may be here both by itself and under its parent, and counts once.
    steps = list({(s.kind, s.seq, s.start): s for story in stories for s in story.walk()}.values())
    return _page().render(
        stories=stories,
        overview=report_charts.overview(steps),
        unfolded=len(steps) <= _OPEN_STEPS,
        project=project,
        outputs=outputs,
        head=head_of(db),
        made=now(),
        version=__version__,
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:;"
        " base-uri 'none'; form-action 'none'",
    )


@cache
def _page() -> Template:
    environment = Environment(
        loader=FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_legible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": duration, "dollars": dollars, "count": count, "clock": _clock}
    environment.globals |= {
        "say": story_words,
        "charts": report_charts,
        "marks": MARKS,
        "arguments": _arguments,
    }
    return environment.get_template("page.html.j2")


def _check_size(calls: float) -> None:
    if calls > MOST_CALLS:
        raise UsageError(
            f"A report holds at most {MOST_CALLS:,} calls, and these sessions made {calls:,.0f}",
            "Name fewer sessions or a later --since. For everything, run: harn export",
        )


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _legible(value: Any) -> Any:
    """Spell out what would hide text or reverse it, as a terminal view does, but keep lines and tabs."""
    if type(value) is not str or value.isprintable():
        return value
    return _WITHIN_LINES.sub(lambda match: printable(match[0]), value.replace("\r\n", "\n"))


def _clock(time: int, form: str = "%H:%M:%S") -> str:
    return local(time).astimezone().strftime(form)


def _arguments(call: Step) -> str:
    """A call's whole input, unless its row or its diff says it all."""
    arguments = call.data.get("input")
    if not arguments or call.data.get("diff"):
        return ""
    if isinstance(arguments, dict):
        return "\n".join(
            f"{name}: {value if isinstance(value, str) else json.encode(value).decode()}"
            for name, value in arguments.items()
        )
    return str(arguments)
