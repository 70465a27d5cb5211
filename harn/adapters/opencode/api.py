"""The one HTTP client for OpenCode's server. It uses http.client, which loads far faster than httpx."""

import http.client
import select
import socket
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from msgspec.json import encode

from harn.adapters.opencode.failures import failure
from harn.adapters.opencode.stream import loads
from harn.adapters.running import Heed
from harn.core.result import RunError
from harn.core.text import one_line
from harn.system.process import lines

_PATIENCE = 180  # Seconds. A folder's first request waits while its plugins are installed.


class ApiError(RunError):
    """The server refused a request, or, with no `status`, could not be reached."""

    def __init__(self, message: str, status: int | None = None, body: Any = None) -> None:
        super().__init__(failure("host_error", message))
        self.status = status
        # The server's own name for the error. A proxy's 404 has none.
        self.tag = (body.get("_tag") or body.get("name")) if isinstance(body, dict) else None


@dataclass(frozen=True)
class Api:
    """A server by its address, whoever started it. Each call has its own connection."""

    url: str
    password: str = field(repr=False)
    heed: Heed = lambda: None

    def call(self, method: str, path: str, body: Any = None, query: dict[str, Any] | None = None) -> Any:
        return self.page(method, path, body, query)[0]

    def page(
        self, method: str, path: str, body: Any = None, query: dict[str, Any] | None = None
    ) -> tuple[Any, http.client.HTTPMessage]:
        with closing(self._connection()) as connection, self._explained():
            response = self._request(connection, method, path, body, query)
            return loads(response.read()), response.headers

    def subscribe(self, path: str, query: dict[str, Any] | None = None) -> "Subscription":
        connection = self._connection()
        try:
            with self._explained():
                response = self._request(connection, "GET", path, None, query)
                return Subscription(connection, response)
        except BaseException:
            connection.close()
            raise

    def _connection(self) -> http.client.HTTPConnection:
        address = urlsplit(self.url)
        kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
        return kind(address.netloc, timeout=10)

    def _request(
        self,
        connection: http.client.HTTPConnection,
        method: str,
        path: str,
        body: Any,
        query: dict[str, Any] | None,
    ) -> http.client.HTTPResponse:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        target = quote(urlsplit(self.url).path.rstrip("/") + path) + (f"?{urlencode(given)}" if given else "")
        login = b64encode(f"opencode:{self.password}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        connection.request(method, target, None if body is None else encode(body), headers)
        reply, asked = select.poll(), time.monotonic()
        reply.register(connection.sock, select.POLLIN)
        while not reply.poll(50):
            self.heed()
            if time.monotonic() - asked > _PATIENCE:
                raise TimeoutError(f"no reply in {_PATIENCE} seconds")
        response = connection.getresponse()
        if response.status >= 300:
            refusal = response.read(4000)
            said = one_line(refusal.decode(errors="replace"), 400)
            raise ApiError(
                f"OpenCode answered {method} {path} with {response.status} {said}",
                response.status,
                loads(refusal),
            )
        return response

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, http.client.HTTPException) as error:
            raise ApiError(f"OpenCode's server at {self.url} does not answer: {error}") from None


class Subscription:
    """Server-sent events. One thread iterates, and any other may close it."""

    def __init__(self, connection: http.client.HTTPConnection, response: http.client.HTTPResponse) -> None:
        self._connection, self._response = connection, response
        self._socket = socket.socket(fileno=socket.dup(response.fileno()))
        # The first event confirms the subscription, so nothing that is done from here on can be missed.
        next(self._events(), None)
        if connection.sock:
            connection.sock.settimeout(None)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Ends when the connection does."""
        with closing(self._connection), self._socket, suppress(OSError, http.client.HTTPException):
            yield from self._events()

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _events(self) -> Iterator[dict[str, Any]]:
        for line in lines(self._response):
            if line.startswith(b"data:") and isinstance(event := loads(line[5:]), dict):
                yield event
