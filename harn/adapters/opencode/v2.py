"""The server of OpenCode 2."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from harn.adapters.opencode.api import Subscription
from harn.adapters.opencode.bus import Fields, V2Translator, model_of, tokens_of
from harn.adapters.opencode.driver import Agent, Driver, Message, Model, Rule, SessionInfo, text_of
from harn.adapters.opencode.failures import classify
from harn.core.usage import Total


class V2(Driver):
    translator = V2Translator
    password_variable = "OPENCODE_PASSWORD"
    mutable_sessions = True

    @staticmethod
    def serve_argv(binary: str) -> list[str]:
        return [binary, "serve", "--stdio", "--hostname", "127.0.0.1", "--port", "0"]

    @staticmethod
    def run_flags(url: str, model: str | None) -> list[str]:
        return [f"--server={url}", *([f"--model={model}"] if model else [])]

    def pid(self, started: int) -> int:
        return int(self.api.call("GET", "/api/info")["pid"])

    def subscribe(self) -> Subscription:
        return self.api.subscribe("/api/event")

    def models(self) -> dict[str, Model]:
        return {
            f"{row['providerID']}/{row['id']}": Model(bool(row["cost"]), [v["id"] for v in row["variants"]])
            for row in self._here("/api/model")["data"]
        }

    def default_model(self) -> str | None:
        row = self._here("/api/model/default").get("data")
        return f"{row['providerID']}/{row['id']}" if row else None

    def agents(self) -> dict[str, Agent]:
        return {
            row["id"]: Agent(model_of(row.get("model")), _rules(row))
            for row in self._here("/api/agent")["data"]
            if row["mode"] != "subagent"
        }

    def key_variables(self, provider: str) -> list[str]:
        rows = [row for row in self._here("/api/integration")["data"] if row["id"] == provider]
        return [name for row in rows for method in row["methods"] for name in method.get("names", ())]

    def foreign_config(self, own_folder: str) -> list[str]:
        places = [entry.get("path") or "a remote source" for entry in self._here("/api/config")]
        return [place for place in places if not place.startswith(own_folder)]

    def create(self, title: str | None, rules: Sequence[Rule]) -> SessionInfo:
        body = {"title": title, "location": {"directory": self.directory}, "permissions": _wire(rules)}
        return _info(self.api.call("POST", "/api/session", body)["data"])

    def session(self, session_id: str) -> SessionInfo:
        return _info(self.api.call("GET", f"/api/session/{session_id}")["data"])

    def children(self, session_id: str) -> list[SessionInfo]:
        return [_info(row) for row in self.paged("/api/session", 100, parentID=session_id)]

    def fork(self, session_id: str) -> SessionInfo:
        copy = _info(self.api.call("POST", f"/api/session/{session_id}/fork", {})["data"])
        if copy.directory == self.directory:
            return copy
        self.api.call("POST", f"/api/session/{copy.id}/move", {"directory": self.directory})
        self.api.call("POST", f"/api/experimental/session/{copy.id}/wait")
        return self.session(copy.id)

    def update(self, session_id: str, title: str | None, rules: Sequence[Rule] | None) -> None:
        body = {"title": title, "permissions": None if rules is None else _wire(rules)}
        self.api.call("PATCH", f"/api/session/{session_id}", {k: v for k, v in body.items() if v is not None})

    def delete(self, session_id: str) -> None:
        self.api.call("DELETE", f"/api/session/{session_id}")

    def busy(self) -> set[str]:
        return set(self.api.call("GET", "/api/session/active")["data"])

    def interrupt(self, session_id: str) -> None:
        self.api.call("POST", f"/api/session/{session_id}/interrupt")

    def messages(self, session_id: str, page: int = 4) -> Iterator[Message]:
        return map(_message, self.paged(f"/api/session/{session_id}/message", page, order="desc"))

    def taken_over(self, session_id: str, since: int) -> bool:
        notes = self.paged(f"/api/session/{session_id}/message", 20, order="desc", type="synthetic")
        recent = takewhile(lambda row: row["time"]["created"] >= since, notes)
        return any(row.get("metadata", {}).get("notice") == "restart" for row in recent)

    def export(self, session_id: str) -> list[Message]:
        exported = self.api.call("GET", f"/api/experimental/session/{session_id}/export")
        return [_message(row) for row in exported["data"]["messages"]]

    def _here(self, path: str) -> Any:
        return self.api.call("GET", path, query={"location[directory]": self.directory})

    def paged(self, path: str, limit: int, **query: str) -> Iterator[Fields]:
        while True:
            page = self.api.call("GET", path, query={"limit": limit, **query})
            yield from page["data"]
            if len(page["data"]) < limit or not page["cursor"].get("next"):
                return
            query.pop("order", None)  # The cursor holds it.
            query["cursor"] = page["cursor"]["next"]


def _rules(row: Fields) -> list[Rule]:
    return [Rule(r["action"], r["resource"], r["effect"]) for r in row.get("permissions") or ()]


def _wire(rules: Sequence[Rule]) -> list[dict[str, str]]:
    return [rule._asdict() for rule in rules]


def _info(row: Fields) -> SessionInfo:
    total = Total(row["cost"], tokens_of(row["tokens"]))
    directory, model = row["location"]["directory"], model_of(row.get("model"))
    return SessionInfo(row["id"], directory, row.get("title"), row.get("agent"), model, _rules(row), total)


def _message(row: Fields) -> Message:
    time = row["time"]["created"]
    if row["type"] == "assistant":
        failure = classify(row["error"]) if row.get("error") else None
        text, model = text_of(row["content"]), model_of(row["model"])
        return Message(row["id"], "assistant", text, model, row.get("finish"), failure, time)
    if row["type"] in ("user", "idle"):
        return Message(row["id"], row["type"], row.get("text", ""), finish=row.get("outcome"), time=time)
    return Message(row["id"], "other")
