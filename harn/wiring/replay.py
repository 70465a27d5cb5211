"""Play what a real host once sent to a real agent-hook, with a temporary ledger."""

import json
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from harn.adapters.base import Adapter
from harn.core.errors import HarnError
from harn.core.events import Recorded
from harn.core.text import one_line
from harn.ledger.queries import events
from harn.ledger.store import reading
from harn.system.project import Project
from harn.wiring.rehearsal import lend_packages
from harn.wiring.settings import own_launcher

Frame = dict[str, Any]

# The recorded session, which scripts/record-bench scripts and `capabilities.py` checks.
ROOT = "/recorded/project"
PROMPT = "Tidy the notes."
ANSWER = "The notes are tidy."
CONTEXT = "Keep notes short."
EDITED, SHELL_EDITED = "notes.txt", "log.txt"
CONFIG = f"""\
context: {CONTEXT}
guard:
  rules:
    - {{id: keep-notes, action: deny, command: rm, reason: The notes stay.}}
    - {{id: ask-first, action: ask, command: date}}
stop: {{check: exit 7}}
"""


class Recording(Struct):
    host_version: str
    # These two are from the host's own database, and owe nothing to harn.
    host_calls: list[tuple[str, str]]
    host_cost: float
    frames: list[Frame]
    stream: list[Any]
    unauthorized_stream: list[Any]  # Of a second run, whose provider answered 401.


class Played(NamedTuple):
    replies: list[dict[str, Any]]
    events: list[Recorded]

    def of(self, kind: str, /, **fields: Any) -> list[Recorded]:
        """The events of one type whose payloads have these values."""
        return [e for e in self.events if e.type == kind and fields.items() <= e.payload.items()]

    def replied(self, **fields: Any) -> bool:
        return any(fields.items() <= reply.items() for reply in self.replies)


def load(path: Path) -> Recording:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Recording)
    except msgspec.DecodeError as error:
        raise HarnError(f"The recording {path} is damaged: {error}", "Install harn again.") from None


def play(adapter: Adapter, frames: Iterable[Frame], config: str) -> Played:
    with tempfile.TemporaryDirectory(prefix="harn-") as name:
        folder = Path(name).resolve()
        project = Project(folder / "project", folder / "state", None)
        project.config_path.parent.mkdir(parents=True)
        project.config_path.write_text(config)
        lend_packages(folder)
        lines = "".join(json.dumps(frame) + "\n" for frame in frames)
        served = subprocess.run(
            [own_launcher(), "serve", "--adapter", adapter.profile.id],
            input=lines.replace(ROOT, json.dumps(str(project.root))[1:-1]).encode(),
            cwd=project.root,
            env={"HOME": str(folder), "HARN_STATE_DIR": str(project.state_dir)},
            capture_output=True,
        )
        if served.returncode:
            said = one_line(served.stderr.decode(errors="replace").strip().rpartition("\n")[2], 200)
            raise HarnError(f"agent-hook exited with {served.returncode}: {said}", "Run: harn doctor")
        with reading(project) as db:
            return Played([json.loads(line) for line in served.stdout.splitlines()], list(events(db)))
