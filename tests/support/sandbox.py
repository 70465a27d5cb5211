"""A private HOME and a git repository, in which the installed commands and the real host run."""

import json
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from harn.adapters.opencode.offline import offline_env, skip_plugin_install
from harn.core.contract import PAYLOADS, HarnEvent
from harn.ledger import queries
from harn.ledger.store import reading
from harn.system.project import find_project

CHECKOUT = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
LATEST, OLDER, V1 = "2.2.5", "2.1.2", "1.19.5"
BARE_PATH = "/usr/bin:/bin"


def on(*versions):
    """Run a test once on each of these host versions."""
    return pytest.mark.parametrize("box", versions, indirect=True)


def until(condition, seconds=30):
    """Poll for something that another process brings about, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


class Sandbox:
    def __init__(self, folder, model, version=LATEST, timed=False):
        self.model, self.version = model, version
        # The last tier of the host's compiler takes a fifth of its processor time, and is no use in a test.
        self._tuning = {} if timed else {"BUN_JSC_useFTLJIT": "0"}
        self.home, self.root = folder.resolve() / "home", folder.resolve() / "project"
        self.binary = CHECKOUT / ".hosts" / version / "opencode"
        assert self.binary.exists(), f"OpenCode {version} is missing. Run: scripts/host {version}"
        self._mark = uuid.uuid4().hex
        self.configure_host()
        self.root.mkdir()
        self.git("init", "-q", "-b", "main")
        self.git("commit", "-q", "--allow-empty", "-m", "Start")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()

    def configure_host(self, **config):
        """Lay `config` over the host's global opencode.json."""
        path = f"{BIN}:{self.binary.parent}:{BARE_PATH}"
        self.env = offline_env(self.home, self.model.url, path, config)
        self.env |= {"LANG": "C.UTF-8", "SANDBOX_MARK": self._mark, **self._tuning}

    def processes(self, containing=""):
        """The live processes that descend from this sandbox, known by a mark in their environment."""
        return [
            process
            for process in psutil.process_iter(["environ", "cmdline"])
            if (process.info["environ"] or {}).get("SANDBOX_MARK") == self._mark
            and containing in " ".join(process.info["cmdline"] or ())
        ]

    def start(self, *argv, cwd=None, env=None, **options):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [str(word) for word in argv],
            cwd=cwd or self.root,
            env=self.env | (env or {}),
            **{"encoding": "utf-8", **streams, **options},
        )

    def run(self, *argv, input="", code=0, **options):
        """Run a command to its end. It must exit with `code` (any, if None) and print no traceback."""
        process = self.start(*argv, **options)
        stdout, stderr = process.communicate(input, timeout=150)
        assert "Traceback" not in stderr, stderr
        assert code in (None, process.returncode), f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)

    def git(self, *args, **options):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        return self.run("git", *identity, *args, **options).stdout

    def harn(self, *args, **options):
        return self.run(BIN / "harn", *args, **options)

    def rows(self, *args, **options):
        """The objects that `harn ARGS --json` prints."""
        return [json.loads(line) for line in self.harn(*args, "--json", **options).stdout.split("\n") if line]

    def events(self, event_type=None, cwd=None):
        """The ledger's events, each of which must keep the published contract."""
        with reading(find_project(cwd or self.root)) as db:
            events = [event.public() for event in queries.events(db)]
        for event in events:
            PAYLOADS[HarnEvent.model_validate(event).event_type].model_validate(event["payload"])
        return [event for event in events if event_type in (None, event["event_type"])]

    def payloads(self, event_type, cwd=None):
        return [event["payload"] for event in self.events(event_type, cwd)]

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def init(self, config=None):
        """Wire the project, with this text as its harn config if one is given."""
        if config is not None:
            self.write(".harn/config.yaml", config)
        self.harn("init", "--adapter", "opencode")
        if self.version == V1:
            skip_plugin_install(self.root / ".opencode")

    def hook(self, name, session_id="ses_a", **fields):
        """Send one payload through one-shot agent-hook, and return the reply."""
        payload = json.dumps({"session_id": session_id, "cwd": str(self.root), **fields})
        return json.loads(self.run(BIN / "agent-hook", name, "--adapter", "opencode", input=payload).stdout)

    def serve(self, *hooks):
        """Send (hook, fields) pairs through one resident agent-hook, and return the replies."""
        base = {"session_id": "ses_a", "cwd": str(self.root)}
        frames = [
            {"id": n, "hook": name, "payload": base | fields} for n, (name, fields) in enumerate(hooks, 1)
        ]
        lines = "".join(json.dumps(frame) + "\n" for frame in frames)
        served = self.run(BIN / "agent-hook", "serve", "--adapter", "opencode", input=lines)
        return [json.loads(line) for line in served.stdout.split("\n") if line]

    def host_argv(self, *flags, service=False):
        mode = () if service or self.version == V1 else ("--standalone",)
        return (self.binary, "run", *mode, "--format", "json", *flags)

    def opencode(self, prompt, *flags, service=False, **options):
        """One bare `opencode run`, standalone unless `service`."""
        return self.run(*self.host_argv(*flags, service=service), input=prompt, **options)
