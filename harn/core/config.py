"""A project's settings, once they are known to be valid."""

from dataclasses import dataclass
from typing import Literal

# The ids under which the guard gives verdicts of its own.
PROTECT_HARN = "protect-harn"
TOO_COMPLEX = "too-complex"


@dataclass(frozen=True)
class Rule:
    """Matches a call that meets every condition given. Within a list, one item is enough."""

    id: str
    action: Literal["deny", "ask"]
    tool: str | None = None
    command: str | None = None
    flags: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    access: Literal["read", "write", "both"] = "both"
    removes: tuple[str, ...] = ()
    reason: str | None = None


DEFAULT_RULES = (
    Rule(
        "no-wipe",
        "deny",
        removes=("/", "~", "."),
        reason="This deletes the project, the home folder or the whole disk. Name what should go.",
    ),
    Rule(
        "force-push",
        "ask",
        command="git push",
        flags=("--force", "-f"),
        reason="A forced push can discard other people's commits. Prefer --force-with-lease.",
    ),
    Rule(
        "hard-reset",
        "ask",
        command="git reset",
        flags=("--hard",),
        reason="A hard reset discards uncommitted work.",
    ),
    Rule(
        "git-clean",
        "ask",
        command="git clean",
        flags=("--force", "-f"),
        reason="Git cannot bring back untracked files.",
    ),
    Rule(
        "private-keys",
        "ask",
        paths=(
            *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "~/.ssh/id_*", "~/.ssh/*.pem"),
            *("*.key", "*key.pem", "*private*.pem", "*.ppk", "!*.pub", "!*pub*.pem", "!*pub*.key"),
        ),
        access="read",
        reason="A private key that is read is sent to the model's provider.",
    ),
)


@dataclass(frozen=True)
class Guard:
    rules: tuple[Rule, ...] = DEFAULT_RULES


@dataclass(frozen=True)
class Stop:
    check: str | None = None
    mode: Literal["observe", "enforce"] = "observe"
    max_rounds: int = 2
    timeout_seconds: float = 600


@dataclass(frozen=True)
class Budget:
    session_usd: float | None = None
    day_usd: float | None = None


@dataclass(frozen=True)
class Config:
    capture: Literal["redacted", "metadata"] = "redacted"
    context: str | None = None
    guard: Guard = Guard()
    stop: Stop = Stop()
    budget: Budget = Budget()
