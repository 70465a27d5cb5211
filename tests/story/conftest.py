"""Ledgers to tell stories from: one that the real host wrote, and one written event by event."""

import os
from contextlib import closing

import pytest
from click.testing import CliRunner

from harn.cli.main import cli
from harn.core.events import Event
from harn.ledger.journal import Journal
from harn.runs.scripted import ScriptedModel
from harn.system.owner import owner_of
from harn.system.project import find_project
from tests.story.scene import play
from tests.support.sandbox import Sandbox

NOON = 1_798_891_200_000  # 2027-01-02 12:00 UTC
TOKENS = {"input": 100, "output": 10, "reasoning": 5, "cache_read": 40, "cache_write": 20}


@pytest.fixture(scope="session")
def real(tmp_path_factory):
    with ScriptedModel() as model, Sandbox(tmp_path_factory.mktemp("real"), model) as box:
        play(box)
        yield box


class Scribe:
    """Appends events a second apart, so that a test can arrange what a host seldom does."""

    alive, gone = owner_of(os.getpid()), "1:1"

    def __init__(self, root):
        self.project, self.time, self.turns = find_project(root), NOON, {}
        self.capture, self.provenance = "redacted", "live"

    def add(self, kind, session="ses_a", call=None, facts=None, **content):
        self.time += 1000
        event = Event(kind, self.time, facts or {}, content, session, self.turns.get(session), call)
        journal = Journal(self.project, "opencode", provenance=self.provenance)
        with closing(journal), journal.entry(self.capture) as entry:
            entry.append(event)

    def session(self, session="ses_a", parent=None, **content):
        facts = {"parent_session_id": parent, "root_session_id": parent or session}
        self.add("session.started", session, facts=facts, **content)

    def turn(self, prompt, session="ses_a", owner=gone):
        self.turns[session] = f"turn_{self.time}"
        self.add("turn.started", session, facts={"owner": owner}, prompt=prompt)

    def stop(self, session="ses_a", outcome="succeeded", **content):
        self.add("turn.completed", session, facts={"outcome": outcome}, **content)
        del self.turns[session]

    def ask(self, call, command, session="ses_a", tool="shell", **facts):
        self.add("tool.requested", session, call, {"tool": tool, **facts}, input={"command": command})

    def answer(self, call, session="ses_a", outcome="succeeded", tool="shell", output="", **facts):
        self.add("tool.completed", session, call, {"tool": tool, "outcome": outcome, **facts}, output=output)

    def call(self, command, session="ses_a", **result):
        self.ask("c", command, session)
        self.answer("c", session, **result)

    def pay(self, cost, session="ses_a", kind="usage.observed"):
        facts = {"model": "acme/big", "cost_usd": cost, "tokens": TOKENS, "purpose": "step"}
        self.add(kind, session, facts=facts | {"context_used": 175, "context_limit": 500})

    def loop(self):
        """Write, be blocked, write again in the same session, and pass. It costs $10."""
        self.add("run.started", None, facts={"run_id": "run_loop", "kind": "loop"}, prompt="Add a flag")
        roles = {"ses_i": "implementer", "ses_r1": "reviewer", "ses_r2": "reviewer"}
        for number, session in enumerate(("ses_i", "ses_r1", "ses_i", "ses_r2"), 1):
            facts = {"run_id": f"run_{number}", "parent_run_id": "run_loop"}
            self.add(
                "run.started", session, facts=facts | {"role": roles[session], "round": (number + 1) // 2}
            )
            if number != 3:
                self.session(session)
            self.turn(f"prompt {number}", session)
            self.call(f"command {number}", session)
            self.pay(number, session)
            self.stop(session)
            self.add("run.completed", session, facts={"run_id": facts["run_id"], "outcome": "succeeded"})
        self.add("run.completed", None, facts={"run_id": "run_loop", "outcome": "succeeded"})

    def harn(self, *args):
        return CliRunner().invoke(cli, [str(arg) for arg in args], catch_exceptions=False).stdout


@pytest.fixture
def scribe(tmp_path, monkeypatch):
    (root := tmp_path / "project").mkdir()
    (root / ".git").mkdir()
    monkeypatch.chdir(root)
    return Scribe(root)
