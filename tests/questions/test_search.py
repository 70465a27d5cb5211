from unicodedata import normalize

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.json import encode

from bench import ledgers
from harn.ledger.search import _sifter

OUTPUT = 'He said "hi" in C:\\new\\dir\nfoo 100% snake_case\tCAFÉ Привет \x1b[0m (a|b)*'


def test_text_is_literal_in_any_case_and_the_json_around_it_never_matches(diary):
    diary.start("ses_a", "Find the Needle")
    diary.call("ses_a", "shell", output=OUTPUT, command="grep --count needle")
    assert [(row["session_id"], row["field"]) for row in diary.rows("search", "NEEDLE")] == [
        ("ses_a", "prompt"),
        ("ses_a", "input"),
    ]
    present = ['"hi"', "c:\\NEW\\", "dir\nfoo", "0% s", "e_c", "café", normalize("NFD", "café"), "пРИВЕТ"]
    present += ["(a|b)*", "--count", OUTPUT]
    absent = ["command", "output", "prompt", '":"', '\\"', "\\\\", "nfoo", "\\t", "u001b", "s%d", "sai_", "{"]
    absent += ["cafe ", str(diary.root)]
    for sealed in (False, True):
        assert [text for text in present if len(diary.rows("search", "--", text)) != 1] == []
        assert [text for text in absent if diary.rows("search", "--", text)] == []
        for _ in range(0 if sealed else 130):
            diary.call("ses_a", "read", path="x")
    assert diary.refusal("search", "").exit_code == 2


def test_matches_come_in_the_order_of_the_log(diary, varied, monkeypatch):
    monkeypatch.chdir(varied[30_000])
    (rare,) = diary.rows("search", ledgers.RARE_TEXT.upper())
    assert rare["excerpt"] == ledgers.RARE_TEXT
    prompts = diary.rows("log", "--all", "--type", "turn.started")
    wanted = [e["seq"] for e in prompts if "Make the cache" in e["payload"].get("prompt", "")]
    assert len(wanted) > 5
    assert [row["seq"] for row in diary.rows("search", "make the cache", "--all")] == wanted
    assert [row["seq"] for row in diary.rows("search", "make the cache", "-n", 5)] == wanted[-5:]
    assert diary.rows("search", ledgers.RARE_TEXT, "--session", "last") == []


_TEXT = st.text('anuÉé0"\\\n\x01:,{}[]. ', max_size=8)


@settings(max_examples=300)
@given(_TEXT, _TEXT.filter(bool), _TEXT)
def test_the_sift_passes_every_value_that_holds_the_text(before, text, after):
    value, could_match = before + text + after, _sifter({text.swapcase()})
    assert could_match(encode({"a": "b"}) + b"\n" + encode({"input": {"x": [value], "y": 1}}))
    assert could_match(encode({"output": value, "z": ""}))
