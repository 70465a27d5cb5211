"""One command's words, and the options and operands among them."""

import posixpath
from collections.abc import Container, Sequence
from typing import NamedTuple

# Stands for the part of a word that only running the command would reveal.
UNKNOWN = "\ufffd"

_GIT_VALUES = frozenset({"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"})


class Glob(str):
    """A word with an unquoted wildcard, which the shell will replace by file names."""

    __slots__ = ()


class Command(NamedTuple):
    """A program by its bare name, and the absolute folder it runs in."""

    program: str
    args: tuple[str, ...]
    cwd: str


class Parsed(NamedTuple):
    options: list[tuple[str, str | None]]
    operands: list[str]

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names and value is not None]


def parse_args(args: Sequence[str], valued: Container[str] = (), *, leading: bool = False) -> Parsed:
    """Read arguments as getopt does, but accept any option. Those in `valued` take a value.

    With `leading`, options end at the first operand, as they do for a program that runs another.
    """
    options: list[tuple[str, str | None]] = []
    operands: list[str] = []
    words = iter(args)
    for word in words:
        if word == "--":
            operands += words
        elif word[:1] != "-" or word == "-":
            operands.append(word)
            if leading:
                operands += words
        elif word in valued:
            options.append((word, next(words, None)))
        elif word[1] == "-":
            name, equals, value = word.partition("=")
            options.append((name, value if equals else None))
        else:
            for index, letter in enumerate(word[1:32], 2):
                if f"-{letter}" in valued:
                    options.append((f"-{letter}", word[index:] or next(words, None)))
                    break
                if not letter.isalnum():
                    break
                options.append((f"-{letter}", None))
    return Parsed(options, operands)


def git_args(args: Sequence[str]) -> Parsed:
    """Git's own options, then its subcommand with all that follows."""
    return parse_args(args, _GIT_VALUES, leading=True)


def located(path: str, cwd: str) -> str:
    """The absolute, normalised form of `path`."""
    path = path if path.startswith("/") else f"{cwd}/{path}"
    if UNKNOWN in path:  # Nothing is known about the parent of an unknown folder.
        known, _, rest = path.partition(UNKNOWN)
        path = known + UNKNOWN + rest.replace("/..", f"/{UNKNOWN}")
    path = posixpath.normpath(path)
    return path[1:] if path.startswith("//") else path


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())
