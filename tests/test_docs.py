"""The docs against the product: their links, commands, options and examples."""

import re
import shlex

import click
import pytest

from harn.cli.main import COMMANDS, cli
from tests.support.host import shell
from tests.support.sandbox import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md")), *sorted(CHECKOUT.glob("adr/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(group=cli, path=()):
    for name in group.list_commands(click.Context(group)):
        command = group.get_command(click.Context(group), name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name), command


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in CHECKOUT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_every_command_has_help_and_docs_and_no_page_invents_an_option():
    text = "\n".join(page.read_text() for page in PAGES)
    known = dict(commands())
    for path, command in known.items():
        assert command.help
        assert re.search(rf"harn {path[0]}\b", text), path
        assert re.search(rf"\b{path[-1]}\b", text), path
    for line in re.findall(r"(?:^|`|\$ )harn ((?:[a-z][^`\n|#>]*))", text, re.MULTILINE):
        words = re.sub(r"\"[^\"]*\"|'[^']*'| -- .*|&&.*", "", line).split()
        command = known.get(tuple(words[:2])) or known.get(tuple(words[:1]))
        if command:
            options = {"--help", *(name for parameter in command.params for name in parameter.opts)}
            assert {w.split("=")[0] for w in words if w.startswith("--")} <= options, line


def test_every_config_example_is_valid(box):
    examples = [
        text
        for page in PAGES
        for text in blocks(page, "yaml")
        if "runs-on" not in text and "run:" not in text
    ]
    assert len(examples) > 4
    for text in examples:
        box.write(".harn/config.yaml", text)
        box.harn("guard", "check", "ls")


def test_the_readmes_commands_work_on_a_real_session(box):
    """Each `harn` line of its shell blocks, in order. A line may end in a comment."""
    lines = [
        line for text in blocks(PAGES[0], "sh") for line in text.splitlines() if line.startswith("harn ")
    ]
    box.write("src/auth.py", "old\n")
    box.model.script("Fix the login redirect", shell(box, "sed -i s/old/new/ src/auth.py"), "Fixed.")
    printed = {}
    for line in lines:
        argv = shlex.split(line, comments=True)[1:]
        printed[argv[0]] = box.harn(*argv).stdout
    assert set(printed) <= set(COMMANDS)
    assert "sed -i" in printed["show"]
    assert "sed -i" in printed["blame"]


def test_the_hook_example_is_answered(box):
    (example,) = blocks(CHECKOUT / "docs/agent-hook.md", "sh")
    assert '"decision":"ask"' in box.run("bash", "-c", example).stdout
