"""Helpers for the tests of headless runs."""

import json
import sqlite3
from contextlib import closing, contextmanager

from harn import SpawnRequest
from harn.adapters.registry import DEFAULT, get_adapter
from harn.ledger import queries
from harn.ledger.store import reading
from harn.runs.scripted import text_of
from harn.runs.spawn import settled, spawn
from harn.system.project import find_project
from tests.support.sandbox import BIN

STEP = 0.002  # What one scripted reply costs.


def run(box, *args, **options):
    """The result that `harn run --json` prints, which must agree with its exit code."""
    done = box.harn("run", *args, "--json", code=None, **options)
    assert done.stdout.count("\n") == 1, done.stderr
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["ok"] else 1)
    return result


def start_run(box, *args):
    return box.start(BIN / "harn", "run", *args, "--json")


def request(box, prompt, **fields):
    return SpawnRequest(prompt, **{"cwd": box.root, "env": box.env, **fields})


@contextmanager
def one_host(box):
    """A function like `harn.spawn` whose runs share one server, as the steps of a loop do."""
    runner = get_adapter(DEFAULT).runner()
    with runner.start(settled(request(box, "-")), lambda: None, lambda: None) as connection:

        def step(prompt, on_event=None, cancel=None, **fields):
            return spawn(request(box, prompt, **fields), on_event, cancel, connection=connection)

        step.connection = connection
        yield step


def recorded(box, kind=None, session=None):
    with reading(find_project(box.root)) as db:
        return list(queries.events(db, types=kind and [kind], sessions=session and queries.tree(db, session)))


def prompts(box):
    """The user's messages in the model's latest request."""
    return [text_of(message) for message in box.model.requests[-1]["messages"] if message["role"] == "user"]


def host_rows(box, query):
    path = box.home / ".local/share/opencode/opencode.db"
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        return db.execute(query).fetchall()


def wrap_host(box, run_as='exec "$real" "$@"', rest='"$real" "$@"'):
    """Put a shell script in front of the real host, as npm does. `run_as` handles `opencode run`."""
    script = box.home / "bin" / "opencode"
    script.parent.mkdir(exist_ok=True)
    script.write_text(
        f'#!/bin/sh\nreal="{box.binary}"\nif [ "$1" = run ]; then\n{run_as}\nelse\n{rest}\nfi\n'
    )
    script.chmod(0o755)
    box.env["PATH"] = f"{script.parent}:{box.env['PATH']}"
