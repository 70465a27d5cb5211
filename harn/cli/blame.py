"""harn blame"""

from collections.abc import Iterator
from itertools import groupby
from sqlite3 import Connection
from typing import Any

import click

from harn.cli import asking
from harn.cli.options import json_option, print_json
from harn.core.events import iso_time
from harn.ledger.blame import Change, blame
from harn.ledger.queries import short_id
from harn.system.project import find_project
from harn.views.terminal import PROMPT, dim, mark, note, shown, stamp
from harn.views.timeline import call_line

_SHOWN = 20


@click.command()
@click.argument("path", type=click.Path(readable=False), callback=asking.literal)
@asking.limit_options("changes", _SHOWN)
@json_option
def command(path: str, limit: int | None, everything: bool, as_json: bool) -> None:
    """Show the sessions, prompts and calls that changed a file, or the files in a folder.

    Changes made by shell commands are included. The file need not exist any more.
    """
    project, most = find_project(), asking.how_many(limit, everything, _SHOWN)
    paths, here = asking.recorded_paths(project, path), str(project.root)
    with asking.snapshot(project) as db:
        known, unknown = blame(db, paths, most and most + 1, tracked=project.git_dir is not None)
        changes = [part for change in asking.latest(known, most, "changes") for part in change]
        unknown = asking.latest(unknown, most, "calls with unknown changes")
        if as_json:
            print_json(map(_public, changes + unknown))
            return
        if changes:
            click.echo("\n".join(_lines(db, changes, paths, here)))
        if unknown:
            heading = "Which files these calls changed is unknown, because the agent could not track them:"
            click.echo(("\n" if changes else "") + "\n".join((heading, *_lines(db, unknown, paths, here))))
    if not changes and not unknown:
        note(f"No recorded session is known to have changed {paths[0] or 'anything'}.")


def _lines(db: Connection, changes: list[Change], asked: list[str], here: str) -> Iterator[str]:
    for (session, turn), group in groupby(changes, lambda change: (change.session, change.turn)):
        prompt = turn and shown(turn.content.get("prompt"), 90)
        name = click.style(shown(short_id(db, session), 200), bold=True)
        yield f"{name}  {PROMPT} {prompt}" if prompt else name
        for change in group:
            when = dim(stamp(change.event.time))
            yield from (f"  {when}{call_line(call.payload)}" for call in change.calls)
            if change.event.facts.get("source") == "revert":
                yield f"  {when}  put back by an undo or a redo"
            elif not change.calls:
                yield f"  {when}  was at work in the same worktree"
            remarks = []
            if change.paths and not set(change.paths) <= set(asked):
                remarks.append(dim(f"changed {shown(', '.join(change.paths), 100)}"))
            if (worktree := change.event.content.get("worktree", here)) != here:
                remarks.append(dim(f"in {shown(worktree, 100)}"))
            if len(change.calls) > 1 and change.paths:
                remarks.append(dim(f"one or more of these {len(change.calls)} calls"))
            if change.others:
                others = ", ".join(shown(short_id(db, other), 200) for other in change.others)
                remarks.append(mark("unknown", f"uncertain: it could also have been {others}"))
            yield from (" " * 20 + remark for remark in remarks)


def _public(change: Change) -> dict[str, Any]:
    event, turn = change.event, change.turn
    return {
        "session_id": change.session,
        "seq": event.seq,
        "time": iso_time(event.time),
        "paths": change.paths,
        "worktree": event.content.get("worktree"),
        "source": event.facts.get("source"),
        "certainty": change.certainty,
        "other_session_ids": change.others,
        "turn_id": turn and turn.turn,
        "prompt": turn and turn.content.get("prompt"),
        "calls": [
            {"call_id": call.call, "tool": call.facts.get("tool"), "input": call.content.get("input")}
            for call in change.calls
        ],
    }
