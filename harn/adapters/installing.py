"""What `init`, `doctor`, `demo` and `adapter bench` ask of an adapter."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from harn.system.project import Project

ToolCall = tuple[str, dict[str, Any]]


class OwnedFile(NamedTuple):
    name: str
    path: str  # From the project's root.
    comment: str  # What starts a comment in it, for the ownership header.
    body: str
    essential: bool = False  # The host runs it.


class Installed(NamedTuple):
    """A supported host that starts."""

    binary: str
    version: str
    generation: str  # Its column in the capability matrix.
    note: str | None  # Why it may not work as the tested versions do.


class Stage(Protocol):
    """A host that sees only a scratch folder, a private HOME and the scripted model."""

    @property
    def env(self) -> dict[str, str]: ...

    @property
    def model(self) -> str: ...

    def shell(self, command: str) -> ToolCall: ...

    def read(self, path: str) -> ToolCall: ...

    def edit(self, path: str, old: str, new: str) -> ToolCall: ...


class Installer(Protocol):
    def owned_files(self) -> list[OwnedFile]:
        """The files that make the host load harn, in the order of writing."""

    def settings_path(self) -> str:
        """Where the plugin looks for this machine's launcher, from the project's root."""

    def is_wired(self, project: Project) -> bool:
        """Whether the host finds harn's plugin in this project."""

    def caution(self, project: Project) -> str | None:
        """A side effect that wiring this project would have on the host."""

    def check_host(self, env: Mapping[str, str]) -> Installed:
        """The host on the PATH of `env`. Raises HarnError if it is missing or too old."""

    def check_loading(self, project: Project, env: Mapping[str, str], host: Installed) -> None:
        """Raise HarnError if something tells this host to pass the plugin over."""

    def host_configs(self, project: Project, env: Mapping[str, str]) -> list[Path]:
        """The files that could say so, whether or not they exist."""

    def is_neutral(self, folder: Path) -> bool:
        """Whether a host started below `folder` would find no project and no config at or above it."""

    def recording(self, generation: str) -> Path:
        """What a real host of this generation sent during one session, for `harn adapter bench`."""

    def read_stream(self, lines: Iterable[bytes]) -> tuple[str, str | None]:
        """The answer in a headless run's output, and the class of its failure."""

    def stage(self, host: Installed, root: Path, home: Path, model_url: str, path: str) -> Stage:
        """Prepare `root` and `home` for an offline run, with `path` as its PATH."""
