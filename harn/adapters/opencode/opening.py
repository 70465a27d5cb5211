"""Check a request against the host, and get its session ready."""

import os.path
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from harn.adapters.opencode.api import ApiError
from harn.adapters.opencode.driver import Agent, Driver, Model, Rule, SessionInfo
from harn.adapters.opencode.failures import failure
from harn.core.redact import redact
from harn.core.request import SpawnRequest
from harn.core.result import Failure, RunError
from harn.core.text import one_line

_SESSION_ID = re.compile(r"ses[\w-]+", re.ASCII)
_DENY_ALL = Rule("*", "*", "deny")
# Marks where a read-only run's rules begin, among those of a session.
_READ_ONLY = Rule("harn-read-only", "*", "deny")
_READING = ("read", "glob", "grep", "list", "skill", "webfetch", "websearch", "external_directory")


class Opened(NamedTuple):
    session: SessionInfo
    forked_from: str | None
    priced: set[str]  # The models that have a price.
    usual_rules: list[Rule] | None  # To give the session back afterwards, if the run changed them.


class Checked(NamedTuple):
    agent: Agent
    model: str | None
    priced: set[str]


def check_request(
    driver: Driver, request: SpawnRequest, earlier: SessionInfo | None, variant: str | None = None
) -> Checked:
    """The agent and model that a request would get. A `variant` replaces the model's own."""
    models, agents = driver.models(), driver.agents()
    if request.agent and request.agent not in agents:
        known = one_line(", ".join(agents), 400)
        raise _refusal(f"No agent named {request.agent!r} can lead a session", f"Use one of: {known}")
    agent = agents.get(request.agent or (earlier and earlier.agent) or "") or next(iter(agents.values()))
    model = request.named_model or (earlier and earlier.model) or agent.model or driver.default_model()
    if model and variant:
        model = f"{model.partition('#')[0]}#{variant}"
    _check_model(model, models, request)
    return Checked(agent, model, {name for name, known in models.items() if known.priced})


def open_session(driver: Driver, request: SpawnRequest) -> Opened:
    # `opencode run --session` would create a session that it does not find.
    earlier = find_session(driver, request.resume) if request.resume else None
    if request.resume and not earlier:
        raise _refusal(
            f"OpenCode has no session {one_line(request.resume)}. It keeps none of a sealed run,"
            " and OpenCode 1 cannot see those of OpenCode 2",
            "Check the id and the version of OpenCode, or leave out --resume to start anew.",
        )
    agent, _, priced = check_request(driver, request, earlier)

    usual = earlier.rules if earlier else []
    if _READ_ONLY in usual:
        usual = usual[: usual.index(_READ_ONLY)]
    rules = [_DENY_ALL] if request.sealed else usual + (_read_only(agent, usual) if request.read_only else [])
    restore = usual if request.read_only and not request.sealed and driver.mutable_sessions else None
    if earlier is None:
        # With a title, the host makes no model request of its own to think of one.
        title = request.title or one_line(redact(request.prompt), 60)
        return Opened(driver.create(title, rules), None, priced, restore)

    elsewhere = os.path.realpath(earlier.directory) != driver.directory
    if not driver.mutable_sessions:
        _check_fixed(earlier, request, elsewhere)
    session = driver.fork(earlier.id) if request.fork or elsewhere else earlier
    driver.update(session.id, request.title, None if rules == session.rules else rules)
    session = session._replace(title=request.title or session.title)
    return Opened(session, None if session.id == earlier.id else earlier.id, priced, restore)


def find_session(driver: Driver, session_id: str) -> SessionInfo | None:
    """None only if the server itself says that there is none, or the text cannot be an id."""
    try:
        return driver.session(session_id) if _SESSION_ID.fullmatch(session_id) else None
    except ApiError as error:
        if error.tag not in ("SessionNotFoundError", "NotFoundError"):
            raise
    return None


def _check_model(model: str | None, models: dict[str, Model], request: SpawnRequest) -> None:
    if not models:
        raise RunError(failure("no_model", "OpenCode has no provider that it can use"))
    if model is None:
        return
    name, _, variant = model.partition("#")
    if name not in models:
        raise RunError(failure("no_model", f"OpenCode has no model {name}"))
    if variant and variant not in (known := models[name].variants):
        fix = f"Use one of: {', '.join(known)}" if known else f"Leave out #{variant}"
        raise RunError(Failure("no_model", f"{name} has no variant {variant}", fix))
    if request.max_cost is not None and not models[name].priced:
        raise _refusal(
            f"{name} has no price, so --max-cost could never stop it",
            "Give the model a `cost` in opencode.json, or limit the "
            + ("loop with --rounds or --timeout." if request.role else "run with --max-steps or --timeout."),
        )


def _read_only(agent: Agent, usual: list[Rule]) -> list[Rule]:
    """Deny every tool, known or not, then restate the rules on reading so that none is loosened."""
    kept = [
        rule._replace(action=action)
        for rule in (*agent.rules, *usual)
        for action in _READING
        if fnmatchcase(action, rule.action)
    ]
    return [_READ_ONLY, _DENY_ALL, *kept]


def _check_fixed(earlier: SessionInfo, request: SpawnRequest, elsewhere: bool) -> None:
    if elsewhere:
        raise _refusal(
            "OpenCode 1 cannot resume a session in another folder", f"Run it with --cwd {earlier.directory}"
        )
    if request.read_only != (_READ_ONLY in earlier.rules) and not request.fork:
        raise _refusal(
            "OpenCode 1 cannot switch --read-only on or off in a session", "Add --fork, to go on in a copy."
        )


def _refusal(problem: str, fix: str) -> RunError:
    return RunError(Failure("bad_request", problem, fix))
