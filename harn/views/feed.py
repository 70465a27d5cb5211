"""A run as it happens, on stderr: plain lines, and on a terminal a status line beneath them."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from shlex import quote
from typing import TYPE_CHECKING

import click

from harn.core import run_events as run
from harn.core.control import TurnResult
from harn.core.loop import LoopResult, LoopStep
from harn.core.result import SpawnResult
from harn.core.text import count, dollars, duration, one_line, printable
from harn.views.terminal import dim, mark, summarize

if TYPE_CHECKING:
    from rich.live import Live


class Feed:
    """Give `see` to a run as its callback. Runs that share a feed each pass their `role`."""

    def __init__(self, server: str | None = None) -> None:
        self._server = server
        self._live: Live | None = None
        self._started = time.monotonic()
        self._doing = "starting"
        self._steps, self._cost, self._priced = 0, 0.0, True
        self._subagents: set[str | None] = set()

    @contextmanager
    def shown(self) -> Iterator[None]:
        if not sys.stderr.isatty():
            yield
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots")

        def status() -> Spinner:
            spinner.update(text=Text(self._status(), style="dim"))
            return spinner

        console = Console(stderr=True)
        live = Live(console=console, get_renderable=status, transient=True, redirect_stdout=False)
        self._live = live
        try:
            with live:
                yield
        finally:
            self._live = None

    def see(self, event: run.RunEvent, role: str = "") -> None:
        line = self._line(event)
        if line:
            indent = "  " if event.session_id in self._subagents else ""
            self.say(f"{dim(printable(role).ljust(12)) if role else ''}{indent}{line}")

    def say(self, line: str) -> None:
        with suppress(OSError):  # Nobody is reading, which is no reason to stop the agent.
            if self._live:
                from rich.text import Text

                self._live.console.print(Text.from_ansi(line), soft_wrap=True)
            else:
                click.echo(line, err=True)

    def _line(self, event: run.RunEvent) -> str | None:
        match event:
            case run.SessionStarted():
                if event.parent_id:
                    self._subagents.add(event.session_id)
                return dim(f"{printable(str(event.session_id))}  {_safe(event.title or '')}")
            case run.StepStarted():
                self._doing = f"waiting for {one_line(event.model, 40)}"
            case run.Text():
                return f"  {_safe(event.text, 160)}" if event.text.strip() else None
            case run.WaitEnded():
                self._doing = "going on"
            case run.ToolEnded():
                return _call_line(event)
            case run.ToolStarted():
                self._doing = _call(event, 40)
            case run.StepEnded():
                self._steps, self._cost = self._steps + 1, self._cost + (event.cost_usd or 0)
                self._priced &= event.cost_usd is not None
                return dim(f"  {count(event.tokens.total, 'token')}, {dollars(event.cost_usd)}")
            case run.Retrying():
                return mark("unknown", f"trying again after: {one_line(event.failure.message, 160)}")
            case run.Checked(check=check):
                return f"{mark(check.outcome)} check  {_safe(check.command)}{_exit(check.exit_code)}"
            case run.Waiting():
                self._doing = "waiting for an answer"
                return "\n".join(waiting_lines(event, self._server))
            case run.RoleEnded(step=step):
                return _role_line(step)
            case run.Notice():
                return click.style(f"! {printable(event.message)}", fg="yellow")
        return None

    def _status(self) -> str:
        elapsed = duration(round(time.monotonic() - self._started, 1) * 1000)
        spent = (
            [count(self._steps, "step"), dollars(self._cost if self._priced else None)] if self._steps else []
        )
        return "  ".join((self._doing, elapsed, *spent))


def summary(result: SpawnResult | TurnResult) -> str:
    """The last lines of a run: what it did and cost, and why it failed."""
    parts = [count(result.steps, "step"), dollars(result.cost_usd)] if result.steps else []
    parts += [f"{count(len(result.files_changed), 'file')} changed"] if result.files_changed else []
    parts += [f"{len(result.denied)} denied"] if isinstance(result, SpawnResult) and result.denied else []
    return _ending(result, parts)


def loop_summary(result: LoopResult) -> str:
    parts = [count(result.rounds, "round"), dollars(result.cost_usd)] if result.steps else []
    parts += [f"{count(len(result.files_changed), 'file')} changed"] if result.files_changed else []
    return f"{_ending(result, parts)}\n  {dim(f'harn show {result.run_id}')}"


def waiting_lines(wait: run.Waiting, server: str | None = None) -> Iterator[str]:
    """What is asked, in full since it is to be approved, and the command that answers it."""
    from harn.core.redact import redact

    if wait.kind == "permission":
        yield f"{mark('waiting', 'permission')}  {printable(redact(wait.text))}"
    for question in wait.questions:
        options = (", " if question.multiple else " | ").join(question.options)
        yield f"{mark('waiting', 'question')}  {printable(redact(question.text))}  {dim(_safe(options, 400))}"
    if wait.reason:
        yield f"  {dim(_safe(wait.reason, 200))}"
    where = f" --server {quote(server)}" if server else ""
    yield printable(f"  harn session answer {quote(str(wait.session_id))} {quote(wait.id)}{where}")


def _role_line(step: LoopStep) -> str:
    result = step.result
    said = result.error_class or step.verdict or ("no clear verdict" if step.role == "reviewer" else "done")
    good = result.ok and (step.role != "reviewer" or step.verdict == "PASS")
    figures = [f"round {step.round}", *([dollars(result.cost_usd)] if result.steps else [])]
    return f"{mark('succeeded' if good else 'failed', said)}  {dim(', '.join(figures))}"


def _ending(result: SpawnResult | TurnResult | LoopResult, parts: list[str]) -> str:
    figures = ", ".join([*parts, duration(result.duration_ms)])
    if result.ok:
        return f"{mark('succeeded')} {figures}"
    first, *rest = map(printable, (result.error or "").split("\n"))
    return "\n  ".join((f"{mark('failed', result.error_class)}  {first}", *rest, dim(figures)))


def _safe(text: str, width: int = 80) -> str:
    """A feed often ends up in a CI log."""
    from harn.core.redact import redact

    return one_line(redact(text), width)


def _call(event: run.ToolStarted, width: int) -> str:
    from harn.core.redact import redact_value

    tool = event.action.tool
    return f"{one_line(tool, 30)}  {summarize(tool, redact_value(event.input), width)}"


def _call_line(event: run.ToolEnded) -> str:
    why = f"  {dim(_safe(event.error, 160))}" if event.error else _exit(event.exit_code)
    return f"{mark(event.outcome)} {_call(event, 80)}{why}"


def _exit(code: int | None) -> str:
    return f"  exit {code}" if code else ""
