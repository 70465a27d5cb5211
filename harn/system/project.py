"""Where a project keeps its configuration and its ledger."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harn.core.errors import HarnError

CONFIG = ".harn/config.yaml"
_PLAIN_STATE = ".harn/state"
_LEDGER = "ledger.db"


class Project(NamedTuple):
    """One worktree. All worktrees of a repository share `state_dir`."""

    root: Path
    state_dir: Path
    git_dir: Path | None  # The common git directory; None outside git.

    @property
    def config_path(self) -> Path:
        return self.root / CONFIG

    @property
    def ledger_path(self) -> Path:
        return self.state_dir / _LEDGER

    def worktrees(self) -> set[Path]:
        """This worktree, and the others of its repository."""
        if self.git_dir is None:
            return {self.root}
        links = [
            Path(link.parent, os.fsdecode(link.read_bytes()).strip())
            for link in self.git_dir.glob("worktrees/*/gitdir")
        ]
        return {self.root, *(git.resolve().parent for git in (self.git_dir, *links) if git.name == ".git")}

    def make_state_dir(self) -> None:
        """Create the private folder for the ledger, hidden from any repository around it."""
        ignore = self.state_dir / ".gitignore"
        if not ignore.exists():
            self.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            ignore.touch(mode=0o600)
            ignore.write_text("*\n")


@contextmanager
def alone(project: Project, job: str, refusal: HarnError) -> Iterator[None]:
    """Keep any other process from doing the same job in this project meanwhile."""
    project.make_state_dir()
    with open(os.open(project.state_dir / f"{job}.lock", os.O_WRONLY | os.O_CREAT, 0o600), "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise refusal from None
        yield


def find_project(start: str | Path = ".", nested: bool = False) -> Project:
    """The nearest repository or wired folder at or above `start`, else `start` itself.

    A host loads the plugin of a wired project in a repository inside it too, such as a submodule. So that
    repository is part of the project, unless it is wired itself or `nested` asks for it.
    """
    folder = Path(os.path.realpath(start))
    above = (folder, *folder.parents)
    wired = next((f for f in above if os.path.exists(f / CONFIG)), None)
    root = next((f for f in above if f == wired or os.path.exists(f / ".git")), folder)
    git_dir = _common_git_dir(root)
    if wired and wired != root and not nested and (outer := _common_git_dir(wired)) != git_dir:
        root, git_dir = wired, outer
    if moved := os.environ.get("HARN_STATE_DIR"):
        return Project(root, Path(moved).absolute(), git_dir)
    # A ledger begun before `git init` stays where it is.
    if git_dir is None or (root / _PLAIN_STATE / _LEDGER).exists():
        return Project(root, root / _PLAIN_STATE, git_dir)
    return Project(root, git_dir / "harn", git_dir)


def _common_git_dir(root: Path) -> Path | None:
    """Follow gitrepository-layout(5) by hand, because a hook cannot count on `git` being on PATH."""
    git = root / ".git"
    if git.is_file():
        git = root / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
    if (common := git / "commondir").is_file():
        git = git / os.fsdecode(common.read_bytes()).strip()
    return git.resolve() if git.is_dir() else None
