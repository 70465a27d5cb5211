"""harn guard: try the rules without running anything."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import click

from harn.adapters.base import Adapter
from harn.cli.options import adapter_option, json_option, print_json
from harn.core.action import Action
from harn.core.errors import UsageError
from harn.core.policy import Policy
from harn.core.redact import redact
from harn.core.text import count, one_line, printable
from harn.hook.guard import places_of
from harn.system.config import load_config
from harn.system.project import find_project

_COLOURS = {"allow": "green", "ask": "yellow", "deny": "red"}
_SHOWN = 50


@click.group()
def command() -> None:
    """Try the guard's rules on a command or on recorded history. Nothing is run."""


@command.command()
@click.argument("line", metavar="[COMMAND]", required=False)
@click.option("--tool", metavar="NAME", help="The tool. Without it: shell for a COMMAND, read for a --path.")
@click.option("--path", "paths", metavar="PATH", multiple=True, help="A file that the tool acts on.")
@adapter_option
@json_option
def check(
    line: str | None, tool: str | None, paths: tuple[str, ...], adapter: Adapter, as_json: bool
) -> None:
    """Print the decision on one call, and the rule that gave it. Exits 1 on a denial.

    \b
    harn guard check "git push --force"
    harn guard check --tool edit --path db/migrations/001.sql
    """
    if line is None and not tool and not paths:
        raise UsageError("There is nothing to check", 'Give a "COMMAND", a --tool or a --path.')
    if tool and (meant := adapter.profile.meant(tool)):
        click.echo(
            f"{adapter.profile.name} has no built-in {printable(tool)}. Did you mean {meant}?", err=True
        )
    project = find_project()
    policy = Policy(load_config(project).guard.rules, places_of(project, adapter))
    verdict = policy.decide(_action(adapter, line, tool, paths))
    reason = verdict.reason and redact(verdict.reason)
    if as_json:
        print_json([{"decision": verdict.decision, "rule": verdict.rule, "reason": reason}])
    else:
        click.echo(f"{_styled(verdict.decision)}  {printable(verdict.rule or 'no rule matches')}")
        if reason:
            click.echo(printable(reason))
    if verdict.decision == "deny":
        raise SystemExit(1)


@command.command()
@click.option("--all", "show_all", is_flag=True, help=f"List every change, not only the last {_SHOWN}.")
@json_option
def replay(show_all: bool, as_json: bool) -> None:
    """Put recorded calls to today's rules, and show the decisions that would change."""
    tally: Counter[str] = Counter()
    changes = list(_changes(tally))
    if as_json:
        print_json([{"replayed": tally["replayed"], "not_kept": tally["not_kept"], "changes": changes}])
        return
    shown = changes if show_all else changes[-_SHOWN:]
    for change in shown:
        was, rule = change["was"] or "none", change["rule"] or change["was_rule"] or ""
        moved = f"{one_line(was):<5} → {_styled(change['decision'], 5)}"
        click.echo(
            f"{change['seq']:>6}  {moved}  {one_line(rule, 30)}  "
            f"{one_line(change['tool'], 20)}  {one_line(change['subject'], 70)}".rstrip()
        )
    click.echo(f"{count(tally['replayed'], 'call')} replayed, {len(changes):,} would change.")
    if len(shown) < len(changes):
        click.echo(f"Only the last {_SHOWN} are listed. For the rest, add --all.")
    if tally["not_kept"]:
        click.echo(f"{count(tally['not_kept'], 'call')} could not be replayed: the content is not kept.")


def _styled(decision: str, width: int = 0) -> str:
    return click.style(decision.ljust(width), fg=_COLOURS[decision], bold=True)


def _action(adapter: Adapter, line: str | None, tool: str | None, paths: tuple[str, ...]) -> Action:
    # Only the adapter knows whether a tool reads or writes.
    name = tool or ("read" if line is None else "shell")
    sample = adapter.action(name, {"command": line, "path": "."}, os.getcwd())
    if line is not None and sample.command is None:
        raise UsageError(f"The tool {printable(name)} runs no command", "To name a file, use --path.")
    reads = bool(sample.reads) or line is not None
    return Action(
        tool=sample.tool,
        cwd=sample.cwd,
        command=line,
        reads=paths if reads else (),
        writes=() if reads else paths,
        may_write=sample.may_write,
    )


def _changes(tally: Counter[str]) -> Iterator[dict[str, Any]]:
    from harn.adapters.registry import get_adapter
    from harn.hook.replay import past_calls
    from harn.ledger.store import reading

    project = find_project()
    rules = load_config(project).guard.rules

    @cache
    def policy(adapter_id: str, worktree: str) -> Policy:
        return Policy(rules, places_of(project._replace(root=Path(worktree)), get_adapter(adapter_id)))

    with reading(project) as db:
        for call in past_calls(db, str(project.root)):
            tally["replayed" if call.action else "not_kept"] += 1
            if not (action := call.action):
                continue
            verdict = policy(call.adapter, call.worktree).decide(action)
            if call.differs_from(verdict):
                yield {
                    "seq": call.seq,
                    "session_id": call.session_id,
                    "tool": action.tool,
                    "subject": action.command or " ".join(action.reads + action.writes),
                    "was": call.decision,
                    "was_rule": call.rule,
                    "decision": verdict.decision,
                    "rule": verdict.rule,
                }
