"""Reading the config: what is accepted, what a mistake is told, and how changes are followed."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harn.core.config import DEFAULT_RULES, Budget, Config, Guard, Rule, Stop
from harn.system.assets import STARTER_CONFIG, TEMPLATES
from harn.system.config import ConfigError, ConfigWatch, load_config
from harn.system.config_schema import SECTIONS, parse_config
from harn.system.project import find_project

STARTER = STARTER_CONFIG.read_text()
SAMPLE = """\
capture: metadata
context: Run the tests.
guard:
  rules:
    - {id: push, action: deny, command: git push, flags: [--force, -f]}
    - {id: db, action: ask, paths: [db/], access: write}
stop: {check: pytest -q, mode: enforce, max_rounds: 3}
budget: {session_usd: 5, day_usd: 50.5}
"""
RULES = (
    Rule("push", "deny", command="git push", flags=("--force", "-f")),
    Rule("db", "ask", paths=("db/",), access="write"),
)
PARSED = Config("metadata", "Run the tests.", Guard(RULES), Stop("pytest -q", "enforce", 3), Budget(5, 50.5))
SECRET = "Zq8" + "vT2mXk91LpRw"


def rule(fields):
    return f"guard:\n  rules:\n    - {{{fields}}}\n"


@pytest.fixture
def project(tmp_path):
    (tmp_path / ".harn").mkdir()
    (tmp_path / ".git").mkdir()
    return find_project(tmp_path)


def test_the_starter_config_is_the_defaults():
    assert parse_config(STARTER.encode()) == Config()


@pytest.mark.parametrize("text", [None, "", "# nothing\n", "---\n", "guard:\n  rules:\nstop:\ncontext: ''"])
def test_nothing_set_means_the_defaults(project, text):
    if text is not None:
        project.config_path.write_text(text)
    assert load_config(project) == Config()
    assert not project.state_dir.exists()


@pytest.mark.parametrize(
    "source",
    [
        SAMPLE.encode(),
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace(" ", "\xa0").encode(),
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace("deny", "DENY").replace("metadata", "Metadata").replace("5,", "'5',").encode(),
        SAMPLE.replace("[db/]", "db/").encode(),
    ],
)
def test_ways_of_saving_one_config(source):
    assert parse_config(source) == PARSED


def test_listed_rules_replace_the_defaults():
    assert parse_config(b"guard: {rules: []}").guard.rules == ()
    assert parse_config(b"capture: metadata").guard.rules == DEFAULT_RULES


def test_scalars_mean_what_they_say():
    text = rule("id: 1, action: deny, command: kill, flags: [-9], removes: [~]")
    assert parse_config(text.encode()).guard.rules == (
        Rule("1", "deny", None, "kill", ("-9",), removes=("~",)),
    )


def test_anchors_and_merges():
    text = "guard:\n  rules:\n  - &a {id: a, action: ask, tool: x}\n  - {<<: *a, id: b}\n"
    assert parse_config(text.encode()).guard.rules[1] == Rule("b", "ask", tool="x")


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("\ngaurd: {}", 2, "Did you mean `guard`?"),
        ("rules: []", 1, "belongs under `guard`"),
        ("capture: redact", 1, "Did you mean `redacted`?"),
        ("capture:metadata", 1, "space after the colon"),
        ("stop: {}\nstop: {}", 2, "already set on line 1"),
        ("stop:\n\tmode: observe", 2, "tab"),
        ("stop:\n  check: false", 2, "not a switch"),
        ("stop: {max_rounds: 1.5}", 1, "whole number"),
        ("budget:\n  day_usd: $5", 2, "must be a number"),
        ("budget: {day_usd: -1}", 1, "greater than or equal to 0"),
        ("budget: {day_usd: nan}", 1, "must be a number"),
        ("```yaml\ncontext: a\n```", 1, "code fence"),
        ("context: a: b", 1, "colon"),
        ("context: 'a\n\n", 1, "quote is not closed"),
        ("context: “a”", 1, "curly quotes"),
        ("context: a\n---\ncontext: b", 2, "second document"),
        ("\ncontext: \0", 2, "UTF-8"),
        ("context: &a [*a]", 1, "go too far"),
        ("a: " + "[" * 5000, None, "go too far"),
        (
            "a: &a [x,x,x,x]\n"
            + "".join(f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcde", "bcdef", strict=True)),
            1,
            "far",
        ),
        (rule("id: a, acton: deny, tool: x"), 3, "Did you mean `action`?"),
        (rule("id: a, action: allow, tool: x"), 3, "must be deny or ask"),
        (rule("id: a, tool: x"), 3, "has no `action`"),
        (rule("id: a, action: ask"), 3, "matches nothing"),
        (rule("id: protect-harn, action: ask, tool: x"), 3, "built-in"),
        (rule("id: a, action: ask, flags: [-f]"), 3, "no `command`"),
        (rule("id: a, action: ask, command: rm, flags: [force]"), 3, "not one flag"),
        (rule("id: a, action: ask, command: curl | sh"), 3, "not one plain command"),
        (rule("id: a, action: ask, paths: [*.pem]"), 3, "in quotes"),
        (rule("id: a, action: ask, paths: [a, !b ]"), 3, "in quotes"),
        (rule("id: a, action: ask, paths: ['db\\migrations']"), 3, "with /"),
        (rule("id: a, action: ask, paths: ['../x']"), 3, "gitignore pattern"),
        (rule("id: a, action: ask, tool: x, reason: No, not this."), 3, "holds a comma"),
        (
            rule("id: a, action: ask, tool: x") + "    - {id: a, action: ask, tool: y}",
            4,
            "line 3 has the same id",
        ),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_is_named_with_its_line(text, line, words):
    with pytest.raises(ConfigError) as caught:
        parse_config(text.encode())
    assert (caught.value.line, caught.value.exit_code) == (line, 2)
    assert str(caught.value).startswith(".harn/config.yaml")
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "text", ["%s: 1", "capture: %s", "a: *%s", "a: !%s b", "budget: {day_usd: %s}", "a: '%s"]
)
def test_an_error_never_repeats_a_secret(text):
    with pytest.raises(ConfigError) as caught:
        parse_config((text % SECRET).encode())
    assert SECRET not in str(caught.value)


@given(
    st.integers(0, len(SAMPLE)), st.integers(0, 9), st.text(" \t\n:-[]{},&*!|>'\"%@`#?\\a0\ufeff", max_size=4)
)
def test_any_edit_gives_a_config_or_a_clear_error(at, cut, typed):
    try:
        outcome = parse_config((SAMPLE[:at] + typed + SAMPLE[at + cut :]).encode())
    except ConfigError as error:
        outcome = error
    assert isinstance(outcome, Config) or (outcome.line and outcome.fix)


def test_files_that_cannot_be_a_config(project):
    project.config_path.write_text("#" * 300_000)
    with pytest.raises(ConfigError, match="larger than"):
        load_config(project)
    project.config_path.unlink()
    os.mkfifo(project.config_path)
    with pytest.raises(ConfigError, match="not a regular file"):
        load_config(project)


def test_a_watch_follows_edits_and_outlasts_a_broken_one(project):
    watch, path = ConfigWatch(project), project.config_path
    assert watch.current() == (Config(), None)
    for text in ("context: a", "context: b"):
        path.write_text(text)
        os.utime(path, (1, 1))
        assert watch.current() == (Config(context=text[-1]), None)
    assert watch.current()[0] is watch.current()[0]
    path.write_text("contxt: c")
    for watcher in (watch, ConfigWatch(project)):
        config, error = watcher.current()
        assert (config.context, error.line) == ("b", 1)
    path.unlink()
    assert watch.current() == (Config(), None)


def test_a_config_that_was_never_valid_keeps_no_content(project):
    project.config_path.write_text("capture: metdata")
    assert ConfigWatch(project).current()[0] == Config(capture="metadata")


def test_the_cache_spares_the_slow_imports(project):
    project.config_path.write_text(STARTER + "context: x")
    ConfigWatch(project).current()
    [cache] = project.state_dir.glob("config-*")
    assert cache.stat().st_mode & 0o777 == 0o600
    code = (
        "import json, sys; from harn.system import config, project;"
        "print(json.dumps([config.load_config(project.find_project(sys.argv[1])).context, *sys.modules]))"
    )
    context, *modules = json.loads(subprocess.check_output([sys.executable, "-c", code, project.root]))
    assert context == "x"
    assert not {"pydantic", "ruamel.yaml", "pathspec"} & set(modules)
    cache.write_text("{")
    assert load_config(project) == Config(context="x")


def test_a_secret_is_not_cached(project):
    watch = ConfigWatch(project)
    for check in ("make", f"API_TOKEN={SECRET} make"):
        project.config_path.write_text(f"stop: {{check: {check}}}")
        assert watch.current()[0].stop.check == check
    assert not list(project.state_dir.glob("config-*"))


def test_an_unwritable_cache_is_harmless(project):
    project.state_dir.write_text("a file is in the way")
    project.config_path.write_text(SAMPLE)
    assert ConfigWatch(project).current() == (PARSED, None)


def test_every_key_is_documented():
    page = (TEMPLATES.parent / "docs" / "config.md").read_text()
    assert [k for model in SECTIONS.values() for k in model.model_fields if f"{k}`" not in page] == []
    assert parse_config(page.split("```yaml")[1].split("```")[0].encode()).budget.day_usd == 50
