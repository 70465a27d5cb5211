"""What a config may hold, and what to tell a person whose config holds something else."""

import re
import shlex
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from harn.core.config import PROTECT_HARN, TOO_COMPLEX, Config
from harn.core.patterns import is_valid_pattern
from harn.system.config import ConfigError
from harn.system.config_yaml import Document, Location, quoted


def _fault(cause: str, fix: str) -> PydanticCustomError:
    return PydanticCustomError("fault", cause, {"fix": fix})


def _id(text: str) -> str:
    if not re.fullmatch(r"\w[\w .:/-]{0,63}", text):
        raise _fault("is not a short name", "Use up to 64 letters, digits and dashes.")
    if text in (PROTECT_HARN, TOO_COMPLEX):
        raise _fault("is the id of a built-in rule", "Choose another.")
    return text


def _tool(text: str) -> str:
    if not re.fullmatch(r"[\w.:/*-]+", text):
        raise _fault("is not the name of one tool", "Write a rule for each tool.")
    return text


def _command(text: str) -> str:
    try:
        words = shlex.split(text)
    except ValueError:
        raise _fault("has a quote that is not closed", "Close it.") from None
    if not words or words[0].startswith("-") or re.search(r"[|;&<>*\n]", text):
        raise _fault("is not one plain command", "Name a program and its subcommand, as in `git push`.")
    return text


def _flag(text: str) -> str:
    if not re.fullmatch(r"--?[^\s,=-][^\s,=]*(=\S+)?", text):
        raise _fault("holds something that is not one flag", "Write a list, as in [--force, -f].")
    return text


def _pattern(text: str) -> str:
    if ", " in text or "\n" in text:
        raise _fault("holds several paths in one item", 'Write a list, as in [.env, "*.pem"].')
    if re.search(r"\\\w", text):
        raise _fault("holds a backslash", "Separate folders with /.")
    if not is_valid_pattern(text):
        raise _fault("holds something that is not a gitignore pattern", 'Write it like "*.pem" or db/.')
    return text


def _folder(text: str) -> str:
    if not text or re.search(r"[*?\0]|, ", text):
        raise _fault("takes folders, not patterns", "Name each folder, or use `paths` with `access: write`.")
    return text


_ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_Text = Annotated[str | None, AfterValidator(lambda text: text or None)]
_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Section(BaseModel):
    """Only what the file sets is passed on: the defaults are those of `harn.core.config`."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


class _Rule(_Section):
    id: Annotated[str, AfterValidator(_id)]
    action: Annotated[Literal["deny", "ask"], _ANY_CASE]
    tool: Annotated[str, AfterValidator(_tool)] | None = None
    command: Annotated[str, AfterValidator(_command)] | None = None
    flags: Annotated[list[Annotated[str, AfterValidator(_flag)]], _ONE_OR_MANY] = []
    paths: Annotated[list[Annotated[str, AfterValidator(_pattern)]], _ONE_OR_MANY] = []
    access: Annotated[Literal["read", "write", "both"] | None, _ANY_CASE] = None
    removes: Annotated[list[Annotated[str, AfterValidator(_folder)]], _ONE_OR_MANY] = []
    reason: _Text = None

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        if self.flags and not self.command:
            raise _fault("has `flags` but no `command`", "Add the command that the flags belong to.")
        if self.access and not self.paths:
            raise _fault("has `access` but no `paths`", "Add the paths, or remove `access`.")
        if not (self.tool or self.command or self.paths or self.removes):
            raise _fault("matches nothing", "Give it a `tool`, a `command`, `paths` or `removes`.")
        if self.paths and all(path.startswith("!") for path in self.paths):
            raise _fault("has only exceptions in `paths`", 'Put a pattern before them, such as "*".')
        return self


class _Guard(_Section):
    rules: list[_Rule] | None = None


class _Stop(_Section):
    check: _Text = None
    mode: Annotated[Literal["observe", "enforce"] | None, _ANY_CASE] = None
    max_rounds: Annotated[int, Field(ge=0, le=100)] | None = None
    timeout_seconds: Annotated[float, Field(gt=0, le=86_400)] | None = None


class _Budget(_Section):
    session_usd: _Amount | None = None
    day_usd: _Amount | None = None


class _Config(_Section):
    capture: Annotated[Literal["redacted", "metadata"] | None, _ANY_CASE] = None
    context: _Text = None
    guard: _Guard | None = None
    stop: _Stop | None = None
    budget: _Budget | None = None


SECTIONS: dict[str, type[_Section]] = {
    "": _Config,
    "guard": _Guard,
    "rules": _Rule,
    "stop": _Stop,
    "budget": _Budget,
}
_NUMBER = "Write digits only, with a point for decimals, as in 5 or 2.50."
_SHAPES = {
    "model_type": ("must hold keys and values", "Write `key: value`, with a space after the colon."),
    "list_type": ("must be a list", "Start each item with `- `, or write [a, b]."),
    "string_type": ("must be text", "Write one value, in quotes if it holds punctuation."),
    "int": ("must be a whole number", "Write digits only, as in 2."),
    "float": ("must be a number", _NUMBER),
    "finite": ("must be a number", _NUMBER),
}


def parse_config(source: bytes) -> Config:
    document = Document(source)
    try:
        model = _Config.model_validate({} if document.data is None else document.data)
    except ValidationError as invalid:
        # A mistyped key also leaves a required one missing. The typo is the cause.
        error = min(invalid.errors(), key=lambda e: (e["type"] == "missing", document.line(e["loc"])))
        raise ConfigError(*_explained(error), document.line(error["loc"])) from None
    config = msgspec.convert(model.model_dump(exclude_unset=True), Config)
    seen: dict[str, int] = {}
    for index, rule in enumerate(config.guard.rules):
        line = document.line(("guard", "rules", index, "id"))
        if rule.id in seen:
            raise ConfigError(f"the rule on line {seen[rule.id]} has the same id", "Rename one.", line)
        seen[rule.id] = line
    return config


def _explained(error: ErrorDetails) -> tuple[str, str]:
    """The cause and the fix."""
    location, kind, details = error["loc"], error["type"], error.get("ctx", {})
    keys = ["", *(part for part in location if isinstance(part, str))]
    subject = _subject(location)
    if kind == "extra_forbidden":
        return f"{quoted(keys[-1])} is not a known key", _key_advice(keys[-1], keys[-2])
    if kind == "missing":
        return f"this rule has no {subject}", "Give each rule an `id`, and an `action` of deny or ask."
    if kind == "literal_error":
        choices = re.findall(r"\w+(?=')", details["expected"])
        return f"{subject} must be {' or '.join(choices)}", _guess(error["input"], choices) or "Choose one."
    if kind == "fault":
        return f"{subject} {error['msg']}", details["fix"]
    limit = error["msg"].replace("Input should", "must")
    cause, fix = next((v for k, v in _SHAPES.items() if kind.startswith(k)), (limit, "Change the value."))
    return f"{subject} {cause}", fix


def _subject(location: Location) -> str:
    if location[-2:-1] == ("rules",):
        return "this rule"
    return next((f"`{part}`" for part in reversed(location) if isinstance(part, str)), "the file")


def _key_advice(key: str, section: str) -> str:
    known = list(SECTIONS[section].model_fields)
    for home, model in SECTIONS.items():
        if key in model.model_fields:
            place = {"": "at the top level", "rules": "in a rule"}.get(home, f"under `{home}`")
            return f"It belongs {place}. Check the indentation."
    if section == "rules" and (" " in key or key.endswith(".")):
        return "Inside { }, put text that holds a comma in quotes."
    return _guess(key, known) or f"The keys here are {', '.join(known)}."


def _guess(word: object, choices: list[str]) -> str | None:
    close = get_close_matches(word[:40].lower(), choices, 1) if isinstance(word, str) else []
    return f"Did you mean `{close[0]}`?" if close else None
