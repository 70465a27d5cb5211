"""What only a person's client reads from V2: what a session waits for, and its thread."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from harn.adapters.opencode.bus import Fields, V2Translator, model_of
from harn.adapters.opencode.driver import text_of
from harn.adapters.opencode.failures import classify
from harn.core import run_events as run
from harn.core.control import Call, Entry
from harn.core.errors import UsageError
from harn.core.events import iso_time
from harn.core.text import one_line

_BOOLEANS = {"yes": True, "true": True, "no": False, "false": False}


class AttendedTranslator(V2Translator):
    def translate(self, event: Fields) -> list[run.RunEvent]:
        match event:
            case {"type": "form.created", "data": {"form": form}}:
                return super().translate(event | {"data": form})
        return super().translate(event)

    def _read(self, kind: str, session: str, data: Fields) -> Iterator[run.RunEvent]:
        match kind:
            case "session.execution.started":
                yield run.TurnStarted(session)
            case "permission.asked":
                yield permission(data)
            case "form.created":
                yield question(data)
            case "permission.replied" | "form.replied" | "form.cancelled":
                yield run.WaitEnded(session, data.get("requestID") or data["id"])
            case _:
                yield from super()._read(kind, session, data)


def permission(row: Fields) -> run.Waiting:
    asked = f"{row['action']} {'; '.join(row['resources'])}".rstrip()
    return run.Waiting(row["sessionID"], row["id"], "permission", asked, row.get("message"))


def question(form: Fields) -> run.Waiting:
    questions = tuple(
        run.Question(
            field.get("description") or field.get("title") or field["key"],
            tuple(option["value"] for option in field.get("options", ())),
            field["type"] == "multiselect",
        )
        for field in _shown(form)
    )
    asked = "\n".join(question.text for question in questions) or form["title"]
    return run.Waiting(form["sessionID"], form["id"], "question", asked, None, questions)


def filled(form: Fields, answers: Sequence[Sequence[str]]) -> dict[str, Any]:
    """The agent's own questions take text. A tool's form can also ask for a number, or yes or no."""
    values: dict[str, Any] = {}
    for field, chosen in zip(_shown(form), answers, strict=True):
        try:
            match field["type"]:
                case "multiselect":
                    values[field["key"]] = list(chosen)
                case "boolean":
                    values[field["key"]] = _BOOLEANS[chosen[0].lower()]
                case kind:
                    values[field["key"]] = {"integer": int, "number": float}.get(kind, str)(chosen[0])
        except (KeyError, ValueError):
            wanted = "yes or no" if field["type"] == "boolean" else f"a valid {field['type']}"
            raise UsageError(f"{one_line(chosen[0])!r} is not {wanted}") from None
    return values


def _shown(form: Fields) -> list[Fields]:
    return [field for field in form["fields"] if not field.get("hidden") and field["type"] != "external"]


def entries(rows: Iterable[Fields]) -> Iterator[Entry]:
    """From messages, oldest first. An `idle` ends a turn, and so does a step that was cut short."""
    turn, over = 0, True
    for row in rows:
        if row["type"] == "idle":
            over = True
        elif row["type"] == "user":
            turn, over = turn + over, False
            names = [file.get("name") or "attachment" for file in row.get("files") or ()]
            yield Entry(role="user", text=row["text"], attachments=names, **_common(row, turn))
        elif row["type"] == "assistant":
            over |= "error" in row or "completed" not in row["time"]
            yield _step(row, turn)
        elif row["type"] == "synthetic" and turn:
            yield Entry(role="note", text=row["text"], **_common(row, turn))


def _step(row: Fields, turn: int) -> Entry:
    calls = [
        Call(part["name"], part["state"].get("input")) for part in row["content"] if part["type"] == "tool"
    ]
    snapshot = row.get("snapshot") or {}
    return Entry(
        role="assistant",
        text=text_of(row["content"]),
        model=model_of(row["model"]),
        calls=calls,
        files_changed=snapshot.get("files", []) if snapshot.get("start") or not calls else None,
        error=classify(row["error"]).message if row.get("error") else None,
        **_common(row, turn),
    )


def _common(row: Fields, turn: int) -> Fields:
    return {"id": row["id"], "turn": turn, "time": iso_time(int(row["time"]["created"]))}
