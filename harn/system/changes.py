"""What has changed in a worktree since some moment, and what was lost. Its repository is only read."""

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
from harn.system.copies import in_the_way
from harn.system.process import Child

PATCH_BYTES = 160_000
FILE_PATCH_BYTES = 40_000
_PATHS_AT_ONCE = 200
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
    missing: str | None  # What git said of the paths that it could not take in.


class _Change(NamedTuple):
    path: str
    old: str | None  # A blob's id. None where there is no file.
    new: str | None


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
        self._missing: str | None = None
        self._start, self._staged = self._tree(), self._users_index()
        head = self._git("rev-parse", "--revs-only", "HEAD").decode().strip()
        # Each path that holds uncommitted work, and the versions of it that git itself keeps.
        self._earlier = {
            change.path: {change.old}
            for change in self._raw("diff-tree", "-r", head or self._empty(), self._start)
        }
        if self._earlier:
            listed = self._git("ls-files", "--stage", "-z", own=False)
            for about, _, path in (row.partition(b"\t") for row in listed.split(b"\0") if row):
                self._earlier.get(os.fsdecode(path), set()).add(about.split()[1].decode())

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
        return Diff(files, patch.kept.decode(errors="replace"), patch.whole, self._missing)

    def rescue(self, new_folder: Callable[[], Path]) -> list[str]:
        """Put back earlier uncommitted work that is gone, and list it. Copy out any that was changed.

        This is the last thing to ask, and nothing cuts it short: the snapshot is about to be deleted.
        """
        if not self._earlier:
            return []
        self._heed = lambda: None
        compare = ("diff-tree", "-r", self._start, self._tree())
        touched = [change for change in self._raw(*compare) if change.path in self._earlier]
        if not touched:
            return []
        unmoved = {change.path for change in self._raw(*compare, "--find-renames", "--diff-filter=D")}
        gone = {
            change.path: change.old
            for change in touched
            if (
                change.new in self._earlier[change.path]
                if change.new
                else change.path in unmoved and not in_the_way(self._root, change.path)
            )
        }
        self._git("read-tree", self._start)
        if changed := [change.path for change in touched if change.old and change.path not in gone]:
            folder = new_folder()
            self._check_out(changed, f"--prefix={folder}/")
            self._warn(
                f"The loop changed your uncommitted work in {_some(changed)}. What you had is in {folder}"
            )
        self._check_out([path for path, old in gone.items() if old], "--force")
        for path in (path for path, old in gone.items() if not old):
            (self._root / path).unlink()
        if gone:
            self._warn(
                f"The loop discarded your uncommitted work in {_some(list(gone))}, so harn put it back."
                " Any check or review ran without it."
            )
        return list(gone)

    def _check_out(self, paths: list[str], how: str) -> None:
        for start in range(0, len(paths), _PATHS_AT_ONCE):
            self._git("checkout-index", how, "--", *paths[start : start + _PATHS_AT_ONCE])

    def _raw(self, *compare: str) -> list[_Change]:
        """Submodules are left out, since no snapshot holds their files."""
        words = self._git(*compare, "--raw", "-z", "--ignore-submodules").split(b"\0")
        return [
            _Change(
                os.fsdecode(path),
                *(blob if blob.strip("0") else None for blob in about.decode().split()[2:4]),
            )
            for about, path in zip(words[::2], words[1::2], strict=False)
        ]

    def _empty(self) -> str:
        return self._git("mktree").decode().strip()

    def _tree(self) -> str:
        self._missing = None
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
            self._missing = child.complaint()
            self._warn(f"Some paths are missing from the diff. {one_line(child.complaint(), 300)}")
        elif code:
            raise RunError(Failure("host_error", f"git {args[0]} failed: {one_line(child.complaint(), 300)}"))
        return bytes(output)


def _some(paths: list[str]) -> str:
    return ", ".join(map(one_line, paths[:10])) + (f" and {len(paths) - 10:,} more" if paths[10:] else "")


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
