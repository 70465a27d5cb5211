"""The files that a tool call touches, as far as its arguments show."""

import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from harn.core.action import Action
from harn.core.argv import UNKNOWN, Command, Glob, located
from harn.core.operands import Use, file_uses
from harn.core.secret_files import is_secret_file
from harn.core.shell import Script, parse
from harn.core.shell_words import MAX_WORD

MAX_PATHS = 1500
MAX_GLOBS = 200
MAX_GLOB_MATCHES = 500
MAX_GLOB_FOLDERS = 50
_NO_SCRIPT = Script()
_NOT_IN_A_PATH = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # The surrogates between stand for bytes.


class Places(NamedTuple):
    """Where things are, and the guard's only two windows on the disk."""

    root: str
    home: str
    protected: tuple[str, ...]
    resolve: Callable[[str], str]
    # The names in a folder; none if it is not one. Without it, a wildcard is judged by its text alone.
    entries: Callable[[str], Sequence[str]] | None = None


class Touch(NamedTuple):
    """`path` is absolute and normalised. It is a `Glob` if it has wildcards, and may hold `UNKNOWN`."""

    path: str
    use: Use
    command: Command | None


class Touches(NamedTuple):
    """`reads` and `writes` have links resolved. `each` also has every other spelling and every guess."""

    reads: tuple[str, ...]
    writes: tuple[str, ...]
    private: bool
    each: tuple[Touch, ...]
    script: Script


def touches(action: Action, places: Places) -> Touches:
    script = parse(action.command, action.cwd, places.home, places.root) if action.command else _NO_SCRIPT
    named = list(_named(action, script, places.home))
    if excess := _excess([entry[0] for entry in named]):
        script, named = script._replace(refusal=excess), []
    each: list[Touch] = []
    reads: dict[str, None] = {}
    writes: dict[str, None] = {}
    globs = _Globs(places)
    for word, folder, use, command in named:
        cwd = _NOT_IN_A_PATH.sub(UNKNOWN, folder)
        path = located(word, cwd)
        if isinstance(word, Glob):
            each += [Touch(Glob(spelling), use, command) for spelling in {path, places.resolve(path)}]
            # Whatever is on the disk, `.env*` is after `.env`.
            if (stem := path.rstrip("*")) != path and not stem.endswith(("/", ".")) and "*" not in stem:
                each.append(Touch(stem, use & (Use.READS | Use.MAY_WRITE), command))
        for found in globs.matches(path) if isinstance(word, Glob) else (path,):
            real = _real(found, word, cwd, use, places)
            each.append(Touch(found, use, command))
            if real != found:
                each.append(Touch(real, use, command))
            if UNKNOWN not in real and not real.startswith("/dev/"):
                if Use.READS in use:
                    reads[real] = None
                if Use.WRITES in use:
                    writes[real] = None
    private = any(touch.use and is_secret_file(touch.path) for touch in each)
    return Touches(tuple(reads), tuple(writes), private, tuple(each), script)


def name_matches(name: str, pattern: str) -> bool:
    """One part of a path against one part of a glob. A wildcard does not match a leading dot."""
    return name == pattern or (
        (pattern[:1] == "." or name[:1] != ".")
        and _is_wild(pattern)
        and len(pattern) < 256
        and fnmatchcase(name, pattern.replace("[^", "[!"))
    )


def _is_wild(part: str) -> bool:
    return "*" in part or "?" in part or "[" in part


def _named(action: Action, script: Script, home: str) -> Iterator[tuple[str, str, Use, Command | None]]:
    read = Use.READS | Use.MAY_WRITE if action.may_write else Use.READS
    for paths, use in ((action.reads, read), (action.writes, Use.WRITES)):
        for path in filter(_is_path, paths):
            yield home + path[1:] if path.partition("/")[0] == "~" else path, action.cwd, use, None
    for command in script.commands:
        for word, use in file_uses(command):
            if _is_path(word) and "\n" not in word and "://" not in word:
                yield word, command.cwd, use, command
    for target, writes, command in script.redirects:
        if _is_path(target) and target != "/dev/null":
            yield target, command.cwd, Use.WRITES if writes else Use.READS, command


def _is_path(word: str) -> bool:
    return 0 < len(word) <= MAX_WORD and word != "-" and not _NOT_IN_A_PATH.search(word)


def _excess(words: list[str]) -> str | None:
    if len(words) > MAX_PATHS or "".join(words).count("/") > 8 * MAX_PATHS:
        return f"it names more than {MAX_PATHS:,} files"
    if len(words) > MAX_GLOBS and sum(isinstance(word, Glob) for word in words) > MAX_GLOBS:
        return f"it has more than {MAX_GLOBS} wildcards"
    return None


def _real(path: str, word: str, cwd: str, use: Use, places: Places) -> str:
    if UNKNOWN in path:
        return path
    if Use.UNLINKS in use and not word.endswith(("/", ".")):
        folder, _, name = path.rpartition("/")
        return f"{places.resolve(folder or '/').rstrip('/')}/{name}"
    if ".." in word and not isinstance(word, Glob):  # After a link, `..` is the parent of its target.
        return places.resolve(word if word.startswith("/") else f"{cwd}/{word}")
    return places.resolve(path)


class _Globs:
    """Expands wildcards within one allowance for the whole call."""

    def __init__(self, places: Places) -> None:
        self._entries = places.entries
        self._folders, self._matches = MAX_GLOB_FOLDERS, MAX_GLOB_MATCHES

    def matches(self, pattern: str) -> list[str]:
        if self._entries is None or UNKNOWN in pattern:
            return []
        parts = pattern.split("/")
        fixed = next((index for index, part in enumerate(parts) if _is_wild(part)), len(parts))
        found = ["/".join(parts[:fixed])]
        for part in parts[fixed:]:
            folders = found[: self._folders]
            self._folders -= len(folders)
            found = [
                f"{f}/{name}" for f in folders for name in self._entries(f or "/") if name_matches(name, part)
            ]
            del found[self._matches :]
        self._matches -= len(found)
        return found
