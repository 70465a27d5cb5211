"""What has changed in a worktree since some moment, found without writing to its repository."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from harn.core.result import Failure, RunError
from harn.core.text import one_line
from harn.system.process import Child

PATCH_BYTES = 160_000
FILE_PATCH_BYTES = 40_000
# A split index would be written into the repository, and a monitor would be left running.
_SETTINGS = ("core.splitIndex=false", "core.fsmonitor=false", "core.safecrlf=false", "core.quotePath=false")


class ChangedFile(NamedTuple):
    path: str
    added: int | None  # Lines. None for a binary file.
    removed: int | None


class Diff(NamedTuple):
    files: list[ChangedFile]
    patch: str
    whole: bool  # False if the patch had to be cut.


class Changes:
    """Has an index and an object store of its own. The repository's store is only read."""

    def __init__(
        self,
        root: Path,
        scratch: Path,
        env: Mapping[str, str],
        heed: Callable[[], None],
        warn: Callable[[str], None],
    ) -> None:
        self._root, self._env, self._heed, self._warn = root, env, heed, warn
        self._own: dict[str, str] = {}
        index, objects = (self._git("rev-parse", "--git-path", name)[:-1] for name in ("index", "objects"))
        (scratch / "objects/info").mkdir(parents=True)
        (scratch / "objects/info/alternates").write_bytes(os.path.join(os.fsencode(root), objects) + b"\n")
        with suppress(FileNotFoundError):
            # With the times that the user's index knows, unchanged files are not read again.
            shutil.copy2(root / os.fsdecode(index), scratch / "index")
        self._own = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_OBJECT_DIRECTORY": f"{scratch}/objects"}
        self._start, self._staged = self._tree(), self._users_index()

    def diff(self, heed: Callable[[], None]) -> Diff:
        """From the start until now, new files included and ignored files not."""
        self._heed = heed
        if self._users_index() != self._staged:
            self._warn("Something other than harn changed the git index meanwhile. See: git status")
        compare = ("diff-tree", "-r", self._start, self._tree())
        rows = [row.split(b"\t", 2) for row in self._git(*compare, "--numstat", "-z").split(b"\0") if row]
        files = [
            ChangedFile(path.decode(errors="replace"), *(None if n == b"-" else int(n) for n in counts))
            for *counts, path in rows
        ]
        patch = _Patch()
        self._git(*compare, "--patch", "--find-renames", on_line=patch.add)
        return Diff(files, patch.kept.decode(errors="replace"), patch.whole)

    def _tree(self) -> str:
        self._git("add", "--all", "--ignore-errors", partly=True)
        return self._git("write-tree").decode().strip()

    def _users_index(self) -> bytes:
        """A digest of what is staged. The file itself changes whenever git refreshes its times."""
        digest = sha256()
        self._git("ls-files", "--stage", on_line=digest.update, own=False)
        return digest.digest()

    def _git(
        self,
        *args: str,
        on_line: Callable[[bytes], None] | None = None,
        partly: bool = False,
        own: bool = True,
    ) -> bytes:
        """With `partly`, exit code 1 means that some paths were passed over."""
        output = bytearray()
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        try:
            child = Child(
                ["git", *settings, *args], {**self._env, **(self._own if own else {})}, str(self._root)
            )
        except OSError as error:
            raise RunError(Failure("host_missing", f"git does not start: {error.strerror}")) from None
        code = child.finish(on_line or output.extend, self._heed)
        if code == 1 and partly:
            self._warn(f"Some paths are missing from the diff. {one_line(child.complaint(), 300)}")
        elif code:
            raise RunError(Failure("host_error", f"git {args[0]} failed: {one_line(child.complaint(), 300)}"))
        return bytes(output)


def worktree_of(folder: Path) -> Path | None:
    """The nearest one, as git finds it. A project can be a folder in one, or hold one as a submodule."""
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)


@contextmanager
def changes_from_now(
    root: Path, env: Mapping[str, str], heed: Callable[[], None], warn: Callable[[str], None]
) -> Iterator[Changes]:
    with tempfile.TemporaryDirectory(prefix="harn-loop-") as scratch:
        yield Changes(root, Path(scratch), env, heed, warn)


class _Patch:
    """Keeps the start of each file's patch, so that one generated file cannot crowd out the rest."""

    def __init__(self) -> None:
        self.kept, self.whole = bytearray(), True
        self._room: int | None = 0

    def add(self, line: bytes) -> None:
        if line.startswith(b"diff --git "):
            left = PATCH_BYTES - len(self.kept)
            self._room = min(FILE_PATCH_BYTES, left) if left > len(line) else None
        if self._room is None:
            self.whole = False
        elif len(line) <= self._room:
            self.kept += line
            self._room -= len(line)
        else:
            self.kept += b"[The rest of this file's diff is left out.]\n"
            self._room, self.whole = None, False
