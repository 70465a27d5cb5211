"""Writing and removing several files, all or nothing."""

import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from harn.core.errors import HarnError


def apply(root: Path, changes: Mapping[str, bytes | None]) -> None:
    """Give each file its content, or remove it for None. A failure or a Ctrl-C undoes what was done."""
    name = ""
    try:
        with ExitStack() as folders, ExitStack() as scraps, ExitStack() as undo:
            steps = []
            for name, content in changes.items():
                # Content goes through a link, so that the link survives.
                path = root / name if content is None else Path(os.path.realpath(root / name))
                steps.append((name, path, *_stage(path, content, scraps, folders)))
            for name, path, draft, backup in steps:  # noqa: B007 - The message below uses the name.
                if backup:
                    undo.callback(backup.replace, path)
                else:
                    undo.callback(path.unlink, missing_ok=True)
                if draft:
                    draft.replace(path)
                else:
                    path.unlink()
            undo.pop_all()
    except OSError as error:
        raise HarnError(
            f"{name} cannot be changed: {error.strerror}. Nothing was changed.",
            "Check that the disk has room, and that you can write the file and the folders above it.",
        ) from error
    for name in (name for name, content in changes.items() if content is None):
        for folder in Path(name).parents[:-1]:
            _prune(root / folder)


def _prune(folder: Path) -> None:
    with suppress(OSError):  # It is not empty.
        folder.rmdir()


def _stage(
    path: Path, content: bytes | None, scraps: ExitStack, folders: ExitStack
) -> tuple[Path | None, Path | None]:
    """Do all that needs room on the disk, so that only renames are left. Gives the draft and the backup."""
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir()
            folders.callback(_prune, folder)
    draft = backup = None
    if os.path.lexists(path):
        path.open("r+b").close()  # A rename would go over a file that its owner made read-only.
        backup = _scrap(path, "old", scraps)
        shutil.copy2(path, backup, follow_symlinks=False)
    if content is not None:
        draft = _scrap(path, "new", scraps)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if backup:
            shutil.copymode(path, draft)
    return draft, backup


def _scrap(path: Path, kind: str, scraps: ExitStack) -> Path:
    scrap = path.with_name(f".{path.name}.{os.getpid()}.{kind}")
    scraps.callback(scrap.unlink, missing_ok=True)
    return scrap
