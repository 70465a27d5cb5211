"""Whether a command is the one that a rule names, however its options are spelled."""

import shlex
from collections.abc import Sequence

from harn.core.argv import Command, git_args, names, parse_args

_FORCE: dict[str, tuple[str, ...]] = {"-f": ("--force",), "--force": ("-f",)}
# Spellings that mean the same, so that a rule need name only one.
_SYNONYMS: dict[str, dict[str, tuple[str, ...]]] = {
    "git": _FORCE,
    "rm": _FORCE | dict.fromkeys(("-r", "-R", "--recursive"), ("-r", "-R", "--recursive")),
}
# Their long options have one dash, so `-refresh` is not a cluster that holds `-f`.
_ONE_DASH = names("find terraform tofu go java openssl xcodebuild ffmpeg gcc clang")
_GIT_VALUES = names("-m --message -o --push-option -e --exclude")


class CommandPattern:
    """All the words and flags of `command` must be there, and one of `flags` if any are given."""

    def __init__(self, command: str, flags: Sequence[str]) -> None:
        program, *args = shlex.split(command)
        self.program = program.rpartition("/")[2]
        self.words = [word for word in args if not word.startswith("-")]
        self._required = self._spelled_out([word for word in args if word.startswith("-")])
        self._choices = [self._spelled_out([flag]) for flag in flags]

    def match(self, command: Command) -> bool:
        args: Sequence[str] = command.args
        if self.program == "git" and self.words:
            args = git_args(args).operands
        if not _leads_with(args, self.words):
            return False
        if not self._required and not self._choices:
            return True
        flags = _flags(self.program, args)
        return self._required <= flags and (not self._choices or any(c <= flags for c in self._choices))

    def _spelled_out(self, flags: list[str]) -> set[str]:
        """`-rf` asks for `-r` and `-f`, in any order or spelling."""
        spelled = set()
        for flag in flags:
            is_cluster = flag[1:].isalpha() and len(flag) <= 4 and self.program not in _ONE_DASH
            spelled |= {f"-{letter}" for letter in flag[1:]} if is_cluster else {flag}
        return spelled


def _leads_with(args: Sequence[str], words: list[str]) -> bool:
    """Whether the first operands are `words`. One that follows an option may be that option's value."""
    matched, after_option = 0, False
    for arg in args:
        if matched == len(words):
            break
        if arg == words[matched]:
            matched += 1
        elif not arg.startswith(("-", "+")) and not after_option:
            return False
        after_option = arg.startswith("-") and "=" not in arg
    return matched == len(words)


def _flags(program: str, args: Sequence[str]) -> set[str]:
    words = args[: args.index("--")] if "--" in args else args
    parsed = parse_args(args, _GIT_VALUES if program == "git" else ())
    flags = set() if program in _ONE_DASH else {name for name, _ in parsed.options}
    values = {value for _, value in parsed.options}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("-") and word not in values:
            flags |= {word, word.partition("=")[0], f"{word}={following}"}
    if program == "git" and parsed.operands[:1] == ["push"] and any(w[:1] == "+" for w in parsed.operands):
        flags.add("--force")
    synonyms = _SYNONYMS.get(program, {})
    return flags.union(*(synonyms.get(flag, ()) for flag in flags))
