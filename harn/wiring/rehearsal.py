"""The real host and the real harn commands in a scratch project, with a script in place of a model."""

import json
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harn.adapters.base import Adapter
from harn.adapters.installing import Installed
from harn.core.errors import HarnError
from harn.core.events import Recorded
from harn.core.text import one_line
from harn.ledger.queries import events
from harn.ledger.store import reading
from harn.runs.scripted import ScriptedModel
from harn.system.project import Project
from harn.wiring.settings import own_launcher

_SECONDS = 90
# Only what shapes the output is passed on. No key, login or setting of the user's gets in.
_PASSED = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "TERM", "COLORTERM", "NO_COLOR", "COLUMNS")


class Rehearsal:
    def __init__(
        self, folder: Path, model: ScriptedModel, adapter: Adapter, host: Installed, env: Mapping[str, str]
    ) -> None:
        self.model, self._adapter = model, adapter
        self.root, home = folder / "project", folder / "home"
        self.project = Project(self.root, folder / "state", None)
        self.root.mkdir()
        self.stage = adapter.installer().stage(host, self.root, home, model.url, env.get("PATH", ""))
        self.env = {name: env[name] for name in _PASSED if name in env} | self.stage.env
        self.env |= {"HARN_STATE_DIR": str(self.project.state_dir), "TMPDIR": str(folder)}
        lend_packages(home)

    def _harn(self, *args: str, **options: Any) -> subprocess.CompletedProcess[Any]:
        """Run a harn command there. Being a process of its own, it leaves no note in the user's HOME."""
        argv = [str(Path(own_launcher()).with_name("harn")), *args]
        with subprocess.Popen(
            argv, cwd=self.root, env=self.env, stdin=subprocess.DEVNULL, **options
        ) as child:
            try:
                stdout, stderr = child.communicate()
            except KeyboardInterrupt:
                child.terminate()  # Unlike a kill, this lets a run stop its host.
                child.wait()
                raise
        return subprocess.CompletedProcess(argv, child.returncode, stdout, stderr)

    def show(self, *args: str, **options: Any) -> None:
        """Run a harn command on this process's own output. It must succeed."""
        if self._harn(*args, **options).returncode:
            raise HarnError(f"harn {args[0]} failed in the scratch project")

    def play(self, prompt: str, *flags: str) -> None:
        """Run the session that `prompt` cues. Raises HarnError unless it ends well."""
        limits = (
            "--adapter",
            self._adapter.profile.id,
            "--model",
            self.stage.model,
            "--timeout",
            str(_SECONDS),
        )
        done = self._harn(
            "run", *limits, *flags, "--json", prompt, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        if done.returncode:
            said = json.loads(done.stdout)["error"] if done.stdout else done.stderr.decode(errors="replace")
            raise HarnError(
                f"The scripted session failed: {one_line(said, 300)}",
                f"Check that `{self._adapter.profile.binary} --version` works with an empty HOME.",
            )

    def events(self) -> list[Recorded]:
        with reading(self.project) as db:
            return list(events(db))


@contextmanager
def rehearse(adapter: Adapter, host: Installed, env: Mapping[str, str]) -> Iterator[Rehearsal]:
    # A host looks upwards for settings, so TMPDIR inside a project would bring that project's servers in.
    places = (Path(name).resolve() for name in (tempfile.gettempdir(), "/tmp", "/var/tmp"))
    place = next(filter(adapter.installer().is_neutral, places), None)
    if place is None:
        raise HarnError("Each temporary folder is inside a project", "Set TMPDIR to a folder that is not.")
    with (
        tempfile.TemporaryDirectory(prefix="harn-", dir=place, ignore_cleanup_errors=True) as folder,
        ScriptedModel() as model,
    ):
        yield Rehearsal(Path(folder), model, adapter, host, env)


def lend_packages(home: Path) -> None:
    """Python finds what `pip install --user` installed through HOME, so a private one needs a link to it."""
    packages = Path(site.getusersitepackages())
    if str(packages) in sys.path and packages.is_relative_to(Path.home()):
        link = home / packages.relative_to(Path.home())
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(packages)
