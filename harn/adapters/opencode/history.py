"""OpenCode V2's database. It holds logins too, so it is opened read-only and only two tables can be read."""

import sqlite3
from collections.abc import Container, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from harn.adapters.opencode import hooks, messages
from harn.core.errors import HarnError
from harn.core.past import PastSession, PastTurn
from harn.core.signals import SessionStart
from harn.core.usage import Tokens, Total
from harn.system.project import Project, find_project

_TABLES = ("session_v2", "session_message")
# A fork begins with copies of its origin's messages, and the id of each ends in its seq.
_OWN = "FROM session_message WHERE session_id = :id AND NOT (:forked AND id GLOB '*_*_' || seq)"


@contextmanager
def sessions(project: Project, env: Mapping[str, str], since: int = 0) -> Iterator[list[PastSession]]:
    with _reading(database_path(env)) as db:
        yield [_session(db, *found) for found in _find(db, project, since)] if db else []


def missing_turns(
    project: Project, env: Mapping[str, str], since: int, recorded: Container[PastTurn]
) -> list[PastTurn]:
    with _reading(database_path(env)) as db:
        if db is None:
            return []
        turns = (turn for row, _, _ in _find(db, project, since) for turn in _prompted(db, row))
        return [turn for turn in turns if turn.started >= since and turn not in recorded]


def database_path(env: Mapping[str, str]) -> Path:
    """As OpenCode finds it: OPENCODE_DB, if relative, starts from the data folder."""
    data = env.get("XDG_DATA_HOME") or Path(env.get("HOME") or Path.home(), ".local/share")
    return Path(data, "opencode", env.get("OPENCODE_DB") or "opencode.db").absolute()


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection | None]:
    if not path.exists():
        yield None
        return
    with _explained(path), closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        db.execute("BEGIN")  # One snapshot, in which totals and messages agree.
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        if not tables.issuperset(_TABLES):
            kind = "the database of OpenCode V1" if "session" in tables else "not a database of OpenCode V2"
            raise HarnError(
                f"{path} is {kind}, and harn reads only V2's history",
                "If you use V2, start it once, or set OPENCODE_DB to its database.",
            )
        db.set_authorizer(_authorize)
        db.row_factory = sqlite3.Row
        yield db


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        fix = "Check that OpenCode can open it, or set OPENCODE_DB to the database that it uses."
        raise HarnError(f"OpenCode's database {path} cannot be read: {error}", fix) from error


def _authorize(action: int, table: str | None, *_: str | None) -> int:
    return (
        sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_READ and table not in _TABLES else sqlite3.SQLITE_OK
    )


def _find(db: sqlite3.Connection, project: Project, since: int) -> list[tuple[sqlite3.Row, str, Path]]:
    """Each of the project's sessions, with the root of its tree and its worktree."""
    worktree_of = cache(lambda directory: _worktree(project, directory))
    query = """SELECT id, parent_id, fork_session_id, directory, title, version, cost, tokens_input,
                 tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write, time_created,
                 time_suspended, max(time_updated, coalesce(time_idle, 0)) AS active
               FROM session_v2 ORDER BY time_created, parent_id IS NOT NULL"""
    found, roots, active = [], dict[str, str](), set()
    for row in db.execute(query):
        if worktree := worktree_of(row["directory"]):
            root = roots[row["id"]] = roots.get(row["parent_id"], row["id"])
            found.append((row, root, worktree))
            if row["active"] >= since:
                active.add(root)
    return [session for session in found if session[1] in active]


def _worktree(project: Project, directory: str) -> Path | None:
    """The worktree of `project` in which a session ran, if it ran in one."""
    if not directory.startswith("/"):
        return None
    try:
        other = find_project(directory)
        if other.git_dir is None and not other.config_path.exists():
            return project.root if other.root.is_relative_to(project.root) else None
    except (OSError, ValueError):
        return None
    same = other.root == project.root or (other.git_dir and other.state_dir == project.state_dir)
    return other.root if same and other.git_dir == project.git_dir else None


def _session(db: sqlite3.Connection, row: sqlite3.Row, root: str, worktree: Path) -> PastSession:
    payload = {
        "session_id": row["id"],
        "cwd": row["directory"],
        "time": row["time_created"],
        "parent_session_id": row["parent_id"],
        "forked_from": row["fork_session_id"],
        "title": row["title"],
        "host_version": row["version"],
    }
    start = hooks.parse("session-start", payload)
    assert isinstance(start, SessionStart)
    running = _is_running(db, row)
    total = Total(row["cost"], Tokens(*(row[f"tokens_{kind}"] for kind in Tokens.__struct_fields__)))

    def stored() -> Iterator[tuple[str, str, bytes]]:
        query = f"SELECT id, type, CAST(data AS BLOB) {_OWN} ORDER BY seq"
        yield from map(tuple, db.execute(query, _keys(row)))

    turns = messages.turns(start, stored(), running)
    return PastSession(start, root, str(worktree), turns, None if running else total)


def _is_running(db: sqlite3.Connection, row: sqlite3.Row) -> bool:
    """`time_suspended` is set while a turn runs. It stays on one that was killed, which the host may resume,
    and on one that a person ended by rejecting a call."""
    query = f"""SELECT CASE WHEN json_valid(data) THEN json_extract(data, '$.error.type') END {_OWN}
                AND +type IN ('user', 'assistant', 'compaction') ORDER BY seq DESC LIMIT 1"""
    if row["time_suspended"] is None:
        return False
    last = db.execute(query, _keys(row)).fetchone()
    return not last or last[0] != "aborted"


def _prompted(db: sqlite3.Connection, row: sqlite3.Row) -> Iterator[PastTurn]:
    """A session's finished turns, from its prompts and their ends alone, so that no JSON is read."""
    query = f"SELECT id, type, time_created {_OWN} AND type IN ('user', 'idle') ORDER BY +seq"
    prompts: dict[str, int] = {}
    for message_id, kind, time in db.execute(query, _keys(row)):
        if kind == "user":
            prompts[message_id] = time
        elif prompts:
            yield PastTurn(row["id"], tuple(prompts), min(prompts.values()), time)
            prompts = {}


def _keys(row: sqlite3.Row) -> dict[str, object]:
    return {"id": row["id"], "forked": row["fork_session_id"] is not None}
