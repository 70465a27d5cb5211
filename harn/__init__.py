"""harn: the flight recorder and seat belt for coding agents."""

from importlib import import_module

__version__ = "0.1.0"

# agent-hook imports this package too, so the API is loaded on first use, and `typing` not at all.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from harn.core import run_events as run_events
    from harn.core.budget import Budget as Budget
    from harn.core.control import Permission as Permission
    from harn.core.control import StateError as StateError
    from harn.core.control import TurnResult as TurnResult
    from harn.core.errors import HarnError as HarnError
    from harn.core.errors import UsageError as UsageError
    from harn.core.loop import LoopRequest as LoopRequest
    from harn.core.loop import LoopResult as LoopResult
    from harn.core.request import SpawnRequest as SpawnRequest
    from harn.core.result import SpawnResult as SpawnResult
    from harn.core.run_events import RunEvent as RunEvent
    from harn.runs.following import Turn as Turn
    from harn.runs.loop import loop as loop
    from harn.runs.server import Server as Server
    from harn.runs.server import connect as connect
    from harn.runs.session import Session as Session
    from harn.runs.spawn import spawn as spawn

_API = {
    "Budget": "harn.core.budget",
    "HarnError": "harn.core.errors",
    "LoopRequest": "harn.core.loop",
    "LoopResult": "harn.core.loop",
    "Permission": "harn.core.control",
    "RunEvent": "harn.core.run_events",
    "Server": "harn.runs.server",
    "Session": "harn.runs.session",
    "SpawnRequest": "harn.core.request",
    "SpawnResult": "harn.core.result",
    "StateError": "harn.core.control",
    "Turn": "harn.runs.following",
    "TurnResult": "harn.core.control",
    "UsageError": "harn.core.errors",
    "connect": "harn.runs.server",
    "loop": "harn.runs.loop",
    "spawn": "harn.runs.spawn",
}


def __getattr__(name: str) -> object:
    if name == "run_events":
        return import_module("harn.core.run_events")
    if name not in _API:
        raise AttributeError(f"module 'harn' has no attribute {name!r}")
    return getattr(import_module(_API[name]), name)
