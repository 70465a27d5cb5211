"""The commands that a shell line would run, and the files it redirects. Nothing is executed.

Every branch counts as taken. Variables, `cd` and piped text are followed as far as the line spells them out.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from harn.core.argv import UNKNOWN, Command, Glob, located, names, parse_args
from harn.core.shell_output import printed_by
from harn.core.shell_syntax import (
    TooComplex,
    overlooked_substitutions,
    parser,
    rough_commands,
    syntax_tree,
)
from harn.core.shell_words import MAX_WORD, REDIRECTS, Words
from harn.core.wrappers import inner_commands

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_DEPTH = 40
MAX_WORDS = 3000
MAX_BYTES = 8 * 1024 * 1024
CPU_SECONDS = 0.04

# Most lines are only bare words joined by `&&`, and splitting those is five times as fast as parsing.
_PLAIN_COMMAND = r"[\w./][\w./-]*+(?: [\w./:@+,=-]++)*+"
_PLAIN = re.compile(rf"{_PLAIN_COMMAND}(?: && {_PLAIN_COMMAND})*+", re.ASCII)
_MOVES = names("cd pushd popd")
_DECLARATIONS = names("export declare typeset local readonly unset")
_KEYWORDS = names("if then else elif do for while until case select function") | _DECLARATIONS
_NO_PROGRAMS = _MOVES | _DECLARATIONS | {""}
_INERT = names("comment word number raw_string string_content heredoc_content variable_name")


class Redirect(NamedTuple):
    target: str
    writes: bool
    command: Command


class Script(NamedTuple):
    """`commands` lists a wrapper and then what it wraps. `refusal` says why the line was not understood."""

    commands: tuple[Command, ...] = ()
    redirects: tuple[Redirect, ...] = ()
    refusal: str | None = None

    @property
    def runs_a_program(self) -> bool:
        return any(command.program not in _NO_PROGRAMS for command in self.commands)


@lru_cache(maxsize=8)
def parse(text: str, cwd: str, home: str, root: str) -> Script:
    walk = _Walk(cwd, home, root)
    try:
        if len(text) > MAX_BYTES:
            raise TooComplex(f"it is longer than {MAX_BYTES >> 20} MB")
        walk.script(text)
    except TooComplex as error:
        return Script(tuple(walk.commands), tuple(walk.redirects), str(error))
    return Script(tuple(walk.commands), tuple(walk.redirects))


class _Walk(Words):
    """Each visit returns what the node prints, where that is known."""

    def __init__(self, cwd: str, home: str, root: str) -> None:
        super().__init__({"HOME": home, "PWD": cwd})
        self.commands: list[Command] = []
        self.redirects: list[Redirect] = []
        self._root = root
        self._depth = self._words = 0
        self._deadline = 0.0

    def script(self, text: str, *, salvage: bool = True) -> str | None:
        if len(text) < 1000 and _PLAIN.fullmatch(text):
            plain = [part.split(" ") for part in text.split(" && ")]
            if not any(words[0] in _KEYWORDS for words in plain):
                return [self._run(words, None) for words in plain][-1]
        if not self._deadline:
            parser()  # Loading the grammar is not this command's fault.
            self._deadline = time.thread_time() + CPU_SECONDS
        outer = self.source
        root, self.source = syntax_tree(text, self._deadline)
        before = dict(self.variables)
        printed = self._visit(root)
        self.source = outer
        if salvage and root.has_error:
            self.variables = before
            for piece in rough_commands(text):
                self.spend(1)
                self.script(piece, salvage=False)
        return printed

    def substitute(self, node: Node) -> str | None:
        with self._subshell():
            return self._sequence(node.named_children)

    def spend(self, words: int) -> None:
        self._words += words
        if self._words > MAX_WORDS:
            raise TooComplex(f"it has more than {MAX_WORDS:,} words")
        if self._depth > MAX_DEPTH:
            raise TooComplex(f"it is nested more than {MAX_DEPTH} levels deep")
        if self._words > 40 and self._deadline and time.thread_time() > self._deadline:
            raise TooComplex("it is too long or too intricate to parse in time")

    @contextmanager
    def _subshell(self) -> Iterator[None]:
        saved, self.variables = self.variables, dict(self.variables)
        self._depth += 1
        self.spend(0)
        yield
        self._depth -= 1
        self.variables = saved

    def _visit(self, node: Node, stdin: str | None = None, redirects: Sequence[Node] = ()) -> str | None:
        """The grammar hangs redirections on a whole list or pipeline; they belong to its last command."""
        kind = node.type
        if kind == "command":
            return self._command(node.named_children, stdin, redirects)
        if kind in _INERT:
            return None
        self._depth += 1
        self.spend(1)
        children, printed = node.named_children, None
        if kind == "redirected_statement":
            own = [child for child in children if child.type in REDIRECTS]
            if body := node.child_by_field_name("body"):
                printed = self._visit(body, stdin, [*own, *redirects])
            else:
                self._command(children, stdin, redirects)
        elif kind == "list":
            while children[0].type == "list":  # A long chain is not deep nesting.
                children = children[0].named_children + children[1:]
            self._sequence(children[:-1])
            printed = self._visit(children[-1], None, redirects)
        elif kind == "pipeline":
            for child in children:
                with self._subshell():
                    stdin = printed = self._visit(child, stdin, redirects if child is children[-1] else ())
        else:
            if redirects:
                stdin = self._command([], stdin, redirects)
            printed = self._compound(node, children, stdin)
        self._depth -= 1
        return printed

    def _compound(self, node: Node, children: list[Node], stdin: str | None) -> str | None:
        kind = node.type
        if kind in ("subshell", "command_substitution", "process_substitution", "function_definition"):
            with self._subshell():
                return self._sequence(children, stdin)
        if kind in ("declaration_command", "unset_command"):
            self._run([self.text(child) for child in node.children], None)
        if kind == "variable_assignment":
            self.assign(node)
        elif kind == "for_statement" and (variable := node.child_by_field_name("variable")):
            values = self.words(node.children_by_field_name("value"))
            # A long loop is walked once, with its variable unknown.
            for value in values if 0 < len(values) <= 8 and self._words < MAX_WORDS // 4 else [UNKNOWN]:
                self.variables[self.text(variable)] = value
                self._visit(children[-1])
        elif kind in REDIRECTS:
            self._command([node], stdin, ())
        else:
            return self._sequence(children, stdin)
        return None

    def _sequence(self, nodes: list[Node], stdin: str | None = None) -> str | None:
        printed = [self._visit(node, stdin) for node in nodes]
        return printed[0] if len(printed) == 1 else None

    def _command(self, children: list[Node], stdin: str | None, redirects: Sequence[Node]) -> str | None:
        parts: list[Node] = []
        files: list[tuple[str, bool]] = []
        after: list[Node] = []
        pending = [*children, *redirects]
        for child in pending:
            kind = child.type
            if kind == "command_name":
                parts += child.named_children
            elif kind == "variable_assignment":  # It holds for the program, not for its arguments.
                self.words(child.named_children[1:])
            elif kind == "file_redirect":
                files += self._file_redirect(child, parts)
            elif kind == "herestring_redirect":
                stdin = " ".join(self.words(child.named_children))
            elif kind == "heredoc_redirect":
                stdin = self._heredoc(child, pending, after)
            elif kind == "subshell":  # As in `time (make)`.
                after.append(child)
            else:
                parts.append(child)
        words = self.words(parts)
        cwd, own = self.variables["PWD"], len(self.commands)
        printed = self._run(words, stdin) if words else stdin
        owner = self.commands[own] if len(self.commands) > own else Command("", (), cwd)
        self.redirects += [Redirect(target, writes, owner) for target, writes in files]
        for node in after:
            printed = self._visit(node, printed)
        return printed

    def _file_redirect(self, node: Node, parts: list[Node]) -> list[tuple[str, bool]]:
        # The grammar takes the arguments that follow a redirection for more targets.
        targets = node.children_by_field_name("destination")
        operator = next((child.type for child in node.children if not child.is_named), "")
        parts += targets[0 if operator.endswith("-") else 1 :]
        words = [] if operator.endswith("-") else self.words(targets[:1])
        return [(w, ">" in operator) for w in words if not (operator.endswith("&") and w.isdigit())]

    def _heredoc(self, node: Node, pending: list[Node], after: list[Node]) -> str:
        """The grammar puts the rest of the opening line inside the heredoc's node."""
        body, expands = "", False
        arguments = node.children_by_field_name("argument")
        for child in node.named_children:
            if child.type == "heredoc_start":
                expands = not set(self.text(child)) & set("'\"\\")
            elif child.type == "heredoc_body":
                body = self.text(child)
                self._sequence([part for part in child.named_children if "expansion" not in part.type])
            elif child.type in REDIRECTS or child in arguments:
                pending.append(child)
            elif not child.type.startswith("heredoc_"):
                after.append(child)
        for script in overlooked_substitutions(body) if expands else ():
            with self._subshell():
                self.spend(1)
                self.script(script)
        return body

    def _run(self, words: Sequence[str], stdin: str | None) -> str | None:
        self.spend(len(words))
        while words and words[0] in ("{", "!"):  # As in `time { make; }`.
            words = words[1:]
        if not words:
            return None
        command = Command(words[0].rpartition("/")[2], tuple(words[1:]), self.variables["PWD"])
        self.commands.append(command)
        if command.program in _MOVES:
            self._move(command)
        printed = printed_by(command, stdin, self._root)
        for inner in inner_commands(command, stdin):
            saved = self.variables
            if command.program not in ("eval", "builtin", "command"):
                self.variables = saved | {"PWD": located(inner.folder, command.cwd)}
            self._depth += 1
            self.spend(1)
            if inner.script is None:
                printed = self._run(inner.words, stdin)
            else:
                self.variables |= {str(number): word for number, word in enumerate(inner.words[:10])}
                printed = self.script(inner.script)
            self._depth -= 1
            self.variables = saved
        return printed

    def _move(self, command: Command) -> None:
        variables = self.variables
        target = next(iter(parse_args(command.args).operands), variables["HOME"])
        if command.program == "popd":
            target, _, variables["DIRSTACK"] = variables.get("DIRSTACK", "").partition("\0")
        elif command.program == "pushd":
            variables["DIRSTACK"] = f"{command.cwd}\0{variables.get('DIRSTACK', '')}"
        if target == "-":
            target = variables.get("OLDPWD", UNKNOWN)
        folder = located(UNKNOWN if isinstance(target, Glob) else target, command.cwd)
        variables["OLDPWD"], variables["PWD"] = (
            command.cwd,
            folder if len(folder) < MAX_WORD else f"/{UNKNOWN}",
        )
