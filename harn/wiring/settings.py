"""This machine's part of the wiring: which launcher the plugin starts, and what it does if that fails."""

import os
import sys
import sysconfig
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from harn.core.errors import HarnError
from harn.system.project import Project

LAUNCHER = "agent-hook"

OnFailure = Literal["refuse", "allow"]


class Settings(Struct, frozen=True):
    launcher: Annotated[str, Meta(pattern=r"^/[^\x00]*$")]
    on_failure: OnFailure = "refuse"
    # When recording began, in milliseconds since the epoch. Kept here, it outlives a deleted ledger.
    wired_at: Annotated[int, Meta(ge=0, le=2**47)] | None = None

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def own_launcher() -> str:
    """The agent-hook that was installed with the running harn."""
    # `pip install --user` puts scripts elsewhere than the interpreter's own folder for them.
    for folder in (Path(sys.argv[0]).resolve().parent, Path(sysconfig.get_path("scripts")).resolve()):
        if os.access(folder / LAUNCHER, os.X_OK):
            return str(folder / LAUNCHER)
    raise HarnError(f"This installation of harn has no {LAUNCHER} command", "Install harn again.")


def locate(project: Project, name: str) -> Path | None:
    """The file that the plugin obeys: this worktree's own, else the main checkout's."""
    roots = [project.root, *([project.git_dir.parent] if project.git_dir else [])]
    return next((root / name for root in roots if (root / name).exists()), None)


def read(path: Path) -> Settings | None:
    """None if the file does not hold valid settings."""
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Settings)
    except (OSError, ValueError, msgspec.DecodeError):
        return None
