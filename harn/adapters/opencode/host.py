"""Find the OpenCode that an environment would run, and its version."""

import os
import re
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from harn.adapters.opencode.profile import PROFILE
from harn.core.result import Failure, RunError
from harn.core.text import one_line, unstyled
from harn.system.process import Child

_VERSION = re.compile(r"\d+\.\d+\.\d+\S*")
_PATIENCE = 30


class Host(NamedTuple):
    binary: str
    version: str

    @property
    def generation(self) -> str:
        """The key of this host's column in the capability matrix. Preview builds call themselves 0.0.0."""
        return "V1" if self.version.startswith("1.") else "V2"


class HostMissingError(RunError):
    """The agent is not installed, or does not start."""

    def __init__(self, message: str) -> None:
        super().__init__(Failure("host_missing", message, f"Install it with: {PROFILE.install_hint}"))


def find_host(env: Mapping[str, str], heed: Callable[[], None] = lambda: None) -> Host:
    """The first `opencode` on the PATH of `env`. `heed` may end the wait for it by raising."""
    found = shutil.which(PROFILE.binary, path=env.get("PATH", os.defpath))
    if found is None:
        raise HostMissingError(f"{PROFILE.name} is not on PATH")
    binary, said, started = os.path.abspath(found), bytearray(), time.monotonic()
    try:
        child = Child([binary, "--version"], env, os.getcwd())
    except OSError as error:
        raise HostMissingError(f"{binary} does not start: {error.strerror}") from None

    def patient() -> None:
        heed()
        if time.monotonic() - started > _PATIENCE:
            raise TimeoutError

    with suppress(TimeoutError):
        child.finish(lambda line: said.extend(line[: max(4000 - len(said), 0)]), patient)
    output = unstyled(said.decode(errors="replace"))
    if version := _VERSION.search(output):
        return Host(binary, version[0])
    raise HostMissingError(
        f"{binary} does not report a version: {one_line(child.complaint() or output, 200)}"
    )
