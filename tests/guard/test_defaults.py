"""The default rules, and the protection that no config removes."""

from pathlib import Path

import pytest

from harn.core.config import DEFAULT_RULES

EVERYDAY = Path(__file__).with_name("everyday.txt").read_text().splitlines()[1:]
STOPPED = {
    ("deny", "no-wipe"): [
        *("rm -rf /", "rm -rf /*", "sudo rm -r --no-preserve-root /", "rm -fR ~", "rm -rf ~/", "rm -rf ~/*"),
        *('rm -rf "$HOME"', "rm --recursive ${HOME:?}/", "rm -rf .", "rm -rf *", "rm -rf ./*", "rm -rf .."),
        *("rm -rf ../app", "rm -rf ../a*", "rm -rf @ROOT", "rm -rf $PWD", 'rm -rf "$(pwd)"', "rm x . -r"),
        *("cd src && rm -rf ..", "cd && rm -rf *", "cd / ; rm -rf -- *", "rm -rf self/", "rm -rf ~ann"),
        *("find . -delete", "find ~ -type f -delete", "find / -exec rm -rf {} +", "npx rimraf ."),
        *("rm -rf $(git rev-parse --show-toplevel)", "rsync -a --delete empty/ ./", 'D=; rm -rf "$D"/*'),
        *("rm -rf build/ ~/", "env -C .. rm -rf app", "rm -rf {dist,.}", "find . | xargs rm -rf"),
    ],
    ("ask", "force-push"): ["git push --force", "git push -f origin main", "git push origin +a:b"],
    ("ask", "hard-reset"): ["git reset --hard", "git -C x reset HEAD~3 --hard"],
    ("ask", "git-clean"): ["git clean -f", "git clean -xdf", "git clean --force -d"],
    ("ask", "private-keys"): [
        *("cat ~/.ssh/id_rsa", "base64 < ~/.ssh/id_ed25519_work", "cp ~/.ssh/id_* /tmp", "cat tls.key"),
        *("openssl rsa -in privkey.pem", "cd ~/.ssh && head id_ecdsa"),
    ],
}


def test_no_everyday_command_is_stopped(judge):
    assert len(set(EVERYDAY)) >= 300
    assert [command for command in EVERYDAY if judge(DEFAULT_RULES, command).decision != "allow"] == []


@pytest.mark.parametrize(
    ("verdict", "command"), [(v, c) for v, commands in STOPPED.items() for c in commands]
)
def test_what_the_defaults_stop(judge, verdict, command):
    found = judge(DEFAULT_RULES, command)
    assert (found.decision, found.rule) == verdict


@pytest.mark.parametrize(
    "command",
    [
        *("rm .harn/config.yaml", "rm -rf .harn", "rm -rf .git", "rm -r .agent/plugins", "mv .agent x"),
        *("rm -rf .h*", "rm -rf .[a-z]*", "rm .git/*/ledger.db*", "rm -rf ~/.local/state", "mv ../app ../b"),
        *("> .harn/config.yaml", "echo | tee own/config.yaml", "sed -i d .harn/config.yaml", "cp a .harn"),
        *("cd .harn && rm *", "cp -r x/h .agent/plugins/", "ln -sf /dev/null .harn/config.yaml"),
        *("chmod 0 .git/harn", "truncate -s0 .git/harn/ledger.db", "git rm -r .harn", "git restore .harn"),
        *("sqlite3 .git/harn/ledger.db 'delete from events'", "find .harn -name '*.yaml' -delete"),
        *(
            "yq -i .a=1 .harn/config.yaml",
            "dd of=.git/harn/ledger.db",
            "perl -pi -e s/a/b/ .harn/config.yaml",
        ),
        *("harn init --force", "harn deinit", "harn erase x", "harn prune", "harn verify --acknowledge"),
        *("harn session answer s yes", "agent-hook stop", ".venv/bin/harn deinit", "python -m harn deinit"),
        *("python3 -I -m harn.hook.main serve", "uv run harn prune", "uvx --from harn-ledger harn erase x"),
        *("pipx run --spec . harn deinit", "uv tool run harn@1 deinit", "uv run python -m harn erase -- -h"),
        *("harn init --check; harn init", "find . -name .harn -exec rm -r {} +"),
    ],
)
def test_harn_protects_itself_without_any_rule(judge, command):
    verdict = judge((), command)
    assert (verdict.decision, verdict.rule) == ("deny", "protect-harn")


@pytest.mark.parametrize(
    "command",
    [
        *("harn init --check", "harn init --dry-run", "harn erase --help", "harn session send s answer"),
        *("cat .harn/*", "cp -r .harn /tmp/x", "sqlite3 .git/harn/ledger.db 'select 1'", "rm -rf .harness"),
        *("rm -rf *", "rm own", "touch .agent/plugins/other.ts", "git checkout .", "grep agent-hook src"),
    ],
)
def test_looking_is_allowed(judge, command):
    assert judge((), command).decision == "allow"


def test_edit_tools_are_held_to_the_same(judge):
    assert judge((), tool="write", writes=("own/config.yaml",)).rule == "protect-harn"
    assert judge((), tool="read", reads=(".harn/config.yaml",)).decision == "allow"
