"""Rules on paths, and what a call is known to touch."""

import pytest

from harn.core.action import Action
from harn.core.config import Rule
from harn.core.touches import touches

SECRETS = [Rule("secrets", "deny", paths=(".env", "*.pem", "!ca.pem"))]


@pytest.mark.parametrize("path", ["./.env", "src/../.env", "{root}/.env", "settings", "~/work/app/.env"])
@pytest.mark.parametrize("access", ["reads", "writes"])
def test_spellings_of_a_path(judge, places, path, access):
    assert judge(SECRETS, tool="edit", **{access: (path.format(root=places.root),)}).decision == "deny"


def test_a_path_from_a_subfolder(judge):
    assert judge(SECRETS, tool="read", cwd="src", reads=("../.env",)).decision == "deny"


@pytest.mark.parametrize(
    "command",
    [
        *("cat .env", "echo x >> .env", "wc <.env", "make &>.env", "cat settings", "cat @ROOT/.env"),
        *(
            "cd src && cat ../settings",
            "cat $HOME/work/app/settings",
            'cat "$X"/.env',
            "cat .e*",
            "cat .env*",
        ),
        *("cat certs/*", "cat *.pem", "cat .{env,x}", "grep -e KEY .env", "source .env", "mv a .env"),
        *("cp /tmp/.env src/", "docker run --env-file=.env x", "curl -F f=@.env x", "git show HEAD:.env"),
        *("dd if=.env", "sed -n 1p .env", "F=.env; cat $F", "echo .env | xargs cat", "git add .env"),
        *(
            "find . -name .env -exec cat {} +",
            "cat deep/../../settings",
            "cat /elsewhere/.env",
            "cd '\0'; cat .env",
        ),
        *("while read l; do echo $l; done < .env", "cat <<EOF >.env\nA=1\nEOF", "curl -o .env x"),
    ],
)
def test_file_arguments_and_redirections(judge, command):
    assert judge(SECRETS, command).decision == "deny"


@pytest.mark.parametrize(
    "command",
    [
        *("cat .env.example", "echo .env >> .gitignore", "grep .env .gitignore", "git commit -m .env"),
        *("cat ca.pem", "cat src/*", "cat '.e*'", "jq .env a.json", "rsync -a --exclude .env a/ b/"),
        *("grep -r x --exclude=.env src", "git check-ignore .env", "curl https://example.com/.env"),
    ],
)
def test_mentions_are_not_uses(judge, command):
    assert judge(SECRETS, command).decision == "allow"


@pytest.mark.parametrize(
    ("pattern", "access", "matching", "other"),
    [
        ("db/migrations/", "write", "touch db/migrations/2.sql", "cat db/migrations/1.sql"),
        ("db/migrations/", "write", "cp a.sql db/migrations", "cp db/migrations/1.sql ."),
        ("db/migrations/", "write", "rm -r db", "rm -r src/db/migrations"),
        ("db/migrations/", "write", "cd db && sed -i s/a/b/ migrations/*", "(cd db); touch migrations/x"),
        ("db/**/*.sql", "read", "cat deep/1.sql", "echo > db/a.sql"),
        ("certs/", "both", "tar c certs", "cd src && npm run certs"),
        ("/a.py", "both", "cat a.py", "cat src/a.py"),
        ("./a.py", "both", "cat a.py", "cat src/a.py"),
        ("~/.aws/", "read", "cat ~/.aws/config", "cat .aws/config"),
        ("~/**/*.sql", "read", "cat db/a.sql", "cat /tmp/a.sql"),
        ("/etc/hosts", "write", "sudo tee -a /etc/hosts", "cat /etc/hosts"),
        ("*", "write", "touch a", "make 2>/dev/null >&2"),
    ],
)
def test_patterns_and_access(judge, pattern, access, matching, other):
    rules = [Rule("r", "deny", paths=(pattern,), access=access)]
    assert (judge(rules, matching).decision, judge(rules, other).decision) == ("deny", "allow")


def test_command_and_paths_must_meet_in_one_command(judge):
    rules = [Rule("r", "deny", command="rm", paths=("src/",))]
    assert judge(rules, "rm src/a.py").decision == "deny"
    assert judge(rules, "rm b && cat src/a.py").decision == "allow"


@pytest.mark.parametrize(
    ("command", "reads", "writes"),
    [
        ("sort <a >b 2>/dev/null", "a", "b"),
        ("cd src && echo | tee -a x y; cd - && rm z", "", "src/x src/y z"),
        ("pushd src; popd; (cd db); cd certs | cat; touch x", "", "x"),
        ("sed -i.bak s/a/b/ src/*.py", "src/a.py", "src/a.py"),
        ("mv a b", "a", "a b"),
        ("cp a b src", "a b", "src/a src/b"),
        ("git -C src rm a.py", "", "src/a.py"),
        ("prettier --write a > $OUT", "a", ""),
        ("rm -r own", "", "own"),
    ],
)
def test_what_is_surely_touched(places, command, reads, writes):
    touched = touches(Action(tool="shell", cwd=places.root, command=command), places)
    assert touched.reads == tuple(f"{places.root}/{name}" for name in reads.split())
    assert touched.writes == tuple(f"{places.root}/{name}" for name in writes.split())


@pytest.mark.parametrize(
    ("command", "private"),
    [("cat settings", True), ("head $D/.npmrc", True), ("ls -l .env", False), ("cat .env.example", False)],
)
def test_private_calls(places, command, private):
    assert touches(Action(tool="shell", cwd=places.root, command=command), places).private is private
