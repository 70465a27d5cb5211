import pytest

SED = "sed -i s/a/b/ src/app.py"


def suspects(diary, path="src/app.py"):
    return [(row["session_id"], row["certainty"]) for row in diary.rows("blame", path)]


def sed(diary, session, files=("src/app.py",), command=SED):
    diary.call(session, "shell", command=command)
    diary.spend(session, files=files)


def test_edits_and_shell_edits_are_found_from_any_folder_and_by_any_spelling(diary, monkeypatch):
    diary.start("ses_a", "Write it")
    diary.call("ses_a", "write", path="src/app.py")
    diary.call("ses_a", "write", path="src/app.pyi")
    diary.call("ses_a", "edit", outcome="failed", path="src/app.py")
    diary.call("ses_a", "read", path="src/app.py")
    diary.stop("ses_a")
    diary.start("ses_b", "Rename it")
    sed(diary, "ses_b")
    (diary.root / "src").mkdir()
    (diary.root / "link").symlink_to("src")
    monkeypatch.chdir("src")
    for path in ("app.py", "../src/./app.py", diary.root / "src/app.py", "../link/app.py"):
        assert suspects(diary, path) == [("ses_a", "certain"), ("ses_b", "certain")]
    assert [(row["prompt"], row["calls"][0]["tool"]) for row in diary.rows("blame", "app.py")] == [
        ("Write it", "write"),
        ("Rename it", "shell"),
    ]
    assert SED in diary.text("blame", "app.py")
    assert [len(suspects(diary, path)) for path in (".", "..", "app", "APP%")] == [3, 3, 0, 0]


@pytest.mark.parametrize("rival", ["running", "ended", "reports it too"])
def test_two_active_sessions_are_both_named_as_uncertain(diary, rival):
    diary.start("ses_a")
    diary.start("ses_b")
    diary.call("ses_a", "shell", command=SED)
    if rival == "ended":
        diary.stop("ses_b")
    elif rival == "reports it too":
        sed(diary, "ses_b", command="make")
    diary.spend("ses_a", files=("src/app.py",))
    assert sorted(suspects(diary)) == [("ses_a", "uncertain"), ("ses_b", "uncertain")]
    assert "uncertain: it could also have been ses_b" in diary.text("blame", "src/app.py")
    assert "→ src/app.py (or another session did)" in diary.text("show", "ses_a")


def test_a_change_made_while_the_model_was_thinking_is_not_laid_on_the_next_call(diary):
    diary.start("ses_slow")
    diary.start("ses_quick")
    sed(diary, "ses_quick")
    diary.stop("ses_quick")
    sed(diary, "ses_slow", command="ls")  # The host's snapshot dates from before it called the model.
    sed(diary, "ses_slow", ("later.py",), command="make")
    assert suspects(diary) == [("ses_quick", "uncertain"), ("ses_slow", "uncertain")]
    assert suspects(diary, "later.py") == [("ses_slow", "certain")]
    assert "→ later.py\n" in diary.text("show", "ses_slow")


def test_a_session_that_could_not_have_done_it_is_not_named(diary):
    alive, here = diary.owner, diary.journal.places
    diary.owner = "4194305:1"
    diary.start("ses_crashed")
    diary.owner, diary.journal.places = alive, here._replace(root="/another/worktree")
    diary.start("ses_elsewhere")
    diary.journal.places = here
    diary.start("ses_parent")
    diary.start("ses_kid", parent_session_id="ses_parent")
    sed(diary, "ses_kid")
    diary.start("ses_later")
    assert suspects(diary) == [("ses_kid", "certain")]


@pytest.mark.parametrize("diary", [".harn/config.yaml"], indirect=True)
def test_outside_git_shell_edits_are_unknown_and_edit_tools_still_count(diary):
    diary.start("ses_a")
    sed(diary, "ses_a", files=None, command="make")
    diary.call("ses_a", "write", path="notes.md")
    assert suspects(diary) == [("ses_a", "unknown")]
    assert suspects(diary, "notes.md") == [("ses_a", "certain"), ("ses_a", "unknown")]
    assert "unknown" in diary.text("blame", "src/app.py")


def test_a_turn_cut_short_is_suspected_only_of_the_files_its_command_names(diary):
    diary.start("ses_a")
    diary.request("ses_a", "shell", command=SED)
    diary.stop("ses_a", outcome="interrupted")
    assert (suspects(diary), suspects(diary, "other.py")) == ([("ses_a", "unknown")], [])


def test_without_content_the_session_and_tool_are_still_named(diary):
    diary.capture = "metadata"
    diary.start("ses_a")
    sed(diary, "ses_a")
    (row,) = diary.rows("blame", "src/app.py")
    assert (row["session_id"], row["prompt"], row["calls"][0]["tool"]) == ("ses_a", None, "shell")
