"""What harn asks of an adapter. Each part is loaded only by the commands that use it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from harn.adapters.controlling import Control
    from harn.adapters.history import History
    from harn.adapters.installing import Installer
    from harn.adapters.profile import Profile
    from harn.adapters.running import Runner
    from harn.core.action import Action
    from harn.core.signals import Signal


class Adapter(Protocol):
    """One coding agent."""

    @property
    def profile(self) -> Profile: ...

    def parse(self, hook: str, payload: Any) -> Signal:
        """The signal in a hook's payload. Raises PayloadError, which never quotes the payload."""

    def action(self, tool: str, arguments: Any, cwd: str) -> Action:
        """What a call of one of this agent's tools would do."""

    def installer(self) -> Installer: ...

    def runner(self) -> Runner: ...

    def control(self) -> Control: ...

    def history(self) -> History: ...
