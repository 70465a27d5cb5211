"""What `harn init` asks of an adapter."""

from typing import Protocol

from harn.system.project import Project


class Installer(Protocol):
    def owned_files(self) -> dict[str, str]:
        """The text of each file that the host loads, by its path from the project's root."""

    def settings_path(self) -> str:
        """Where the plugin looks for this machine's launcher, from the project's root."""

    def is_wired(self, project: Project) -> bool:
        """Whether the host finds harn's plugin in this project."""
