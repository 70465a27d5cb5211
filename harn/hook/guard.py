"""The part of a decision that needs no ledger, and so goes on when the ledger fails."""

from harn.adapters.base import Adapter
from harn.core.action import Action, Verdict, denial
from harn.core.config import Config
from harn.core.policy import Policy
from harn.core.touches import Places, Touches, touches
from harn.ledger.anchor import anchor_folder
from harn.system.config import ConfigError, ConfigWatch
from harn.system.disk import plain_places
from harn.system.project import Project


def places_of(project: Project, adapter: Adapter) -> Places:
    """A project's landmarks for the guard, with everything of harn's that an agent may not change."""
    owned = [root / name for root in project.worktrees() for name in (*adapter.profile.protected, ".harn")]
    protected = tuple(map(str, (*owned, project.state_dir, anchor_folder().parent)))
    return plain_places(str(project.root))._replace(protected=protected)


class Guard:
    """A project's rules, as its config has them at the latest `refresh`."""

    def __init__(self, project: Project, adapter: Adapter) -> None:
        self.config = Config()
        self.error: ConfigError | None = None
        self._places = places_of(project, adapter)
        self._watch = ConfigWatch(project)
        self._policy: Policy | None = None

    def refresh(self) -> None:
        config, self.error = self._watch.current()
        if config is not self.config:
            self.config, self._policy = config, None

    def decide(self, action: Action) -> tuple[Verdict, Touches]:
        touched = touches(action, self._places)
        if self.error:
            # The broken part may be the very rule that would stop this call.
            reason = f"Tools are refused until a person mends the config. {self.error}"
            return denial("invalid-config", reason), touched
        self._policy = self._policy or Policy(self.config.guard.rules, self._places)
        return self._policy.decide_touches(action, touched), touched
