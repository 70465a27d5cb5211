"""Seeded, varied ledgers for the benchmarks, written through the real recorder, redactor and journal.

python -m bench.ledgers FOLDER [EVENTS]    makes a project folder that holds such a ledger
"""

import atexit
import heapq
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from itertools import chain, count, islice
from pathlib import Path
from random import Random
from tempfile import mkdtemp
from typing import Any
from unittest.mock import patch

from harn.adapters.registry import DEFAULT, get_adapter
from harn.core import signals
from harn.core.action import Verdict
from harn.core.events import Outcome, Provenance, now
from harn.core.usage import Tokens, Total
from harn.ledger.journal import Journal
from harn.system.project import find_project

# Each occurs once, early in every ledger, and HOT_PATH all through it.
RARE_TOOL, RARE_PATH, RARE_TEXT = "tracker_file_ticket", "docs/décisions/0001.md", "Zürich 100% \\d+"
HOT_PATH = "src/app/main.py"

_MS_AN_EVENT = 40_000  # A million events take over a year.
_GONE = "4194305:1"  # No process has this id.
_MODELS = {
    "anthropic/claude-sonnet": 3,
    "anthropic/claude-haiku": 1,
    "openai/gpt-5": 1.25,
    "ollama/qwen": None,
}
_TOOLS = {"shell": 34, "read": 28, "edit": 16, "grep": 9, "glob": 4, "write": 4, "webfetch": 1, "subagent": 1}
_WORDS = """account adapter archive balance batch buffer cache café channel client column config cursor
    customer digest engine error event export field filter format handler header index invoice item job
    layout ledger limit login message model naïve order output page parser payment queue record redirect
    render request result retry route schema session socket status stream table task token user value
    worker""".split()  # noqa: SIM905
_LINES = (
    "def {a}_{b}({c}, {d}=None):",
    "    return self.{a}.{b}({c}[{n}])",
    '    raise ValueError("{a} {b} is not a {c}")',
    "    # Keep the {a} until the {b} has its {c}.",
    "from {a}.{b} import {c}",
    "tests/{a}/test_{b}.py::test_{c}_{d} PASSED [{n}%]",
    'src/{a}/{b}.py:{n}: error: "{c}" has no attribute "{d}"',
    "\tif ({a}.{b} !== {n}) {{ await {c}('{d}\\n') }}",
)
_COMMANDS = (
    "pytest -q tests/{a}/test_{b}.py",
    "git status --short",
    "git diff -- src/{a}",
    "npm run build -- --filter {a}",
    "rg -n '{a}_{b}' src | head -{n}",
    "sed -i 's/{a}/{b}/g' {path}",
    "ruff format {path}",
)


class _Team:
    """Makes up what people and their agents do in one project."""

    def __init__(self, root: str, seed: int) -> None:
        self.root, self.random, self.adapter = root, Random(seed), get_adapter(DEFAULT)
        self.paths = [HOT_PATH, *(self.fill("src/{a}/{b}_{c}.py") for _ in range(3000))]
        self.lines = [self.fill(self.random.choice(_LINES)) for _ in range(20_000)]

    def fill(self, template: str, path: str = "") -> str:
        a, b, c, d = self.random.choices(_WORDS, k=4)
        return template.format(a=a, b=b, c=c, d=d, n=self.random.randrange(100), path=path)

    def text(self, typical_lines: int) -> str:
        """Mostly short, with a long tail, as outputs are."""
        lines = int(typical_lines * self.random.lognormvariate(0, 1.3)) + 1
        return "\n".join(self.random.choices(self.lines, k=lines))

    def name(self, prefix: str) -> str:
        return f"{prefix}_{self.random.getrandbits(104):026x}"

    def days(self, start: int) -> Iterator[signals.Signal]:
        """Sessions without end, some of them at the same time."""
        due: list[tuple[int, int, signals.Signal, Iterator[signals.Signal]]] = []
        ties = count()

        def queue(source: Iterator[signals.Signal]) -> None:
            if signal := next(source, None):
                heapq.heappush(due, (signal.time, next(ties), signal, source))

        while True:
            night = self.random.random() < 0.04
            start += 16 * 3_600_000 if night else int(self.random.expovariate(1 / 1_000_000))
            while due and due[0][0] < start:
                *_, signal, source = heapq.heappop(due)
                yield signal
                queue(source)
            if self.random.random() < 0.005:
                start -= 2 * 3_600_000  # The clock is set back.
            queue(_Session(self, start).run())


class _Session:
    def __init__(self, team: _Team, clock: int, parent: str | None = None) -> None:
        self.team, self.random, self.clock, self.parent = team, team.random, clock, parent
        self.id, self.total = team.name("ses"), Total()
        (self.model,) = self.random.choices(list(_MODELS), (60, 15, 22, 3))

    def at(self, typical_ms: int) -> dict[str, Any]:
        self.clock += int(typical_ms * self.random.lognormvariate(0, 1))
        return {"session_id": self.id, "cwd": self.team.root, "time": self.clock}

    def run(self, steps: int | None = None) -> Iterator[signals.Signal]:
        random, title = self.random, self.team.fill("Fix the {a} {b} in the {c}")
        yield signals.SessionStart(**self.at(0), parent_session_id=self.parent, title=title)
        for _ in range(1 if self.parent or steps else 1 + int(random.expovariate(0.6))):
            prompt = self.team.fill("Make the {a} {b} handle a missing {c}.\n") + self.team.text(1)
            yield signals.Prompt(**self.at(0 if self.parent else 60_000), prompt=prompt)
            for _ in range(steps or 1 + int(random.lognormvariate(1.8, 0.9))):
                yield from self.step()
            if random.random() < 0.02:
                yield signals.Compaction(**self.usage(None))
            if not self.parent:  # The title, which the host reports only in its total.
                extra = 0.0002 if _MODELS[self.model] else 0
                self.total = Total(self.total.cost_usd + extra, self.total.tokens + Tokens(200, 10))
                yield signals.UsageTotal(**self.at(5), total=self.total)
            endings: list[Outcome] = ["succeeded", "interrupted", "failed"]
            (outcome,) = random.choices(endings, (93, 5, 2))
            yield signals.Stop(**self.at(50), outcome=outcome, answer=self.team.text(3))

    def step(self) -> Iterator[signals.Signal]:
        """One model response, with its calls."""
        message, changed = self.team.name("msg"), []
        for tool in self.random.choices(list(_TOOLS), list(_TOOLS.values()), k=self.random.choice((1, 1, 2))):
            path = self.team.paths[int(len(self.team.paths) * self.random.random() ** 4)]
            arguments = self.arguments(tool, path)
            yield from self.call(tool, arguments, message)
            if tool == "shell" and path in arguments["command"]:
                changed.append(path)
        yield signals.Usage(**self.usage(message), files=tuple(changed))

    def arguments(self, tool: str, path: str) -> dict[str, str]:
        fill, text = self.team.fill, self.team.text
        match tool:
            case "shell":
                return {"command": fill(self.random.choice(_COMMANDS), path)}
            case "edit":
                return {"path": path, "oldString": text(2), "newString": text(3)}
            case "write":
                return {"path": path, "content": text(12)}
            case "grep" | "glob":
                return {"pattern": fill("{a}_{b}")}
            case "webfetch":
                return {"url": fill("https://example.com/{a}/{b}")}
            case "subagent":
                return {"description": fill("Explore the {a}"), "prompt": text(2)}
        return {"path": path}

    def call(
        self, tool: str, arguments: dict[str, str], message: str, output: str | None = None
    ) -> Iterator[signals.Signal]:
        team, luck, child = self.team, self.random.random() if output is None else 1, None
        action = team.adapter.action(tool, arguments, team.root)
        call: dict[str, Any] = {"call_id": team.name("call"), "input": arguments, "action": action}
        call |= {"message_id": message}
        verdict = Verdict("allow")
        if luck < 0.015:
            verdict = Verdict("deny" if luck < 0.004 else "ask", "house-rule", "Ask first.")
        yield signals.ToolStart(**self.at(3000), **call, verdict=verdict)
        if verdict.decision == "deny":
            return
        if verdict.decision == "ask":
            wait = team.name("per")
            yield signals.WaitStart(
                **self.at(2), wait_id=wait, kind="permission", tool_use_id=call["call_id"]
            )
            yield signals.WaitEnd(**self.at(8000), wait_id=wait, reply="once")
        if tool == "subagent" and not self.parent:
            child = _Session(team, self.clock, self.id)
            yield from child.run()
            self.clock = child.clock
        shell = tool == "shell"
        failed, slow = 0.1 < luck < (0.22 if shell else 0.12), shell and 0.5 < luck < 0.5005
        diff = f"@@ -1 +1 @@\n-{team.text(1)}\n+{team.text(1)}\n" if action.writes else None
        result = signals.ToolResult(
            outcome="timed_out" if slow else "failed" if failed else "succeeded",
            exit_code=int(failed) if shell and not slow else None,
            output=output or ("Done." if diff else team.text(20 if tool == "read" else 6)),
            diff=diff,
            decided_by="host",
            child_session_id=child.id if child else None,
        )
        yield signals.ToolEnd(**self.at(1500 if shell else 15), **call, result=result)

    def usage(self, message: str | None) -> dict[str, Any]:
        between, price = self.random.randrange, _MODELS[self.model]
        tokens = Tokens(between(3000), between(900), between(300), between(90_000), between(2000))
        cost = price and round(price * (tokens.input + 5 * tokens.output + tokens.cache_read / 10) / 1e6, 6)
        self.total = Total(self.total.cost_usd + (cost or 0), self.total.tokens + tokens)
        facts = {"model": self.model, "message_id": message, "tokens": tokens, "cost_usd": cost}
        return facts | {"context_limit": 200_000, "started": self.clock, **self.at(40)}

    def rarities(self) -> Iterator[signals.Signal]:
        yield signals.Prompt(**self.at(0), prompt="Write down the decision.")
        yield from self.call(RARE_TOOL, {"title": "Decide"}, "msg_1", RARE_TEXT)
        yield from self.call("write", {"path": RARE_PATH, "content": "Decided."}, "msg_2", "Done.")
        yield signals.Retry(**self.at(10), attempt=1, error="Rate limit")
        yield signals.Usage(**self.usage("msg_1"), files=())
        yield signals.Stop(**self.at(10))


def environment(folder: Path) -> dict[str, str]:
    """The variables that keep a benchmark's noted heads out of the user's own state folder."""
    return {"XDG_STATE_HOME": str(folder / ".git" / "state"), "HARN_STATE_DIR": ""}


def build(folder: Path, events: int, capture: str = "redacted", seed: int = 1) -> Path:
    """A repository with about `events` events that end near today. The last tenth is older, and imported."""
    root, start = _repository(folder), now() - events * _MS_AN_EVENT
    team = _Team(str(root), seed)
    _record(
        root, chain(_Session(team, start).rarities(), team.days(start)), capture, "live", events * 9 // 10
    )
    older = _Team(str(root), seed + 1).days(start - events * _MS_AN_EVENT // 8)
    _record(root, older, capture, "imported", events)
    return root


@cache
def million(quick: bool) -> Path:
    """The large project: the one that HARN_BENCH_MILLION names, or else one made once for this process."""
    if ready := os.environ.get("HARN_BENCH_MILLION"):
        return Path(ready).resolve()
    folder = Path(mkdtemp())
    atexit.register(shutil.rmtree, folder)
    return build(folder, 50_000 if quick else 1_000_000)


def build_marathon(folder: Path, calls: int) -> Path:
    """A repository with one session of at least `calls` calls, one of which has a 2 MB output."""
    root = _repository(folder)
    team = _Team(str(root), 1)
    session = _Session(team, now() - calls * 10_000)

    def source() -> Iterator[signals.Signal]:
        yield from session.run(steps=calls * 3 // 4)
        yield from session.call(
            "shell", {"command": "cat big.log"}, "msg_1", "\n".join(team.lines * 3)[: 2**21]
        )
        yield signals.Stop(**session.at(10))

    _record(root, source(), "redacted", "live", sys.maxsize)
    return root


def _repository(folder: Path) -> Path:
    subprocess.run(["git", "init", "-q", folder], check=True)
    return folder.resolve()


def _record(root: Path, source: Iterator[signals.Signal], capture: str, how: Provenance, up_to: int) -> None:
    with patch.dict(os.environ, environment(root)):
        journal = Journal(find_project(root), DEFAULT, provenance=how)
        with closing(journal):
            while batch := list(islice(source, 2000)):
                with journal.entry(capture) as entry:
                    for signal in batch:
                        entry.record(signal, _GONE)
                        if entry.head.seq >= up_to:
                            return


if __name__ == "__main__":
    build(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1_000_000)
