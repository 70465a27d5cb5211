"""The demo, and harn as someone else would install it."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from harn.adapters.opencode.install import settings_path
from tests.support.host import shell
from tests.support.sandbox import BARE_PATH, BIN, CHECKOUT, LATEST, V1, on


@on(LATEST, V1)
def test_the_demo_fixes_a_bug_and_shows_the_session(box):
    kept = box.home / "kept"
    shown = box.harn("demo", "--keep", kept).stdout
    assert f"OpenCode {box.version}" in shown
    assert all(words in shown for words in ("The model is a script", "exit 1", "denied by force-push"))
    box.run(sys.executable, "-m", "unittest", cwd=kept)
    assert box.git("diff", "--name-only", cwd=kept) == "stats.py\n"
    assert box.rows("blame", "stats.py", cwd=kept)
    assert "not empty" in box.harn("demo", "--keep", kept, code=2).stderr
    assert box.model.requests == box.processes() == []
    assert box.events() == []


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_harn_wires_a_project_and_records(box, tmp_path, source):
    copy, venv = tmp_path / "source", tmp_path / "an env"
    built = shutil.ignore_patterns("__pycache__", "node_modules")
    for name in ("harn", "templates", "opencode-plugin"):
        shutil.copytree(CHECKOUT / name, copy / name, ignore=built)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy / name)
    for args in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Release")):
        box.git(*args, cwd=copy)

    uv("venv", "--python", sys.executable, venv)
    if source == "wheel":
        uv("build", "--python", sys.executable, copy)  # It builds the wheel from the sdist, which tests both.
    package = next(copy.glob("dist/*.whl")) if source == "wheel" else f"git+{copy.as_uri()}"
    uv("pip", "install", "--python", venv, "--constraint", CHECKOUT / "constraints.txt", package)
    shutil.rmtree(copy)

    harn = box.home / "harn"  # A link, as pipx and uv make.
    harn.symlink_to(venv / "bin/harn")
    box.env["PATH"] = f"{box.binary.parent}:{BARE_PATH}"
    box.run(harn, "init", "--adapter", "opencode")
    assert json.loads((box.root / settings_path()).read_text())["launcher"] == str(venv / "bin/agent-hook")
    box.opencode(box.model.script("Go", shell(box, "echo recorded"), "Done."))
    assert "echo recorded" in box.run(harn, "log").stdout
    assert [*venv.glob("lib/*/site-packages/harn/adapters/opencode/recordings/V2.json")]


# The real environment, taken before any test hides HOME: uv finds its cache and its index there.
ENVIRONMENT = dict(os.environ)


def uv(*args):
    subprocess.run([BIN / "uv", "--quiet", *args], env=ENVIRONMENT, check=True, timeout=150)
