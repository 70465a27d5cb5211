"""What a program does to the files among its arguments.

A program that is not known here is taken to read each of its arguments.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntFlag

from harn.core.argv import UNKNOWN, Command, Glob, Parsed, git_args, names, parse_args
from harn.core.wrappers import find_actions


class Use(IntFlag):
    NAMES = 0  # Looks at the file or puts it to work, without showing or changing its content.
    READS = 1
    MAY_WRITE = 2
    WRITES = 4
    DISPLACES = 8  # Takes away the path and all below it, as a move does.
    DELETES = 16  # Recursively.
    UNLINKS = 32  # Acts on a link itself, and leaves its target alone.
    COPIES = 64  # Reads all that is below it too.


Uses = Iterable[tuple[str, Use]]

_REMOVED = Use.WRITES | Use.UNLINKS
_MOVED = _REMOVED | Use.DISPLACES | Use.READS
_DELETED = _REMOVED | Use.DISPLACES | Use.DELETES
_COPIED = Use.READS | Use.COPIES
_EDITED = Use.READS | Use.WRITES

_TEXT = names("--message --title --body --exclude --include --exclude-dir --ignore --grep --set --header")
_OUTPUTS = names("-o --output --output-file --outfile --out-file --output-document -out -keyout --transcript")
_KEYS = names("--key --private-key --key-file --keyfile --identity-file --ssl-keyfile -key -inkey -CAkey")
_COMMON = _TEXT | _OUTPUTS | _KEYS
_IN_PLACE = ("--write", "--fix", "--in-place", "--inplace")
_ONLY_LOOKS = names("--check --check-only --diff -l")
_SEARCH = names(
    "-e -f -A -B -C -m -g --regexp --file --glob --iglob --include --exclude --exclude-dir --type --max-count"
)
_FIND_FILTERS = re.compile(
    r"-(?:i?(?:name|path|regex|wholename|lname)|[acm](?:time|min)|newer\w*|empty|size|user|perm|xtype|inum)"
)
_READ_ONLY_SQL = re.compile(r"(?i)\s*(?:select\b[^;]*;?|\.(?:schema|tables|dump)[\w ]*)\s*")


def file_uses(command: Command) -> Uses:
    return _PROGRAMS.get(command.program, _unknown)(command.args)


def _each(words: Iterable[str], use: Use) -> list[tuple[str, Use]]:
    return [(word, use) for word in words]


def _inside(folder: str, path: str) -> str:
    joined = path if path.startswith("/") else f"{folder}/{path}"
    return Glob(joined) if isinstance(path, Glob) or isinstance(folder, Glob) else joined


def _all(use: Use, valued: str = "") -> Callable[[Sequence[str]], Uses]:
    options = names(valued)
    return lambda args: _each(parse_args(args, options).operands, use)


def _unknown(args: Sequence[str], formats: bool = False) -> Uses:
    parsed, use = parse_args(args, _COMMON), Use.READS
    if formats or (parsed.options and parsed.has(*_IN_PLACE)):
        use |= Use.MAY_WRITE
    for word in parsed.operands:
        yield word, use
        if "@" in word:  # An upload, as in `curl -F file=@.env`.
            yield word.partition("@")[2], Use.READS
    for name, value in parsed.options:
        if value and name not in _TEXT:
            yield (
                value.removeprefix("@"),
                Use.MAY_WRITE if name in _OUTPUTS else Use.NAMES if name in _KEYS else use,
            )


def _formatter(verb: str | None) -> Callable[[Sequence[str]], Uses]:
    """One that rewrites its files unless it is told only to look."""
    return lambda args: _unknown(args, (verb is None or verb in args[:1]) and _ONLY_LOOKS.isdisjoint(args))


def _remove(args: Sequence[str]) -> Uses:
    parsed = parse_args(args)
    recursive = any(name in ("-r", "-R") or name.startswith("--r") for name, _ in parsed.options)
    return _each(parsed.operands, _DELETED if recursive else _REMOVED)


def _transfer(source_use: Use, valued: str = "") -> Callable[[Sequence[str]], Uses]:
    options = names(f"-t --target-directory --suffix {valued}")

    def uses(args: Sequence[str]) -> Uses:
        parsed = parse_args(args, options)
        folders = parsed.values("-t", "--target-directory")
        if len(parsed.operands) + len(folders) < 2:
            return _each(parsed.operands, Use.NAMES)
        *sources, target = parsed.operands + folders[-1:]
        return [*_each(sources, source_use), *_arrivals(sources, target, into=bool(folders))]

    return uses


def _arrivals(sources: list[str], target: str, *, into: bool = False) -> Uses:
    """Only the disk knows whether the `b` of `cp a b` is a folder, unless the line shows it."""
    into = into or len(sources) > 1 or target.rpartition("/")[2] in ("", ".", "..")
    yield target, Use.NAMES if into else Use.WRITES
    for source in sources:
        name = source.rstrip("/").rpartition("/")[2]
        # The names that a wildcard brings are those at the source, not those at the target.
        name = UNKNOWN if isinstance(source, Glob) or name in (".", "..") else name
        yield _inside(target, name), Use.WRITES if into else Use.MAY_WRITE


def _sync(args: Sequence[str]) -> Uses:
    parsed = parse_args(args, names("-e -i --rsh --exclude --include --filter"))
    if len(parsed.operands) < 2 or parsed.has("-n", "--dry-run"):
        return _each(parsed.operands, Use.NAMES)
    *sources, target = parsed.operands
    if ":" in target:
        return _each(sources, _COPIED)
    mirrors = parsed.has("--delete") and sources[0].endswith("/") and not parsed.has("--exclude", "--filter")
    return [*_each(sources, _COPIED), *([(target, _DELETED)] if mirrors else _arrivals(sources, target))]


def _after_program(parsed: Parsed, use: Use, *program_options: str) -> Uses:
    """The files of grep, sed and their like, whose first operand is a pattern unless an option gives one."""
    files = parsed.operands if parsed.has("-f", "--file", *program_options) else parsed.operands[1:]
    return _each(files, use) + _each(parsed.values("-f", "--file"), Use.READS)


def _search(args: Sequence[str]) -> Uses:
    parsed = parse_args(args, _SEARCH)
    filters = [] if parsed.has("--files") else parsed.values("--include", "-g", "--glob")
    wanted = [name for name in filters if not name.startswith("!")]
    return [*_after_program(parsed, Use.READS, "-e", "--regexp", "--files"), *_each(wanted, Use.READS)]


def _sed(args: Sequence[str]) -> Uses:
    # The letters after -i are a backup's suffix, and BSD sed takes an empty one as a word of its own.
    words = ["-i" if word.startswith("-i") else word for word in args if word]
    parsed = parse_args(words, names("-e -f --expression --file"))
    return _after_program(
        parsed, _EDITED if parsed.has("-i", "--in-place") else Use.READS, "-e", "--expression"
    )


def _perl(args: Sequence[str]) -> Uses:
    parsed = parse_args(args, names("-e -E -I -M -m -r"))
    return _each(parsed.operands, _EDITED if parsed.has("-i") else Use.READS)


def _awk(args: Sequence[str]) -> Uses:
    parsed = parse_args(args, names("-F -v -f -i --file"))
    return _after_program(parsed, _EDITED if "inplace" in parsed.values("-i") else Use.READS)


def _query(args: Sequence[str]) -> Uses:
    parsed = parse_args(args[1:] if args[:1] in (("e",), ("eval",)) else args, names("-f --arg --argjson"))
    del parsed.operands[: len(parsed.values("--arg", "--argjson"))]  # Each has a name and a value.
    return _after_program(parsed, _EDITED if parsed.has("-i", *_IN_PLACE) else Use.READS)


def _dd(args: Sequence[str]) -> Uses:
    return [(w[3:], Use.READS if w[0] == "i" else Use.WRITES) for w in args if w.startswith(("if=", "of="))]


def _find(args: Sequence[str]) -> Iterator[tuple[str, Use]]:
    words = [word for word in args if word not in ("-H", "-L", "-P")]
    count = next((n for n, word in enumerate(words) if word.startswith(("-", "(", "!"))), len(words))
    starts, tests = words[:count] or ["."], words[count:]
    programs = {action[0].rpartition("/")[2] for action in find_actions(tests) if action}
    deletes = "-delete" in tests or not programs.isdisjoint(("rm", "unlink", "shred"))
    if deletes and not any(_FIND_FILTERS.fullmatch(word) for word in tests) and "l" not in tests:
        yield from _each(starts, _DELETED)
        return
    yield from _each(starts, Use.MAY_WRITE if deletes else Use.NAMES)
    for index, word in enumerate(tests[:-1]):
        wanted = word == "-name" and tests[index - 1] not in ("!", "-not") and "-prune" not in tests
        if wanted and (deletes or programs):
            use = Use.MAY_WRITE | Use.DISPLACES if deletes else Use.READS
            name = tests[index + 1]
            yield from _each((_inside(start, Glob(name) if "*" in name else name) for start in starts), use)


def _git(args: Sequence[str]) -> Uses:
    own = git_args(args)
    action, *rest = own.operands or [""]
    uses = _git_action(action, rest)
    for folder in reversed(own.values("-C")):
        uses = [(_inside(folder, path), use) for path, use in uses]
    return uses


def _git_action(action: str, args: list[str]) -> Uses:
    if action == "grep":
        return _search(args)
    parsed = parse_args(
        args, names("-m -b -B -S -G -e --message --grep --author --source --exclude --format")
    )
    paths = parsed.operands
    if action in ("config", "check-ignore", "push", "pull", "fetch", "branch", "tag", "remote", "switch"):
        return []
    if action in ("rm", "clean", "mv") and parsed.has("--cached", "-n", "--dry-run"):
        return _each(paths, Use.NAMES)
    if action in ("rm", "mv"):
        return _PROGRAMS[action](args)
    if action in ("checkout", "restore", "clean") and not parsed.has("--staged"):
        return _each(paths, Use.MAY_WRITE)
    if action in ("show", "cat-file"):
        return _each((path.rpartition(":")[2] for path in paths), Use.READS)
    return _each(paths, Use.NAMES if action in ("status", "ls-files", "reset", "restore") else Use.READS)


def _sqlite(args: Sequence[str]) -> Uses:
    database, *statements = [word for word in args if not word.startswith("-")] or [""]
    reads = "-readonly" in args or "--readonly" in args
    reads = reads or (bool(statements) and all(_READ_ONLY_SQL.fullmatch(sql) for sql in statements))
    return [(database, Use.READS if reads else Use.READS | Use.MAY_WRITE)]


def _unpack(args: Sequence[str]) -> Uses:
    parsed = parse_args(args, names("-C -d --directory --exclude"))
    extracts = parsed.has("-x", "-d", "--extract") or (bool(args) and args[0].isalpha() and "x" in args[0])
    folders = parsed.values("-C", "-d", "--directory") if extracts else []
    return _each(parsed.operands, _COPIED) + _each((_inside(f, UNKNOWN) for f in folders), Use.MAY_WRITE)


def _compress(args: Sequence[str]) -> Uses:
    parsed = parse_args(args)
    keeps = parsed.has("-c", "-k", "-l", "-t", "--stdout", "--keep")
    return _each(parsed.operands, Use.READS if keeps else _EDITED)


_PROGRAMS: dict[str, Callable[[Sequence[str]], Uses]] = {
    program: uses
    for group, uses in {
        # Their arguments are text, or a command that is listed in its own right.
        "echo printf cd pushd popd which type man tr sleep kill set read eval trap sudo doas env nohup time "
        "timeout nice exec command builtin xargs watch basename dirname redis-cli test "
        "export declare local unset": lambda _: (),
        "ls stat du df file realpath readlink tree wc ssh ssh-add ssh-keygen": _all(Use.NAMES, "-I"),
        "rm": _remove,
        "rimraf trash trash-put": _all(_DELETED),
        "rmdir unlink": _all(_REMOVED),
        "shred tee sponge": _all(Use.WRITES),
        "touch truncate": _all(Use.WRITES, "-s -r -d -t --size --reference --date"),
        "mkdir chmod chown chgrp chattr": _all(Use.MAY_WRITE),
        "vi vim nvim nano ed ex emacs patch dos2unix unix2dos": _all(Use.READS | Use.MAY_WRITE),
        "cp": _transfer(_COPIED),
        "install": _transfer(Use.READS, "-m -o -g"),
        "ln": _transfer(Use.READS),
        "mv": _transfer(_MOVED),
        "rsync scp": _sync,
        "grep egrep fgrep rg ag ack fd": _search,
        "sed gsed": _sed,
        "perl ruby": _perl,
        "awk gawk mawk": _awk,
        "jq yq": _query,
        "black isort rustfmt": _formatter(None),
        "ruff": _formatter("format"),
        "dd": _dd,
        "zip": _all(_COPIED, "-x -P"),
        "find": _find,
        "git": _git,
        "sqlite3": _sqlite,
        "tar unzip": _unpack,
        "gzip gunzip bzip2 xz": _compress,
        "wget": lambda args: _each(parse_args(args, ("-O", *_OUTPUTS)).values("-O", *_OUTPUTS), Use.WRITES),
    }.items()
    for program in group.split()
}
