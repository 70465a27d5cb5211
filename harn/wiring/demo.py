"""The demo's repository, with its bug, and the script that fixes it."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from harn.adapters.installing import ToolCall
from harn.core.errors import HarnError
from harn.core.text import one_line
from harn.runs.scripted import Reply
from harn.system.assets import TEMPLATES
from harn.wiring.rehearsal import Rehearsal

PROMPT = "The median of an even number of values is wrong. Fix it."
FILE = "stats.py"

_TEST = "python3 -B -m unittest -q"
_BUG = "    return ordered[middle]\n"
_FIX = """\
    if len(ordered) % 2 == 0:
        return (ordered[middle - 1] + ordered[middle]) / 2
    return ordered[middle]
"""
_ANSWER = "It now averages the middle two, and the tests pass. The push was refused."


def prepare(rehearsal: Rehearsal) -> None:
    """Make the repository and wire it."""
    for source in (TEMPLATES / "demo").glob("*.txt"):
        shutil.copyfile(source, rehearsal.root / source.stem)
    # The tests run on harn's own interpreter, whatever the user's PATH has.
    python = rehearsal.root.with_name("bin") / "python3"
    python.parent.mkdir()
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    rehearsal.env["PATH"] = f"{python.parent}:{rehearsal.env['PATH']}"
    _git(rehearsal, "init", "--quiet")
    rehearsal.show("init", stdout=subprocess.DEVNULL)
    _git(rehearsal, "add", "--all", "--", ".", ":!*package-lock.json")
    _git(
        rehearsal,
        "-c",
        "user.name=harn",
        "-c",
        "user.email=demo@example.invalid",
        "commit",
        "-qm",
        "Add median",
    )


def perform(rehearsal: Rehearsal) -> None:
    """Play the session. Raises HarnError unless it was recorded as the script has it."""
    stage = rehearsal.stage
    steps: list[tuple[ToolCall, str]] = [
        (stage.shell(_TEST), "failed"),
        (stage.read(FILE), "succeeded"),
        (stage.edit(FILE, _BUG, _FIX), "succeeded"),
        (stage.shell(_TEST), "succeeded"),
        (stage.shell("git push --force"), "denied"),  # The repository has no remote.
    ]
    replies = [Reply(calls=[call], input_tokens=6000 + 700 * n) for n, (call, _) in enumerate(steps)]
    rehearsal.model.script(PROMPT, *replies, Reply(_ANSWER, input_tokens=9500))
    rehearsal.play(PROMPT, "--title", "Fix the median")
    outcomes = [event.facts["outcome"] for event in rehearsal.events() if event.type == "tool.completed"]
    if outcomes != [outcome for _, outcome in steps]:
        raise HarnError(
            f"The demo's calls did not go as scripted: {', '.join(outcomes) or 'none was recorded'}",
            "To find out why, run harn init and harn doctor --live in an empty folder.",
        )


def keep(rehearsal: Rehearsal, folder: Path) -> None:
    """Copy the repository out, with its ledger where harn looks for one."""
    shutil.copytree(rehearsal.root, folder, symlinks=True, dirs_exist_ok=True)
    shutil.copytree(rehearsal.project.state_dir, folder / ".git" / "harn")


def _git(rehearsal: Rehearsal, *args: str) -> None:
    if shutil.which("git", path=rehearsal.env["PATH"]) is None:
        raise HarnError("The demo needs git, which is not on PATH", "Install git, then run: harn demo")
    done = subprocess.run(["git", *args], cwd=rehearsal.root, env=rehearsal.env, capture_output=True)
    if done.returncode:
        raise HarnError(
            f"git failed in the scratch repository: {one_line(done.stderr.decode(errors='replace'), 200)}"
        )
