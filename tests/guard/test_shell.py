"""The shell parser, on generated and on oversized input."""

import shlex
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harn.core.config import DEFAULT_RULES
from harn.core.shell import parse

MB = 1 << 20
LINES = "- it's | a $line (of) text\n" * (MB // 27)
PIECES = [*"'\"`\\$(){}[]<>|&;*~#=\n\0 é\ud800", "<<E", "\nE\n", "$(", "${", " -c ", " -rf ", "a", "/", ".."]
PROGRAMS = "sh eval xargs cd rm cp git find sed for in do done env uv run tar popd printf python sqlite3 jq"


def commands(text):
    return [(c.program, *c.args) for c in parse(text, "/p", "/h", "/p").commands]


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8), max_size=5))
def test_quoted_words_come_back_exactly(words):
    line = shlex.join(["tool", *words])
    assert commands(line) == [("tool", *words)]
    assert commands(shlex.join(["sh", "-c", line]))[1:] == [("tool", *words)]


@given(st.lists(st.from_regex(r"[a-c./][a-c./-]{0,3}( [a1./:@+,=-]{1,4}){0,3}", fullmatch=True), min_size=1))
def test_the_fast_path_agrees_with_the_grammar(parts):
    assert commands(" && ".join(parts)) == commands(" && ".join(parts) + "\n")


@given(
    st.lists(st.sampled_from(PIECES + [f" {word} " for word in PROGRAMS.split()]), max_size=30).map("".join)
)
def test_nothing_that_follows_hides_a_first_line(judge, rest):
    assert judge(DEFAULT_RULES, f"git reset --hard\n{rest}").decision != "allow"


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        pytest.param(f"cat >f <<'EOF'\n{LINES}EOF", None, id="quoted heredoc"),
        pytest.param(f"cat >f <<EOF\n{LINES}EOF\ngit reset --hard", "hard-reset", id="plain heredoc"),
        pytest.param(f"echo '{'é' * (MB // 2)}' >f", None, id="string"),
        pytest.param(" && ".join(["echo 'a'"] * 300), None, id="chain"),
        pytest.param("echo " + "a " * (MB // 2), "too-complex", id="words"),
        pytest.param("a|" * (MB // 2), "too-complex", id="pipes"),
        pytest.param("$(" * 5000 + "a" + ")" * 5000, "too-complex", id="substitutions"),
        pytest.param("(" * MB, "too-complex", id="brackets"),
        pytest.param("eval " * 500, "too-complex", id="wrappers"),
        pytest.param("echo " + "{a,b}" * 200, "too-complex", id="braces"),
        pytest.param("echo " + "\\a" * (MB // 2), "too-complex", id="escapes"),
        pytest.param("a=xx;" + "a=$a$a;" * 100, None, id="doubling"),
        pytest.param("rm " + " ".join(f"*/*{n}*" for n in range(1000)), "too-complex", id="wildcards"),
    ],
)
def test_a_huge_command_is_decided_or_refused_in_time(judge, command, rule):
    judge(DEFAULT_RULES, "echo 'load the grammar'")
    started = time.thread_time()
    verdict = judge(DEFAULT_RULES, command)
    assert time.thread_time() - started < 0.1
    assert verdict.rule == rule
