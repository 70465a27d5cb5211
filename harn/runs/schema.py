"""Ask for an answer that matches a JSON Schema, and check that it does."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from harn.core.errors import UsageError
from harn.core.text import one_line

_MAX_BYTES = 1 << 20
_FENCED = re.compile(r"^[ \t]*```\w*[ \t]*\r?\n(.*?)^[ \t]*```[ \t]*\r?$", re.DOTALL | re.MULTILINE)


def read_schema(path: Path) -> dict[str, Any]:
    """`json.loads` takes UTF-8 or UTF-16, with or without a byte order mark."""
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise UsageError(f"{path} is over 1 MiB, which is too much schema for a prompt")
    try:
        schema = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} is not JSON: {error}", "A schema is a JSON object, saved as UTF-8."
        ) from None
    if not isinstance(schema, dict):
        raise UsageError(f"{path} is not a JSON Schema", 'Give an object, such as {"type": "object"}')
    return schema


class Schema:
    def __init__(self, schema: Mapping[str, Any]) -> None:
        try:
            self._text = msgspec.json.encode(schema).decode()
            plain = msgspec.json.decode(self._text)
            kind = validator_for(plain, default=Draft202012Validator)
            kind.check_schema(plain)
            resource = Resource.from_contents(plain, default_specification=DRAFT202012)
            _resolve_all(resource, Registry().resolver_with_root(resource))
        except SchemaError as error:
            raise UsageError(
                f"The schema is not valid at {error.json_path}: {one_line(error.message, 200)}"
            ) from None
        except Unresolvable as error:
            problem = f"The schema refers to {one_line(error.ref, 200)}, which is not in it"
            raise UsageError(problem, "harn fetches no schema. Copy it into $defs.") from None
        except (TypeError, ValueError, AttributeError, RecursionError) as error:
            raise UsageError(f"The schema cannot be read: {one_line(str(error), 200)}") from None
        # Without a registry of its own, jsonschema would fetch what a `$ref` names.
        self._validator = kind(plain, registry=Registry(), format_checker=kind.FORMAT_CHECKER)

    def ask(self, prompt: str) -> str:
        return f"{prompt}\n\nEnd with an answer that is only JSON, matching this JSON Schema:\n{self._text}"

    def ask_again(self, problem: str) -> str:
        return self.ask(f"{problem}. Answer again.")

    def read(self, answer: str) -> tuple[Any, str | None]:
        """The data in an answer, or what is wrong with it."""
        for text in _candidates(answer):
            try:
                data = msgspec.json.decode(text)
                error = best_match(self._validator.iter_errors(data))
            except msgspec.DecodeError:
                continue
            except (RecursionError, Unresolvable, re.error):
                return None, "The answer cannot be checked against the schema"
            if error is None:
                return data, None
            return (
                None,
                f"The answer does not match the schema at {error.json_path}: {one_line(error.message, 300)}",
            )
        return None, "The answer is not JSON"


def _candidates(answer: str) -> Iterator[str]:
    """The whole answer, then its code block if it has just one: models add the fence by habit."""
    yield answer.removeprefix("\ufeff")
    if answer.count("```") == 2 and (block := _FENCED.search(answer)):
        yield block[1]


def _resolve_all(resource: Resource[Any], resolver: Any) -> None:
    """Find a broken reference now, and not after the model has been paid."""
    resolver = resolver.in_subresource(resource)
    if isinstance(resource.contents, dict):
        for key in ("$ref", "$dynamicRef"):
            if key in resource.contents:
                resolver.lookup(resource.contents[key])
    for inner in resource.subresources():
        _resolve_all(inner, resolver)
