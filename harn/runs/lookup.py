"""Questions that a run or a live session puts to the ledger. One that cannot be read counts as empty."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection

from harn.core.errors import LedgerError
from harn.core.past import PastTurn
from harn.ledger import live, queries
from harn.ledger.recorded import SessionTurns
from harn.ledger.store import reading
from harn.system.project import Project


@contextmanager
def ledger_of(project: Project) -> Iterator[Connection]:
    with ExitStack() as stack:
        stack.enter_context(suppress(LedgerError))
        try:
            db = stack.enter_context(reading(project))
        except LedgerError:
            db = stack.enter_context(reading(project._replace(state_dir=Path(os.devnull))))
        yield db


def resolve(project: Project, name: str) -> str:
    """The id meant by `last` or a prefix. The host may know a session that the ledger does not."""
    with ledger_of(project) as db:
        if name.strip().lower() == "last" or queries.sessions_starting(db, name, 1):
            return queries.resolve_session(db, name)
    return name


def turns_beyond(project: Project, session: str, history: Callable[[str], list[PastTurn]]) -> int:
    """How many of a session's recorded turns have left no trace in a host's history."""
    with ledger_of(project) as db:
        recorded = SessionTurns(db, session)
        held = {turn.id for past in history(session) for turn in recorded.matching(past)}
        return len(recorded.by_id.keys() - held)
    return 0


def host_running(project: Project, session: str) -> int | None:
    """The pid of the host in which a session has a turn going."""
    with ledger_of(project) as db:
        for turn in live.live_turns(db):
            if session in (turn.root, turn.session):
                return int(str(turn.owner).partition(":")[0])
    return None


def await_recorder(project: Project, root: str, seconds: float) -> None:
    """The plugin hears of a turn's end a moment after harn does."""
    deadline = time.monotonic() + seconds
    with ledger_of(project) as db:
        while time.monotonic() < deadline and any(turn.root == root for turn in live.live_turns(db)):
            time.sleep(0.005)
