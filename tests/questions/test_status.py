from harn.core import signals
from harn.core.events import Event
from harn.ledger import live
from harn.runs.scripted import call


def test_status_says_what_a_session_does_waits_for_holds_and_has_spent(diary):
    assert diary.text("status") == "No session is live.\n"
    diary.start("ses_a")
    diary.spend("ses_a", 1)
    assert "waiting for the model" in diary.text("status")
    diary.start("ses_kid", parent_session_id="ses_a")
    diary.spend("ses_kid", 2)
    asked = diary.request("ses_kid", "shell", command="git push -f")["call_id"]
    diary.send(
        signals.WaitStart, "ses_kid", wait_id="per_1", kind="permission", tool_use_id=asked, question="Push?"
    )
    with diary.journal.entry("redacted") as entry:
        live.claim(entry.db, f"{diary.root}/src/app.py", "ses_a")
    (row,) = diary.rows("status")
    assert (row["session_id"], row["state"], row["cost_usd"]) == ("ses_a", "waiting", 3)
    text = " ".join(diary.text("status").split())
    for part in (
        "shell git push -f",
        "permission: Push?",
        "harn session answer ses_kid per_1",
        "holds src/app.py",
    ):
        assert part in text
    diary.stop("ses_kid")
    diary.stop("ses_a")
    assert diary.rows("status") == []


def test_a_turn_whose_host_is_gone_is_unknown(diary):
    diary.owner = "4194305:1"
    diary.start("ses_a")
    diary.request("ses_a", "shell", command="sleep 9")
    (row,) = diary.rows("status")
    assert (row["state"], row["calls"], row["claims"]) == ("unknown", [], [])
    assert [row["state"] for row in diary.rows("sessions")] == ["unknown"]
    assert "running" not in diary.text("status") + diary.text("sessions")


def test_a_budget_stop_is_explained_until_the_session_goes_on(diary):
    diary.start("ses_a")
    facts = {"budget": "day_usd", "spent_usd": 51, "limit_usd": 50}
    diary.append(Event("budget.exceeded", diary.clock, facts, session="ses_a"))
    diary.stop("ses_a", outcome="interrupted")
    assert [(row["state"], row["budget"]) for row in diary.rows("status")] == [("stopped", facts)]
    assert "$51.00 is spent, and budget.day_usd is $50.00" in diary.text("status")
    assert "over budget" in diary.text("sessions")
    diary.start("ses_a")
    assert [(row["state"], row["budget"]) for row in diary.rows("status")] == [("running", None)]


def test_whoami_does_not_guess(diary, monkeypatch):
    diary.start("ses_abc")
    monkeypatch.delenv("OPENCODE_SESSION_ID", raising=False)
    assert "OPENCODE_SESSION_ID is not set" in diary.refusal("whoami").message
    monkeypatch.setenv("OPENCODE_SESSION_ID", "ses_a")
    assert "does not have it" in diary.refusal("whoami").message


def test_a_real_session_answers_every_question(box, model):
    box.write("src/app.py", "old\n")
    box.init()
    box.git("add", "-A")
    box.git("commit", "-qm", "Add the app")
    model.script("Look around", call("shell", command="harn whoami"), "Seen")
    prompt = model.script(
        "Rename it",
        call("write", path="notes.md", content="Café\n"),
        call("shell", command="sed -i s/old/new/ app.py"),
        call("shell", command="harn status"),
        call("subagent", description="Look", prompt="Look around", agent="general"),
        "Done",
    )
    box.opencode(prompt, cwd=box.root / "src")
    (session,) = box.rows("sessions")
    name = session["session_id"]
    assert (session["state"], session["calls"], session["subagents"]) == ("succeeded", 5, 1)
    status, whoami = (p["output"] for p in box.payloads("tool.completed")[2:4])
    assert status.startswith(f"{name}  ● running")
    assert "holds   src/notes.md" in status
    assert f"parent  {name}" in whoami
    (row,) = box.rows("blame", "app.py", cwd=box.root / "src")
    assert (row["session_id"], row["certainty"], row["prompt"]) == (name, "certain", "Rename it")
    assert row["calls"][0]["input"]["command"].startswith("sed -i")
    assert {row["session_id"] for row in box.rows("search", "CAFÉ")} == {name}
    spent = sum(usage["cost_usd"] for usage in box.payloads("usage.observed"))
    assert [row["cost_usd"] for row in box.rows("cost", "--by", "session")] == [round(spent, 10)]
    assert box.rows("status") == []
