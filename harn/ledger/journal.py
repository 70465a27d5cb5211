"""The one way into the ledger: signals pass the recorder and the redactor, and join the chain."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from sqlite3 import Connection

import msgspec

from harn import __version__
from harn.core import recorder, signals
from harn.core.errors import LedgerError
from harn.core.events import Event, Provenance, now
from harn.core.redact import secrets_in
from harn.core.scrub import scrub
from harn.core.state import SessionState
from harn.core.step import Step
from harn.core.touches import touches
from harn.ledger.anchor import contains, head_of, missed_notes, read_anchor, write_anchor
from harn.ledger.chain import SALT_BYTES, Head, body_digest, link
from harn.ledger.derive import derive
from harn.ledger.scan import STORED, read_row
from harn.ledger.schema import FORMAT
from harn.ledger.store import CorruptLedgerError, Store
from harn.system.disk import plain_places
from harn.system.owner import is_alive
from harn.system.project import Project

_STATE = msgspec.json.Decoder(SessionState)
_encode = msgspec.json.encode
_SNAPSHOT_LEAD_MS = 250  # A host takes its first snapshot a moment before it says that a step began.
# After these the ledger is synced to disk and its head is noted.
_MILESTONES = frozenset(
    (
        "turn.completed",
        "run.completed",
        "check.completed",
        "ledger.erased",
        "ledger.acknowledged",
        "ledger.gap",
    )
)


class Journal:
    """Writes one adapter's events to one project's ledger."""

    def __init__(
        self,
        project: Project,
        adapter: str,
        capabilities: str | None = None,
        provenance: Provenance = "live",
        patience: float = 10,
    ) -> None:
        self.project, self.adapter, self.provenance = project, adapter, provenance
        self.store = Store(project, patience)
        self.places = plain_places(str(project.root))
        self.secrets = secrets_in(os.environ)  # A recorder has the environment of the host and its shells.
        self._capabilities = capabilities  # The adapter's digest. A new one opens a new epoch.
        self._greeted = 0
        self._set_aside: str | None = None

    def close(self) -> None:
        self.store.close()

    @contextmanager
    def entry(self, capture: str) -> Iterator["Entry"]:
        """One transaction. If it finds the file corrupt it fails, and the next one starts a new ledger."""
        try:
            with self.store.transaction() as db:
                entry = Entry(self, db, capture)
                if self._greeted != self.store.generation:
                    self._greet(entry)
                yield entry
                if entry.milestone:
                    self._note_loss(entry)
                entry.save()
        except CorruptLedgerError:
            self._set_aside = self.store.set_aside()
            raise
        self._greeted, self._set_aside = self.store.generation, None
        if entry.milestone:
            self._anchor(entry.spent_notes)

    def _greet(self, entry: "Entry") -> None:
        """Open an epoch if one is due, and own up to whatever has gone missing."""
        query = (
            "SELECT facts FROM events WHERE type = 'ledger.epoch' AND adapter = ? ORDER BY seq DESC LIMIT 1"
        )
        (last,) = entry.db.execute(query, (self.adapter,)).fetchone() or ("",)
        if not entry.head.seq or (self._capabilities and self._capabilities not in str(last)):
            facts = {
                "reason": "capabilities_changed" if last else "first_use",
                "capabilities": self._capabilities,
                "harn_version": __version__,
                "format": FORMAT,
                "nonce": os.urandom(8).hex(),  # No two ledgers share a hash.
            }
            entry.append(Event("ledger.epoch", now(), facts))
        if self._set_aside:
            entry.append(Event("ledger.gap", now(), {"reason": "ledger_corrupt", "kept_as": self._set_aside}))
        for note, frames in missed_notes(self.project).items():
            entry.append(Event("ledger.gap", now(), {"reason": "ledger_unwritable", "frames": frames}))
            entry.spent_notes.append(note)
        self._note_loss(entry)

    def _note_loss(self, entry: "Entry") -> None:
        """The anchor is about to move on, so what it shows to be missing must go on record first."""
        anchor = read_anchor(self.project)
        if anchor and not contains(entry.db, anchor):
            facts = {"reason": "head_lost", "lost_seq": anchor.seq, "lost_hash": anchor.hash.hex()}
            query = "SELECT 1 FROM events WHERE type = 'ledger.gap' AND facts = ?"
            if not entry.db.execute(query, (_encode(facts).decode(),)).fetchone():
                entry.append(Event("ledger.gap", now(), facts))

    def _anchor(self, spent_notes: list[Path]) -> None:
        # The events are committed. A failure here must not make the caller write them again.
        with suppress(LedgerError):
            self.store.sync()
            with self.store.locked() as db:
                for note in spent_notes:
                    note.unlink(missing_ok=True)
                write_anchor(self.project, head_of(db))


class Entry:
    """What one transaction writes."""

    def __init__(self, journal: Journal, db: Connection, capture: str) -> None:
        self.journal, self.db, self.capture = journal, db, capture
        self.head = head_of(db)
        self.milestone = False
        self.spent_notes: list[Path] = []
        self._cursors: dict[str, int] = {}
        self._states: dict[str, tuple[SessionState, bytes]] = {}

    def advance(self, instance: str, frame: int) -> bool:
        """Move a plugin's cursor on to `frame`. False if that frame is already stored."""
        if instance not in self._cursors:
            row = self.db.execute("SELECT frame FROM cursors WHERE instance = ?", (instance,)).fetchone()
            self._cursors[instance] = row[0] if row else -1
        fresh = frame > self._cursors[instance]
        self._cursors[instance] = max(frame, self._cursors[instance])
        return fresh

    def state(self, session_id: str) -> SessionState:
        """A session's state. Changes to it are saved with the transaction."""
        if session_id not in self._states:
            row = self.db.execute("SELECT state FROM states WHERE session = ?", (session_id,)).fetchone()
            state = _STATE.decode(row[0]) if row else SessionState(session_id, session_id)
            self._states[session_id] = state, row[0] if row else _encode(state)
        return self._states[session_id][0]

    def save(self) -> None:
        self.db.executemany("REPLACE INTO cursors VALUES (?, ?)", self._cursors.items())
        for session_id, (state, before) in self._states.items():
            if (after := _encode(state)) != before:
                self.db.execute("REPLACE INTO states VALUES (?, ?)", (session_id, after))

    def record(self, signal: signals.Signal, owner: str | None = None) -> list[Event]:
        """Record one signal from the process `owner`, and return the events it made."""
        state, places = self.state(signal.session_id), self.journal.places
        if isinstance(signal, signals.ToolSignal):
            is_new = isinstance(signal, signals.ToolStart) or signal.call_id not in state.calls
            if signal.touched is None and signal.action and is_new:
                signal.touched = touches(signal.action, places)
        elif isinstance(signal, signals.Usage):
            if (
                signal.files
                and (made := state.steps.get(signal.message_id or ""))
                and made.calls
                and self.journal.provenance == "live"
            ):
                theirs = self._edited_by_others(state.id, signal.started or made.started)
                signal.files = tuple(f for f in signal.files if os.path.join(places.root, f) not in theirs)
        elif isinstance(signal, signals.SessionStart):
            if signal.parent_session_id and not state.started:
                state.root = self.state(signal.parent_session_id).root
        elif isinstance(signal, signals.Prompt | signals.TurnStart) and state.owner != owner:
            self.abandon(state)
        step = Step(state, signal.time, places.root, owner)
        recorder.record(step, signal)
        return self._append_all(step)

    def abandon(self, state: SessionState) -> None:
        """Close a session's turn, as unknown, if the process that ran it is gone."""
        if state.turn and not is_alive(state.owner):
            query = "SELECT time FROM events WHERE session = ? ORDER BY seq DESC LIMIT 1"
            (last_seen,) = self.db.execute(query, (state.id,)).fetchone() or (state.turn_started,)
            step = Step(state, last_seen, self.journal.places.root)
            recorder.end_turn(step, "unknown", error="The host ended before the turn did.")
            self._append_all(step)

    def append(self, event: Event) -> int:
        """Add one event to the chain, and return its seq. Its content is scrubbed in place."""
        journal, seq = self.journal, self.head.seq + 1
        salt, body, digest = None, None, b""
        if event.content:
            event.content = scrub(event, self.capture, journal.secrets)
        if event.content:
            salt, encoded = os.urandom(SALT_BYTES), _encode(event.content)
            body, digest = encoded.decode(), body_digest(salt, encoded)
        scope = (event.session, event.turn, event.call)
        facts = _encode(event.facts).decode()
        envelope = (seq, event.time, event.type, journal.adapter, journal.provenance, *scope, facts)
        self.head = Head(seq, link(self.head.hash, envelope, digest))
        self.db.execute(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?)",
            (*envelope, self.head.hash, salt, body),
        )
        derive(self.db, seq, event)
        self.milestone |= event.type in _MILESTONES
        return seq

    def _edited_by_others(self, session: str, since: int) -> set[str]:
        """The files that other sessions' edit tools have changed lately. Every snapshot shows them too."""
        query = f"SELECT {STORED} FROM events WHERE type = 'files.changed' ORDER BY seq DESC LIMIT 200"
        with closing(self.db.execute(query)) as rows:
            recent = takewhile(lambda event: event.time >= since - _SNAPSHOT_LEAD_MS, map(read_row, rows))
            edits = [e.content for e in recent if e.session != session and e.facts.get("source") == "tool"]
        return {os.path.join(edit["worktree"], path) for edit in edits for path in edit.get("paths", ())}

    def _append_all(self, step: Step) -> list[Event]:
        for event in step.events:
            self.append(event)
        return step.events
