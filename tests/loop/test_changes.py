"""The loop's own diff, on real repositories."""

import os
from contextlib import contextmanager

from harn.runs import briefs
from harn.system.changes import PATCH_BYTES, ChangedFile, changes_from_now


@contextmanager
def watching(box, root=None):
    box.warnings = []
    with changes_from_now(root or box.root, box.env, lambda: None, box.warnings.append) as changes:
        yield lambda: changes.diff(lambda: None)


def repository(box):
    return {path: path.read_bytes() for path in (box.root / ".git").rglob("*") if path.is_file()}


def test_the_diff_leaves_out_earlier_work_and_writes_nothing_to_the_repository(box):
    for name in ("staged", "edited", "doomed", "moved"):
        box.write(name, f"{name} at first\n")
    box.write(".gitignore", "ignored\n")
    box.git("add", ".")
    box.git("commit", "-qm", "Files")
    for setting in ("core.splitIndex true", "diff.external false", "color.ui always", "diff.noprefix true"):
        box.git("config", *setting.split())
    box.write("staged", "the user's staged line\n")
    box.git("add", "staged")
    box.write("edited", "the user's line\n")
    box.write("untracked", "the user's file\n")
    before = repository(box)
    with watching(box) as diff:
        assert diff().files == []
        box.write("edited", "the user's line\nthe loop's line\n")
        box.write("new folder/né\tw", "new\n")
        box.write("ignored", "x")
        (box.root / "doomed").unlink()
        (box.root / "moved").rename(box.root / "there")
        (box.root / "image").write_bytes(b"\0\1\2")
        found = diff()
    assert found.files == [
        ChangedFile("doomed", 0, 1),
        ChangedFile("edited", 1, 0),
        ChangedFile("image", None, None),
        ChangedFile("moved", 0, 1),
        ChangedFile("new folder/né\tw", 1, 0),
        ChangedFile("there", 1, 0),
    ]
    assert "\n the user's line\n+the loop's line\n" in found.patch
    assert "rename to there" in found.patch
    assert "Binary files /dev/null and b/image differ" in found.patch
    assert found.whole
    assert repository(box) == before


def test_earlier_work_is_put_back_if_it_is_gone_and_copied_if_it_is_changed(box):
    for name in ("undone", "staged", "removed", "clean"):
        box.write(name, f"committed {name}\n")
    box.git("add", ".")
    box.git("commit", "-qm", "Files")
    box.write("staged", "staged\n")
    box.git("add", "staged")
    (box.root / "removed").unlink()
    gone, changed = ["dir/*", "staged", "undone"], ["blocked/file", "moved", "overwritten"]
    for name in (*gone, *changed):
        box.write(name, f"my {name}\n")
    warnings, kept = [], box.home / "kept"
    with changes_from_now(box.root, box.env, lambda: None, warnings.append) as changes:
        wreck = (
            "git checkout -- .; rm -r dir blocked clean; touch blocked; mv moved there; echo > overwritten"
        )
        box.run("sh", "-c", wreck)
        before = repository(box)
        assert changes.rescue(lambda: kept) == sorted([*gone, "removed"])
    for folder, names in ((box.root, gone), (kept, changed)):
        assert [(folder / name).read_text() for name in names] == [f"my {name}\n" for name in names]
    assert not any((box.root / name).exists() for name in ("removed", "clean", "moved"))
    assert (str(kept) in warnings[0], "put it back" in warnings[1], repository(box)) == (True, True, before)


def test_a_change_to_the_users_index_is_reported(box):
    with watching(box) as diff:
        box.write("new", "x\n")
        box.git("status")
        assert (len(diff().files), box.warnings) == (1, [])
        box.git("add", "new")
        box.git("commit", "-qm", "By the implementer")
        assert len(diff().files) == 1
    assert "git index" in box.warnings[0]


def test_a_huge_file_does_not_crowd_out_the_rest(box):
    with watching(box) as diff:
        box.write("a.lock", "generated\n" * 200_000)
        box.write("b.min.js", "x" * 2_000_000)
        (box.root / "c.py").write_bytes(b"caf\xe9 = '```'\r\n")
        for number in range(400):
            box.write(f"z/{number}", "line\n" * 200)
        found = diff()
    assert (len(found.files), found.whole) == (403, False)
    assert len(found.patch) < PATCH_BYTES + 100
    assert "+caf\ufffd = '```'" in found.patch
    prompt = briefs.review("Task", found, None)
    assert all(part in prompt for part in ("a.lock  +200000 -0", "and 103 more", "````diff", "too long"))


def test_a_linked_worktree_and_a_repository_with_no_commit(box):
    box.git("worktree", "add", "-q", "--detach", box.home / "lin:ked")
    box.git("init", "-q", box.home / "unborn")
    for root in (box.home / "lin:ked", box.home / "unborn"):
        with watching(box, root) as diff:
            box.write(root / "new", "x\n")
            assert [file.path for file in diff().files] == ["new"]


def test_a_path_that_git_cannot_add_is_named_and_the_rest_is_kept(box):
    with watching(box) as diff:
        box.git("init", "-q", "nested")
        box.write(os.fsdecode(b"odd\xff"), "x\n")
        assert "nested" in briefs.review("Task", diff(), None)
        assert [file.path for file in diff().files] == ["odd\ufffd"]
    assert "nested" in box.warnings[0]
