"""`harn session`: send to, steer, answer or revert a live session."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click
from msgspec import to_builtins

from harn.adapters.base import Adapter
from harn.cli.options import adapter_option, json_option, print_json
from harn.cli.run import cancelled_by_signals, print_answer, read_prompt
from harn.core import run_events
from harn.core.control import TurnResult, write_cursor
from harn.core.errors import HarnError, UsageError
from harn.core.request import SpawnRequest
from harn.core.text import count, one_line, printable
from harn.runs import lookup
from harn.runs.following import Turn
from harn.runs.server import Server, connect, whereabouts
from harn.runs.session import Session
from harn.system.process import in_background
from harn.system.project import find_project
from harn.views.feed import Feed, summary, waiting_lines
from harn.views.terminal import mark
from harn.views.thread import revert_lines, thread_lines

_NEW = "new"
_files_option = click.option(
    "--file",
    "-f",
    "files",
    multiple=True,
    type=click.Path(dir_okay=False, exists=True, path_type=Path),
    help="Attach a file. May be repeated.",
)


@click.group()
def command() -> None:
    """Send to, steer, answer or revert a live session.

    SESSION is an id, a unique prefix of one, or last. With no --server, a command goes to the harn process
    that is running the session, else to the agent's background service, else to a server of its own.
    """


def _operation(function: Callable[..., None]) -> click.Command:
    """A subcommand with the options that all have."""
    server = click.option("--server", metavar="URL", help="Or `service`. Its password is in the environment.")
    return command.command()(
        click.argument("name", metavar="SESSION")(server(adapter_option(json_option(function))))
    )


@contextmanager
def _reach(
    name: str | None,
    server: str | None,
    adapter: Adapter,
    cwd: str = ".",
    cancel: threading.Event | None = None,
) -> Iterator[Server]:
    if server is None:
        server = whereabouts(adapter, name and lookup.resolve(find_project(), name), os.environ)
    with connect(server, cwd=cwd, adapter=adapter.profile.id, cancel=cancel) as reached:
        yield reached


@contextmanager
def _session(name: str, server: str | None, adapter: Adapter) -> Iterator[Session]:
    with _reach(name, server, adapter) as reached:
        yield reached.session(name)


def _report(as_json: bool, fields: dict[str, Any], said: str) -> None:
    if as_json:
        print_json([fields])
    else:
        click.echo(f"{mark('succeeded')} {printable(said)}")


@_operation
@click.argument("prompt")
@click.option("--model", "-m", metavar="PROVIDER/MODEL", help="Default: HARN_MODEL, then the session's.")
@click.option("--variant", metavar="NAME", help="A variant of the model, such as high.")
@click.option("--agent", metavar="NAME", help="One of the host's agents, such as plan.")
@_files_option
@click.option("--title", help="A new session's title. Default: the start of the prompt.")
@click.option("--cwd", metavar="FOLDER", help="Work there. A session from another folder is forked.")
@click.option("--no-wait", is_flag=True, help="Return once the turn has begun. Needs a server that stays.")
def send(
    name: str,
    prompt: str,
    server: str | None,
    adapter: Adapter,
    as_json: bool,
    title: str | None,
    cwd: str | None,
    no_wait: bool,
    **choices: Any,
) -> None:
    """Send PROMPT (- reads stdin) to SESSION, or to `new`, and wait for the answer.

    What the agent asks for waits until a person answers it. Ctrl-C interrupts the turn.
    """
    prompt = SpawnRequest(read_prompt(prompt), model=choices["model"], title=title).prompt
    known = None if name == _NEW else lookup.resolve(find_project(), name)
    feed = Feed(server)
    with cancelled_by_signals() as cancel, _reach(known, server, adapter, cwd or ".", cancel) as reached:
        if no_wait and reached.owned:
            raise UsageError(
                "--no-wait needs a server that outlives this command",
                f"Give --server URL, or run: {adapter.profile.binary} service start",
            )
        session = _continued(reached, known, cwd) if known else _begun(reached, title, prompt)
        feed.see(run_events.SessionStarted(session.id, None, None))
        if session.forked_from:
            moved = f"{session.forked_from} began in another folder, so it goes on here as {session.id}."
            feed.see(run_events.Notice(session.id, moved))
        where = {"session_id": session.id, "forked_from": session.forked_from, "cursor": session.cursor}
        turn = session.send(prompt, **choices)
        if no_wait:
            print_json([where]) if as_json else click.echo(session.id)
            return
        with feed.shown():
            result = _follow(session, turn, feed, cancel)
    if as_json:
        print_json([to_builtins(result) | where])
    elif result.text:
        print_answer(result.text)
    feed.say(summary(result))
    sys.exit(0 if result.ok else 1)


def _begun(server: Server, title: str | None, prompt: str) -> Session:
    from harn.core.redact import redact

    return server.create(title=title or one_line(redact(prompt), 60))


def _continued(server: Server, session_id: str, cwd: str | None) -> Session:
    """From any folder of its own worktree, a session goes on where it is."""
    session = server.session(session_id)
    if cwd is None and session.project.root == find_project().root:
        return session
    return server.resume(write_cursor(server.adapter.profile.id, session.id))


def _follow(session: Session, turn: Turn, feed: Feed, cancel: threading.Event) -> TurnResult:
    def interrupt() -> None:
        cancel.wait()
        with suppress(HarnError):
            session.interrupt()
        if not turn.join(1):  # It is waiting for the stop check.
            turn.close()

    in_background(interrupt)
    for event in turn:
        feed.see(event)
    return turn.wait()


@_operation
@click.argument("prompt")
@_files_option
def steer(name: str, prompt: str, files: list[Path], as_json: bool, **where: Any) -> None:
    """Add PROMPT (- reads stdin) to the turn that SESSION is running."""
    prompt = read_prompt(prompt)
    with _session(name, **where) as session:
        session.steer(prompt, files=files)
    said = f"{session.id} will read it after its current step"
    _report(as_json, {"session_id": session.id, "steered": True}, said)


@_operation
def interrupt(name: str, as_json: bool, **where: Any) -> None:
    """Stop the turn that SESSION is running, and its subagents."""
    with _session(name, **where) as session:
        stopped = session.interrupt()
    said = f"Interrupted {session.id}" if stopped else f"{session.id} was not running"
    _report(as_json, {"session_id": session.id, "interrupted": stopped}, said)


@_operation
def pending(name: str, as_json: bool, **where: Any) -> None:
    """List the permissions and questions that SESSION and its subagents wait for."""
    with _session(name, **where) as session:
        waits = session.pending()
    if as_json:
        print_json(waits)
    else:
        lines = (line for wait in waits for line in waiting_lines(wait, where["server"]))
        click.echo("\n".join(lines) or "Nothing is pending.")


@_operation
@click.argument("wait_id", metavar="ID")
@click.argument("answers", metavar="[ANSWER]...", nargs=-1)
@click.option("--deny", is_flag=True, help="Refuse the permission, or decline the question.")
@click.option("--message", metavar="TEXT", help="With deny, what to tell the agent.")
def answer(
    name: str,
    wait_id: str,
    answers: tuple[str, ...],
    deny: bool,
    message: str | None,
    as_json: bool,
    **where: Any,
) -> None:
    """Answer what SESSION waits for, by the ID that `harn status` or `pending` prints.

    A permission takes allow, always or deny. A question takes one ANSWER for each thing it asks.
    With no ANSWER, it asks on the terminal.
    """
    # The guard reads command lines. This also stops a script, an alias or a variable in an agent's shell.
    if os.environ.get(where["adapter"].profile.session_variable):
        raise HarnError("This shell belongs to an agent's session", "Answer from a terminal of your own.")
    if deny and answers:
        raise UsageError("--deny takes no ANSWER")
    with _session(name, **where) as session:
        wait = session.waiting(wait_id)
        answers = () if deny else answers or _ask(wait)
        deny = deny or (wait.kind == "permission" and [word.lower() for word in answers] == ["deny"])
        if deny:
            session.deny(wait_id, message)
        elif message is not None:
            raise UsageError("--message goes only with deny")
        else:
            session.answer(wait_id, *answers)
    done = "denied" if deny else "allowed" if wait.kind == "permission" else "answered"
    fields = {"session_id": wait.session_id, "id": wait_id, "kind": wait.kind, "outcome": done}
    _report(as_json, fields, f"{done.capitalize()} {wait_id}")


def _ask(wait: run_events.Waiting) -> tuple[str, ...]:
    *asked, _ = waiting_lines(wait)
    click.echo("\n".join(asked), err=True)
    if not _on_terminal():
        wanted = count(len(wait.questions), "answer") if wait.questions else "allow, always or deny"
        raise UsageError("There is no answer, and no terminal to ask on", f"Add {wanted} to the command.")
    if wait.kind == "permission":
        return (click.prompt("Answer", type=click.Choice(("allow", "always", "deny"), False), err=True),)
    return tuple(click.prompt(one_line(question.text), err=True) for question in wait.questions)


def _on_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


@_operation
def thread(name: str, as_json: bool, **where: Any) -> None:
    """Print the messages of SESSION as the host has them, which is not redacted."""
    with _session(name, **where) as session:
        entries = session.thread()
    if as_json:
        print_json(entries)
    else:
        click.echo("\n".join(thread_lines(entries)) or "It has no messages.")


@_operation
@click.option(
    "--turns", "-n", default=1, type=click.IntRange(min=1), metavar="N", help="How many. Default: 1."
)
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def revert(name: str, turns: int, dry_run: bool, yes: bool, as_json: bool, **where: Any) -> None:
    """Take back the last turns of SESSION, and put the files they changed back as they were."""
    with _session(name, **where) as session:
        plan = session.plan_revert(turns)
        click.echo("\n".join(revert_lines(plan)), err=as_json)
        if not (dry_run or yes or _on_terminal()):
            raise UsageError(
                "Nothing was reverted: there is no terminal to ask on", "To go ahead, add --yes."
            )
        if not (dry_run or yes or click.confirm("It cannot be undone. Go ahead?", err=True)):
            raise HarnError("Nothing was reverted")
        kept = None if dry_run else session.revert(plan)
    fields = {"session_id": session.id, "reverted": not dry_run, "prompts": plan.prompts, "files": plan.files}
    done = f"Reverted {count(turns, 'turn')}" + (
        f". The files as they were just now are in {kept}" if kept else ""
    )
    fields |= {"deletes": plan.deletes, "kept_in": kept and str(kept)}
    _report(as_json, fields, "Nothing was changed" if dry_run else done)


@_operation
@click.option("--title", help="The copy's title.")
def fork(name: str, title: str | None, as_json: bool, **where: Any) -> None:
    """Copy SESSION, and print the id of the copy."""
    with _session(name, **where) as session:
        copy = session.fork(title=title)
    if as_json:
        print_json([{"session_id": copy.id, "forked_from": session.id, "cursor": copy.cursor}])
    else:
        click.echo(copy.id)
