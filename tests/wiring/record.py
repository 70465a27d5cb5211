"""Run one session on each real host, and keep what it sent. scripts/record-bench runs this."""

import json
import shlex
import tempfile
from pathlib import Path

from harn.adapters.opencode import install
from harn.runs.scripted import Reply, ScriptedModel
from harn.wiring import replay
from tests.support.host import host_record, on_file, shell, subagent
from tests.support.sandbox import BIN, LATEST, V1, Sandbox, until


def record(box):
    """The text of a recording, with a line for each frame so that a change shows in a diff."""
    box.write(replay.EDITED, "untidy\n")
    # A rule of the host's own makes a wait, even on a host where harn's rules cannot ask.
    box.configure_host(permission={"bash": {"pwd": "ask"}})
    box.init(replay.CONFIG)
    heard, tee = box.home / "frames", box.home / "agent-hook"
    tee.write_text(
        f'#!/bin/sh\ntee -a {shlex.quote(str(heard))} | {shlex.quote(str(BIN / "agent-hook"))} "$@"\n'
    )
    tee.chmod(0o755)
    box.write(install.settings_path(), json.dumps({"launcher": str(tee)}))
    box.model.script("Say who you are.", shell(box, "echo $OPENCODE_SESSION_ID"), "A subagent.")
    box.model.script(
        replay.PROMPT,
        Reply("First, a log.", shell(box, f"echo start > {replay.SHELL_EDITED}; exit 3").calls),
        on_file(box, "read", replay.EDITED),
        on_file(box, "edit", replay.EDITED, oldString="untidy", newString="tidy"),
        shell(box, f"rm {replay.EDITED}"),
        shell(box, "date +done"),
        subagent(box, "Say who you are."),
        Reply(calls=shell(box, "pwd").calls, input_tokens=99_000),  # So full that the host compacts.
    )
    box.model.script("", replay.ANSWER)  # Compaction takes the prompt away.
    stream = box.opencode(replay.PROMPT, "--auto").stdout
    until(lambda: not box.processes("agent-hook"))
    frames = [json.loads(line) for line in heard.read_text().splitlines()]
    calls, cost = host_record(box)
    unauthorized = box.opencode(box.model.script("Log in.", Reply("Bad key", status=401)), code=None).stdout
    parts = {
        "frames": [{key: value for key, value in frame.items() if key != "pid"} for frame in frames],
        "stream": map(json.loads, stream.splitlines()),
        "unauthorized_stream": map(json.loads, unauthorized.splitlines()),
    }
    head = json.dumps({"host_version": box.version, "host_calls": calls, "host_cost": cost})[:-1]
    rows = {
        name: ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
        for name, rows in parts.items()
    }
    text = head + "".join(f',\n"{name}": [\n{lines}\n]' for name, lines in rows.items()) + "}\n"
    # V1 also gives paths without their first slash.
    text = text.replace(str(box.root.parent)[1:], replay.ROOT[1:].partition("/")[0])
    return text.replace(box.model.url, "http://127.0.0.1/v1")


if __name__ == "__main__":
    for generation, version in (("V2", LATEST), ("V1", V1)):
        with (
            tempfile.TemporaryDirectory() as folder,
            ScriptedModel() as model,
            Sandbox(Path(folder), model, version) as sandbox,
        ):
            install.recording(generation).write_text(record(sandbox))
        print(f"Recorded OpenCode {version}")
