"""A story, told in a terminal."""

import shutil
import textwrap
from collections.abc import Iterator

import click

from harn.core.text import count, duration, one_line, printable
from harn.core.when import local
from harn.ledger.store import reading
from harn.system.project import Project
from harn.views import story_words as say
from harn.views.step import Step, Totals
from harn.views.story_find import find_story
from harn.views.terminal import PROMPT, dim, mark, pad

_NO_CLOCK = " " * 8
_SLOW_MS = 1000  # The time of a quicker call is only clutter.
_OUTPUT_LINES, _ERROR_LINES = 20, 3


def show(project: Project, name: str = "last", outputs: bool = False) -> None:
    """Print the story of a session or a run."""
    with reading(project) as db:
        story = find_story(db, name, outputs)
    click.echo("\n".join(_Page(story, outputs).lines()))


class _Page:
    def __init__(self, story: Step, outputs: bool) -> None:
        self.story, self.outputs = story, outputs
        self.width = max(shutil.get_terminal_size((120, 0)).columns, 60)
        self.day = local(story.start).date()
        calls = [step for step in story.walk() if step.kind == "call"]
        self.labels = min(max([5, *(len(str(call.data.get("tool"))) for call in calls)]), 9)

    def lines(self) -> Iterator[str]:
        story, totals = self.story, self.story.totals or Totals()
        facts = (story.data.get("model"), duration(story.end - story.start), say.cost(totals))
        heading = click.style(one_line(say.title(story), 60), bold=True)
        yield f"{printable(story.id or '')}  {heading}   {printable('   '.join(filter(None, facts)))}"
        yield dim(printable("   ".join(say.background(story))))
        for step in [story] if story.kind == "run" else story.steps:
            if step.kind in ("turn", "run"):
                yield ""
            yield from self._tell(step, "")
        if story.kind == "loop" or sum(step.kind == "turn" for step in story.own()) > 1:
            ending = ", ".join(
                filter(None, (say.words(story).verdict, say.summary(totals), say.cost(totals)))
            )
            yield ""
            yield f"{'in all':8}  {mark(story.outcome)} {printable(ending)}"
            yield from self._error(story, "")

    def _tell(self, step: Step, indent: str) -> Iterator[str]:
        if step.kind == "response":
            return
        label, text, verdict = say.words(step)
        if step.kind == "turn":
            yield from self._turn(step, indent, text, verdict)
        elif step.kind == "run":
            yield from self._run(step, label, text, verdict)
        elif step.kind == "session":
            for inner in step.steps:
                yield from self._tell(inner, indent + dim("│ "))
        elif step.kind == "steer":
            yield from self._line(step.start, f"{indent}  {PROMPT} {self._fit(text, indent)}")
        else:
            yield from self._action(step, indent + "  ", label, text, verdict)

    def _turn(self, turn: Step, indent: str, prompt: str, verdict: str) -> Iterator[str]:
        heading = click.style(f"{PROMPT} {self._fit(prompt, indent)}", bold=not indent)
        yield from self._line(turn.start, indent + heading)
        for step in turn.steps:
            yield from self._tell(step, indent)
        for name, sign in (("answer", "‹"), ("error", "!")):
            text = self._fit(turn.data.get(name) or "", indent, 3)
            for number, line in enumerate(textwrap.wrap(text, self.width - 18)):
                yield f"{_NO_CLOCK}  {indent}{' ' if number else sign} {line}"
        totals = turn.totals or Totals()
        ending = ", ".join(filter(None, (verdict, say.summary(totals), indent and say.cost(totals))))
        yield from self._line(turn.end, f"{indent}{mark(turn.outcome)} {ending}")

    def _run(self, run: Step, label: str, text: str, verdict: str) -> Iterator[str]:
        """A run by itself adds little to its turns, unless it ended badly or has a part in a loop."""
        price = say.cost(run.totals or Totals())
        if run.data.get("role"):
            yield from self._line(
                run.start, f"{click.style(printable(label), bold=True)}  {dim(printable(text))}"
            )
        for step in run.steps:
            yield from self._tell(step, "")
        if verdict or run.data.get("role"):
            said = ", ".join(filter(None, (verdict, price)))
            yield from self._line(run.end, f"{mark(run.outcome)} {printable(f'{label}: {said}')}")
        yield from self._error(run, "")

    def _error(self, step: Step, indent: str) -> Iterator[str]:
        for line in (step.data.get("error") or "").strip().splitlines()[:_ERROR_LINES]:
            yield f"{_NO_CLOCK}  {indent}  {dim(self._fit(line, indent, 2))}"

    def _action(self, step: Step, indent: str, label: str, text: str, verdict: str) -> Iterator[str]:
        notes = []
        if diff := step.data.get("diff"):
            added, removed = say.diff_size(diff)
            notes.append(f"{click.style(f'+{added}', fg='green')} {click.style(f'−{removed}', fg='red')}")
        if verdict:
            notes.append(mark("waiting" if verdict == "waiting" else step.outcome, printable(verdict)))
        if (step.elapsed or 0) >= _SLOW_MS and step.closed:
            notes.append(dim(duration(step.elapsed or 0)))
        if changed := say.side_effects(step):
            notes.append(dim(one_line(f"→ {', '.join(changed)}", 48) + say.doubt(step)))
        tail = "  ".join(notes)
        text = self._fit(text, f"{indent}{label:{self.labels}}    {tail}")
        body = f"{pad(text, 20)}  {tail}" if tail else text
        yield from self._line(step.start, f"{indent}{printable(label):{self.labels}}  {body}".rstrip())
        for inner in step.steps:
            yield from self._tell(inner, indent)
        if step.outcome == "failed":
            yield from self._error(step, indent)
        output = (step.data.get("output") or "").rstrip().splitlines()
        if self.outputs and step.data.get("withheld"):
            output = [f"({count(step.data.get('output_bytes') or 0, 'byte')} withheld: a credentials file)"]
        if len(output) > _OUTPUT_LINES:
            output[:-_OUTPUT_LINES] = [f"… {len(output) - _OUTPUT_LINES:,} lines before these"]
        for line in output:
            yield f"{_NO_CLOCK}  {indent}  {dim('┆ ' + printable(line[:1000].expandtabs()))}"

    def _line(self, time: int, text: str) -> Iterator[str]:
        moment = local(time)
        if moment.date() != self.day:
            self.day = moment.date()
            yield dim(f"{self.day:%a %Y-%m-%d}")
        yield f"{dim(moment.time().isoformat('seconds'))}  {text}"

    def _fit(self, text: str, beside: str, lines: int = 1) -> str:
        return one_line(text, max(self.width * lines - 14 - len(click.unstyle(beside)), 24))
