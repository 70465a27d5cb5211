"""A project whose ledger a test writes through the real journal, and questions in this process."""

import json
import os
import time
from itertools import count

import pytest
from click.testing import CliRunner

from bench import ledgers
from harn.adapters.registry import DEFAULT, get_adapter
from harn.cli.main import cli
from harn.core import signals
from harn.core.action import Verdict
from harn.core.errors import HarnError
from harn.core.events import now
from harn.core.usage import Tokens
from harn.ledger.journal import Journal
from harn.system.owner import owner_of
from harn.system.project import find_project


class Diary:
    """Each signal comes a second after the one before, unless a test sets `clock`."""

    def __init__(self, root):
        self.root, self.project = root, find_project(root)
        self.clock, self.owner, self.capture = now() - 3_600_000, owner_of(os.getpid()), "redacted"
        self.journal, self._ids = Journal(self.project, DEFAULT), count()

    def send(self, kind, session, /, **fields):
        self.clock += 1000
        with self.journal.entry(self.capture) as entry:
            entry.record(kind(session_id=session, cwd=str(self.root), time=self.clock, **fields), self.owner)

    def append(self, event):
        with self.journal.entry(self.capture) as entry:
            return entry.append(event)

    def start(self, session, prompt="Go", **fields):
        self.send(signals.SessionStart, session, **fields)
        self.send(signals.Prompt, session, prompt=prompt)

    def stop(self, session, **fields):
        self.send(signals.Stop, session, **fields)

    def request(self, session, tool, verdict=Verdict("allow"), **arguments):  # noqa: B008
        action = get_adapter(DEFAULT).action(tool, arguments, str(self.root))
        call = {"call_id": f"call_{next(self._ids)}", "input": arguments, "action": action, "message_id": "m"}
        self.send(signals.ToolStart, session, verdict=verdict, **call)
        return call

    def call(self, session, tool, output="ok", outcome="succeeded", **arguments):
        result = signals.ToolResult(outcome=outcome, output=output, exit_code=3 * (outcome == "failed"))
        self.send(signals.ToolEnd, session, result=result, **self.request(session, tool, **arguments))

    def spend(self, session, cost=0.5, model="a/b", files=(), kind=signals.Usage):
        tokens = Tokens(100, 10, 1, 1000, 5)
        self.send(kind, session, model=model, cost_usd=cost, tokens=tokens, message_id="m", files=files)

    def harn(self, *args):
        result = CliRunner().invoke(cli, [str(word) for word in args], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    def text(self, *args):
        return self.harn(*args).stdout

    def rows(self, name, *args):
        return [json.loads(line) for line in self.text(name, "--json", *args).split("\n") if line]

    def refusal(self, *args):
        with pytest.raises(HarnError) as raised:
            self.harn(*args)
        assert raised.value.fix
        return raised.value


@pytest.fixture
def diary(request, tmp_path, monkeypatch):
    """In a repository, unless it is parametrized with `.harn/config.yaml` as what marks the project."""
    root = tmp_path.resolve() / "project"
    (root / getattr(request, "param", ".git")).mkdir(parents=True)
    monkeypatch.chdir(root)
    written = Diary(root)
    yield written
    written.journal.close()


@pytest.fixture
def zone():
    """Sets the user's time zone."""
    with pytest.MonkeyPatch.context() as patch:
        yield lambda name: (patch.setenv("TZ", name), time.tzset())
    time.tzset()


@pytest.fixture(scope="session")
def varied(tmp_path_factory):
    """Two generated projects, by their number of events. Tests must leave them as they are."""
    return {size: ledgers.build(tmp_path_factory.mktemp("varied"), size) for size in (3000, 30_000)}
