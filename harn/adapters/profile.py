"""The facts about a coding agent, as data."""

from hashlib import sha256
from typing import Literal

from msgspec import Struct
from msgspec.json import encode

Support = Literal["native", "emulated", "unsupported", "not evidenced"]


class Profile(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    binary: str
    install_hint: str
    login_hint: str
    api_key_variables: tuple[str, ...]
    model_family: str
    model_syntax: str
    tools: tuple[str, ...]  # The built-in ones, as the ledger names them.
    # The variable that names the session in the agent's shells.
    session_variable: str
    # harn's own files and folders in a project, from its root. The guard keeps agents off them.
    protected: tuple[str, ...]
    # For each generation of the host, how each capability is provided.
    capabilities: dict[str, dict[str, Support]]

    def meant(self, tool: str) -> str | None:
        """The built-in tool of which this name looks like a misspelling. Any other name may be a plugin's."""
        from difflib import get_close_matches

        close = get_close_matches(tool.lower(), self.tools, 1, 0.8)
        return close[0] if close and close != [tool.lower()] and "*" not in tool else None

    @property
    def digest(self) -> str:
        return sha256(encode(self.capabilities, order="sorted")).hexdigest()[:16]
