"""`harn init` and `harn deinit`, through the installed command."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

from harn.adapters.opencode.install import PLUGIN, SHIM, settings_path
from harn.cli.main import cli
from harn.core.errors import HarnError
from harn.wiring import changes
from harn.wiring.plan import SKILL
from harn.wiring.stamp import stamped
from tests.support.host import said, shell
from tests.support.sandbox import BARE_PATH, BIN, CHECKOUT

SETTINGS = settings_path()
BARE = {"PATH": BARE_PATH}


def test_init_writes_once_and_deinit_takes_back_only_that(box, snapshot, checks):
    box.write("opencode.json", "{}")
    box.write(".opencode/plugins/mine.ts", "// Mine.\n")
    before = snapshot(box.root)
    assert checks("init", "--check", code=1)["plugin"].startswith(f"fail: {PLUGIN} is missing")
    (planned,) = box.rows("init", "--dry-run")
    assert snapshot(box.root) == before

    (done,) = box.rows("init", "--adapter", "opencode", cwd=box.root / ".opencode")
    wired = snapshot(box.root)
    assert done["changes"] == planned["changes"]
    assert {row["path"] for row in done["changes"]} == {p for p in wired if wired[p] and p not in before}
    assert wired[PLUGIN].endswith((CHECKOUT / "opencode-plugin/index.ts").read_bytes())
    assert json.loads(wired[SETTINGS])["launcher"] == str(BIN / "agent-hook")
    assert "CLAUDE.md" not in wired

    stamps = [(box.root / row["path"]).stat().st_mtime_ns for row in done["changes"]]
    assert "already wired" in box.harn("init", "--force").stdout
    assert snapshot(box.root) == wired
    assert stamps == [(box.root / row["path"]).stat().st_mtime_ns for row in done["changes"]]

    box.hook("user-prompt-submit", prompt="Hello")
    recorded = snapshot(box.root)
    box.harn("deinit", "--dry-run")
    assert snapshot(box.root) == recorded
    box.harn("deinit")
    kept = {path: data for path, data in recorded.items() if path.startswith((".harn", ".git/harn"))}
    assert ".git/harn/ledger.db" in kept
    assert snapshot(box.root) == before | kept


def test_the_config_and_the_choice_on_failure_are_kept(box, checks):
    config = box.write(".harn/config.yaml", "capture: metadata\n")
    box.harn("init", "--on-failure", "allow")
    first = json.loads((box.root / SETTINGS).read_text())
    box.write(SETTINGS, json.dumps(first | {"launcher": "/gone/agent-hook"}))
    assert "/gone/agent-hook was moved or deleted" in checks("init", "--check", code=1)["launcher"]
    box.harn("init", "--force")
    assert json.loads((box.root / SETTINGS).read_text()) == first
    assert first["on_failure"] == "allow"
    assert config.read_text() == "capture: metadata\n"
    box.harn("init", "--on-failure", "refuse")
    assert json.loads((box.root / SETTINGS).read_text()) == first | {"on_failure": "refuse"}


def test_an_upgrade_is_drift_that_init_mends(box, snapshot, checks):
    box.init()
    wired = snapshot(box.root)
    box.write(PLUGIN, stamped("header.j2", False, comment="//", body="export default {}\n"))
    box.write(SETTINGS, wired[SETTINGS].decode().replace(str(BIN / "agent-hook"), "/bin/sh"))
    found = checks("init", "--check", code=1)
    assert "another version of harn" in found["plugin"]
    assert "another installation of harn" in found["launcher"]
    box.init()
    assert snapshot(box.root) == wired


def test_a_hand_edit_is_kept_until_forced(box, snapshot, checks):
    box.init()
    wired = snapshot(box.root)
    box.write(PLUGIN, wired[PLUGIN].decode() + "// Mine.\n")
    box.write("AGENTS.md", wired["AGENTS.md"].decode().replace("Do not work", "Do work"))
    (box.root / SHIM).unlink()
    edited = snapshot(box.root)
    found = checks("init", "--check", code=1)
    assert all("edited by hand" in found[name] and "--force" in found[name] for name in ("plugin", "region"))
    assert "edited by hand" in box.harn("init", code=1).stderr
    assert "harn deinit --force" in box.harn("deinit", code=1).stderr
    assert snapshot(box.root) == edited
    box.harn("init", "--force")
    assert snapshot(box.root) == wired


def test_a_foreign_file_is_never_overwritten_or_removed(box, snapshot):
    box.write(PLUGIN, "export default {}\n")
    (box.root / SETTINGS).symlink_to(box.write("precious", "Mine."))
    before = snapshot(box.root)
    assert box.harn("init", "--force", code=1).stderr.count("was not written by harn") == 2
    box.harn("deinit", "--force")
    assert snapshot(box.root) == before


def test_a_linked_agents_file_keeps_its_link_mode_and_bytes(box):
    text = "\ufeff# Règles\r\n\r\n```\r\n<!-- harn:begin -->\r\n```\r\nNo last newline".encode()
    target, link = box.write("docs/rules.md", ""), box.root / "AGENTS.md"
    target.write_bytes(text)
    target.chmod(0o640)
    link.symlink_to("docs/rules.md")
    box.init()
    wired = target.read_bytes()
    assert wired.startswith(text)
    assert wired.endswith(b"<!-- harn:end -->")
    assert wired.count(b"\n") == wired.count(b"\r\n")
    box.harn("deinit")
    assert (link.is_symlink(), target.read_bytes(), target.stat().st_mode & 0o777) == (True, text, 0o640)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Règles\n".encode("latin-1"), "AGENTS.md is not UTF-8"),
        ("Rules\n".encode("utf-16-le"), "AGENTS.md is not UTF-8"),
        (b"Rules\n\n<!-- harn:end -->\n", "harn:end on line 3"),
        (b"x" * (1 << 20 | 1), "larger than 1 MiB"),
    ],
    ids=["latin-1", "utf-16", "one marker", "too large"],
)
def test_an_agents_file_that_cannot_be_read_stops_everything(box, snapshot, content, cause):
    (box.root / "AGENTS.md").write_bytes(content)
    before = snapshot(box.root)
    assert cause in box.harn("init", "--force", code=1).stderr
    assert snapshot(box.root) == before


def test_a_folder_that_cannot_be_made_undoes_the_rest(box, snapshot):
    box.write("AGENTS.md", "Mine.\n")
    box.write(".agents", "A file, where a folder should go.")
    before = snapshot(box.root)
    assert f"{SKILL} cannot be changed" in box.harn("init", code=1).stderr
    assert snapshot(box.root) == before


@pytest.mark.parametrize(
    ("fault", "raised"), [(OSError(5, "I/O error"), HarnError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failure_halfway_puts_everything_back(tmp_path, monkeypatch, snapshot, fault, raised):
    for name in ("changed", "removed"):
        (tmp_path / name).write_text("old")
    before, rename = snapshot(tmp_path), os.replace

    def failing(source, target):
        if Path(target).name == "last":
            assert (tmp_path / "changed").read_text() == "new"
            raise fault
        rename(source, target)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(raised):
        changes.apply(tmp_path, {"changed": b"new", "removed": None, "a/b/made": b"new", "last": b"new"})
    assert snapshot(tmp_path) == before


def test_clones_and_worktrees(box, checks):
    box.init()
    box.hook("user-prompt-submit", prompt="Hello")
    box.git("add", "-A")
    staged = box.git("diff", "--cached")
    assert PLUGIN in staged
    assert not any(word in staged for word in (str(BIN), str(box.root), "ledger.db", "b/.gitignore"))
    box.git("commit", "-qm", "Wire")

    clone = box.root.with_name("clone")
    box.git("clone", "-q", "-c", "core.autocrlf=true", box.root, clone)
    assert b"\r\n" in (clone / PLUGIN).read_bytes()
    assert checks("init", "--check", cwd=clone)["launcher"].startswith("note: This machine has no")
    assert "nothing is recorded" in checks("doctor", cwd=clone, env=BARE, code=1)["launcher"]
    box.opencode(box.model.script("In a clone", shell(box, "touch ran"), "Done."), cwd=clone, env=BARE)
    assert (clone / "ran").exists()
    assert not (clone / ".git/harn").exists()

    second = box.root.with_name("second")
    box.git("worktree", "add", "-q", second)
    assert checks("init", "--check", cwd=second)["launcher"].startswith("ok")
    assert box.rows("init", cwd=second)[0]["changes"] == []
    box.opencode(box.model.script("In a worktree", shell(box, "echo hi"), "Done."), cwd=second, env=BARE)
    assert [payload["input"] for payload in box.payloads("tool.requested")] == [{"command": "echo hi"}]

    box.harn("init", "--on-failure", "allow", cwd=second)
    assert box.git("status", "--porcelain", cwd=second) == ""
    assert json.loads((box.root / SETTINGS).read_text())["on_failure"] == "refuse"


def test_outside_git_under_a_path_with_spaces_and_accents(box, checks):
    box.root = box.root.with_name("mon projet d'été")
    box.write("CLAUDE.md", "Mine.\n")
    assert "CLAUDE.md" in box.harn("init").stderr
    box.opencode(box.model.script("Go", shell(box, "echo hi"), "Done."), env=BARE)
    assert [payload["outcome"] for payload in box.payloads("tool.completed")] == ["succeeded"]
    assert ".harn/state/ledger.db is writable" in checks("doctor")["ledger"]
    told = said(box.model.requests[0], "system", "user")
    assert "A denied call gives its reason" in told
    assert "Ask harn's ledger what agent sessions did" in told


@pytest.mark.parametrize(
    ("config", "settings", "argv"),
    [
        ("biome.json", {}, ("biome", "check", "--write", "--unsafe", ".")),
        (
            ".prettierrc",
            {
                "semi": False,
                "singleQuote": True,
                "printWidth": 50,
                "proseWrap": "always",
                "endOfLine": "crlf",
            },
            ("prettier", "--write", "."),
        ),
    ],
    ids=["biome", "prettier"],
)
def test_a_formatter_over_everything_is_no_drift(box, checks, config, settings, argv):
    box.init()
    box.write(config, json.dumps(settings))
    plugin, mine = (
        (box.root / PLUGIN).read_text(),
        box.write(".opencode/plugins/mine.ts", "export const  a=1"),
    )
    tool = CHECKOUT / "opencode-plugin/node_modules/.bin" / argv[0]
    box.run(shutil.which("node"), tool, *argv[1:])
    assert "const a = 1" in mine.read_text()
    assert (box.root / PLUGIN).read_text() == plugin
    assert all(found.startswith("ok") for found in checks("init", "--check").values())


def test_each_command_in_the_skill_exists_with_its_options():
    text = stamped("SKILL.md.j2", True, settings=SETTINGS)
    shown = set()
    for line in re.findall(r"^harn (\w.*#.*)$", text, re.MULTILINE):
        command, words, context = cli, shlex.split(line, comments=True), click.Context(cli)
        shown.add(words[0])
        while isinstance(command, click.Group):
            _, command, words = command.resolve_command(context, words)
        command.make_context(line, [*words, "--json"])  # Raises unless the arguments parse.
        assert set(re.findall(r"--\w+", line.partition("#")[2])) <= {
            o for p in command.params for o in p.opts
        }
    assert shown == {"whoami", "status", "log", "sessions", "show", "blame", "search", "cost", "guard"}
