"""`harn run`: run an agent headless, and report what really happened."""

import shlex
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from harn.adapters.base import Adapter
from harn.cli.options import adapter_option, json_option, print_json
from harn.core.errors import UsageError
from harn.core.request import MAX_OUTPUT_BYTES, MAX_PROMPT_BYTES, SpawnRequest
from harn.core.result import SpawnResult
from harn.core.text import one_line, printable
from harn.runs.spawn import new_run_id, plan, spare, spawn
from harn.views.feed import Feed, summary

_FILE = click.Path(dir_okay=False, exists=True, path_type=Path)
_LATE = "The time limit passed before the prompt on stdin ended\nClose stdin, or give it as an argument."


@click.command()
@click.argument("prompt", required=False)
@adapter_option
@click.option(
    "--model", "-m", metavar="PROVIDER/MODEL[#VARIANT]", help="Default: HARN_MODEL, then the agent's."
)
@click.option("--agent", metavar="NAME", help="One of the host's agents, such as plan.")
@click.option("--title", help="The session's title. Default: the start of the prompt.")
@click.option("--file", "-f", "files", multiple=True, type=_FILE, help="Attach a file. May be repeated.")
@click.option("--cwd", default=".", metavar="FOLDER", help="Run there instead of here.")
@click.option("--auto", is_flag=True, help="Approve what the host would ask about. harn's rules still hold.")
@click.option("--timeout", type=float, metavar="SECONDS", help="Stop after this long.")
@click.option("--max-cost", type=float, metavar="USD", help="Stop at this cost, subagents included.")
@click.option("--max-steps", type=int, metavar="N", help="Stop after N model requests, subagents included.")
@click.option(
    "--max-output", default=MAX_OUTPUT_BYTES, metavar="BYTES", help="Stop past this. Default: 256 MiB."
)
@click.option("--resume", metavar="SESSION", help="Go on in a session: its id, a unique prefix, or last.")
@click.option("--fork", is_flag=True, help="With --resume, go on in a copy.")
@click.option("--read-only", is_flag=True, help="Give the agent only the tools that read.")
@click.option("--sealed", is_flag=True, help="Use the model as a function: no tools, files or instructions.")
@click.option("--schema", type=_FILE, help="A JSON Schema that the answer must match.")
@click.option("--attempts", default=1, metavar="N", help="Tries at matching the schema. Default: 1.")
@click.option("--check", metavar="COMMAND", help="Must pass at the end. A failure goes back to the agent.")
@click.option("--transcript", metavar="FILE", help="Keep the host's raw stream, which is not redacted.")
@click.option("--dry-run", is_flag=True, help="Show what would run, and run nothing.")
@json_option
def command(
    prompt: str | None, adapter: Adapter, schema: Path | None, dry_run: bool, as_json: bool, **flags: Any
) -> None:
    """Run an agent on PROMPT, or on stdin if that is - or left out.

    The answer goes to stdout and a live feed to stderr. Exits 1 if the run failed, for whatever reason.
    """
    if schema:
        from harn.runs.schema import read_schema

        flags["schema"] = read_schema(schema)
        spare([schema], flags["transcript"])
    feed, began = Feed(), time.monotonic()
    text = _prompt_within(prompt, flags["timeout"])
    waited = time.monotonic() - began
    if text is None:
        result = SpawnResult(
            ok=False,
            run_id=new_run_id(),
            duration_ms=round(waited * 1000),
            error=_LATE,
            error_class="timeout",
        )
    else:
        request = SpawnRequest(text, adapter=adapter.profile.id, **flags)
        if dry_run:
            show_plan(plan(request), as_json)
            return
        with cancelled_by_signals() as cancel, feed.shown():
            result = spawn(request, feed.see, cancel, waited=waited)
    if as_json:
        print_json([result])
    elif schema:
        print_json([result.data] if result.ok or result.data is not None else [])
    elif result.text:
        print_answer(result.text)
    feed.say(summary(result))
    sys.exit(0 if result.ok else 1)


def _prompt_within(argument: str | None, seconds: float | None) -> str | None:
    def give_up(*_: object) -> None:
        raise TimeoutError

    before = signal.signal(signal.SIGALRM, give_up)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds if seconds and 0 < seconds < 1e8 else 0)
        return read_prompt(argument)
    except TimeoutError:
        return None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def read_prompt(argument: str | None) -> str:
    """Stdin is read only when it is the prompt, so one that is left open cannot hang a run."""
    if argument not in (None, "-"):
        return str(argument)
    if sys.stdin is None or (argument is None and sys.stdin.isatty()):
        raise UsageError("There is no prompt", 'Give one: harn run "Fix the failing test"')
    data = sys.stdin.buffer.read(MAX_PROMPT_BYTES + 4)
    # Windows PowerShell writes UTF-16. Bytes that are not text are refused with the request.
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return data.decode("utf-16", errors="replace")
    return data.decode("utf-8-sig", errors="surrogateescape")


def print_answer(text: str) -> None:
    """Exact in a pipe. On a terminal, what it would act on is spelled out."""
    if sys.stdout.isatty():
        text = "\n".join(printable(line.expandtabs()) for line in text.replace("\r\n", "\n").split("\n"))
    sys.stdout.buffer.write(text.removesuffix("\n").encode() + b"\n")
    sys.stdout.buffer.flush()


@contextmanager
def cancelled_by_signals() -> Iterator[threading.Event]:
    """Ctrl-C, SIGTERM and a closed terminal end a run in good order. One that `nohup` ignores stays so."""
    cancel = threading.Event()
    caught = [signal.SIGINT, signal.SIGTERM]
    caught += [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
    before = {number: signal.signal(number, lambda *_: cancel.set()) for number in caught}
    try:
        yield cancel
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def show_plan(planned: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json([planned])
        return
    for argv in planned.pop("commands", ()):
        click.echo(f"$ {printable(shlex.join(argv))}")
    for name, value in planned.items():
        if value or name == "tool_calls_recorded":
            said = {True: "yes", False: "no"}[value] if isinstance(value, bool) else one_line(str(value), 200)
            click.echo(f"{name.replace('_', ' '):<20} {said}")
