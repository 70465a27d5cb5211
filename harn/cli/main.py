"""The `harn` entry point. A subcommand's module is imported only when it runs, to keep start-up short."""

import errno
import gc
import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

import click

from harn import __version__
from harn.core.errors import HarnError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

SECTIONS = {
    "Set up": {
        "init": "Wire this project, so that sessions are guarded and recorded.",
        "deinit": "Remove what init wrote. The ledger and the config stay.",
        "doctor": "Check the wiring, and name the fix for each fault.",
        "adapter": "List, describe and test the supported coding agents.",
        "demo": "Watch a scripted session being recorded.",
    },
    "Run": {
        "run": "Run an agent headless and report what really happened.",
        "loop": "Have one agent write and others review, until they pass it.",
        "session": "Send to, steer, answer or revert a live session.",
    },
    "Govern": {
        "guard": "Try the guard's rules on a command or on recorded history.",
        "status": "Show live sessions, what they wait for, hold and spend.",
        "whoami": "Show the session that this shell belongs to.",
    },
    "Ask": {
        "log": "Show recorded events as a timeline.",
        "sessions": "List recorded sessions.",
        "show": "Tell the story of one session.",
        "cost": "Add up cost and tokens by day, model or session.",
        "blame": "Show the sessions and calls that changed a file.",
        "search": "Find text in prompts, commands and outputs.",
        "report": "Write a self-contained HTML report.",
    },
    "Keep": {
        "verify": "Check that the record is whole.",
        "checkpoint": "Print the head of the chain, to keep elsewhere.",
        "erase": "Remove the content of a session, or wherever a text occurs.",
        "prune": "Remove content older than a date.",
        "import": "Record past sessions from the agent's own history.",
        "export": "Write events as JSONL or CSV, or send them over OTLP.",
    },
}
COMMANDS = {name: summary for section in SECTIONS.values() for name, summary in section.items()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = import_module(f"harn.cli.{module}").command
        command.name, command.short_help = cmd_name, COMMANDS[cmd_name]
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        # click's own would import every command for its summary, at each press of Tab.
        found = [
            CompletionItem(name, help=text) for name, text in COMMANDS.items() if name.startswith(incomplete)
        ]
        return found + click.Command.shell_complete(self, ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), summary) for name, summary in section.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="harn")
def cli() -> None:
    """The flight recorder and seat belt for coding agents."""


def main() -> None:
    gc.set_threshold(50_000)  # Importing makes many objects and no garbage.
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115  `2>&-` leaves None.
    try:
        cli(prog_name="harn")
    except HarnError as error:
        _fail(error)
    except OSError as error:
        if error.errno == errno.ENOSPC:  # Or Python would try to flush the output again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        place = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        _fail(HarnError(f"{place}{error.strerror or error}"))
    finally:
        gc.freeze()  # Or Python would search all of them for cycles as it exits.


def _fail(error: HarnError) -> None:
    from harn.core.text import printable

    first, *rest = str(error).splitlines() or [""]
    click.echo(f"{click.style('✗', fg='red')} {printable(first)}", err=True)
    for line in rest:
        click.echo(f"  {printable(line)}", err=True)
    sys.exit(error.exit_code)
