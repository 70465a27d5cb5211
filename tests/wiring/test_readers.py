"""The readers of AGENTS.md, of harn's stamps and of the host's config."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harn.adapters.opencode.loading import plugin_entries
from harn.core.errors import HarnError
from harn.wiring import region
from harn.wiring.stamp import stamped, state_of

OURS = stamped("AGENTS.md.j2", True)
BEGIN, END = "<!-- harn:begin -->", "<!-- harn:end -->"
PIECES = [
    "\n",
    "\r\n",
    "\r",
    " ",
    "    ",
    "\t",
    "```",
    "~~~",
    "- ",
    "> ",
    "é",
    "\u2028",
    "\x0c",
    "<div>",
    "<!--",
]
documents = st.builds(
    "{}{}".format,
    st.sampled_from(["", "\ufeff"]),
    st.lists(st.sampled_from([*PIECES, BEGIN, END]), max_size=14).map("".join),
)


@settings(max_examples=400)
@given(documents)
def test_placing_is_idempotent_and_removing_undoes_it(text):
    try:
        span, placed = region.find(text), region.place(text, OURS)
    except HarnError as error:
        assert "marker" in error.message or "code block" in error.message  # noqa: PT017
        return
    assert region.place(placed, OURS) == placed
    assert state_of(placed[region.find(placed)], OURS, prose=True) == "current"
    if span:
        assert placed.startswith(text[: span.start])
        assert placed.endswith(text[span.stop :])
    else:
        assert placed.startswith(text)
        assert region.remove(placed) == text


def test_a_file_that_init_made_goes_with_the_region_unless_it_has_grown():
    made = region.place(None, OURS)
    assert region.remove(made) is None
    assert region.remove(f"Above.\n\n{made}\nBelow.\n") == "Above.\n\nBelow.\n"
    assert region.remove(f"Above.\n\n{made}Below.\n") == "Above.\n\nBelow.\n"


@pytest.mark.parametrize(
    "quoted",
    [
        f"```md\n{BEGIN}\n```\n",
        f"````\n```\n{BEGIN}\nText\n{END}\n```\n````\n",
        f"- ~~~\n  {END}\n  ~~~\n",
        f"Like this:\n\n    {BEGIN}\n",
        f"It starts at `{BEGIN}`.\n",
    ],
)
def test_a_quoted_marker_is_left_alone(quoted):
    assert region.place(quoted, OURS) == f"{quoted}\n{OURS}"


@pytest.mark.parametrize("text", [BEGIN, f"{END}\n{BEGIN}", OURS + OURS, "```\nNever closed\n"])
def test_a_broken_file_is_refused(text):
    with pytest.raises(HarnError):
        region.place(text, OURS)


def test_a_stamp_tells_an_edit_from_a_checkout():
    text = stamped("header.j2", False, comment="//", body="one()\ntwo()\n")
    assert state_of("\ufeff" + text.replace("\n", "\r\n").rstrip(), text, prose=False) == "current"
    for edited in (text.replace("two()", "two"), "// A licence.\n" + text, text.replace("\n\none", " one")):
        assert state_of(edited, text, prose=False) == "edited"


@given(st.lists(st.text('/*",]\\-a ')), st.text('/*",]}\\[{a\n'))
def test_plugin_entries_are_read_past_comments_and_last_commas(names, noise):
    listed = "".join(f'{json.dumps(name)} /* ] */, // "\n' for name in names)
    assert plugin_entries(f'// {{\n{{"plugins": [{listed} {{"package": "x"}},],}}') == names
    assert plugin_entries(noise) == []
