"""The OpenCode adapter."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from harn.adapters.opencode.profile import PROFILE

if TYPE_CHECKING:
    from harn.adapters.controlling import Control
    from harn.adapters.history import History
    from harn.adapters.installing import Installer
    from harn.adapters.running import Runner
    from harn.core.action import Action
    from harn.core.signals import Signal


class OpenCode:
    profile = PROFILE

    @cached_property
    def parse(self) -> Callable[[str, Any], Signal]:
        from harn.adapters.opencode import hooks

        return hooks.parse

    def action(self, tool: str, arguments: Any, cwd: str) -> Action:
        from harn.adapters.opencode import tools

        return tools.action(tool, arguments, cwd)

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
