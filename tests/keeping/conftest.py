"""A ledger in this process, and the commands run on it without starting an interpreter for each."""

import json
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from harn.adapters.registry import DEFAULT, get_adapter
from harn.cli.main import cli
from harn.core.errors import HarnError
from harn.ledger.journal import Journal
from harn.system.project import find_project


class Ledger:
    def __init__(self, root):
        self.project = find_project(root)
        self.path = self.project.ledger_path
        self.turns = 0

    def record(self, *hooks, session="ses_a", **shared):
        scope = {"session_id": session, "cwd": str(self.project.root), **shared}
        with closing(Journal(self.project, DEFAULT)) as journal, journal.entry("redacted") as entry:
            for name, fields in hooks:
                entry.record(get_adapter(DEFAULT).parse(name, scope | fields))

    def turn(self, prompt="Fix it", output="done", tool="shell", input=None, **shared):
        """Four events: the turn's start, a call, its result and the turn's end."""
        self.turns += 1
        call = {
            "tool_name": tool,
            "tool_input": input or {"command": "make"},
            "tool_use_id": f"c{self.turns}",
        }
        self.record(
            ("user-prompt-submit", {"prompt": prompt}),
            ("pre-tool-use", call),
            ("post-tool-use", call | {"tool_response": output}),
            ("stop", {}),
            **shared,
        )

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as db:
            return db.execute(statement, values).fetchall()

    def harn(self, *args, code=0, input=None):
        """What a command prints, with the message of the error that ended it."""
        result = CliRunner().invoke(cli, [str(arg) for arg in args], input)
        error = result.exception
        if isinstance(error, HarnError):
            assert error.exit_code == code, error
            return result.output + str(error)
        if not isinstance(error, SystemExit | None):
            raise error
        assert result.exit_code == code, result.output
        return result.stdout

    def json(self, *args, **options):
        return json.loads(self.harn(*args, "--json", **options))

    def damage(self, *args):
        """Each fault that a failing verify finds, as (kind, first, last)."""
        return [(d["kind"], d["seq"], d["last"]) for d in self.json("verify", *args, code=1)["damage"]]

    def events(self, event_type=None):
        events = [json.loads(line) for line in self.harn("export").split("\n") if line]
        return [event for event in events if event_type in (None, event["event_type"])]

    def holding(self, text):
        """The files that harn keeps, and in which these bytes occur."""
        return [file.name for file in self.project.state_dir.iterdir() if text.encode() in file.read_bytes()]

    def delete(self):
        for file in self.project.state_dir.glob("ledger.db*"):
            file.unlink()


@pytest.fixture
def ledger(request, tmp_path, monkeypatch):
    """In the same folders as `box`, if the test has one."""
    if "box" in request.fixturenames:
        request.getfixturevalue("box")
    root = tmp_path.resolve() / "project"
    if not root.exists():
        (root / ".git").mkdir(parents=True)
    monkeypatch.chdir(root)
    monkeypatch.delenv("OPENCODE_DB", raising=False)
    return Ledger(root)


@pytest.fixture
def filled(ledger):
    """Fourteen events: an epoch, a session's start, and three turns."""
    for number in range(3):
        ledger.turn(f"Prompt {number}")
    return ledger
