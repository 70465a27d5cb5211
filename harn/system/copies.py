"""Private copies of files that would otherwise be lost."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from harn.core.errors import HarnError
from harn.system.project import Project

_KEPT = "kept"


def kept_files(project: Project) -> Iterable[Path]:
    return (project.state_dir / _KEPT).rglob("*")


def new_folder(project: Project, cause: str) -> Path:
    project.make_state_dir()
    (kept := project.state_dir / _KEPT).mkdir(mode=0o700, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=f"{cause}-{time.strftime('%Y%m%d-%H%M%S')}-", dir=kept))


def in_the_way(root: Path, path: str) -> Path | None:
    """What writing `path` would replace: itself, or a file or link where it needs a folder."""
    for above in reversed(Path(path).parents[:-1]):
        if (root / above).is_symlink() or (root / above).is_file():
            return above
    return Path(path) if os.path.lexists(root / path) else None


def keep(project: Project, root: Path, paths: Iterable[str], cause: str) -> Path | None:
    """Copy whatever is at these paths under `root`, and say where to. None if nothing is."""
    if not (found := {there for path in paths if (there := in_the_way(root, path))}):
        return None
    try:
        folder = new_folder(project, cause)
        for path in found:
            if found.isdisjoint(path.parents):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                if (root / path).is_dir() and not (root / path).is_symlink():
                    shutil.copytree(root / path, folder / path, symlinks=True)
                else:
                    shutil.copy2(root / path, folder / path, follow_symlinks=False)
    except OSError as error:
        problem = f"The {cause} was not begun, because its files could not be copied first: {error}"
        raise HarnError(problem, f"Make them readable, or make room in {project.state_dir}") from None
    return folder
