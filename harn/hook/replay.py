"""Recorded tool calls, turned back into what the guard saw."""

import os.path
import re
from collections.abc import Iterator
from sqlite3 import Connection
from typing import Any, NamedTuple

import msgspec

from harn.adapters.registry import get_adapter
from harn.core.action import Action, Verdict
from harn.core.errors import LedgerError
from harn.hook.govern import CIRCUMSTANCES, UNATTENDED

_CUT = re.compile(r"\n\[cut from \d+ bytes, sha256:")
_CALLS = """
SELECT seq, type, adapter, session, facts, body FROM events
WHERE type IN ('turn.started', 'tool.requested') ORDER BY seq
"""


class PastCall(NamedTuple):
    """`action` is None if too little was kept. `decision` is None if the guard never saw the call."""

    seq: int
    session_id: str
    adapter: str
    worktree: str
    action: Action | None
    decision: str | None
    rule: str | None
    unattended: bool

    def differs_from(self, verdict: Verdict) -> bool:
        if self.rule in CIRCUMSTANCES:  # These hide what the rules said.
            return verdict.decision != "allow"
        if self.unattended and verdict.decision == "ask":  # It would be denied again.
            return False
        return verdict.decision != (self.decision or "allow")


def past_calls(db: Connection, root: str) -> Iterator[PastCall]:
    """The agents' calls, oldest first. One whose worktree is not known counts as made in `root`."""
    worktrees: dict[str, str] = {}
    for seq, kind, adapter, session, facts_json, body in db.execute(_CALLS):
        facts, content = _decoded(facts_json, seq), _decoded(body, seq)
        if kind == "turn.started":
            worktrees[session] = content.get("worktree", root)
        elif not facts.get("by_user"):
            worktree = worktrees.get(session, root)
            action = (
                _action(adapter, facts.get("tool", ""), content, worktree) if "input" in content else None
            )
            unattended = content.get("reason", "").endswith(UNATTENDED)
            decision, rule = facts.get("decision"), facts.get("rule")
            yield PastCall(seq, session, adapter, worktree, action, decision, rule, unattended)


def _decoded(text: str | None, seq: int) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text or "{}", type=dict[str, Any])
    except msgspec.DecodeError:
        raise LedgerError(f"Event {seq} of the ledger is damaged", "Run: harn verify") from None


def _action(adapter: str, tool: str, content: dict[str, Any], worktree: str) -> Action | None:
    action = get_adapter(adapter).action(tool, content["input"], content.get("cwd", worktree))
    if action.command is not None:
        return None if _CUT.search(action.command) else action
    if action.reads or len(action.writes) == len(paths := content.get("paths", ())):
        return action
    # A patch may have been cut or withheld, but the list of its files is whole.
    return msgspec.structs.replace(action, writes=tuple(os.path.join(worktree, path) for path in paths))
