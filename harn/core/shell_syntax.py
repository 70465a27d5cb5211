"""Shell text as a syntax tree, in bounded time, and the spelling of its words."""

import re
import time
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_CHUNK = 256
_MAX_ALTERNATIVES = 256
_MAX_PIPES = 250
_MAX_ESCAPES = 20_000
_HEREDOC = re.compile(r"""(?<!<)<<-?[ \t]*(['"\\]?)([A-Za-z_][\w-]{0,63})['"]?""")
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]++|\\.)*+\"""", re.DOTALL)
_PIECE = re.compile(r"""(?:'[^']*'|"(?:[^"\\]|\\.)*+"|\\.|[<>]&|[^\n;&|()`'"\\])++""", re.DOTALL)
_LEADING_KEYWORDS = re.compile(r"\s*(?:(?:if|then|elif|else|while|until|do|\{|!)\s+)*")
_SUBSTITUTION = re.compile(r"(?s:\\.)|`([^`]*+)`|(?m:^)[ \t]*+\$\(((?:[^()\n]|\([^()\n]*+\))*+)\)")
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+)\}")
_ESCAPE = re.compile(r"\\\n|\\(.)", re.DOTALL)
_QUOTED_ESCAPE = re.compile(r'\\\n|\\([$`"\\])')


class TooComplex(Exception):
    """The command cannot be understood in the time that a tool call can wait."""


@cache
def parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def syntax_tree(text: str, deadline: float) -> tuple["Node", bytes]:
    """The tree and the bytes it refers to. `deadline` is in this thread's CPU time, so load cannot hit it."""
    # The grammar takes a line that starts with a backslash, as `\rm` does, for more of the line before.
    text = re.sub(r"(?<!\\)\n(?=\\)", "\n''", text) if "\n\\" in text else text
    source = (_quote_heredocs(text) if len(text) > 4096 else text).encode(errors="replace")
    if len(source) <= _CHUNK:
        return parser().parse(source).root_node, source

    # Ending a long pipeline takes the grammar quadratic time, and no deadline can interrupt that.
    if text.count("|") > _MAX_PIPES and _QUOTED.sub("", _without_heredocs(text)).count("|") > _MAX_PIPES:
        raise TooComplex(f"it has more than {_MAX_PIPES} pipes")

    def read(offset: int, _: object) -> bytes:
        end = offset + _CHUNK
        while end < len(source) and source[end] & 0xC0 == 0x80:  # Keep a character in one piece.
            end += 1
        return source[offset:end] if time.thread_time() < deadline else b""

    root = parser().parse(read).root_node
    if time.thread_time() >= deadline:
        raise TooComplex("it is too long or too intricate to parse in time")
    return root, source


def rough_commands(text: str) -> Iterator[str]:
    """The pieces between operators, for text that the grammar rejects but a shell might run."""
    for piece in _PIECE.finditer(_HEREDOC.sub(" ", _without_heredocs(text))):
        yield _LEADING_KEYWORDS.sub("", piece[0], count=1)


def overlooked_substitutions(body: str) -> Iterator[str]:
    """What the grammar misses in an unquoted heredoc: backticks, and a `$(…)` that starts a line."""
    if "`" in body or "$(" in body:
        yield from (match[1] or match[2] or "" for match in _SUBSTITUTION.finditer(body))


def unescape(text: str, *, quoted: bool = False) -> str:
    if "\\" not in text:
        return text
    text, count = (_QUOTED_ESCAPE if quoted else _ESCAPE).subn(r"\1", text, _MAX_ESCAPES)
    if count == _MAX_ESCAPES:
        raise TooComplex(f"a word has {_MAX_ESCAPES:,} backslashes or more")
    return text


def c_string(text: str) -> str:
    """The inside of `$'…'`."""
    escapes = re.compile(r"\\(?:x[0-9a-fA-F]{2}|[0-3]?[0-7]{1,2}|[abfnrtv\\'\"])")
    return escapes.sub(lambda match: match[0].encode().decode("unicode_escape"), text[:65_536])


def expand_braces(word: str) -> list[str]:
    done: list[str] = []
    pending = [word]
    while pending:
        word = pending.pop()
        if match := _BRACES.search(word):
            pending += [word[: match.start()] + c + word[match.end() :] for c in match[1].split(",")[::-1]]
        else:
            done.append(word)
        if len(done) + len(pending) > _MAX_ALTERNATIVES:
            raise TooComplex(f"its braces expand to more than {_MAX_ALTERNATIVES} words")
    return done


def _heredocs(text: str) -> Iterator[tuple[re.Match[str], int, int]]:
    """Each opener, with the span from its body's start to the end of its closing line."""
    position = 0
    for _ in range(64):
        opener = _HEREDOC.search(text, position)
        if not opener or (start := text.find("\n", opener.end())) < 0:
            return
        closer = re.compile(rf"\n\t*{opener[2]}(?=\n|$)").search(text, start)
        if not closer:
            return
        position = closer.end()
        yield opener, start, position


def _without_heredocs(text: str) -> str:
    for _, start, end in reversed(list(_heredocs(text))):
        text = text[:start] + text[end:]
    return text


def _quote_heredocs(text: str) -> str:
    """Quote the marker of each heredoc that runs nothing: the grammar then reads it 15 times as fast."""
    for opener, start, end in reversed(list(_heredocs(text))):
        if not opener[1] and text.find("$(", start, end) < 0 and text.find("`", start, end) < 0:
            text = f"{text[: opener.start(2)]}'{opener[2]}'{text[opener.end(2) :]}"
    return text
