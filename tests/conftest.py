"""Fixtures shared by every test: a private machine, a repository, and the real host."""

import pytest
from hypothesis import settings

from harn.runs.scripted import ScriptedModel
from tests.support.sandbox import LATEST, Sandbox

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _private_state(tmp_path, monkeypatch):
    """Code under test that runs in this process keeps out of the real home folder too."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_STATE_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "HARN_STATE_DIR", "HARN_MODEL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def box(request, tmp_path, model):
    """A sandbox with the latest host. Parametrize it indirectly to name another version."""
    with Sandbox(tmp_path, model, getattr(request, "param", LATEST)) as sandbox:
        yield sandbox
