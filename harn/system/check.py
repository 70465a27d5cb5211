"""Run the project's check command, for the stop check and for `harn run --check`."""

import os
import subprocess
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from harn.core.events import Event, Outcome, now
from harn.core.redact import redact
from harn.system import children

_READ_BYTES = 4 << 20
_FEEDBACK_CHARACTERS = 4000


class CheckResult(NamedTuple):
    command: str
    outcome: Outcome
    exit_code: int | None
    duration_ms: int
    output: str

    def feedback(self) -> str:
        """What to tell the agent about a failure."""
        how = "timed out" if self.outcome == "timed_out" else f"failed with exit code {self.exit_code}"
        tail = redact(self.output)[-_FEEDBACK_CHARACTERS:]
        return f"The project's check `{self.command}` {how}. Fix the cause, then finish.\n\n{tail}"

    def event(self, session: str | None, turn: str | None, handed_back: bool) -> Event:
        facts = {
            "outcome": self.outcome,
            "exit_code": self.exit_code,
            "duration_ms": self.duration_ms,
            "handed_back": handed_back,
        }
        content = {"command": self.command, "output": self.output}
        return Event("check.completed", now(), facts, content, session, turn)


def run_check(
    command: str,
    cwd: Path,
    timeout: float,
    cancel: threading.Event | None = None,
    env: Mapping[str, str] | None = None,
) -> CheckResult:
    """Run `command` in a shell until it ends, times out or is cancelled. Keeps the last 4 MiB of output."""
    started = time.monotonic()
    stopped: Outcome | None = None
    read_end, write_end = os.pipe()
    tail = bytearray()
    reader = threading.Thread(target=_keep_tail, args=(read_end, tail), daemon=True)
    reader.start()
    with open(write_end, "wb") as pipe:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            process_group=0,
        )
    try:
        while stopped is None and not _has_ended(process):
            if cancel and cancel.is_set():
                stopped = "interrupted"
            elif time.monotonic() - started > timeout:
                stopped = "timed_out"
    finally:
        if process.poll() is None:
            children.end(children.family(process.pid))
            process.poll()  # Reap it.
    reader.join(0.5)  # A job left in the background may keep the pipe open.
    code = None if stopped else process.returncode
    elapsed = round((time.monotonic() - started) * 1000)
    outcome = stopped or ("failed" if code else "succeeded")
    return CheckResult(command, outcome, code, elapsed, bytes(tail).decode(errors="replace"))


def _has_ended(process: subprocess.Popen[bytes]) -> bool:
    try:
        process.wait(0.05)
    except subprocess.TimeoutExpired:
        return False
    return True


def _keep_tail(descriptor: int, tail: bytearray) -> None:
    with open(descriptor, "rb", buffering=0) as pipe:
        while chunk := pipe.read(1 << 16):
            tail += chunk
            del tail[:-_READ_BYTES]
