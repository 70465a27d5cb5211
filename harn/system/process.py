"""A child process that is fed and read without blocking its owner, and ended with all that it started."""

import io
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, Protocol, cast

import psutil

from harn.core.text import unstyled
from harn.system import children

MAX_LINE_BYTES = 32 << 20
_INNERMOST = "HARN_BROOD"
# At the end of its input a shell ends the process group. If nobody has cleared up a second later, it does.
_LIFELINE = (
    "exec 3<&0; (read _ <&3; trap '' TERM; kill 0; trap - TERM; sleep 1; "
    'exec "$0" -P -m harn.system.process) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'
)


class _Readable(Protocol):
    def readline(self, limit: int, /) -> bytes: ...


def lines(source: _Readable) -> Iterator[bytes]:
    """Lines with their ends. One longer than MAX_LINE_BYTES comes in pieces of that size."""
    return iter(lambda: source.readline(MAX_LINE_BYTES), b"")


def with_lifeline(argv: Sequence[str]) -> list[str]:
    """For a Child in a Brood that does not watch its input: it then ends even if its owner is killed."""
    return ["/bin/sh", "-c", _LIFELINE, sys.executable, *argv]


def in_background(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


class _Growing(io.RawIOBase):
    """A file that ends when the process that writes it does."""

    def __init__(self, file: IO[bytes], writer: "subprocess.Popen[bytes]") -> None:
        self._file, self._writer, self._position = file, writer, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            ended = self._writer.poll() is not None
            if (size := os.preadv(self._file.fileno(), [buffer], self._position)) or ended:
                self._position += size
                return size
            time.sleep(0.01)

    def close(self) -> None:
        self._file.close()
        super().close()


class Child:
    """It has a session of its own, so that Ctrl-C reaches only its owner, who stops things in order."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: str, spool: bool = False) -> None:
        """JavaScript that exits drops what a full pipe has not taken. A `spool` file loses nothing."""
        pipe = subprocess.PIPE
        file = tempfile.TemporaryFile(buffering=0) if spool else None  # noqa: SIM115
        self.process = subprocess.Popen(
            argv,
            cwd=cwd,
            env={**env, "PWD": cwd},
            stdin=pipe,
            stdout=file or pipe,
            stderr=pipe,
            start_new_session=True,
        )
        self._stdout = io.BufferedReader(_Growing(file, self.process)) if file else self.process.stdout
        self._stdin = cast(IO[bytes], self.process.stdin)
        self._complaints: deque[bytes] = deque(maxlen=20)
        self._listener = in_background(self._listen)

    def read(self, on_line: Callable[[bytes], object], on_end: Callable[[], object]) -> threading.Thread:
        """Pass on each line of output, from another thread."""

        def pump() -> None:
            try:
                with cast(IO[bytes], self._stdout) as stdout:
                    for line in lines(stdout):
                        on_line(line)
            finally:
                on_end()

        return in_background(pump)

    def send(self, data: bytes) -> None:
        """Make `data` the whole of its input."""

        def write() -> None:
            with suppress(OSError), self._stdin:  # If it has gone, its exit says why.
                self._stdin.write(data)

        in_background(write)

    def finish(self, on_line: Callable[[bytes], object], heed: Callable[[], None]) -> int:
        """Give it no input, and wait for its exit code. If `heed` raises, it is killed."""
        try:
            self.send(b"")
            reader = self.read(on_line, lambda: None)
            while reader.is_alive():
                reader.join(0.05)
                heed()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(1)
        finally:
            self.kill()
        return self.process.returncode

    def complaint(self) -> str:
        """The end of what it wrote to stderr."""
        self._listener.join(0.1)
        return unstyled(b"".join(self._complaints.copy()).decode(errors="replace")).strip()

    def hang_up(self, grace: float) -> None:
        """Close its input, which asks a server to exit, and kill it if it has not in `grace` seconds."""
        self._stdin.close()
        in_background(self.process.wait).join(grace)  # `wait(timeout)` polls, up to 50 ms late.
        self.kill()

    def kill(self) -> None:
        if self.process.poll() is None:
            for process in children.family(self.process.pid):
                with suppress(psutil.Error):
                    process.kill()
            self.process.wait()

    def _listen(self) -> None:
        with cast(IO[bytes], self.process.stderr) as stderr:
            self._complaints.extend(iter(lambda: stderr.readline(400), b""))


class Brood:
    """Every process that descends from an environment, even one that `nohup` or `setsid` has disowned."""

    def __init__(self, name: str | None = None) -> None:
        # The mark is a name and not a value, so that a brood within a brood bears both.
        self._name = name or f"HARN_OWNED_{secrets.token_hex(8).upper()}"
        self.mark = {self._name: "1", _INNERMOST: self._name}

    def end(self, also: Iterable[psutil.Process] = ()) -> None:
        """Sweep more than once, because a process can start another between being found and being ended."""
        for _ in range(3):
            marked = (p for p in psutil.process_iter() if p.pid != os.getpid() and self._bears_mark(p))
            if not (found := {*also, *marked}):
                return
            children.end(found, grace=0.2)
            also = ()

    def _bears_mark(self, process: psutil.Process) -> bool:
        try:
            return self._name in process.environ()
        except (psutil.Error, OSError):
            return False


if __name__ == "__main__":
    Brood(os.environ[_INNERMOST]).end()
