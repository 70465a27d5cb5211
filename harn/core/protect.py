"""The built-in rule: an agent leaves its own recorder alone."""

from harn.core.argv import Command, Glob, parse_args
from harn.core.operands import Use
from harn.core.touches import Places, Touch, Touches, name_matches

CHANGES = Use.WRITES | Use.MAY_WRITE

_HOOK = ("agent-hook", "harn.hook", "harn.hook.main")
_HARN = ("harn", "harn-ledger", "harn.cli", "harn.cli.main", "harn.__main__")


class Protection:
    def __init__(self, places: Places) -> None:
        self._paths = sorted({form for path in places.protected for form in (path, places.resolve(path))})
        self._inside = tuple(f"{path}/" for path in self._paths)
        self._root = places.root

    def objection(self, touched: Touches) -> str | None:
        """Why the call would harm harn, if it would."""
        for command in touched.script.commands:
            if command.program.startswith(("harn", "agent-hook")) and (name := _forbidden(command)):
                return f"`{name}` is for a person to run. Ask the user."
        for touch in touched.each:
            if touch.use & CHANGES and (path := self._reached(touch)):
                shown = path.removeprefix(f"{self._root}/")
                return f"This would change or remove {shown}, which belongs to harn. Ask the user."
        return None

    def _reached(self, touch: Touch) -> str | None:
        displaces = Use.DISPLACES in touch.use
        if (
            not displaces
            and not isinstance(touch.path, Glob)
            and not f"{touch.path}/".startswith(self._inside)
        ):
            return None
        for path in self._paths:
            depth = overlap(touch.path, path)
            if depth is not None and (depth >= 0 or displaces):
                return path
        return None


def overlap(path: str, place: str) -> int | None:
    """How many levels `path` lies below `place`: negative above it, None beside it. `path` may be a glob."""
    ours, theirs = path.rstrip("/").split("/"), place.rstrip("/").split("/")
    wild = isinstance(path, Glob)
    if all(
        name_matches(name, part) if wild else name == part for part, name in zip(ours, theirs, strict=False)
    ):
        return len(ours) - len(theirs)
    return None


def _forbidden(command: Command) -> str | None:
    program = command.program.partition("@")[0].partition("==")[0]
    if program in _HOOK:
        return "agent-hook"
    # A value must not pass for a flag: `harn erase --text --help` erases.
    valued = ("--adapter", "--on-failure", "--text", "--reason", "--message", "--server")
    parsed = parse_args(command.args, valued)
    if program not in _HARN or not parsed.operands or parsed.has("--help", "-h"):
        return None
    # Each level of a command takes a `--` of its own: `harn -- session -- answer` answers.
    action, *rest = [word for word in parsed.operands if word != "--"] or [""]
    if action in ("init", "deinit", "erase", "prune"):
        return (
            None
            if parsed.has("--dry-run") or (action == "init" and parsed.has("--check"))
            else f"harn {action}"
        )
    if action == "verify" and parsed.has("--acknowledge"):
        return "harn verify --acknowledge"
    return "harn session answer" if action == "session" and rest[:1] == ["answer"] else None
