"""Headless runs on OpenCode. The host's version is found once, and picks the driver."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from harn.adapters.opencode import sealed
from harn.adapters.opencode.driver import Driver, understood
from harn.adapters.opencode.host import find_host
from harn.adapters.opencode.limiting import step_limit
from harn.adapters.opencode.opening import Opened, check_request, open_session
from harn.adapters.opencode.server import DRIVERS, Server, own_server
from harn.adapters.opencode.spawn_opencode import run_argv, spawn_opencode, within
from harn.adapters.running import Heed, Turn, Watcher
from harn.core.past import PastTurn
from harn.core.request import SpawnRequest
from harn.core.result import RunError

_LAG_MS = 250  # A recorder can date a turn a little after the message that began it.


@contextmanager
def start(request: SpawnRequest, heed: Heed, meanwhile: Callable[[], object]) -> Iterator["Connection"]:
    host = find_host(request.env, heed)
    if request.sealed:
        with sealed.sealed_server(host, request, heed, meanwhile) as (server, seal):
            yield Connection(server, seal)
    else:
        limit = step_limit(request.env, request.max_steps)
        with own_server(host, request.env, str(request.cwd), heed, meanwhile, limit) as server:
            yield Connection(server)


def plan(request: SpawnRequest) -> dict[str, Any]:
    host = find_host(request.env)
    kind = DRIVERS[host.generation]
    flags = kind.run_flags("URL", request.named_model)
    run = run_argv(host.binary, flags, "SESSION", request)
    return {
        "host": host.binary,
        "host_version": host.version,
        "commands": [kind.serve_argv(host.binary), run],
    }


@dataclass(frozen=True)
class Connection:
    server: Server
    seal: sealed.Seal | None = None

    @property
    def version(self) -> str:
        return self.server.host.version

    @property
    def pid(self) -> int | None:
        return self.server.pid

    def check(self, request: SpawnRequest, heed: Heed) -> None:
        check_request(self.server.driver(str(request.cwd), heed), request, None)

    @contextmanager
    def open(self, request: SpawnRequest, heed: Heed) -> Iterator["Conversation"]:
        request = self.seal.confine(request) if self.seal else request
        driver = self.server.driver(str(request.cwd), heed)
        with understood():
            opened = open_session(driver, request)
        try:
            yield Conversation(self, driver, opened, request)
        finally:
            driver = driver.heeding(within(5 if self.seal else 0.3))
            with suppress(RunError), understood():
                if self.seal:
                    driver.delete(opened.session.id)
                elif opened.usual_rules is not None and opened.session.id not in driver.busy():
                    driver.update(opened.session.id, None, opened.usual_rules)


@dataclass
class Conversation:
    connection: Connection
    driver: Driver
    opened: Opened
    request: SpawnRequest
    prompts: list[str] = field(default_factory=list)

    @property
    def session_id(self) -> str:
        return self.opened.session.id

    @property
    def forked_from(self) -> str | None:
        return self.opened.forked_from

    @property
    def title(self) -> str | None:
        return self.opened.session.title

    def history(self, session_id: str) -> list[PastTurn]:
        with understood():
            said = self.driver.messages(session_id, page=100)
            return [PastTurn(session_id, (m.id,), m.time, m.time + _LAG_MS) for m in said if m.time]

    def turn(self, prompt: str, watcher: Watcher) -> Turn:
        server, seal = self.connection.server, self.connection.seal
        request = replace(self.request, files=()) if self.prompts else self.request
        self.prompts.append(prompt)
        watcher = sealed.Discreet(watcher) if seal else watcher
        turn, stream = spawn_opencode(server, self.driver, self.opened, request, prompt, watcher)
        return seal.attest(self.driver, self.session_id, self.prompts, turn, stream.answer) if seal else turn
