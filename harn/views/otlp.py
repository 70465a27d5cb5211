"""Send the ledger to an OpenTelemetry collector, from wherever the last export to it stopped."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path
from sqlite3 import Connection

import click
import msgspec
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from harn.core.errors import HarnError
from harn.core.text import count, printable
from harn.ledger.anchor import contains, head_of
from harn.ledger.chain import GENESIS, Head
from harn.ledger.follow import follow as stretches
from harn.ledger.store import reading
from harn.system.project import Project, alone
from harn.views.otlp_http import Collector
from harn.views.otlp_spans import finished_spans
from harn.views.step import Step
from harn.views.story import tell
from harn.views.story_find import loop_alone
from harn.views.terminal import mark, note, progress

_BATCH_SPANS = 512  # As the OpenTelemetry SDKs batch them.
_BATCH_BYTES = 1 << 20
_PAUSE_SECONDS = 1  # Between exports under --follow, so that a busy session goes in batches.

# Each story that a stretch of the ledger adds to, known by its first event in that stretch.
_STORIES = """
SELECT min(first), coalesce(root, session), NULL FROM (
  SELECT session, min(seq) AS first FROM events
  WHERE seq > ?1 AND seq <= ?2 AND +session IS NOT NULL GROUP BY +session
) LEFT JOIN sessions ON id = session GROUP BY 2
UNION ALL
SELECT seq, NULL, json_extract(facts, '$.run_id') FROM events
WHERE session IS NULL AND seq > ?1 AND seq <= ?2 AND +type = 'run.completed' AND json_valid(facts)
ORDER BY 1"""


class Cursor(msgspec.Struct, forbid_unknown_fields=True):
    """All that had finished by seq `done` is sent. A pass from there to `goal` has got as far as `at`."""

    done: int = 0
    goal: Head = GENESIS
    at: tuple[int, int] = (0, 0)  # A story, and how many of its spans.


def export_otlp(project: Project, endpoint: str | None, content: bool, follow: bool, restart: bool) -> int:
    """Send every finished span that this destination has not had. Returns how many it accepted."""
    with (
        closing(Collector(endpoint, os.environ, note, patient=follow)) as collector,
        _cursor_file(project, collector) as path,
    ):
        export = _Export(collector, path, content, restart)
        with suppress(*[KeyboardInterrupt] * follow):
            with reading(project) as db, progress("Sending spans") as advance:
                export.catch_up(db, advance)
            if follow:
                note(f"Sent {count(export.accepted, 'span')} to {collector.name}. Waiting for more.")
                for db, _, _ in stretches(project, export.cursor.goal):
                    export.catch_up(db, lambda spans: None)
                    time.sleep(_PAUSE_SECONDS)
    said = f"Sent {count(export.accepted, 'span')} to {collector.name}"
    if export.rejected:
        raise HarnError(
            f"{said}, which rejected {export.rejected:,} more",
            "Rejected spans are not tried again. Mend the cause, then send everything with --restart.",
        )
    click.echo(f"{mark('succeeded')} {printable(said)}")
    return export.accepted


@contextmanager
def _cursor_file(project: Project, collector: Collector) -> Iterator[Path]:
    """Where a destination's cursor is kept, with other exports to it kept out."""
    name = "otlp-" + sha256(str(collector.url.copy_with(userinfo=b"")).encode()).hexdigest()[:16]
    busy = HarnError(f"Another harn export is sending to {collector.name}", "Let it go on, or stop it first.")
    with alone(project, name, busy):
        yield project.state_dir / f"{name}.json"


class _Export:
    def __init__(self, collector: Collector, path: Path, content: bool, restart: bool) -> None:
        self.collector, self.path, self.content = collector, path, content
        self.accepted = self.rejected = 0
        self.cursor = Cursor()
        if restart:
            path.unlink(missing_ok=True)
        try:
            self.cursor = msgspec.json.decode(path.read_bytes(), type=Cursor)
        except FileNotFoundError:
            pass
        except (msgspec.DecodeError, UnicodeError):
            note(f"The cursor {path} cannot be read, so this export starts from the first event.")

    def catch_up(self, db: Connection, advance: Callable[[int], None]) -> None:
        if self.cursor.goal.seq and not contains(db, self.cursor.goal):
            note("The ledger is not the one last exported, so this export starts from its first event.")
            self.cursor = Cursor()
        if self.cursor.done < self.cursor.goal.seq:
            self._pass(db, advance)  # One that was cut short.
        self.cursor.goal = head_of(db)
        self._pass(db, advance)

    def _pass(self, db: Connection, advance: Callable[[int], None]) -> None:
        batch: list[Span] = []
        size = 0
        for at, span in self._spans(db):
            batch.append(span)
            size += span.ByteSize()
            if len(batch) == _BATCH_SPANS or size >= _BATCH_BYTES:
                self._send(batch)
                self._save(msgspec.structs.replace(self.cursor, at=at))
                advance(len(batch))
                batch, size = [], 0
        if batch:
            self._send(batch)
        self._save(Cursor(self.cursor.goal.seq, self.cursor.goal))

    def _spans(self, db: Connection) -> Iterator[tuple[tuple[int, int], Span]]:
        """What is left of this pass. One story is in memory at a time."""
        done, goal, (reached, sent) = self.cursor.done, self.cursor.goal.seq, self.cursor.at
        for first, session, loop in db.execute(_STORIES, (done, goal)).fetchall():
            if first >= reached and (story := self._story(db, session, loop, goal)):
                spans = enumerate(finished_spans(story, done, self.content), 1)
                for number, span in islice(spans, sent if first == reached else 0, None):
                    yield (first, number), span

    def _story(self, db: Connection, session: str | None, loop: str, goal: int) -> Step | None:
        if session:
            return tell(db, session, outputs=self.content, content=self.content, upto=goal)
        story = loop_alone(db, loop) if loop else None
        return story if story and story.data.get("kind") == "loop" else None

    def _send(self, batch: list[Span]) -> None:
        accepted = self.collector.send(batch)
        self.accepted += accepted
        self.rejected += len(batch) - accepted

    def _save(self, cursor: Cursor) -> None:
        self.cursor = cursor
        draft = self.path.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode(cursor))
        draft.replace(self.path)
