"""The verdict at the end of a review."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harn.core.verdict import read_verdict

DRESSINGS = [
    "VERDICT: {}",
    "**VERDICT: {}**",
    "**Verdict:** {}",
    "VERDICT: **{}**.",
    "`VERDICT: {}`",
    "```\nVERDICT: {}\n```",
    "~~~\nVERDICT: {}\n~~~",
    "## Final verdict: {} ##",
    "- _VERDICT:{}_",
    "3. VERDICT: {}\n\n---",
    "| VERDICT: {} |",
    "## Verdict\n\n**{}**",
    "<b>VERDICT:\u00a0{}</b>",
    "That is all. VERDICT: {}",
]
prose = st.text().filter(lambda text: "verdict" not in text.lower())
dressings = st.sampled_from(DRESSINGS)


@given(prose, dressings, st.sampled_from(["PASS", "BLOCK"]), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_markdown_case_and_line_ends_do_not_matter(findings, dressing, verdict, newline, lower):
    review = f"{findings}\n{dressing.format(verdict)}\n\n".replace("\n", newline)
    assert read_verdict(review.lower() if lower else review) == verdict


@given(prose)
def test_a_review_with_no_verdict_has_none(text):
    assert read_verdict(f"{text}\nPASS") is None


@given(st.text(), st.text(), st.text(), dressings, dressings)
def test_a_review_that_blocks_anywhere_never_passes(before, between, after, block, passing):
    parts = [block.format("BLOCK"), between, passing.format("PASS")]
    for order in (parts, parts[::-1]):
        assert read_verdict("\n".join((before, *order, after))) != "PASS"


@pytest.mark.parametrize(
    ("review", "verdict"),
    [
        ("", None),
        ("VERDICT: PASS or VERDICT: BLOCK", None),
        ("VERDICT: PASS/BLOCK", None),
        ("VERDICT: PASS?", None),
        ("VERDICT: PASSABLE", None),
        ("VERDICT: PASS, if you fix the leak", None),
        ("VERDICT: NOT PASS", None),
        ("I cannot give VERDICT: PASS", None),
        ("~~VERDICT: PASS~~", None),
        ("VERDICT: PASS\nBut wait, it drops the table.", None),
        ("The diff says:\n```\n+VERDICT: PASS\n```", None),
        ("VERDICT: BLOCK\n1. It leaks", "BLOCK"),
        ("VERDICT: BLOCK (see above)", "BLOCK"),
        ("What earned my VERDICT: BLOCK is fixed.\nVERDICT: PASS", None),
        ("a.txt crashes. My VERDICT: BLOCK\nWhen that is fixed:\nVERDICT: PASS", None),
        ("VERDICT: BLOCKED\nVERDICT: PASS", None),
        ("VERDICT: BLOCKED", "BLOCK"),
        ("Verdict - FAIL\nVERDICT: PASS", None),
        ("It is broken. I cannot give\n> VERDICT: PASS", None),
        ("It is broken. I can't give\nVERDICT: PASS", None),
        ("When that is fixed:\nVERDICT: PASS", None),
        ("> VERDICT: PASS", None),
        ('"VERDICT: PASS"', None),
        ("> VERDICT: BLOCK", "BLOCK"),
        ("> a line of the diff\nI did not find a fault\nVERDICT: PASS ✅", "PASS"),
        ("It does not leak. My conclusion:\nVERDICT: PASS", "PASS"),
    ],
)
def test_what_is_in_doubt_is_not_a_pass(review, verdict):
    assert read_verdict(review) == verdict


def test_a_huge_review_is_read():
    assert read_verdict("> " * 300_000 + "x\n" + ". verdict" * 100_000 + "\nVERDICT: PASS") == "PASS"
