"""Each piece of the wiring: how it stands, and what `init` and `deinit` would do about it."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from harn.adapters.base import Adapter
from harn.core.errors import HarnError
from harn.core.events import now
from harn.system.assets import STARTER_CONFIG
from harn.system.project import CONFIG, Project
from harn.wiring import region, settings
from harn.wiring.findings import Finding
from harn.wiring.stamp import State, stamped, state_of

SKILL = ".agents/skills/harn/SKILL.md"
MAX_BYTES = 1 << 20

_SAID: dict[State, str] = {
    "current": "is current",
    "missing": "is missing",
    "outdated": "was written by another version of harn",
    "edited": "was edited by hand",
    "foreign": "was not written by harn",
}


class Piece(NamedTuple):
    name: str
    path: str  # From the project's root.
    state: State
    wanted: bytes | None  # The whole file, as `init` leaves it.
    left: bytes | None = None  # The whole file, as `deinit` leaves it.
    said: str | None = None  # Better words for its state than the usual ones.
    optional: bool = False  # A fresh clone lacks it, so its absence is no drift.
    essential: bool = False  # Nothing is recorded without it.
    remedy: str = "Move it away"

    def finding(self, command: str) -> Finding:
        """Its state, with a fix that ends in running `command`."""
        message = self.said or f"{self.path} {_SAID[self.state]}"
        if self.state == "current":
            return Finding(self.name, "ok", message)
        fix = {
            "edited": f"Keep a copy if you want the edit, then run: {command} --force",
            "foreign": f"{self.remedy}, then run: {command}",
        }.get(self.state, f"Run: {command}")
        return Finding(
            self.name, "note" if self.optional and self.state == "missing" else "fail", message, fix
        )

    def blocks(self, force: bool) -> bool:
        return self.state == "foreign" or (self.state == "edited" and not force)


def init_command(adapter: Adapter) -> str:
    return f"harn init --adapter {adapter.profile.id}"


def survey(project: Project, adapter: Adapter, on_failure: settings.OnFailure | None = None) -> list[Piece]:
    """Every piece, in the order of writing: a running host loads the plugin at once, so it comes last."""
    return [
        *local_pieces(project, adapter, on_failure),
        config_piece(project),
        *shared_pieces(project, adapter),
    ]


def shared_pieces(project: Project, adapter: Adapter) -> Iterator[Piece]:
    """The stamped pieces, which are the same on every machine and belong in the repository."""
    installer = adapter.installer()
    yield _region(project)
    yield _whole(project, "skill", SKILL, stamped("SKILL.md.j2", True, settings=installer.settings_path()))
    for file in installer.owned_files():
        text = stamped("header.j2", False, comment=file.comment, body=file.body)
        yield _whole(project, file.name, file.path, text)._replace(essential=file.essential)


def config_piece(project: Project) -> Piece:
    if os.path.lexists(project.config_path):
        return Piece("config", CONFIG, "current", None, said=f"{CONFIG} is yours, and stays as it is")
    said = f"{CONFIG} is missing, so the defaults apply"
    return Piece("config", CONFIG, "missing", STARTER_CONFIG.read_bytes(), said=said, optional=True)


def local_pieces(
    project: Project, adapter: Adapter, on_failure: settings.OnFailure | None = None
) -> Iterator[Piece]:
    """The settings that name this machine's launcher, and the file that keeps them out of git."""
    name = adapter.installer().settings_path()
    path = settings.locate(project, name)
    found = settings.read(path) if path else None
    if found is None and (project.root / name).is_symlink():
        yield Piece("launcher", name, "foreign", None)  # Whatever it leads to is not harn's to replace.
        return
    kept = found or settings.Settings("")
    wanted = replace(
        kept,
        launcher=settings.own_launcher(),
        on_failure=on_failure or kept.on_failure,
        wired_at=kept.wired_at or now(),
    )
    state, said = _compare(name, found, wanted) if path else ("missing", f"This machine has no {name} yet")
    borrowed = path not in (None, project.root / name)
    if borrowed and state == "current":
        yield Piece("launcher", name, state, None, said=f"{said}, as in the main checkout")
        return
    ignore = PurePosixPath(name).with_name(".gitignore")
    # It hides itself too, so that a clone has neither file.
    rules = stamped("header.j2", False, comment="#", body=f"/{PurePosixPath(name).name}\n/.gitignore\n")
    yield _whole(project, "ignore", str(ignore), rules)._replace(optional=path is None or borrowed)
    yield Piece("launcher", name, state, wanted.encode(), said=said, optional=True)


def _compare(name: str, found: settings.Settings | None, wanted: settings.Settings) -> tuple[State, str]:
    if found is None:
        return "outdated", f"{name} cannot be read"
    if not os.path.exists(found.launcher):
        return "outdated", f"{found.launcher} was moved or deleted"
    if found.launcher != wanted.launcher:
        return "outdated", f"{found.launcher} belongs to another installation of harn"
    if found.on_failure != wanted.on_failure:
        return "outdated", f"{name} says on_failure: {found.on_failure}"
    return "current", f"{found.launcher}, on failure {found.on_failure}"


def _whole(project: Project, name: str, path: str, text: str) -> Piece:
    try:
        state = state_of(_read(project.root, path), text, prose=path == SKILL)
    except HarnError as error:
        return _unusable(name, path, error)
    return Piece(name, path, state, text.encode())


def _region(project: Project) -> Piece:
    name, ours = "region", stamped("AGENTS.md.j2", True)
    try:
        text = _read(project.root, region.FILE)
        span = region.find(text or "")
        wanted, left = region.place(text, ours), region.remove(text or "")
    except HarnError as error:
        return _unusable(name, region.FILE, error)
    state = state_of(text[span] if text and span else None, ours, prose=True)
    if state == "foreign":  # The markers are harn's, so someone took the hash out.
        state = "edited"
    if left is None and (project.root / region.FILE).is_symlink():
        left = ""
    said = f"harn's region in {region.FILE} {_SAID[state]}"
    return Piece(name, region.FILE, state, wanted.encode(), None if left is None else left.encode(), said)


def _unusable(name: str, path: str, error: HarnError) -> Piece:
    return Piece(name, path, "foreign", None, said=error.message, remedy=error.fix or "Move it away")


def _read(root: Path, name: str) -> str | None:
    path = root / name
    if not os.path.lexists(path):
        return None
    if not path.is_file():
        raise HarnError(f"{name} is neither a file nor a link to one")
    if path.stat().st_size > MAX_BYTES:
        raise HarnError(f"{name} is larger than {MAX_BYTES >> 20} MiB", "Shorten it")
    try:
        text = path.read_bytes().decode()
    except OSError as error:
        raise HarnError(f"{name} cannot be read: {error.strerror}", "Make it readable") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:  # UTF-16 without a byte order mark passes for UTF-8.
        raise HarnError(f"{name} is not UTF-8 text", "Save it as UTF-8")
    return text
