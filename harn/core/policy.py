"""The guard's decision on one tool call."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from harn.core.action import ALLOW, Action, Verdict, denial
from harn.core.argv import Glob, located
from harn.core.command_match import CommandPattern
from harn.core.config import PROTECT_HARN, TOO_COMPLEX, Rule
from harn.core.operands import Use
from harn.core.patterns import PathPatterns
from harn.core.protect import CHANGES, Protection, overlap
from harn.core.touches import Places, Touch, Touches, touches

_ACCESS = {"read": Use.READS, "write": CHANGES}


class Policy:
    """Rules, indexed so that a call is held only against the few that could match it."""

    def __init__(self, rules: Sequence[Rule], places: Places) -> None:
        self.places = places
        self._protection = Protection(places)
        # Denials come first, so the lowest number that matches is the strictest.
        self._matchers = [_Matcher(rule, places) for rule in sorted(rules, key=lambda r: r.action != "deny")]
        self._by_command: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._by_tool: dict[str, list[int]] = defaultdict(list)
        self._by_clue: list[tuple[str, int]] = []
        self._by_folder: list[int] = []
        for number, matcher in enumerate(self._matchers):
            if command := matcher.command:
                self._by_command[command.program, command.words[0] if command.words else ""].append(number)
            elif matcher.paths or matcher.rule.removes:
                if matcher.rule.removes or (matcher.paths and matcher.paths.anchors):
                    self._by_folder.append(number)
                self._by_clue += [(clue, number) for clue in (matcher.paths.clues if matcher.paths else ())]
            elif matcher.tool:
                self._by_tool["*" if "*" in matcher.tool else matcher.tool].append(number)

    def decide(self, action: Action) -> Verdict:
        return self.decide_touches(action, touches(action, self.places))

    def decide_touches(self, action: Action, touched: Touches) -> Verdict:
        """The same, for a caller that has `touches(action, places)` already."""
        rule = self._strictest(_tool_name(action.tool), touched)
        if rule and rule.action == "deny":
            return denial(rule.id, rule.reason)
        if objection := self._protection.objection(touched):
            return denial(PROTECT_HARN, objection)
        if refusal := touched.script.refusal:
            return denial(TOO_COMPLEX, f"The call cannot be checked: {refusal}. Split it into smaller ones.")
        if rule is None:
            return ALLOW
        if not action.askable:
            return denial(rule.id, rule.reason, "It needs a person's approval, and nobody can be asked here.")
        if action.command is not None and not touched.script.runs_a_program:
            why = "It needs a person's approval, which cannot be asked for a line that runs no command."
            return denial(rule.id, rule.reason, why)
        ending = f": {rule.reason}" if rule.reason else "."
        return Verdict("ask", rule.id, f"harn rule {rule.id} asks for approval{ending}")

    def _strictest(self, tool: str, touched: Touches) -> Rule | None:
        numbers = {*self._by_tool.get(tool, ()), *self._by_tool.get("*", ())}
        for program, args, _ in touched.script.commands:
            for word in ("", *args):
                numbers.update(self._by_command.get((program, word), ()))
        if touched.each:
            paths = "\n".join([touch.path for touch in touched.each])
            numbers.update([number for clue, number in self._by_clue if clue in paths])
            if any(touch.use & (Use.DISPLACES | Use.COPIES) for touch in touched.each):
                numbers.update(self._by_folder)
        matchers = (self._matchers[number] for number in sorted(numbers))
        return next((matcher.rule for matcher in matchers if matcher.match(tool, touched)), None)


class _Matcher:
    def __init__(self, rule: Rule, places: Places) -> None:
        self.rule = rule
        self.tool = _tool_name(rule.tool) if rule.tool else None
        self.command = CommandPattern(rule.command, rule.flags) if rule.command else None
        self.paths = PathPatterns(rule.paths, places.root, places.home) if rule.paths else None
        self._entries, self._root = places.entries, places.root
        folders = [places.home + f[1:] if f.partition("/")[0] == "~" else f for f in rule.removes]
        folders = [located(folder, places.root) for folder in folders]
        self._folders = {*folders, *map(places.resolve, folders)}

    def match(self, tool: str, touched: Touches) -> bool:
        if self.tool and self.tool != tool and not ("*" in self.tool and fnmatchcase(tool, self.tool)):
            return False
        each: Sequence[Touch] = touched.each
        if pattern := self.command:
            commands = {
                c for c in touched.script.commands if c.program == pattern.program and pattern.match(c)
            }
            if not commands:
                return False
            each = [touch for touch in each if touch.command in commands]
        if self._folders and not any(self._wipes(touch) for touch in each if Use.DELETES in touch.use):
            return False
        return self.paths is None or any(self._covers(self.paths, touch) for touch in each)

    def _wipes(self, touch: Touch) -> bool:
        path = touch.path
        while isinstance(path, Glob) and path.endswith(("/*", "/**")):  # All that is in a folder.
            path = Glob(path.rpartition("/")[0])
            if "*" not in path:
                break
        depths = (overlap(path, folder) for folder in self._folders)
        return any(depth is not None and depth <= 0 for depth in depths)

    def _covers(self, paths: PathPatterns, touch: Touch) -> bool:
        path, use, _ = touch
        if Use.DISPLACES in use and self.rule.access != "read":
            above = path.rstrip("/") + "/"
            if any(anchor.startswith(above) for anchor in paths.anchors):
                return True
        # Only the very folder: `cp -r . ../copy` is too common to stop for all that lies deeper.
        copied = Use.COPIES in use and self.rule.access != "write" and path != self._root
        if copied and any(anchor.rpartition("/")[0] == path for anchor in paths.anchors):
            return True
        if not any(clue in path for clue in paths.clues):
            return False
        if self.rule.access != "both" and not use & _ACCESS[self.rule.access]:
            return False
        # `build/` names a folder, which the `build` of `npm run build` need not be.
        return paths.match(path) or (
            paths.match(f"{path}/") and (not self._entries or bool(self._entries(path)))
        )


def _tool_name(name: str) -> str:
    name = name.lower().replace(".", "_")  # An MCP tool is shown as `server.tool`, and called `server_tool`.
    return "shell" if name == "bash" else name
