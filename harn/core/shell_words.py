"""The words that a shell makes of a command's text: quotes removed, and known variables filled in."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from harn.core.argv import UNKNOWN, Glob, names
from harn.core.shell_syntax import c_string, expand_braces, unescape

if TYPE_CHECKING:
    from tree_sitter import Node

# No path is longer, so a longer word is text.
MAX_WORD = 4096
REDIRECTS = names("file_redirect heredoc_redirect herestring_redirect")

_LITERAL = names("word number brace_expression")
_EXPANSIONS = names("simple_expansion expansion command_substitution")
_VARIABLE = re.compile(r"\s*\$(?:(\w+)|\{(\w+)(?::?[-=?][^}]*|%/)?\})")
_SPECIAL = re.compile(r"[*?\[{~\\]")
_WILDCARD = re.compile(r"(?<!\\)(?:[*?]|\[[^\[\]]+\])")


class Words(ABC):
    def __init__(self, variables: dict[str, str]) -> None:
        self.variables = variables
        self.source = b""

    @abstractmethod
    def substitute(self, node: Node) -> str | None:
        """Note the commands inside `node`, and return what they print if that is known."""

    @abstractmethod
    def spend(self, words: int) -> None:
        """Count work done, and give up if there has been too much."""

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def words(self, nodes: Sequence[Node]) -> list[str]:
        words: list[str] = []
        end = -1
        for node in nodes:
            found = self._expand(node)
            # The grammar ends a word at a backslash and line break; the shell does not.
            if words and found and 0 <= node.start_byte - end <= 2 and self._is_glued(end, node):
                words[-1] += found.pop(0)
            words += found
            end = node.end_byte
        return words

    def assign(self, node: Node) -> None:
        name, *value = node.named_children
        words = self.words(value)
        known = len(words) == 1 and len(words[0]) < MAX_WORD and node.children[1].type == "="
        if (variable := self.text(name)) != "PWD":
            self.variables[variable] = words[0] if known else UNKNOWN if value else ""

    def _is_glued(self, end: int, node: Node) -> bool:
        return self.source[end : node.start_byte] in (b"", b"\\\n")

    def _expand(self, node: Node) -> list[str]:
        kind = node.type
        if kind == "word" and not _SPECIAL.search(text := self.text(node)):
            return [text]
        parts = node.children if kind == "concatenation" else [node]
        self.spend(len(parts) - 1)
        values = [self._value(part) for part in parts]
        word = "".join(values)
        if len(word) > MAX_WORD or kind in ("string", "raw_string"):
            return [word]
        bare = "".join(self.text(part) for part in parts if part.type in _LITERAL)
        wild = _WILDCARD.search(bare) or any(isinstance(value, Glob) for value in values)
        if kind in _EXPANSIONS:
            return [Glob(field) if _WILDCARD.search(field) else field for field in word.split()]
        words = expand_braces(word) if "{" in bare and "," in bare else [word]
        self.spend(len(words) - 1)
        words = [self._with_home(word) for word in words] if "~" in bare else words
        return [Glob(word) for word in words] if wild else words

    def _with_home(self, word: str) -> str:
        head, slash, rest = word.partition("/")
        home = self.variables["HOME"]
        if head in ("~", f"~{home.rpartition('/')[2]}") or (head.endswith("=~") and slash):
            return head.rpartition("~")[0] + home + slash + rest
        return self.variables["PWD"] + slash + rest if head == "~+" else word

    def _value(self, node: Node) -> str:
        kind = node.type
        if kind in _LITERAL or not node.is_named:
            return unescape(self.text(node))
        if kind == "raw_string":
            return self.text(node)[1:-1]
        if kind == "ansi_c_string":
            return c_string(self.text(node)[2:-1])
        if kind == "string":
            return self._string(node)
        printed = self.substitute(node) if kind != "simple_expansion" else None
        if kind == "command_substitution" and printed is not None:
            return printed.rstrip("\n")
        variable = _VARIABLE.fullmatch(self.text(node)) if kind in _EXPANSIONS else None
        return self.variables.get(variable[1] or variable[2], UNKNOWN) if variable else UNKNOWN

    def _string(self, node: Node) -> str:
        pieces, done = [], node.start_byte + 1
        for child in node.named_children:
            if child.type != "string_content":
                self.spend(1)
                # The grammar counts the space before an expansion as part of it.
                text = self.source[child.start_byte : child.end_byte]
                start = child.end_byte - len(text.lstrip())
                pieces += [self._literal(done, start), self._value(child)]
                done = child.end_byte
        return "".join([*pieces, self._literal(done, node.end_byte - 1)])

    def _literal(self, start: int, end: int) -> str:
        return unescape(self.source[start:end].decode(errors="replace"), quoted=True)
