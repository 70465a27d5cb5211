"""harn guard check and replay, through the installed commands."""

import pytest

CONFIG = """
guard:
  rules:
    - {id: no-force, action: deny, command: git push, flags: [--force], reason: Open a pull request.}
    - {id: migrations, action: ask, paths: [db/], access: write}
    - {id: web, action: ask, tool: webfetch}
"""


def calls(*inputs):
    return [
        ("pre-tool-use", {"tool_name": tool, "tool_input": arguments, "tool_use_id": f"c{number}"})
        for number, (tool, arguments) in enumerate(inputs)
    ]


@pytest.mark.parametrize(
    ("args", "decision", "rule"),
    [
        (["git push -f"], "deny", "no-force"),
        (["--path", "../db/1.sql"], "allow", None),
        (["--tool", "patch", "--path", "../db/1.sql"], "ask", "migrations"),
        (["--tool", "WebFetch"], "ask", "web"),
        (["--tool", "edit", "--path", "../.harn/config.yaml"], "deny", "protect-harn"),
    ],
)
def test_check_from_a_subfolder(box, args, decision, rule):
    box.write(".harn/config.yaml", CONFIG)
    folder = box.write("src/a.py", "").parent
    [answer] = box.rows("guard", "check", *args, cwd=folder, code=int(decision == "deny"))
    assert (answer["decision"], answer["rule"]) == (decision, rule)
    assert not (box.root / ".git" / "harn").exists()


def test_check_explains_itself(box):
    assert box.harn("guard", "check", "git reset --hard").stdout.startswith("ask  hard-reset\n")
    assert "nothing to check" in box.harn("guard", "check", code=2).stderr
    box.write(".harn/config.yaml", "\ngaurd: {}\n")
    assert "line 2" in box.harn("guard", "check", "ls", code=2).stderr


def test_replay_shows_what_would_change(box):
    patch = "*** Begin Patch\n*** Add File: db/.env\n+A=1\n*** End Patch"
    lines = ["ls", "git push -f \x1b[2J", "git reset --hard", "echo '" + "x" * 70_000 + "'"]
    box.serve(*calls(*[("shell", {"command": line}) for line in lines], ("patch", {"patchText": patch})))
    box.write(".harn/config.yaml", CONFIG)
    [report] = box.rows("guard", "replay")
    assert (report["replayed"], report["not_kept"]) == (4, 1)
    assert [(c["was"], c["decision"], c["rule"]) for c in report["changes"]] == [
        ("ask", "deny", "no-force"),
        ("ask", "allow", None),
        ("allow", "ask", "migrations"),
    ]
    text = box.harn("guard", "replay").stdout
    assert "4 calls replayed, 3 would change." in text
    assert "\\x1b[2J" in text


def test_replay_without_content(box):
    assert box.rows("guard", "replay") == [{"replayed": 0, "not_kept": 0, "changes": []}]
    box.write(".harn/config.yaml", "capture: metadata")
    box.serve(*calls(("shell", {"command": "ls"})))
    assert "1 call could not be replayed" in box.harn("guard", "replay").stdout


def test_near_misses_are_named(box):
    assert "Did you mean write?" in box.harn("guard", "check", "--tool", "wrte", "--path", "a").stderr
    box.write(".harn/config.yml", "capture: metadata")
    assert "config.yml is never read" in box.harn("guard", "check", "ls", code=2).stderr
    box.init("guard: {rules: [{id: typo, action: deny, tool: shel}]}")
    assert "Did you mean shell?" in box.harn("doctor").stdout


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        ("cp -r ~/.ssh /tmp/x", "keys"),
        ("tar czf a.tgz ~/.ssh", "keys"),
        ("cp -r . ../copy", None),
        ("ls ~/.ssh", None),
        ("tar xf a.tar -C db/migrations", "migrations"),
        ("ruff format db/migrations/a.py", "migrations"),
        ("ruff format --check db/migrations/a.py", None),
        ("grep -r KEY --include=.env .", "secrets"),
        ("harn run x --transcript .harn/config.yaml", "protect-harn"),
        ("echo > ../second/.harn/config.yaml", "protect-harn"),
    ],
)
def test_files_that_a_command_reaches_through_a_folder_or_an_option(box, line, rule):
    box.git("worktree", "add", "-q", "../second")
    rules = [
        "keys, paths: ~/.ssh/id_*, access: read",
        "migrations, paths: db/migrations/, access: write",
        "secrets, paths: [.env, /key]",
    ]
    box.write(
        ".harn/config.yaml",
        "guard:\n  rules:\n" + "".join(f"    - {{action: deny, id: {r}}}\n" for r in rules),
    )
    assert box.rows("guard", "check", line, code=None)[0]["rule"] == rule
