"""Reach a server for session control: start one, attach to one, or find the background service."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from harn.adapters.controlling import Address
from harn.adapters.opencode.api import Api, ApiError
from harn.adapters.opencode.host import Host, find_host
from harn.adapters.opencode.profile import PROFILE
from harn.adapters.opencode.remote import Remote
from harn.adapters.opencode.server import DRIVERS, own_server
from harn.adapters.opencode.spawn_opencode import within
from harn.adapters.opencode.stream import loads
from harn.adapters.opencode.v2 import V2
from harn.adapters.running import Heed
from harn.core.errors import UsageError
from harn.core.result import Failure, RunError
from harn.system.owner import owner_of

_GREETING_SECONDS = 10
_STOP_SECONDS = 5


@contextmanager
def own(env: Mapping[str, str], cwd: str, heed: Heed) -> Iterator[Remote]:
    host = _capable(find_host(env, heed))
    # The plugin takes a server on stdio for one that exits with its turn, and would hand no check back.
    with own_server(host, {**env, "HARN_LONG_LIVED": "1"}, cwd, heed) as server:
        assert server.pid is not None
        try:
            yield Remote(server.api, server.pid)
        finally:
            driver = V2(server.api, cwd).heeding(within(_STOP_SECONDS))
            with suppress(RunError):
                while busy := driver.busy():
                    driver.stop(busy.pop())


def attach(address: Address, shell_env: Mapping[str, str] | None = None) -> Remote:
    api = Api(address.url, address.password)
    match _greet(api, "/api/info"):
        case {"pid": int(pid), "version": str()}:
            return Remote(api, pid, shell_env)
    match _greet(api, "/global/health"):  # Where V1 gives its version.
        case {"version": str(version)}:
            _capable(Host("", version))
    raise RunError(Failure("host_error", f"{address.url} is not an OpenCode server", "Check --server."))


def service(env: Mapping[str, str]) -> Address | None:
    """The service notes itself in this file. One that was killed leaves it behind."""
    state = env.get("XDG_STATE_HOME") or Path(env.get("HOME") or Path.home(), ".local", "state")
    with suppress(FileNotFoundError):
        match loads(Path(state, "opencode", "service.json").read_bytes()):
            case {"url": str(url), "pid": int(pid)} as noted if owner_of(pid):
                return Address(url, noted.get("password") or "")
    return None


def password(env: Mapping[str, str]) -> str | None:
    return next(filter(None, (env.get(kind.password_variable) for kind in DRIVERS.values())), None)


def _greet(api: Api, path: str) -> object:
    try:
        return Api(api.url, api.password, within(_GREETING_SECONDS)).call("GET", path)
    except ApiError as error:
        if error.status in (401, 403):
            problem = "refused the password" if api.password else "needs a password"
            fix = f"Put the server's password in the environment, as {V2.password_variable}."
            raise RunError(Failure("auth", f"OpenCode's server at {api.url} {problem}", fix)) from None
        if error.status not in (404, 405, 501):
            raise
    return None


def _capable(host: Host) -> Host:
    if PROFILE.capabilities[host.generation]["session_control"] == "unsupported":
        raise UsageError(
            f"Session control is not supported on OpenCode {host.generation}, and this is {host.version}",
            f"Use `harn run --resume`, or install V2 with: {PROFILE.install_hint}",
        )
    return host
