"""The server of OpenCode 1."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import psutil
from msgspec.json import encode

from harn.adapters.opencode.api import Subscription
from harn.adapters.opencode.bus import Fields, V1Translator, model_of, tokens_of
from harn.adapters.opencode.driver import Agent, Driver, Message, Model, Rule, SessionInfo, text_of
from harn.adapters.opencode.failures import classify
from harn.core.events import now
from harn.core.usage import Total
from harn.system import children
from harn.system.process import with_lifeline

# `opencode run` gives these to the sessions that it creates, and would wait for ever without them.
_UNATTENDED = [Rule(action, "*", "deny") for action in ("question", "plan_enter", "plan_exit")]
_LINES = {"step-start": "step_start", "text": "text", "tool": "tool_use", "step-finish": "step_finish"}


class V1(Driver):
    translator = V1Translator
    password_variable = "OPENCODE_SERVER_PASSWORD"
    mutable_sessions = False

    @staticmethod
    def serve_argv(binary: str) -> list[str]:
        return with_lifeline([binary, "serve", "--hostname", "127.0.0.1", "--port", "0"])

    @staticmethod
    def run_flags(url: str, model: str | None) -> list[str]:
        name, _, variant = (model or "").partition("#")
        chosen = {"attach": url, "username": "opencode", "model": name, "variant": variant}
        return [f"--{flag}={value}" for flag, value in chosen.items() if value]

    def echo(self, event: Fields, session_id: str) -> bytes | None:
        """An attached V1 client exits without waiting for the last events, which can be all of them."""
        match event:
            case {"type": "message.part.updated", "properties": {"part": part}} if (
                part["sessionID"] == session_id
            ):
                ended = (part.get("state") or part).get("time", {}).get("end")
                if (kind := _LINES.get(part["type"])) and (ended or kind.startswith("step")):
                    return (
                        encode({"type": kind, "timestamp": now(), "sessionID": session_id, "part": part})
                        + b"\n"
                    )
        return None

    def echoed(self, line: bytes) -> bool:
        return line.startswith(tuple(f'{{"type":"{kind}"'.encode() for kind in _LINES.values()))

    def pid(self, started: int) -> int:
        port = urlsplit(self.api.url).port
        for process in children.family(started):
            with suppress(psutil.Error):
                if any(socket.laddr and socket.laddr.port == port for socket in process.net_connections()):
                    return process.pid
        return started

    def subscribe(self) -> Subscription:
        return self.api.subscribe("/event", {"directory": self.directory})

    def models(self) -> dict[str, Model]:
        return {
            f"{provider['id']}/{name}": Model(
                row["cost"]["input"] > 0 or row["cost"]["output"] > 0, list(row.get("variants") or ())
            )
            for provider in self._call("GET", "/config/providers")["providers"]
            for name, row in provider["models"].items()
        }

    def default_model(self) -> str | None:
        """None if the config names none. V1 then takes the one used last."""
        return self._call("GET", "/config").get("model") or None

    def agents(self) -> dict[str, Agent]:
        return {
            row["name"]: Agent(model_of(row.get("model")), _rules(row))
            for row in self._call("GET", "/agent")
            if row["mode"] != "subagent"
        }

    def key_variables(self, provider: str) -> list[str]:
        rows = self._call("GET", "/provider")["all"]
        return [name for row in rows if row["id"] == provider for name in row["env"]]

    def foreign_config(self, own_folder: str) -> list[str]:
        """V1 shows only the merged result, in which a sealed run sets none of these."""
        config = self._call("GET", "/config")
        config["plugin"] = [name for name in config.get("plugin", ()) if own_folder not in unquote(str(name))]
        keys = ("instructions", "plugin", "mcp", "skills")
        return [f"the setting `{key}`" for key in keys if config.get(key)]

    def create(self, title: str, rules: Sequence[Rule]) -> SessionInfo:
        body = {"title": title, "permission": _wire([*rules, *_UNATTENDED])}
        return _info(self._call("POST", "/session", body))

    def session(self, session_id: str) -> SessionInfo:
        return _info(self._call("GET", f"/session/{session_id}"))

    def children(self, session_id: str) -> list[SessionInfo]:
        return [_info(row) for row in self._call("GET", f"/session/{session_id}/children")]

    def fork(self, session_id: str) -> SessionInfo:
        return _info(self._call("POST", f"/session/{session_id}/fork", {}))

    def update(self, session_id: str, title: str | None, rules: Sequence[Rule] | None) -> None:
        """V1 adds these rules to those that the session has."""
        present = self.session(session_id).rules
        added = [] if rules is None or list(rules) == present else list(rules)
        if added or not set(_UNATTENDED) <= set(present):
            added += _UNATTENDED
        body = {"permission": _wire(added), **({"title": title} if title else {})}
        self._call("PATCH", f"/session/{session_id}", body)

    def delete(self, session_id: str) -> None:
        self._call("DELETE", f"/session/{session_id}")

    def busy(self) -> set[str]:
        return {name for name, row in self._call("GET", "/session/status").items() if row["type"] != "idle"}

    def interrupt(self, session_id: str) -> None:
        self._call("POST", f"/session/{session_id}/abort")

    def messages(self, session_id: str, page: int = 4) -> Iterator[Message]:
        query = {"directory": self.directory, "limit": page}
        while True:
            rows, headers = self.api.page("GET", f"/session/{session_id}/message", query=query)
            yield from map(_message, reversed(rows))
            if "X-Next-Cursor" not in headers:
                return
            query["before"] = headers["X-Next-Cursor"]

    def export(self, session_id: str) -> list[Message]:
        return [_message(row) for row in self._call("GET", f"/session/{session_id}/message")]

    def _call(self, method: str, path: str, body: Any = None) -> Any:
        return self.api.call(method, path, body, {"directory": self.directory})


def _rules(row: Fields) -> list[Rule]:
    return [Rule(r["permission"], r["pattern"], r["action"]) for r in row.get("permission") or ()]


def _wire(rules: Sequence[Rule]) -> list[dict[str, str]]:
    return [
        {"permission": action, "pattern": resource, "action": effect} for action, resource, effect in rules
    ]


def _info(row: Fields) -> SessionInfo:
    total = Total(row["cost"], tokens_of(row["tokens"])) if "cost" in row else None
    model = model_of(row.get("model"))
    return SessionInfo(row["id"], row["directory"], row["title"], row.get("agent"), model, _rules(row), total)


def _message(row: Fields) -> Message:
    info, text = row["info"], text_of(row["parts"])
    time = info["time"]["created"]
    if info["role"] == "user":
        return Message(info["id"], "user", text, time=time)
    if info.get("summary"):
        return Message(info["id"], "other", time=time)
    failure = classify(info["error"]) if info.get("error") else None
    return Message(info["id"], "assistant", text, model_of(info), info.get("finish"), failure, time)
