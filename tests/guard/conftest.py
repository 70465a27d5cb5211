"""A project on disk to judge calls in. Commands are only ever parsed: none is run."""

import os

import pytest

from harn.core.action import Action
from harn.core.policy import Policy
from harn.core.touches import Places
from harn.system.disk import entries


@pytest.fixture(scope="session")
def places(tmp_path_factory):
    home = tmp_path_factory.mktemp("guard").resolve() / "ann"
    root = home / "work" / "app"
    for name in (".env", "src/a.py", "db/migrations/1.sql", "certs/site.pem", ".harn/config.yaml"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    for link, target in {"settings": ".env", "own": ".harn", "self": ".", "deep": "db/migrations"}.items():
        (root / link).symlink_to(target)
    protected = (root / ".harn", root / ".git/harn", root / ".agent/plugins/h", home / ".local/state/harn")
    return Places(str(root), str(home), tuple(map(str, protected)), os.path.realpath, entries)


@pytest.fixture(scope="session")
def judge(places):
    def judge(rules, command=None, *, tool="shell", cwd="", **fields):
        command = command and command.replace("@ROOT", places.root)
        action = Action(tool=tool, cwd=os.path.join(places.root, cwd), command=command, **fields)
        return Policy(rules, places).decide(action)

    return judge
