"""The OpenCode adapter."""

from __future__ import annotations

from typing import TYPE_CHECKING

from harn.adapters.opencode import hooks, tools
from harn.adapters.opencode.profile import PROFILE

if TYPE_CHECKING:
    from harn.adapters.controlling import Control
    from harn.adapters.history import History
    from harn.adapters.installing import Installer
    from harn.adapters.running import Runner


class OpenCode:
    profile = PROFILE
    parse = staticmethod(hooks.parse)
    action = staticmethod(tools.action)

    def installer(self) -> Installer:
        from harn.adapters.opencode import install

        return install

    def runner(self) -> Runner:
        from harn.adapters.opencode import runner

        return runner

    def control(self) -> Control:
        from harn.adapters.opencode import control

        return control

    def history(self) -> History:
        from harn.adapters.opencode import history

        return history
