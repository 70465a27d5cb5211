"""What harn tells the model: who it is, and who else is at work."""

from sqlite3 import Connection

from harn.core.config import Config
from harn.core.state import SessionState
from harn.core.text import printable
from harn.ledger import live

_MOST_SESSIONS = 5
_MOST_FILES = 8


def introduction(session_id: str, config: Config) -> str:
    return f"This is session {session_id}. harn is recording it.\n{config.context or ''}".strip()


def for_turn(db: Connection, state: SessionState, config: Config, worktree: str) -> str | None:
    """Text for the system prompt of one turn, or None if there is nothing to say."""
    # Compaction drops the message that opened the session.
    parts = [introduction(state.id, config)] if state.compacted else []
    others = sorted({t.root for t in live.live_turns(db) if t.worktree == worktree} - {state.root})
    if others:
        parts.append("Other sessions are working in this worktree. Edits to files they hold are refused.")
        parts += [_describe(db, other, worktree) for other in others[:_MOST_SESSIONS]]
        if len(others) > _MOST_SESSIONS:
            parts.append(f"- and {len(others) - _MOST_SESSIONS} more: see `harn status`")
    return "\n".join(parts) or None


def _describe(db: Connection, session: str, worktree: str) -> str:
    files = [printable(path.removeprefix(worktree + "/")) for path in live.claimed(db, session)]
    more = f" and {len(files) - _MOST_FILES} more" if len(files) > _MOST_FILES else ""
    return f"- {session} holds {', '.join(files[:_MOST_FILES]) or 'no files'}{more}"
