"""harn search"""

from contextlib import closing
from itertools import islice
from sqlite3 import Connection
from typing import Any

import click

from harn.cli import asking
from harn.cli.options import json_option, print_json
from harn.core.events import iso_time
from harn.core.text import printable
from harn.ledger import queries
from harn.ledger.scan import Scan
from harn.ledger.search import Hit, search
from harn.system.project import find_project
from harn.views.terminal import dim, note, shown, stamp

_SHOWN = 50
_AROUND = 40


@click.command()
@click.argument("text", callback=asking.literal)
@asking.limit_options("matches", _SHOWN)
@asking.session_option
@asking.since_option
@asking.until_option
@json_option
def command(
    text: str,
    limit: int | None,
    everything: bool,
    session: str | None,
    since: int | None,
    until: int | None,
    as_json: bool,
) -> None:
    """Find TEXT in prompts, commands, outputs, diffs and answers. It is taken literally, in any letter case.

    \b
    harn search "rm -rf"
    harn search -- --force
    """
    project, most = find_project(), asking.how_many(limit, everything, _SHOWN)
    with asking.snapshot(project) as db:
        scan = Scan(db)
        scan.within(queries.tree(db, queries.resolve_session(db, session)) if session else None, since, until)
        with closing(search(project, scan, text, backwards=most is not None)) as found:
            hits = asking.latest(list(islice(found, most + 1))[::-1], most, "matches") if most else found
            if as_json:
                print_json(map(_public, hits))
                return
            hit = None
            for hit in hits:
                click.echo(_line(db, hit))
    if hit is None:
        note("Nothing recorded holds that text.")


def _excerpt(hit: Hit) -> tuple[str, str, str]:
    """The match, with some of its line before and after it."""
    before = hit.text[max(hit.start - _AROUND - 1, 0) : hit.start].rpartition("\n")[2]
    after = hit.text[hit.end : hit.end + 2 * _AROUND + 1].partition("\n")[0]
    return (
        "…" + before[1:] if len(before) > _AROUND else before.lstrip(),
        hit.text[hit.start : hit.end],
        after[:-1] + "…" if len(after) > 2 * _AROUND else after.rstrip(),
    )


def _line(db: Connection, hit: Hit) -> str:
    event, (before, match, after) = hit.event, map(printable, _excerpt(hit))
    place = shown(f"{event.facts.get('tool', '')} {hit.field}", 40)
    start = dim(f"{stamp(event.time)}  {shown(queries.short_id(db, event.session or ''), 200):<12}")
    return f"{start}  {place:<12}  {before}{click.style(match, fg='red', bold=True)}{after}"


def _public(hit: Hit) -> dict[str, Any]:
    event = hit.event
    return {
        "session_id": event.session,
        "turn_id": event.turn,
        "call_id": event.call,
        "seq": event.seq,
        "time": iso_time(event.time),
        "event_type": event.type,
        "tool": event.facts.get("tool"),
        "field": hit.field,
        "excerpt": "".join(_excerpt(hit)),
    }
