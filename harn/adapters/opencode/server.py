"""A server to talk to: one that harn starts and ends, or one that was there already."""

import queue
import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import monotonic
from urllib.parse import urlsplit

from harn.adapters.opencode.api import Api
from harn.adapters.opencode.driver import Driver, understood
from harn.adapters.opencode.failures import failure
from harn.adapters.opencode.host import Host
from harn.adapters.opencode.v1 import V1
from harn.adapters.opencode.v2 import V2
from harn.adapters.running import Heed
from harn.core.result import RunError
from harn.system import children
from harn.system.process import Brood, Child

DRIVERS: dict[str, type[Driver]] = {"V2": V2, "V1": V1}
_URL = re.compile(rb"http://127\.0\.0\.1:\d+")
_BOOT_SECONDS = 120
_EXIT_SECONDS = 0.4


@dataclass(frozen=True)
class Server:
    """To attach to a server, make one of these with no `pid`. Nothing here stops it."""

    host: Host
    api: Api
    env: Mapping[str, str] = field(repr=False)
    pid: int | None = None

    def driver(self, directory: str, heed: Heed) -> Driver:
        return DRIVERS[self.host.generation](self.api, directory).heeding(heed)

    def client_env(self) -> dict[str, str]:
        """For `opencode run`, which would otherwise send its requests for this server to a proxy."""
        env = {**self.env, DRIVERS[self.host.generation].password_variable: self.api.password}
        if self.pid and any(name.lower() in ("http_proxy", "all_proxy") for name in env):
            direct = (env.get("no_proxy") or env.get("NO_PROXY"), urlsplit(self.api.url).hostname)
            env["no_proxy"] = env["NO_PROXY"] = ",".join(filter(None, direct))
        return env


@contextmanager
def own_server(
    host: Host,
    env: Mapping[str, str],
    cwd: str,
    heed: Heed,
    meanwhile: Callable[[], object] = lambda: None,
    server_only: Mapping[str, str] = {},
) -> Iterator[Server]:
    """Interrupt its sessions before leaving: OpenCode's background service revives any that were busy."""
    kind, brood, password = DRIVERS[host.generation], Brood(), secrets.token_hex(24)
    env = {name: value for name, value in env.items() if name != "OPENCODE_SERVER_USERNAME"} | brood.mark
    child = Child(kind.serve_argv(host.binary), {**env, **server_only, kind.password_variable: password}, cwd)
    try:
        said: queue.SimpleQueue[bytes] = queue.SimpleQueue()

        def listen(line: bytes) -> None:
            if url := _URL.search(line):
                said.put(url[0])

        child.read(listen, lambda: said.put(b""))
        meanwhile()
        api = Api(_address(child, said, heed), password)
        with understood():
            pid = kind(api, cwd).heeding(heed).pid(child.process.pid)
        yield Server(host, api, env, pid)
    finally:
        # A shell that has cleared its environment can be known only while its parent lives.
        family = children.family(child.process.pid)
        child.hang_up(_EXIT_SECONDS)
        brood.end(also=family)


def _address(child: Child, said: queue.SimpleQueue[bytes], heed: Heed) -> str:
    started = monotonic()
    while monotonic() - started < _BOOT_SECONDS:
        heed()
        with suppress(queue.Empty):
            if url := said.get(timeout=0.05):
                return url.decode()
            break
    raise RunError(failure("host_error", f"OpenCode's server did not start. {child.complaint()}".strip()))
