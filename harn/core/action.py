"""A tool call as the guard sees it, whichever agent made it."""

from typing import Literal

from msgspec import Struct

Decision = Literal["allow", "ask", "deny"]


class Action(Struct, frozen=True, kw_only=True):
    """What a call is about to do. Paths are as the agent wrote them, relative to `cwd` or absolute."""

    tool: str
    cwd: str
    command: str | None = None
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    # Nothing shows that the tool only reads `reads`, as with most tools of an MCP server.
    may_write: bool = False
    # The tool may change files that it does not name, as a shell may.
    opaque: bool = False
    # The host can put a question to a person before this call runs.
    askable: bool = True


class Verdict(Struct, frozen=True):
    """The guard's answer, with the rule that gave it."""

    decision: Decision = "allow"
    rule: str | None = None
    reason: str | None = None


ALLOW = Verdict()


def denial(rule: str, reason: str | None, why: str = "") -> Verdict:
    """Every denial opens the same way, by which `import` knows one in the host's history."""
    return Verdict(
        "deny", rule, f"Denied by harn rule {rule}{f': {reason}' if reason else '.'} {why}".rstrip()
    )
