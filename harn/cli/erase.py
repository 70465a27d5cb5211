"""harn erase"""

import os
import sys
from sqlite3 import Connection

import click
import msgspec

from harn.adapters.registry import ADAPTERS
from harn.cli.asking import complete_session
from harn.cli.erasing import remove, yes_option
from harn.core.errors import HarnError, UsageError
from harn.core.past import PastSession
from harn.core.text import count, printable
from harn.ledger.erase import Selection, extent, of_sessions
from harn.ledger.matching import Needle
from harn.ledger.queries import tree
from harn.ledger.store import reading
from harn.system.copies import kept_files
from harn.system.project import Project, find_project
from harn.views.story_find import find_story

_LONGEST = 64 * 1024


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
@click.option("--matching", metavar="TEXT", help="Erase every event that holds this text. - reads stdin.")
@yes_option
def command(session: str | None, matching: str | None, yes: bool) -> None:
    """Remove for good the content of a SESSION and its subagents, or of the events that hold a text.

    As in harn show, SESSION may be a run's id, and `last` after a loop is the whole loop.
    Times, tool names, outcomes and costs stay, and the chain still verifies. The text is never
    recorded; give it as - to keep it out of your shell's history too.
    """
    project = find_project()
    if session is not None and matching is None:
        with reading(project) as db:
            story = find_story(db, session)
        tops, runs = [str(story.id)], []
        if story.kind != "session":
            tops, runs = [top for run in story.steps if (top := run.data.get("session_id"))], tops
        remove(project, lambda db: of_sessions(db, {s for top in tops for s in tree(db, top)}, runs), yes)
    elif matching is not None and session is None:
        _erase_text(project, Needle(_text(matching)), yes)
    else:
        raise UsageError("Give either a session or --matching TEXT", "For example: harn erase last")


def _erase_text(project: Project, needle: Needle, yes: bool) -> None:
    at_host = _host_sessions(project, needle)
    keyed: list[int] = []

    def select(db: Connection) -> Selection:
        seqs, keyed[:] = needle.bodies(db)
        return Selection("matching", seqs, {*extent(db, seqs).sessions, *at_host})

    remove(project, select, yes)
    with reading(project) as db:
        enveloped = needle.envelopes(db)
    if enveloped:
        _warn(f"The text stays in the envelope (an id, or a tool, model or rule name) of {_some(enveloped)}.")
        click.echo("  The chain covers envelopes, so only deleting the ledger removes them.")
    if keyed:
        _warn(f"The text stays as the name of a field in {_some(keyed)}. Erasing their sessions removes it.")
    for copy in filter(needle.is_in_file, kept_files(project)):
        _warn(
            f"The text stays in {printable(str(copy))}, a copy of your file. Delete it if you can spare it."
        )
    if at_host:
        _warn(f"The agent's own history still holds the text, in {printable(', '.join(at_host))}")


def _text(given: str) -> str:
    if given != "-":
        data = os.fsencode(given)
    elif sys.stdin.isatty():
        data = os.fsencode(click.prompt("Text to erase", hide_input=True))
    else:
        data = sys.stdin.buffer.read(_LONGEST + 1)
    if len(data) > _LONGEST:
        raise UsageError("The text is longer than 64 KiB, which no recorded field is", "Give a part of it.")
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").strip("\r\n")
    except UnicodeError:
        raise UsageError("The text is not UTF-8", "Convert it, or give a part that is plain ASCII.") from None
    if not text.strip():
        raise UsageError("The text to erase is empty", "Give the text after --matching, or on stdin with -.")
    return text


def _host_sessions(project: Project, needle: Needle) -> list[str]:
    """The sessions from which an import could bring the text in. It will not know the text by then."""
    found = []
    for adapter in ADAPTERS.values():
        try:
            with adapter.history().sessions(project, os.environ) as sessions:
                found += [past.start.session_id for past in sessions if _holds(past, needle)]
        except HarnError as error:
            _warn(f"The agent's own history was not searched. {printable(error.message)}")
    return found


def _holds(past: PastSession, needle: Needle) -> bool:
    try:
        told = (msgspec.to_builtins(turn.signals) for turn in past.turns)
        return needle.is_in([past.start.title, past.start.cwd]) or any(map(needle.is_in, told))
    except HarnError:
        return False  # An import stops at the same message.


def _some(seqs: list[int]) -> str:
    return f"{count(len(seqs), 'event')} (seq {', '.join(map(str, seqs[:5]))}{', …' * (len(seqs) > 5)})"


def _warn(text: str) -> None:
    click.echo(f"{click.style('!', fg='yellow')} {text}")
