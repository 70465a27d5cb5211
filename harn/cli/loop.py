"""`harn loop`: have one agent write and others review, until they pass its work."""

import sys
from typing import Any

import click

from harn.adapters.base import Adapter
from harn.cli.options import adapter_option, json_option, print_json
from harn.cli.run import cancelled_by_signals, print_answer, read_prompt, show_plan
from harn.core.loop import LoopRequest
from harn.runs.loop import loop, plan
from harn.views.feed import Feed, loop_summary


@click.command()
@click.argument("task")
@adapter_option
@click.option("--designer", metavar="MODEL", help="Plans the work first, and can only read.")
@click.option("--implementer", metavar="MODEL", help="Does the work. Default: HARN_MODEL, then the agent's.")
@click.option(
    "--reviewer", "reviewers", multiple=True, metavar="MODEL", help="Can only read. May be repeated."
)
@click.option("--rounds", default=3, metavar="N", help="The most rounds of work and review. Default: 3.")
@click.option("--check", metavar="COMMAND", help="Must pass in each round before the reviewers are asked.")
@click.option("--max-cost", type=float, metavar="USD", help="Stop at this cost, for all roles together.")
@click.option("--timeout", type=float, metavar="SECONDS", help="Stop the whole loop after this long.")
@click.option("--auto", is_flag=True, help="Approve what the host would ask the implementer about.")
@click.option("--cwd", default=".", metavar="FOLDER", help="Run there instead of here.")
@click.option("--dry-run", is_flag=True, help="Show what would run, and run nothing.")
@json_option
def command(task: str, adapter: Adapter, dry_run: bool, as_json: bool, **flags: Any) -> None:
    """Have one agent carry out TASK (- reads stdin) and others review the diff, until all pass it.

    A MODEL is provider/model or provider/model#variant. The last answers go to stdout and a live feed
    to stderr. Exits 1 unless the work passed.
    """
    request = LoopRequest(read_prompt(task), adapter=adapter.profile.id, **flags)
    if dry_run:
        planned = plan(request)
        if not as_json:
            for step in planned.pop("steps"):
                model = step["model"] or "the agent's default model"
                said = f"{model}, read-only" if step["read_only"] else model
                planned[step["role"]] = "; ".join(filter(None, (planned.get(step["role"]), said)))
        show_plan(planned, as_json)
        return
    feed = Feed()
    with cancelled_by_signals() as cancel, feed.shown():
        result = loop(request, feed.see, cancel)
    if as_json:
        print_json([result])
    else:
        # The implementer's last word, then whatever still stands against its work.
        last = [step for step in result.steps if step.round == result.rounds and step.role != "designer"]
        for step in last:
            if step.result.text and step.verdict != "PASS":
                heading = f"\nThe review by {step.result.model}:\n" if step.role == "reviewer" else ""
                print_answer(heading + step.result.text)
    feed.say(loop_summary(result))
    sys.exit(0 if result.ok else 1)
