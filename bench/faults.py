"""Kill recorders and damage ledgers at random, and count what is lost, doubled or missed."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from threading import Timer
from typing import Any
from unittest.mock import patch

from bench.figures import Figure, main
from harn.adapters.registry import DEFAULT, get_adapter
from harn.ledger.erase import Selection, erase
from harn.ledger.journal import Journal
from harn.ledger.store import reading
from harn.ledger.verify import verify
from harn.system.project import Project, find_project

SEED = 8
WRITERS = 8
_EVENT_OF = {
    "user-prompt-submit": "turn.started",
    "pre-tool-use": "tool.requested",
    "post-tool-use": "tool.completed",
    "stop": "turn.completed",
}
Hook = tuple[str, dict[str, Any]]


def measure(quick: bool) -> Iterator[Figure]:
    yield from kill_recorders(16 if quick else 1000)
    yield from damage_events(60 if quick else 1000)


@contextmanager
def scratch_project() -> Iterator[Project]:
    """A project whose ledger and anchor are both in a temporary folder."""
    with TemporaryDirectory() as folder:
        root = Path(folder, "project")
        (root / ".git").mkdir(parents=True)
        with patch.dict(os.environ, HOME=folder, XDG_STATE_HOME=f"{folder}/state", HARN_STATE_DIR=""):
            yield find_project(root)


def turn(project: Project, session: str, number: int, calls: int) -> Iterator[Hook]:
    scope = {"session_id": session, "cwd": str(project.root)}
    yield "user-prompt-submit", scope | {"prompt": f"Tâche {number}", "message_id": f"msg_{number}"}
    for index in range(calls):
        call = {
            "tool_name": "shell",
            "tool_input": {"command": f"make {index}"},
            "tool_use_id": f"{number}_{index}",
        }
        yield "pre-tool-use", scope | call
        yield "post-tool-use", scope | call | {"tool_response": "built\n" * 40 * index}
    yield "stop", scope


class Writer:
    """Does the plugin's part: keeps each frame until it is acknowledged, and sends it to the next child."""

    def __init__(self, project: Project, number: int) -> None:
        self.project, self.session, self.random = project, f"ses_{number}", Random(SEED * 100 + number)
        self.sent: Counter[tuple[str, str, str, str | None]] = Counter()
        self.pending: deque[tuple[int, bytes]] = deque()
        self.frames = self.turns = self.resent = self.kills = 0

    def run(self, kills: int) -> None:
        for _ in range(kills):
            with self.child() as child:
                # Most die at work, where it matters, and some while they start.
                if self.random.random() < 0.9:
                    self.exchange(child)
                killer = Timer(self.random.uniform(0, 0.05), child.kill)
                killer.start()
                with suppress(BrokenPipeError):
                    while self.exchange(child):
                        pass
                killer.join()
                self.kills += child.wait() == -9
        with self.child() as child:
            self.exchange(child)

    @contextmanager
    def child(self) -> Iterator["subprocess.Popen[bytes]"]:
        argv = [str(Path(sys.executable).with_name("agent-hook")), "serve", "--adapter", DEFAULT]
        self.resent += len(self.pending)
        pipe = subprocess.PIPE
        with subprocess.Popen(argv, 0, stdin=pipe, stdout=pipe, cwd=self.project.root) as child:
            yield child

    def exchange(self, child: "subprocess.Popen[bytes]") -> bool:
        """Send what is pending and one more turn, and wait until all is acknowledged. False if it died."""
        assert child.stdin
        assert child.stdout
        if not self.pending:
            self.queue_turn()
        for _, line in self.pending:
            child.stdin.write(line)
            time.sleep(self.random.choice((0, 0, 0.001)))  # So that frames share a commit only sometimes.
        while self.pending:
            line = child.stdout.readline()
            if not line.endswith(b"\n"):
                return False
            reply = json.loads(line)
            stored = reply.get("saved", 0 if "unsaved" in reply else reply.get("id"))
            while self.pending and self.pending[0][0] <= stored:
                self.pending.popleft()
        return True

    def queue_turn(self) -> None:
        self.turns += 1
        for hook, payload in turn(self.project, self.session, self.turns, self.random.randrange(1, 8)):
            self.frames += 1
            frame = {"id": self.frames, "instance": self.session, "pid": os.getpid(), "hook": hook}
            self.pending.append((self.frames, json.dumps(frame | {"payload": payload}).encode() + b"\n"))
            self.sent[self.session, _EVENT_OF[hook], f"msg_{self.turns}", payload.get("tool_use_id")] += 1


def kill_recorders(kills: int) -> Iterator[Figure]:
    with scratch_project() as project, ThreadPoolExecutor(WRITERS) as pool:
        writers = [Writer(project, number) for number in range(WRITERS)]
        list(pool.map(lambda writer: writer.run(kills // WRITERS), writers))
        sent = sum((writer.sent for writer in writers), Counter[Any]())
        query = f"SELECT session, type, turn, call FROM events WHERE type IN {tuple(_EVENT_OF.values())}"
        with reading(project) as db:
            stored = Counter(db.execute(query))
        damage = verify(project).damage
    yield Figure(
        f"SIGKILLs under {WRITERS} writers", sum(w.kills for w in writers), "kills", kills, at_most=False
    )
    yield Figure("frames acknowledged", sum(w.frames - len(w.pending) for w in writers), "frames")
    yield Figure("frames sent again after a kill", sum(w.resent for w in writers), "frames", 1, at_most=False)
    yield Figure("events lost", (sent - stored).total(), "events", 0)
    yield Figure("events doubled", (stored - sent).total(), "events", 0)
    yield Figure("faults in the chain after the kills", len(damage), "faults", 0)


# Each does one kind of damage to a ledger of `last` events, and returns the first event that it spoiled.


def change(db: sqlite3.Connection, random: Random, last: int) -> int:
    seq = random.randint(1, last)
    row = db.execute("SELECT * FROM events WHERE seq = ?", (seq,))
    column, value = random.choice(list(zip((c[0] for c in row.description), row.fetchone(), strict=True))[1:])
    spoiled: object
    cast = "?"
    if value is None:
        spoiled = random.choice(("", b"", "x", 0))
    elif isinstance(value, int):
        spoiled = value ^ 1 << random.randrange(40)
    else:
        data = bytearray(value.encode() if isinstance(value, str) else value)
        retype = random.random() < 0.2
        if not retype:
            data[random.randrange(len(data))] ^= random.randint(1, 255)  # Often no longer UTF-8.
        spoiled, cast = data, "CAST(? AS TEXT)" if isinstance(value, str) != retype else "?"
    db.execute(f"UPDATE events SET {column} = {cast} WHERE seq = ?", (spoiled, seq))
    return seq


def remove(db: sqlite3.Connection, random: Random, last: int) -> int:
    seq = random.randint(1, last)
    db.execute("DELETE FROM events WHERE seq BETWEEN ? AND ?", (seq, seq + random.choice((0, 0, 1, 5))))
    return seq


def swap(db: sqlite3.Connection, random: Random, last: int) -> int:
    one, other = random.sample(range(1, last + 1), 2)
    db.executemany("UPDATE events SET seq = ? WHERE seq = ?", ((0, one), (one, other), (other, 0)))
    return min(one, other)


def cut(db: sqlite3.Connection, random: Random, last: int) -> int:
    seq = random.randint(1, last)
    db.execute("DELETE FROM events WHERE seq >= ?", (seq,))
    return seq


DAMAGE: tuple[Callable[[sqlite3.Connection, Random, int], int], ...] = (change, remove, swap, cut)


def damage_events(times: int) -> Iterator[Figure]:
    random, adapter = Random(SEED), get_adapter(DEFAULT)
    with scratch_project() as project:
        with closing(Journal(project, DEFAULT)) as journal, journal.entry("redacted") as entry:
            for number in range(12):
                for hook in turn(project, f"ses_{number % 3}", number, number % 5):
                    entry.record(adapter.parse(*hook))
        with reading(project) as db:
            some = [
                seq for (seq,) in db.execute("SELECT seq FROM events WHERE body NOT NULL AND seq % 4 = 0")
            ]
        erase(project, DEFAULT, lambda _: Selection("matching", some), ())
        whole, intact = project.ledger_path.read_bytes(), verify(project)
        yield Figure("faults in the ledger before any damage", len(intact.damage), "faults", 0)
        for damage in DAMAGE:
            named = 0
            for _ in range(times):
                for file in project.state_dir.glob("ledger.db*"):
                    file.unlink()
                project.ledger_path.write_bytes(whole)
                with closing(sqlite3.connect(project.ledger_path, isolation_level=None)) as db:
                    db.execute("PRAGMA synchronous = OFF")
                    seq = damage(db, random, intact.events)
                named += any(fault.seq <= seq <= fault.last for fault in verify(project).damage)
            yield Figure(
                f"{damage.__name__}: caught, and the event named", named, "times", times, at_most=False
            )


if __name__ == "__main__":
    main(measure)
