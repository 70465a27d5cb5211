"""Find the OpenCode that an environment would run, and its version."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from typing import NamedTuple

from harn.adapters.opencode.profile import PROFILE
from harn.core.errors import HarnError
from harn.core.text import one_line

_VERSION = re.compile(r"\d+\.\d+\.\d+\S*")


class Host(NamedTuple):
    binary: str
    version: str

    @property
    def generation(self) -> str:
        """The key of this host's column in the capability matrix. Preview builds call themselves 0.0.0."""
        return "V1" if self.version.startswith("1.") else "V2"


class HostMissingError(HarnError):
    """The agent is not installed, or does not start."""


def find_host(env: Mapping[str, str]) -> Host:
    """The first `opencode` on the PATH of `env`."""
    install = f"Install it with: {PROFILE.install_hint}"
    found = shutil.which(PROFILE.binary, path=env.get("PATH", os.defpath))
    if found is None:
        raise HostMissingError(f"{PROFILE.name} is not on PATH", install)
    binary = os.path.abspath(found)
    try:
        said = subprocess.run(
            [binary, "--version"], env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HostMissingError(f"{binary} does not start: {error}", install) from None
    version = _VERSION.search(said.stdout.decode(errors="replace"))
    if said.returncode or version is None:
        detail = one_line((said.stderr or said.stdout).decode(errors="replace"), 200)
        raise HostMissingError(f"{binary} does not report a version: {detail}", install)
    return Host(binary, version[0])
