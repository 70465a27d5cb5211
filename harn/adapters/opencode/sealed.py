"""A host that is only a way to call one model, and the receipt for what it was asked."""

import json
import os.path
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

import msgspec
import psutil

from harn.adapters.opencode import seal_config, settle
from harn.adapters.opencode.driver import Driver, Message, understood
from harn.adapters.opencode.host import Host
from harn.adapters.opencode.limiting import sealed_step_limit
from harn.adapters.opencode.offline import skip_plugin_install
from harn.adapters.opencode.server import Server, own_server
from harn.adapters.running import Heed, Turn, Watcher
from harn.core import run_events
from harn.core.errors import UsageError
from harn.core.request import SpawnRequest
from harn.core.result import Failure, Receipt, RunError

# V2 finds this in the private config folder. V1 loads no plugin, and is stopped when it announces a retry.
_NO_RETRIES = """export default {
  id: "harn-no-retries",
  async setup(ctx) {
    await ctx.session.hook("retry", (event) => { event.decision = { retry: false } })
  },
}
"""
_FROM_PROVIDER = ("auth", "quota", "rate_limit", "server", "bad_request", "refusal", "host_error")


@dataclass(frozen=True)
class Seal:
    workspace: str
    model: str
    host_version: str
    host_sha256: str

    def confine(self, request: SpawnRequest) -> SpawnRequest:
        return replace(request, cwd=self.workspace, model=self.model)

    def attest(self, driver: Driver, session_id: str, prompts: list[str], turn: Turn, streamed: str) -> Turn:
        """Give a turn its receipt, or fail it if the host's export tells another story."""
        if turn.failure or turn.text is None:
            return turn._replace(text=None, failure=turn.failure and withhold(turn.failure))
        with understood():
            messages = driver.export(session_id)
        if differs := mismatch(messages, prompts, self.model.partition("#")[0], streamed):
            problem = f"The {differs} in OpenCode's export is not that of this sealed run"
            return Turn(
                None, Failure("invalid_output", problem, "Do not rely on this host's answer."), turn.spent
            )
        receipt = Receipt(
            host_version=self.host_version,
            host_sha256=self.host_sha256,
            session_id=session_id,
            message_id=[message.id for message in messages if message.role == "assistant"][-1],
            model=self.model,
            prompt_sha256=sha256(prompts[0].encode()).hexdigest(),
            answer_sha256=sha256(turn.text.encode()).hexdigest(),
            tokens=None,
            cost_usd=None,
        )
        return turn._replace(receipt=receipt)


def mismatch(messages: list[Message], prompts: list[str], model: str, answer: str) -> str | None:
    if [message.text for message in messages if message.role == "user"] != prompts:
        return "prompt"
    if {message.model for message in messages if message.role == "assistant"} != {model}:
        return "model"
    return None if settle.answer(reversed(messages), None, None)[0] == answer else "answer"


def withhold(failure: Failure) -> Failure:
    """A provider's error can quote the prompt or a key, so only its class and status are passed on."""
    if failure.error_class not in _FROM_PROVIDER:
        return failure
    status = re.search(r" \(HTTP \d+\)\Z", failure.message)
    message = f"The request failed{status[0] if status else ''}. A sealed run withholds the error's text."
    return Failure(failure.error_class, message, failure.fix)


class Discreet:
    """Keeps providers' errors from a watcher, and stops a turn that is about to be retried."""

    def __init__(self, watcher: Watcher) -> None:
        self._see, self.heed, self.output = watcher.see, watcher.heed, watcher.output

    def see(self, event: run_events.RunEvent) -> None:
        if isinstance(event, run_events.Retrying):
            raise RunError(event.failure)
        if isinstance(event, run_events.TurnEnded) and event.failure:
            event = msgspec.structs.replace(event, failure=withhold(event.failure))
        self._see(event)


@contextmanager
def sealed_server(
    host: Host, request: SpawnRequest, heed: Heed, meanwhile: Callable[[], object]
) -> Iterator[tuple[Server, Seal]]:
    seal_config.refuse_outside_config(request.env)
    user = seal_config.user_config(request.env, Path(request.cwd))
    model = request.named_model or user.get("model")
    if not isinstance(model, str):
        raise UsageError(
            "A sealed run needs a model by name", "Give --model provider/model, or set HARN_MODEL"
        )
    provider = model.partition("/")[0]
    config = seal_config.sealed_config(user, provider)
    with tempfile.TemporaryDirectory(prefix="harn-sealed-") as made, ExitStack() as running:
        folder = Path(made).resolve()
        home, workspace = folder / "home", str(folder / "workspace")
        os.mkdir(workspace)
        _furnish(home, config, provider, seal_config.user_folder(request.env, "HOME", ""))
        env = seal_config.sealed_env(request.env, home, provider, config)
        env |= sealed_step_limit(home / ".config/opencode/plugins", request.max_steps)
        server = running.enter_context(own_server(host, env, workspace, heed, meanwhile))
        driver = server.driver(workspace, heed)
        with understood():
            seal_config.refuse_sources(driver.foreign_config(str(folder)))
            wanted = driver.key_variables(provider)
        # Only the host knows every provider's variables, and it reads them when it starts.
        if keys := {k: request.env[k] for k in wanted if k in request.env and k not in env}:
            running.close()
            server = running.enter_context(own_server(host, env | keys, workspace, heed))
        binary = psutil.Process(server.pid).exe()
        yield server, Seal(workspace, model, host.version, _digest(binary, os.stat(binary).st_ctime_ns))


def _furnish(home: Path, config: dict[str, Any], provider: str, real_home: Path) -> None:
    folder = home / ".config" / "opencode"
    skip_plugin_install(folder)
    (folder / "opencode.json").write_text(json.dumps(config))
    (folder / "plugins").mkdir()
    (folder / "plugins" / "harn-no-retries.js").write_text(_NO_RETRIES)
    for name in seal_config.cloud_folders(provider):
        (home / name).symlink_to(real_home / name)


@lru_cache(maxsize=4)
def _digest(path: str, changed: int) -> str:
    with open(path, "rb") as file:
        return file_digest(file, "sha256").hexdigest()
