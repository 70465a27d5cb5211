"""Rules on commands and tools."""

import pytest

from harn.core.config import Rule

FORCE = [Rule("no-force", "deny", command="git push", flags=("--force",), reason="Open a pull request.")]


@pytest.mark.parametrize(
    "command",
    [
        *("git push -f", "git -C repo push --force", "/usr/bin/git push -fu origin x", "git push -uf"),
        *("git push origin +main", "git -c a=b --no-pager push origin x --force", "git push >log -f"),
        *("git 'push' \"--force\"", "g\\it pu''sh -f", "git push \\\n  -f", "gi\\\nt push -f"),
        *("git push $'-f'", "git push {-v,-f}", "F=-f; git push $F", "ls\n\\git push -f", "git push -f\n\\-"),
        *("C='git push -f'; $C", "$(which git) push -f", "echo -f | xargs git push", "git push 2>&- -f"),
        *("for f in -v -f; do git push $f; done", "sh -c 'git push $1' sh -f", "export F=-f; git push $F"),
    ],
)
def test_spellings_of_one_command(judge, command):
    assert judge(FORCE, command).decision == "deny"


@pytest.mark.parametrize(
    "around",
    [
        *("A=1 %s", "env -i A=1 %s", "sudo -u root -E %s", "timeout -s KILL 5 %s", "nohup %s &", "exec %s"),
        *("nice -n 5 command %s", "time %s", "time (%s)", "xargs -n1 %s", "uv run --with x %s", "! %s"),
        *('bash -lc "%s"', "sh -e -c 'cd x; %s'", "bash -euo pipefail -c '%s'", "eval '%s'", "env -S '%s'"),
        *("echo $(%s)", 'echo "a $(%s)"', "echo `%s`", "X=$(%s)", "cat <(%s)", "echo ${X:-$(%s)}"),
        *("(%s)", "{ %s; } >log", "make && %s", "make || %s", "make\n%s", "make | %s", "f() { %s; }; f"),
        *("if true; then %s; fi", "while true; do %s; done", "case a in a) %s;; esac", "[[ $(%s) ]]"),
        *("sh <<EOF\n%s\nEOF", "cat <<'EOF' | sudo bash\n%s\nEOF", "bash <<< '%s'", "echo '%s' | sh"),
        *("cat <<EOF >f\n$(%s)\nEOF", "cat <<EOF >f && %s\nx\nEOF", "cat <<EOF; %s\nx\nEOF"),
        *("cat <<EOF >f\n  $(%s)\nEOF", "cat <<EOF >f\na `%s`\nEOF", "cat <<-EOF >f\n\tx\n\tEOF\n%s"),
        *("find . -exec %s \\;", "watch -n1 '%s'", "su ann -c '%s'", "trap '%s' EXIT", "%s\necho 'open"),
        *("A=$(%s) make", "make > $(%s)", 'eval "$(echo %s)"', "bash -c \"sh -c '%s'\"", "%s # why"),
        *("printf '%s\\n' | sh", "(cd x\n%s", "make\r\n%s\r\n", "echo é; %s"),
    ],
)
def test_a_command_is_found_wherever_it_would_run(judge, around):
    assert judge(FORCE, around % "git push -f").rule == "no-force"


@pytest.mark.parametrize(
    "command",
    [
        *("git push origin ui-fix", "git push --force-with-lease", "git fetch -f", "git push; rm -f x"),
        *('git commit -m "don\'t git push --force"', "echo git push -f", "# git push -f", "git log push -f"),
        *("cat >notes <<EOF\ngit push --force\nEOF", "cat >f <<'EOF'\n$(git push -f)\nEOF", "git push -- -f"),
        *("git push -o -f", "git push -ofast", "command -v git push -f", "echo '$(git push -f)'", ""),
        *("git commit -m \"$(cat <<'EOF'\nDon't git push -f (ever)\nEOF\n)\"", "python -c 'git push -f'"),
        "cat <<EOF >f; ls\ngit push -f\nEOF",
    ],
)
def test_text_is_not_a_command(judge, command):
    assert judge(FORCE, command).decision == "allow"


@pytest.mark.parametrize(
    ("command", "flags", "matching", "other"),
    [
        ("rm -rf", (), "rm --force -R x", "rm -r x"),
        ("kubectl delete", (), "kubectl -n prod delete pod x", "kubectl get delete"),
        ("kubectl", ("--context=prod",), "kubectl get --context prod", "kubectl get --context=dev"),
        ("npm publish", ("--tag",), "npm publish --tag=next", "npm publish --tags"),
        ("terraform apply", ("-auto-approve",), "terraform apply -auto-approve", "terraform apply -a"),
        ("./deploy.sh", (), "bash scripts/deploy.sh now", "cat deploy.sh"),
        ("pip install", (), "python3.12 -u -m pip install x", "python -m pip list"),
        ("sudo", (), "A=1 sudo ls", "ls sudo"),
        ("git push origin main", (), "git push -u origin main", "git push origin topic"),
        ("export", (), "export A=1", "echo export"),
    ],
)
def test_forms_of_a_rule(judge, command, flags, matching, other):
    rules = [Rule("r", "deny", command=command, flags=flags)]
    assert (judge(rules, matching).decision, judge(rules, other).decision) == ("deny", "allow")


def test_the_reason_names_the_rule(judge):
    assert judge(FORCE, "git push -f").reason == "Denied by harn rule no-force: Open a pull request."


def test_the_strictest_match_wins_in_any_order(judge):
    rules = [Rule("any-git", "ask", command="git"), *FORCE]
    assert judge(rules, "git push -f").rule == judge(rules[::-1], "git push -f").rule == "no-force"
    assert judge(rules, "git push").decision == "ask"


@pytest.mark.parametrize(
    ("named", "tool"), [("WebFetch", "webfetch"), ("bash", "Shell"), ("db_*", "db_drop")]
)
def test_tool_names(judge, named, tool):
    rules = [Rule("t", "ask", tool=named)]
    assert (judge(rules, tool=tool).decision, judge(rules, tool="read").decision) == ("ask", "allow")


def test_a_question_that_cannot_be_put_is_a_denial(judge):
    rules = [Rule("env", "ask", paths=(".env",))]
    assert judge(rules, "cat .env").decision == "ask"
    for line in ("> .env", "X=1 > .env", "X=$(< .env)"):
        assert "runs no command" in judge(rules, line).reason
    verdict = judge(rules, tool="custom", reads=(".env",), askable=False)
    assert (verdict.decision, verdict.rule) == ("deny", "env")
    assert "nobody can be asked" in verdict.reason
