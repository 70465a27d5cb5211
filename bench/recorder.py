"""agent-hook on its own: intake, memory, one-shot time, and latency on a full ledger and in a crowd."""

import fcntl
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench import ledgers
from bench.figures import Figure, main, percentile
from harn.ledger.anchor import head_of
from harn.ledger.store import reading
from harn.system.project import find_project

_HOOK = Path(sys.executable).with_name("agent-hook")
_COMMANDS = ("pytest -q tests/test_{n}.py", "git diff HEAD~{n} -- src | head -50", "rg -n 'handler_{n}' src")
_OUTPUT = "".join(
    f"src/app/module_{n}.py:{n * 7}: result = handler(request, retries={n})\n" for n in range(12)
)


def _frames(root: Path, calls: int) -> Iterator[tuple[str, bytes]]:
    """One session's frames: for each call a request, a result and a model's usage, in turns of 25."""
    name, ids = os.urandom(8).hex(), iter(range(1, 10 * calls + 10))
    choose = random.Random(calls).choice

    def frame(hook: str, **fields: Any) -> tuple[str, bytes]:
        payload = {"session_id": f"ses_{name}", "cwd": str(root), **fields}
        line = json.dumps({"id": next(ids), "instance": name, "hook": hook, "payload": payload})
        return hook, line.encode() + b"\n"

    for n in range(calls):
        if n % 25 == 0:
            yield frame("user-prompt-submit", prompt=f"Fix failure {n}")
        tool, arguments = choose(
            [("shell", {"command": choose(_COMMANDS).format(n=n)}), ("read", {"path": f"src/app/m{n}.py"})]
        )
        call = {"tool_name": tool, "tool_input": arguments, "tool_use_id": f"call_{n}", "message_id": f"m{n}"}
        yield frame("pre-tool-use", **call)
        yield frame("post-tool-use", **call, tool_response={"output": _OUTPUT, "metadata": {"exit": 0}})
        yield frame("usage", model="a/b", message_id=f"m{n}", cost_usd=0.01, tokens={"input": n}, files=[])
        if n % 25 == 24:
            yield frame("stop")


class _Recorder:
    def __init__(self, root: Path) -> None:
        self.process = subprocess.Popen(
            [_HOOK, "serve", "--adapter", "opencode"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ledgers.environment(root),
        )
        for _, line in _frames(root, 2):
            self.send(line)

    def send(self, line: bytes, stored: bool = True) -> float:
        """Milliseconds until the reply."""
        assert self.process.stdin
        assert self.process.stdout
        started = time.perf_counter()
        self.process.stdin.write(line)
        self.process.stdin.flush()
        reply = self.process.stdout.readline()
        elapsed = (time.perf_counter() - started) * 1000
        assert json.loads(reply).keys() & {"unsaved", "error"} == (set() if stored else {"unsaved"}), reply
        return elapsed

    def close(self) -> None:
        self.process.communicate()


def _events(root: Path) -> int:
    with reading(find_project(root)) as db:
        return head_of(db).seq


def _backlog(root: Path, calls: int) -> Iterator[Figure]:
    backlog = b"".join(line for _, line in _frames(root, calls))
    recorder = _Recorder(root)
    before, started = _events(root), time.perf_counter()
    assert recorder.process.stdin
    assert recorder.process.stdout
    with ThreadPoolExecutor() as pool, closing(recorder):
        pool.submit(recorder.process.stdin.write, backlog).add_done_callback(
            lambda _: recorder.process.stdin and recorder.process.stdin.flush()
        )
        for _ in range(backlog.count(b"\n")):
            recorder.process.stdout.readline()
        elapsed = time.perf_counter() - started
        status = Path(f"/proc/{recorder.process.pid}/status").read_text()
    yield Figure("intake from a backlog", (_events(root) - before) / elapsed, "events/s", 10_000, False)
    yield Figure("the recorder's peak memory", int(status.split("VmHWM:")[1].split()[0]) / 1024, "MB", 60)


def _one_shot(root: Path, samples: int) -> Figure:
    times = []
    for hook, line in _frames(root, samples):
        if hook == "pre-tool-use":
            payload, started = json.dumps(json.loads(line)["payload"]).encode(), time.perf_counter()
            argv = [str(_HOOK), hook, "--adapter", "opencode"]
            env = os.environ | ledgers.environment(root)
            subprocess.run(argv, input=payload, env=env, check=True, capture_output=True)
            times.append((time.perf_counter() - started) * 1000)
    return Figure("a one-shot hook, p50", statistics.median(times), "ms", 200)


def _full_over_empty(full: Path, empty: Path, calls: int) -> Figure:
    times: tuple[list[float], list[float]] = ([], [])
    with closing(_Recorder(full)) as on_full, closing(_Recorder(empty)) as on_empty:
        for pair in zip(_frames(full, calls), _frames(empty, calls), strict=True):
            for recorder, (hook, line), samples in zip((on_full, on_empty), pair, times, strict=True):
                elapsed = recorder.send(line)
                if hook == "pre-tool-use":
                    samples.append(elapsed)
    ratio = statistics.median(times[0]) / statistics.median(times[1])
    return Figure(f"hook time on {_events(full):,} events over an empty ledger", ratio, "times", 1.2)


def _crowd(root: Path, calls: int) -> Figure:
    """Eight recorders, each sent its next frame the moment that it has answered the last."""

    def work(recorder: _Recorder) -> list[float]:
        with closing(recorder):
            timed = [(hook, recorder.send(line)) for hook, line in _frames(root, calls)]
        return [elapsed for hook, elapsed in timed if hook == "pre-tool-use"]

    with ThreadPoolExecutor(8) as pool:
        times = [t for each in pool.map(work, [_Recorder(root) for _ in range(8)]) for t in each]
    return Figure("a call's wait with eight busy recorders, p99", percentile(times, 99), "ms", 25)


def _extremes(root: Path, files: int) -> Iterator[Figure]:
    """The same calls in a wide project, and the cost of one large output."""
    with closing(_Recorder(root)) as recorder:

        def typical() -> float:
            return statistics.median(recorder.send(line) for _, line in _frames(root, 200))

        narrow = typical()
        for n in range(files):
            folder = root / "src" / "app" / str(n % 100)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{n}.py").touch()
        yield Figure(
            f"hook time among {files:,} files over an empty project", typical() / narrow, "times", 1.2
        )
        large = json.dumps(_OUTPUT * (2_000_000 // len(_OUTPUT))).encode()
        results = (line for hook, line in _frames(root, 5) if hook == "post-tool-use")
        times = [recorder.send(line.replace(json.dumps(_OUTPUT).encode(), large)) for line in results]
        yield Figure("storing a 2 MB output, which no call waits for", statistics.median(times), "ms")


def _long_lock(root: Path, seconds: int) -> Iterator[Figure]:
    """Another process holds the ledger while a session goes on, a frame every tenth of a second."""
    frames = [line for _, line in _frames(root, seconds * 10 // 3)]
    with closing(_Recorder(root)) as recorder:
        before, waits = _events(root), []
        with open(find_project(root).ledger_path.with_suffix(".lock")) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for line in frames:
                waits.append(recorder.send(line, stored=False))
                time.sleep(0.1)
        time.sleep(1)
        # Each frame is one event, and the session's start is one more.
        lost = len(frames) + 1 - (_events(root) - before)
    yield Figure(f"a lock held for {seconds} s: the first reply", waits[0], "ms")
    yield Figure(f"a lock held for {seconds} s: the slowest later reply", max(waits[1:]), "ms")
    yield Figure(f"a lock held for {seconds} s: lost or doubled", abs(lost), "events", 0)


def measure(quick: bool) -> Iterator[Figure]:
    scale = 10 if quick else 1
    with TemporaryDirectory() as scratch:

        def project(name: str) -> Path:
            (Path(scratch, name) / ".git").mkdir(parents=True)
            return Path(scratch, name).resolve()

        yield from _backlog(project("backlog"), 50_000 // scale)
        yield _one_shot(project("one-shot"), 30 // scale)
        yield _crowd(project("crowd"), 1000 // scale)
        yield from _extremes(project("wide"), 100_000 // scale)
        yield from _long_lock(project("locked"), 60 // scale)
        full = project("full")
        shutil.copytree(ledgers.million(quick) / ".git" / "harn", full / ".git" / "harn")
        yield _full_over_empty(full, project("empty"), 1000 // scale)


if __name__ == "__main__":
    main(measure)
