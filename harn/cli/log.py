"""harn log"""

from collections.abc import Iterable
from contextlib import suppress
from sqlite3 import Connection
from typing import Any, get_args

import click

from harn.cli import asking
from harn.cli.options import json_option, print_json
from harn.core.errors import UsageError
from harn.core.events import EventType, Outcome, Recorded
from harn.core.text import one_line
from harn.ledger import queries
from harn.ledger.anchor import head_of
from harn.system.project import find_project
from harn.views.terminal import note
from harn.views.timeline import Timeline

_SHOWN = 50
_TYPES: tuple[str, ...] = get_args(EventType)


def _types(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    types = []
    for name in (word.strip().lower().removesuffix(".*") for text in given for word in text.split(",")):
        if not (family := [kind for kind in _TYPES if name in (kind, kind.partition(".")[0])]):
            raise UsageError(f"There is no event type {one_line(name)!r}", f"Use one of: {', '.join(_TYPES)}")
        types += family
    return sorted(set(types)) or None


@click.command()
@asking.limit_options("events", _SHOWN)
@asking.session_option
@click.option(
    "--type",
    "types",
    metavar="TYPE",
    multiple=True,
    callback=_types,
    shell_complete=lambda ctx, param, start: [kind for kind in _TYPES if kind.startswith(start)],
    help="A type such as tool.completed, or a family such as turn. Can be repeated.",
)
@asking.since_option
@asking.until_option
@click.option("--tool", metavar="NAME", callback=asking.literal, help="The calls of one tool.")
@click.option("--outcome", type=click.Choice(get_args(Outcome), case_sensitive=False), help="What ended so.")
@click.option(
    "--path",
    type=click.Path(readable=False),
    callback=asking.literal,
    help="The calls that name a file, or a file in a folder, and the changes to it.",
)
@click.option("-f", "--follow", is_flag=True, help="Go on to show events as they are recorded.")
@json_option
def command(
    limit: int | None,
    everything: bool,
    session: str | None,
    path: str | None,
    follow: bool,
    as_json: bool,
    **filters: Any,
) -> None:
    """Show recorded events as a timeline, oldest first. An event must pass every filter.

    \b
    harn log --session last --all
    harn log --tool shell --outcome failed --since yesterday
    """
    project, most, timeline = find_project(), asking.how_many(limit, everything, _SHOWN), Timeline()
    if None not in (filters["since"], filters["until"]) and filters["since"] >= filters["until"]:
        raise UsageError("--since is not before --until, so nothing can match", "Swap them, or drop one.")
    filters["paths"] = asking.recorded_paths(project, path) if path else None

    def matching(db: Connection, **span: Any) -> Iterable[Recorded]:
        # Asked anew each time, because a session that is being followed can start more subagents.
        return queries.events(db, sessions=queries.tree(db, session) if session else None, **span, **filters)

    def show(db: Connection, events: Iterable[Recorded]) -> bool:
        if as_json:
            print_json(event.public() for event in events)
            return True
        line = None
        for line in timeline.lines(db, events):
            click.echo(line)
        return line is not None

    with asking.snapshot(project) as db:
        head, session = head_of(db), session and queries.resolve_session(db, session)
        events = matching(db, last=most and most + 1)
        if most:
            events = asking.latest(list(events), most, "events")
        if not show(db, events) and not follow:
            note("No event matches." if head.seq else asking.why_empty(find_project()))
    if follow:
        from harn.ledger.follow import follow as stretches

        with suppress(KeyboardInterrupt):
            for db, after, through in stretches(project, head):
                show(db, matching(db, after=after, through=through))
