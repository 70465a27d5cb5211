"""What `harn init` asks of an adapter."""

from typing import NamedTuple, Protocol

from harn.system.project import Project


class OwnedFile(NamedTuple):
    name: str
    path: str  # From the project's root.
    comment: str  # What starts a comment in it, for the ownership header.
    body: str


class Installer(Protocol):
    def owned_files(self) -> list[OwnedFile]:
        """The files that make the host load harn, in the order of writing."""

    def settings_path(self) -> str:
        """Where the plugin looks for this machine's launcher, from the project's root."""

    def is_wired(self, project: Project) -> bool:
        """Whether the host finds harn's plugin in this project."""
