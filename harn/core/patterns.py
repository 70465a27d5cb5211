"""Gitignore patterns, matched against absolute paths."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

_WILD = re.compile(r"\[[^/]*\]|[*?\\]")


class _Pattern(NamedTuple):
    text: str
    selects: bool
    absolute: bool  # Starts at the file system's root, not the project's.


class PathPatterns:
    """The last pattern that matches decides. Paths outside the project are matched from `/`."""

    def __init__(self, patterns: Sequence[str], root: str, home: str) -> None:
        self._root = root.rstrip("/") + "/"
        self._patterns = [self._anchored(pattern, home) for pattern in patterns]
        selecting = [pattern for pattern in self._patterns if pattern.selects]
        # Text that any matching path contains. Few paths do, which spares importing pathspec.
        self.clues = {max((part.strip("/") for part in _WILD.split(p.text)), key=len) for p in selecting}
        # The fixed places that the patterns name, which go when a folder above them goes.
        self.anchors = [
            ("/" if p.absolute else self._root) + _WILD.split(p.text)[0].lstrip("/")
            for p in selecting
            if "/" in p.text.rstrip("/")
        ]

    def match(self, path: str) -> bool:
        """A folder's path ends with a slash."""
        if not any(clue in path for clue in self.clues):
            return False
        inner = path.removeprefix(self._root).lstrip("/")
        for pattern, regex in reversed(self._compiled):
            if regex and regex.search(path[1:] if pattern.absolute else inner):
                return pattern.selects
        return False

    @cached_property
    def _compiled(self) -> list[tuple[_Pattern, re.Pattern[str] | None]]:
        return [(pattern, _regex(pattern.text)) for pattern in self._patterns]

    def _anchored(self, pattern: str, home: str) -> _Pattern:
        text, selects = pattern.removeprefix("!"), not pattern.startswith("!")
        if text.partition("/")[0] in ("~", "$HOME"):
            return _Pattern(f"{home.rstrip('/')}/{text.partition('/')[2]}", selects, True)
        if text in (".", "./"):
            return _Pattern(self._root, selects, True)
        return _Pattern(text[1:] if text.startswith("./") else text, selects, text.startswith(self._root))


def is_valid_pattern(pattern: str) -> bool:
    """False for what git would skip in silence: a comment, an open bracket, a path through `..`."""
    try:
        return ".." not in pattern.split("/") and _regex(pattern.removeprefix("!")) is not None
    except (ValueError, re.error):
        return False


def _regex(pattern: str) -> re.Pattern[str] | None:
    from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

    regex: re.Pattern[str] | None = GitIgnoreBasicPattern(pattern).regex
    return regex
