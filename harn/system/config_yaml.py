"""YAML as plain data that remembers its lines.

Every scalar stays a string until the schema says otherwise, so `-9`, `no` and `1.10` mean what they say.
"""

import codecs
import re
import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import ReaderError

from harn.system.config import ConfigError

Location = tuple[str | int, ...]

MAX_DEPTH = 12
MAX_VALUES = 50_000
_STANDARD = "tag:yaml.org,2002:"
_QUOTE = 'Put a value that starts with * or ! in quotes, as in "*.pem".'
# What the parser says, what that means here, and the fix. Its own words may quote the file.
_SYNTAX = (
    ("'\\t'", "a tab is used for spacing", "Use spaces."),
    ("'`'", "a line or a value starts with a backtick", "Remove the code fence, or quote the value."),
    ("alias", "a value starts with *, which YAML reads as an alias", _QUOTE),
    ("tag", "a value starts with !, which YAML reads as a tag", _QUOTE),
    ("single document", "a second document starts here", "Remove the `---` line."),
    ("escape", "a backslash in double quotes starts an escape", "Use single quotes."),
    ("quoted scalar", "a quote is not closed", "Close it."),
    ("flow", "a [list] or {mapping} is not closed, or lacks a comma", "Check its brackets and commas."),
    ("mapping values", "a colon is out of place", "Check the indentation, and quote text that holds `: `."),
    ("simple key", "a key has no colon", "Write `key: value`, with a space after the colon."),
)


class Document:
    """`data` holds dicts, lists and strings. A key with no value holds None."""

    def __init__(self, source: bytes) -> None:
        self._lines: dict[Location, int] = {}
        self._room = MAX_VALUES
        root = _compose(source)
        self.data = None if root is None else self._plain(root, ())

    def line(self, location: Location) -> int:
        """The line of this value, or of the nearest one around it."""
        while location and location not in self._lines:
            location = location[:-1]
        return self._lines.get(location, 1)

    def _plain(self, node: Node, at: Location) -> Any:
        line = self._lines.setdefault(at, node.start_mark.line + 1)
        self._room -= 1
        if len(at) > MAX_DEPTH or self._room < 0:
            raise ConfigError("nesting or aliases go too far", "Write the values out.", line)
        if not str(node.tag).startswith(_STANDARD):
            raise ConfigError("a value starts with !, which YAML reads as a tag", _QUOTE, line)
        if isinstance(node, MappingNode):
            return self._mapping(node, at)
        if not isinstance(node, ScalarNode):
            return [self._plain(item, (*at, index)) for index, item in enumerate(node.value)]
        if node.style is None and node.value.startswith(("“", "”", "‘", "’")):
            raise ConfigError("a value is in curly quotes", 'Use straight quotes: "…".', line)
        if node.style is None and at == ("stop", "check") and node.value.lower() in ("false", "no", "off"):
            raise ConfigError("`check` is a command, not a switch", "Remove the key, or quote it.", line)
        is_home = node.value == "~" and at and (isinstance(at[-1], int) or at[-1] == "removes")
        if node.tag == f"{_STANDARD}null" and not is_home:
            return None
        # Joins a surrogate pair that was written as two escapes, as JSON does.
        return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _mapping(self, node: MappingNode, at: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            name, line = key.value, key.start_mark.line + 1
            if not isinstance(name, str):
                raise ConfigError("a key is not a plain word", "Write `key: value`.", line)
            if name in own:
                first = self._lines[*at, name]
                raise ConfigError(f"{quoted(name)} is already set on line {first}", "Keep one of them.", line)
            self._lines[*at, name] = line
            item = self._plain(value, (*at, name))
            bases = item if isinstance(item, list) else [item]
            if name == "<<" and all(isinstance(base, dict) for base in bases):
                merged = {k: v for base in reversed(bases) for k, v in base.items()}
            else:
                own[name] = item
        return merged | own


def quoted(word: object) -> str:
    """A short plain word in backticks. Anything else may be a secret, and is not repeated."""
    plain = isinstance(word, str) and re.fullmatch(r"[A-Za-z_ -]{1,20}", word)
    return f"`{word}`" if plain else "this"


def _compose(source: bytes) -> Node | None:
    # A no-break space, pasted from a web page, would make `git push` one word that never matches.
    if not source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        source = source.replace("\xa0".encode(), b" ")
    try:
        with warnings.catch_warnings(action="ignore"):
            root: Node | None = YAML(typ="safe", pure=True).compose(source)
    except MarkedYAMLError as error:
        said = f"{error.context} {error.problem}"
        general = ("this is not valid YAML", "Check the indentation, and quote values that hold punctuation.")
        cause, fix = next(((c, f) for words, c, f in _SYNTAX if words in said), general)
        opened = error.context_mark if "not closed" in cause or "no colon" in cause else None
        mark = opened or error.problem_mark or error.context_mark
        raise ConfigError(cause, fix, mark.line + 1 if mark else None) from None
    except ReaderError as error:
        line = source.count(b"\n", 0, error.position) + 1
        raise ConfigError("a character is not printable UTF-8", "Save the file as UTF-8.", line) from None
    except RecursionError:
        raise ConfigError("nesting or aliases go too far", "Write the values out.") from None
    except (YAMLError, ValueError, OverflowError, AssertionError):  # Bad escapes and directives.
        raise ConfigError("this is not valid YAML", "Check its escapes and % directives.") from None
    return root
