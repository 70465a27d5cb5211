"""`harn.connect`: a server that harn owns or attaches to, and the sessions on it."""

import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from harn.adapters.base import Adapter
from harn.adapters.controlling import Address, Remote
from harn.adapters.registry import DEFAULT, get_adapter
from harn.core.control import Origin, Permission, read_cursor
from harn.core.errors import HarnError, UsageError
from harn.core.request import StrPath
from harn.core.result import Failure, RunError
from harn.core.text import one_line
from harn.runs import directory, lookup
from harn.runs.following import Events, Turn
from harn.runs.session import Session
from harn.runs.spawn import real_folder
from harn.system.project import find_project

SERVICE = "service"
_URL = re.compile(r"https?://(?:[\w.-]+|\[[\da-f:.]+\])(?::(\d{1,5}))?(?:/[\w./~-]*)?", re.ASCII | re.I)
_CLOSING_SECONDS = 2


@contextmanager
def connect(
    server: str | None = None,
    *,
    cwd: StrPath = ".",
    env: Mapping[str, str] | None = None,
    adapter: str | None = None,
    cancel: threading.Event | None = None,
) -> Iterator["Server"]:
    """Start a server and end it afterwards, or attach to a URL or to "service" and leave it running.

    `env` is the whole environment of a server that is started, and holds the password of one that is not.
    Any thread may set `cancel` to give up waiting for the start.
    """
    folder, env = real_folder(cwd), dict(os.environ if env is None else env)
    chosen = get_adapter(adapter or DEFAULT)
    control = chosen.control()

    def heed() -> None:
        if cancel and cancel.is_set():
            raise RunError(Failure("cancelled", "Cancelled before the server had started"))

    with ExitStack() as stack:
        if server is None:
            remote = stack.enter_context(control.own(env, folder, heed))
            stack.enter_context(directory.listed(remote.address, remote.pid))
        else:
            remote = _attach(chosen, server, env)
        yield stack.enter_context(closing(Server(chosen, remote, folder, env, owned=server is None)))


def whereabouts(adapter: Adapter, session_id: str | None, env: Mapping[str, str]) -> str | None:
    """What to `connect` to: a server of harn's that is running the session, else the service, else none."""
    control = adapter.control()
    for address in directory.addresses() if session_id else ():
        with suppress(RunError):  # It is closing.
            if session_id in control.attach(address).busy():
                return address.url
    return SERVICE if control.service(env) else None


def _attach(adapter: Adapter, server: str, env: Mapping[str, str]) -> Remote:
    control = adapter.control()
    service = control.service(env)
    if server == SERVICE:
        if service is None:
            name, binary = adapter.profile.name, adapter.profile.binary
            raise HarnError(f"{name}'s background service is not running", f"Run: {binary} service start")
        return control.attach(service, env)  # It would otherwise use the environment of its first client.
    # What was given may hold a password, so no message repeats it.
    if not (match := _URL.fullmatch(server)) or int(match[1] or 0) > 65535:
        raise UsageError(
            f"The server must be `{SERVICE}` or a URL like http://127.0.0.1:4096, with no password or query",
            "A password goes in the environment, where other users cannot read it.",
        )
    url = server.rstrip("/")
    known = [address for address in (service, *directory.addresses()) if address and address.url == url]
    return control.attach(known[0] if known else Address(url, control.password(env) or ""))


class Server:
    """Get one from `connect`."""

    def __init__(
        self, adapter: Adapter, remote: Remote, cwd: str, env: Mapping[str, str], owned: bool
    ) -> None:
        self.adapter, self.remote, self.cwd, self.env, self.owned = adapter, remote, cwd, env, owned
        self.url = remote.address.url
        self._followed: dict[Events, Session] = {}

    def create(
        self, *, title: str | None = None, cwd: StrPath | None = None, permissions: Sequence[Permission] = ()
    ) -> Session:
        return self._new("created", title, cwd, permissions)

    def session(self, name: str) -> Session:
        """A session where it is, by its id, a unique prefix or `last`."""
        if place := self.remote.find(lookup.resolve(find_project(self.cwd), name)):
            return Session(self, place, "resumed")
        raise UsageError(f"There is no session {one_line(name)}", "List them with: harn sessions")

    def resume(
        self,
        cursor: str | None,
        *,
        title: str | None = None,
        cwd: StrPath | None = None,
        permissions: Sequence[Permission] | None = None,
    ) -> Session:
        """Go on from a cursor in `cwd`. The session's `origin` says if it is resumed, forked or fresh.

        Any doubt about whether the session exists raises, so that no history is dropped by mistake.
        """
        folder = real_folder(cwd or self.cwd)
        if not isinstance(cursor, str | None):
            problem = f"A cursor is text or None, not {type(cursor).__name__}"
            raise UsageError(problem, "For one in a file, pass path.read_text().")
        if not cursor:
            return self._new("fresh_no_cursor", title, folder, permissions)
        if (session_id := read_cursor(cursor, self.adapter.profile.id)) is None:
            return self._new("fresh_unreadable_cursor", title, folder, permissions)
        if (place := self.remote.find(session_id)) is None:
            return self._new("fresh_not_found", title, folder, permissions)
        if os.path.isdir(place.directory) and os.path.samefile(place.directory, folder):
            if permissions is not None:
                self.remote.update(place, None, _checked(permissions))
            return Session(self, place, "resumed")
        # What was granted in one directory does not carry over to another.
        granted = _checked(permissions)
        copy = self.remote.fork(place.id, folder)
        self.remote.update(copy, None, granted)
        return Session(self, copy, "forked", place.id)

    def keep(self, session: Session, events: Events) -> None:
        """Close these events with the server."""
        for earlier in list(self._followed):
            if earlier.done:
                self._followed.pop(earlier, None)
        self._followed[events] = session

    def close(self) -> None:
        """On an owned server, each turn is interrupted and gets its result and its end in the ledger."""
        for events, session in list(self._followed.items()):
            if self.owned and isinstance(events, Turn):
                with suppress(RunError):
                    if self.remote.interrupt(session.id):
                        events.join(_CLOSING_SECONDS)
                    lookup.await_recorder(session.project, session.id, _CLOSING_SECONDS)
            events.close()

    def _new(
        self, origin: Origin, title: str | None, cwd: StrPath | None, permissions: Sequence[Permission] | None
    ) -> Session:
        return Session(
            self, self.remote.create(real_folder(cwd or self.cwd), title, _checked(permissions)), origin
        )


def _checked(permissions: Sequence[Permission] | None) -> list[Permission]:
    rules = [Permission(*rule) for rule in permissions or ()]
    for rule in rules:
        if rule.effect not in ("allow", "ask", "deny"):
            raise UsageError(f"A permission's effect is allow, ask or deny, not {rule.effect!r}")
    return rules
