"""Programs that run other programs, and how to find the command inside."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from harn.core.argv import UNKNOWN, Command, names, parse_args


class Inner(NamedTuple):
    """A wrapped command: either its words, or a script to parse."""

    words: Sequence[str] = ()
    script: str | None = None
    folder: str = "."


_UV = (
    "--with --with-editable --with-requirements --from --python -p --project --directory --package "
    "--extra --group --env-file --index --spec"
)
# Each wrapper's options that take a value.
_PREFIXES = {
    name: names(valued)
    for group, valued in {
        "sudo doas": "-u -g -h -p -C -D -R -T -U --user --group --host --prompt --chdir",
        "env": "-u -C -S --unset --chdir --split-string",
        "nohup setsid builtin command busybox unbuffer chronic caffeinate coproc noglob": "",
        "exec": "-a",
        "time": "-f -o --format --output",
        "nice ionice": "-n -c --adjustment --class",
        "stdbuf": "-i -o -e",
        "timeout": "-s -k --signal --kill-after",
        "flock": "-w -E --timeout",
        "taskset chrt": "",
        "strace ltrace": "-e -o -p -s",
        "watch": "-n --interval",
        "xargs": "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs",
        "npx bunx pnpx": "-p -c --package --call",
        "uvx": _UV,
    }.items()
    for name in group.split()
}
_OWN_OPERAND = names("timeout flock taskset chrt")
_RUNNERS = {
    **dict.fromkeys(names("uv pipx poetry pdm pipenv hatch rye pixi conda mamba micromamba"), ("run",)),
    **dict.fromkeys(names("npm pnpm yarn bundle"), ("exec", "dlx")),
}
_RUNNER_VALUES = names(f"{_UV} -n --name --prefix -C --filter")
_SHELLS = names("sh bash zsh dash ksh ash fish")
_SHELL_VALUES = names("-o -O --rcfile --init-file")
_PYTHON = re.compile(r"(?:python|pypy)[\d.]*")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_WRAPPERS = frozenset({*_PREFIXES, *_RUNNERS, *_SHELLS, "su", "eval", "trap", "find", "source", "."})


def inner_commands(command: Command, stdin: str | None) -> list[Inner]:
    """What `command` runs in turn. `stdin` is its input, where the line spells that out."""
    program, args, _ = command
    if program not in _WRAPPERS:
        return _python(args) if program.startswith("py") and _PYTHON.fullmatch(program) else []
    if program in _PREFIXES:
        return _prefixed(program, args, stdin)
    if program in _RUNNERS:
        return _runner(program, args)
    if program in _SHELLS:
        return _shell(args, stdin)
    if program == "find":
        return [Inner([UNKNOWN if w == "{}" else w for w in words]) for words in find_actions(args)]
    if program == "su":
        scripts = parse_args(args, ("-c", "--command")).values("-c", "--command")
        return [Inner(script=script) for script in scripts]
    if program in ("eval", "trap"):
        return [Inner(script=" ".join(args if program == "eval" else args[:1]))]
    return [Inner(script=stdin)] if stdin and args[:1] == ("/dev/stdin",) else []


def find_actions(args: Sequence[str]) -> list[list[str]]:
    """The commands after each `-exec` of a `find`."""
    actions: list[list[str]] = []
    inside = False
    for word in args:
        if inside and word not in (";", "+"):
            actions[-1].append(word)
        elif inside := word in ("-exec", "-execdir", "-ok", "-okdir"):
            actions.append([])
    return actions


def _prefixed(program: str, args: Sequence[str], stdin: str | None) -> list[Inner]:
    parsed = parse_args(args, _PREFIXES[program], leading=True)
    words = parsed.operands[program in _OWN_OPERAND :]
    while words and (words[0] == "-" or _ASSIGNMENT.match(words[0])):
        words = words[1:]
    if program == "command" and parsed.has("-v", "-V"):
        return []
    if program == "flock" and words[:1] == ["-c"]:
        return [Inner(script=" ".join(words[1:]))]
    scripts = parsed.values("-S", "--split-string", *(("-c", "--call") if program == "npx" else ()))
    if scripts or program == "watch":
        return [Inner(script=" ".join([*scripts, *words]))]
    if program == "xargs":
        items = (stdin or UNKNOWN).split()
        if marks := parsed.values("-I"):
            return [Inner([word.replace(marks[0], item[:4096]) for word in words]) for item in items[:32]]
        words = [*words, *items] if words else []
    folders = parsed.values("--chdir", "--directory", "-C" if program == "env" else "-D")
    return [Inner(words, folder=folders[-1] if folders else ".")]


def _runner(program: str, args: Sequence[str]) -> list[Inner]:
    outer = parse_args(args, _RUNNER_VALUES, leading=True)
    words = outer.operands[outer.operands[:1] == ["tool"] :]
    if not words or words[0] not in _RUNNERS[program]:
        return []
    inner = parse_args(words[1:], _RUNNER_VALUES, leading=True)
    folders = outer.values("--directory") + inner.values("--directory")
    return [Inner(inner.operands, folder=folders[-1] if folders else ".")]


def _shell(args: Sequence[str], stdin: str | None) -> list[Inner]:
    parsed = parse_args(args, _SHELL_VALUES, leading=True)
    if parsed.has("-n"):
        return []
    if parsed.has("-c"):
        return [Inner(parsed.operands[1:], script) for script in parsed.operands[:1]]
    if parsed.operands and parsed.operands[0] not in ("-", "/dev/stdin") and not parsed.has("-s"):
        return [Inner(parsed.operands)]
    return [Inner(script=stdin)] if stdin else []


def _python(args: Sequence[str]) -> list[Inner]:
    for index, word in enumerate(args):
        if word.startswith("-m"):
            return [Inner([word[2:], *args[index + 1 :]] if word[2:] else args[index + 1 :])]
        if word in ("-c", "-"):
            break
        if not word.startswith("-") and args[index - 1] not in ("-W", "-X"):
            return [Inner(args[index:])]
    return []
