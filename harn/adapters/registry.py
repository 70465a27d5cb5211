"""The adapters that harn has. A new one needs a folder and a line here."""

from harn.adapters.base import Adapter
from harn.adapters.opencode import OpenCode
from harn.core.errors import UsageError

ADAPTERS: dict[str, Adapter] = {adapter.profile.id: adapter for adapter in (OpenCode(),)}
DEFAULT = next(iter(ADAPTERS))


def get_adapter(adapter_id: str) -> Adapter:
    if adapter_id not in ADAPTERS:
        raise UsageError(f"There is no adapter named {adapter_id!r}", f"Use one of: {', '.join(ADAPTERS)}")
    return ADAPTERS[adapter_id]
