"""The recorder's account of changed files: those an edit tool named, and those the host saw change."""

from collections.abc import Iterator

from harn.core.action import Action
from harn.core.signals import Revert, ToolSignal, Usage
from harn.core.state import OpenStep, fingerprint
from harn.core.step import Step
from harn.core.touches import Touches


def edited(step: Step, signal: ToolSignal, action: Action, call_id: str) -> None:
    paths = [step.relative(action.cwd, path) for path in action.writes]
    step.emit("files.changed", {"source": "tool"}, call_id, paths=paths, worktree=step.root)
    if signal.message_id:
        _step_of(step, signal.message_id).edited += map(fingerprint, paths)


def reverted(step: Step, signal: Revert) -> None:
    step.emit("session.reverted", {"message_id": signal.message_id, "redo": signal.redo})
    if signal.files:
        paths = [step.relative(step.root, path) for path in signal.files]
        step.emit("files.changed", {"source": "revert"}, paths=paths, worktree=step.root)


def expect(step: Step, signal: ToolSignal, action: Action, call_id: str) -> None:
    """Note a call that could change files it does not name."""
    if signal.message_id is None:
        for made in step.state.steps.values() if signal.by_user else ():
            made.calls.append(call_id)  # A snapshot cannot tell a person's command from the agent's.
        return
    made = _step_of(step, signal.message_id)
    made.calls.append(call_id)
    if touched := signal.touched:
        made.expected += (fingerprint(step.relative(step.root, p)) for p in written(touched, step.root))
        made.strays |= strays(touched, signal.cwd, step.root)


def written(touched: Touches, root: str) -> list[str]:
    """The files of the worktree that a command plainly writes."""
    return [path for path in touched.writes if _within(path, root)]


def strays(touched: Touches, cwd: str, root: str) -> bool:
    """Whether a command reaches into the worktree beyond `cwd`, the only folder that a snapshot covers."""
    places = [*(command.cwd for command in touched.script.commands), *(touch.path for touch in touched.each)]
    return any(_within(place, root) and not _within(place, cwd) for place in places)


def excuse(step: Step, call_id: str) -> None:
    """A call that was denied changed nothing."""
    for made in step.state.steps.values():
        if call_id in made.calls:
            made.calls.remove(call_id)


def settle(step: Step, signal: Usage) -> None:
    """Charge the files that changed during a model response to its calls that could have changed them."""
    made = step.state.steps.pop(signal.message_id or "", None)
    if made is None or not made.calls:
        return
    files, named = [step.relative(step.root, path) for path in signal.files or ()], set(made.edited)
    if paths := [path for path in files if fingerprint(path) not in named]:
        _emit(step, made, paths)
    # A snapshot leaves out ignored files, nested repositories, and all but the session's own folder.
    unseen = made.expected and set(made.expected) - {fingerprint(p) for path in files for p in _lineage(path)}
    if signal.files is None or made.strays or unseen:
        _emit(step, made, None)


def abandon(step: Step) -> None:
    """The turn has ended, and these responses were never accounted for."""
    for made in step.state.steps.values():
        if made.calls:
            _emit(step, made, None)
    step.state.steps.clear()


def _emit(step: Step, made: OpenStep, paths: list[str] | None) -> None:
    facts = {"source": "snapshot", "call_ids": made.calls, "duration_ms": step.since(made.started)}
    step.emit("files.changed", facts if paths else facts | {"paths": None}, paths=paths, worktree=step.root)


def _step_of(step: Step, message_id: str) -> OpenStep:
    return step.state.steps.setdefault(message_id, OpenStep(step.time))


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _lineage(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
