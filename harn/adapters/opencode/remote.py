"""The operations on a live session, over V2's API."""

import mimetypes
import time
from base64 import b64encode
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from harn.adapters.controlling import Address, Place
from harn.adapters.opencode import attending, settle
from harn.adapters.opencode.api import Api, ApiError
from harn.adapters.opencode.opening import check_request, find_session
from harn.adapters.opencode.spawn_opencode import within
from harn.adapters.opencode.v2 import V2
from harn.adapters.running import Turn
from harn.core.control import Decision, Entry, Permission, StateError
from harn.core.errors import UsageError
from harn.core.events import iso_time
from harn.core.request import SpawnRequest, StrPath
from harn.core.result import Failure
from harn.core.run_events import RunEvent, Waiting
from harn.core.signals import SessionStart
from harn.system.changes import worktree_of

_ATTACHMENT_BYTES = 10 << 20  # The limit of the host's own client.
_STOP_SECONDS = 30
_IDLE_SECONDS = 0.25  # A session stays among the busy for a moment after its turn's end is announced.
_DECISIONS = {"allow": "once", "always": "always", "deny": "reject"}
# Without a message, a refusal would end the whole turn.
_REFUSED = "The user declined. Go on without it."
_OURS = {"harn": "steer"}
_SETTLED = ("PermissionNotFoundError", "FormNotFoundError", "FormAlreadySettledError")


class Remote:
    def __init__(self, api: Api, pid: int, shell_env: Mapping[str, str] | None = None) -> None:
        self.address, self.pid = Address(api.url, api.password), pid
        self._api, self._shell_env = api, shell_env
        self._anywhere = V2(api, "")  # For calls that name a session, which knows its own directory.
        self._priced: dict[str, set[str]] = {}  # By session.

    def find(self, session_id: str) -> Place | None:
        found = find_session(self._anywhere, session_id)
        return found and Place(found.id, found.directory)

    def create(self, directory: str, title: str | None, permissions: Sequence[Permission]) -> Place:
        return Place(V2(self._api, directory).create(title, permissions).id, directory)

    def fork(self, session_id: str, directory: str) -> Place:
        copy = V2(self._api, directory).fork(session_id)
        return Place(copy.id, copy.directory)

    def start_of(self, place: Place, forked_from: str) -> SessionStart:
        return SessionStart(
            session_id=place.id,
            cwd=place.directory,
            forked_from=forked_from,
            title=self._anywhere.session(place.id).title,
            host_version=self._api.call("GET", "/api/info")["version"],
        )

    def update(self, place: Place, title: str | None, permissions: Sequence[Permission] | None) -> None:
        self._anywhere.update(place.id, title, permissions)

    def busy(self) -> set[str]:
        return self._anywhere.busy()

    def send(self, place: Place, request: SpawnRequest, variant: str | None) -> "Exchange":
        driver, body = V2(self._api, place.directory), _prompt(request)
        if request.named_model or request.agent or variant or place.id not in self._priced:
            self._choose(driver, place, request, variant)
        if self._shell_env is not None:
            self._call("PUT", place.id, "environment", {"variables": dict(self._shell_env)})
        exchange = Exchange(driver, place.id, self._priced[place.id])
        try:
            exchange.prompt_id = self._call("POST", place.id, "prompt", body)["data"]["id"]
        except BaseException:
            exchange.close()
            raise
        return exchange

    def watch(self, place: Place) -> "Stream":
        driver = V2(self._api, place.directory)
        return Stream(driver, place.id, {name for name, model in driver.models().items() if model.priced})

    def steer(self, place: Place, request: SpawnRequest) -> bool:
        # With `resume` off, one that comes too late waits in the inbox instead of starting a turn.
        body = _prompt(request) | {"delivery": "steer", "resume": False, "metadata": _OURS}
        steer = self._call("POST", place.id, "prompt", body)["data"]["id"]
        return place.id in self.busy() or steer not in self._withdraw(place)

    def withdraw_steers(self, place: Place) -> int:
        return len(self._withdraw(place))

    def interrupt(self, session_id: str) -> bool:
        return self._anywhere.heeding(within(_STOP_SECONDS)).stop(session_id)

    def pending(self, place: Place) -> list[Waiting]:
        kinds = {"permission": attending.permission, "form": attending.question}
        return [
            read(row)
            for session in self._anywhere.totals(place.id)
            for kind, read in kinds.items()
            for row in self._call("GET", session, kind)["data"]
        ]

    def decide(self, wait: Waiting, decision: Decision, message: str | None) -> bool:
        if wait.kind == "question":
            return self._reply("DELETE", wait, f"form/{wait.id}", query={"message": message or _REFUSED})
        said = {"message": message or _REFUSED} if decision == "deny" else {}
        body = {"decision": _DECISIONS[decision], **said}
        return self._reply("POST", wait, f"permission/{wait.id}/reply", body)

    def answer(self, wait: Waiting, answers: Sequence[Sequence[str]]) -> bool:
        forms = [
            form for form in self._call("GET", str(wait.session_id), "form")["data"] if form["id"] == wait.id
        ]
        return any(
            self._reply("POST", wait, f"form/{wait.id}/reply", {"answer": attending.filled(form, answers)})
            for form in forms
        )

    def thread(self, place: Place) -> list[Entry]:
        return list(
            attending.entries(self._anywhere.paged(f"/api/session/{place.id}/message", 100, order="asc"))
        )

    def added(self, place: Place, prompt: Entry) -> list[str] | None:
        moves = self._anywhere.paged(
            f"/api/session/{place.id}/message", 100, order="asc", type="location-switched"
        )
        move = next((row for row in moves if iso_time(int(row["time"]["created"])) > prompt.time), {})
        there = move.get("previous", {}).get("location", {}).get("directory", place.directory)
        if worktree_of(Path(there).resolve()) != worktree_of(Path(place.directory).resolve()):
            raise StateError(  # Each worktree has snapshots of its own.
                f"Turn {prompt.turn} of {place.id} changed files in another worktree, {there}",
                "Revert fewer turns here, or revert the session that it was forked from.",
            )
        try:
            rows = self._api.call(
                "GET", f"/api/session/{place.id}/diff", query={"from": prompt.id, "context": 0}
            )
        except ApiError as error:
            if error.status is None:
                raise
            return None
        return [row["file"] for row in rows["data"] if row["status"] == "added"]

    def revert(self, place: Place, first_id: str) -> None:
        if self._api.call("GET", f"/api/session/{place.id}")["data"].get("revert"):
            # Staging again would also bring back files that no plan has named.
            raise StateError(
                f"Session {place.id} has an undo open in another client", "Redo it there, or send a prompt."
            )
        self._call("POST", place.id, "revert/stage", {"messageID": first_id, "files": True})
        self._call("POST", place.id, "revert/commit")

    def _choose(self, driver: V2, place: Place, request: SpawnRequest, variant: str | None) -> None:
        """The host would accept a model, variant or agent that does not exist."""
        checked = check_request(driver, request, driver.session(place.id), variant)
        self._priced[place.id] = checked.priced
        if request.agent:
            self._call("POST", place.id, "agent", {"agent": request.agent})
        if checked.model and (request.named_model or variant):
            name, _, variant = checked.model.partition("#")
            provider, _, model = name.partition("/")
            chosen = {"providerID": provider, "id": model, **({"variant": variant} if variant else {})}
            self._call("POST", place.id, "model", {"model": chosen})

    def _withdraw(self, place: Place) -> list[str]:
        inbox = self._call("GET", place.id, "inbox")["data"]
        ours = [item["id"] for item in inbox if item["payload"].get("metadata") == _OURS]
        for item in ours:
            self._call("DELETE", place.id, f"inbox/{item}")
        return ours

    def _reply(self, method: str, wait: Waiting, path: str, body: Any = None, query: Any = None) -> bool:
        try:
            self._api.call(method, f"/api/session/{wait.session_id}/{path}", body, query)
        except ApiError as error:
            if error.tag in _SETTLED:
                return False
            raise
        return True

    def _call(self, method: str, session_id: str, path: str, body: Any = None) -> Any:
        return self._api.call(method, f"/api/session/{session_id}/{path}", body)


class Stream:
    def __init__(self, driver: V2, root: str, priced: Collection[str]) -> None:
        self._driver, self._root = driver, root
        self._totals = driver.totals(root)
        self._translator = attending.AttendedTranslator(self._totals, driver.directory, priced)
        self._bus = driver.subscribe()

    def __iter__(self) -> Iterator[RunEvent]:
        for event in self._bus:
            yield from self._translator.translate(event)

    def close(self) -> None:
        self._bus.close()


class Exchange(Stream):
    prompt_id: str | None = None

    def settle(self, reported: Failure | None) -> Turn:
        driver, deadline = self._driver, time.monotonic() + _IDLE_SECONDS
        while self._root in driver.busy() and time.monotonic() < deadline:
            time.sleep(0.002)
        text, problem = settle.answer(driver.messages(self._root), self.prompt_id, reported)
        if problem:  # A prompt that was interrupted before it was read would join the next turn.
            driver.api.call("DELETE", f"/api/session/{self._root}/inbox/{self.prompt_id}")
        return Turn(text, problem, settle.spent(self._totals, driver.totals(self._root)))


def _prompt(request: SpawnRequest) -> dict[str, Any]:
    return {"text": request.prompt, "files": [_attachment(file) for file in request.files]}


def _attachment(file: StrPath) -> dict[str, str]:
    """The content itself, because the server may be on another machine."""
    path = Path(file)
    if path.stat().st_size > _ATTACHMENT_BYTES:
        raise UsageError(f"{path} is over {_ATTACHMENT_BYTES >> 20} MiB", "Name it for the agent to read.")
    kind = mimetypes.guess_type(path.name)[0] or "text/plain"
    name = path.name.encode(errors="replace").decode()
    return {"uri": f"data:{kind};base64,{b64encode(path.read_bytes()).decode()}", "name": name}
