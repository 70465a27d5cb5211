"""Decisions that depend on the config's state or the ledger's, through agent-hook."""

import time

from tests.support.resident import STOP, Resident, post, pre, prompt

NO_PUSH = "guard:\n  rules:\n    - {id: no-push, action: deny, command: git push}\n"


def test_a_config_change_applies_to_the_next_call_and_a_typo_fails_closed(box):
    resident, push = Resident(box), pre("c", command="git push")
    assert resident.send(push)["decision"] == "allow"
    box.write(".harn/config.yaml", NO_PUSH)
    assert resident.send(push)["rule"] == "no-push"
    box.write(".harn/config.yaml", NO_PUSH.replace("rules", "rulez"))
    for _ in range(2):
        reply = resident.send(push)
        assert reply["decision"] == "deny"
        assert "rulez" in reply["reason"]
    resident.close()
    box.write(".harn/config.yaml", "")
    assert [p["code"] for p in box.payloads("diagnostic")] == ["bad_config"]


def test_a_claim_covers_every_spelling_and_lapses_with_its_host(box):
    host = box.start("sleep", "60")
    (box.root / "link.py").symlink_to("a.py")
    holder, other = Resident(box, "ses_holder", pid=host.pid), Resident(box, "ses_other")
    holder.send(pre("c", "edit", path="a.py"))
    clashes = [
        pre("c1", "write", path="./src/../a.py"),
        pre("c2", "edit", path=str(box.root / "link.py")),
        pre("c3", command="sed -i s/a/b/ a.py"),
        pre("c6", command="git checkout -- a.py"),
        pre("c7", command="git restore ."),
    ]
    assert [other.send(clash).get("rule") for clash in clashes] == ["file-claim"] * 5
    assert (
        other.send(pre("c8", command="mkdir -p . && git add . && git checkout main"))["decision"] == "allow"
    )
    assert other.send(pre("c4", "read", path="a.py"))["decision"] == "allow"
    host.kill()
    host.wait()
    assert other.send(pre("c5", "edit", path="a.py"))["decision"] == "allow"


def test_an_edit_that_did_not_happen_holds_nothing(box):
    holder, other = Resident(box, "ses_holder"), Resident(box, "ses_other")
    holder.send(pre("c", "edit", path=".harn/config.yaml"))
    assert other.send(prompt())["context"].endswith("ses_holder holds no files")


def test_another_worktree_is_no_concern(box):
    second = box.root.with_name("second")
    box.git("worktree", "add", "-q", second)
    holder, other = Resident(box, "ses_holder"), Resident(box, "ses_other")
    holder.send(pre("c", "edit", path="a.py"))
    assert "context" not in other.send(prompt(), cwd=str(second))
    assert other.send(pre("c", "edit", path="a.py"), cwd=str(second))["decision"] == "allow"
    assert len(box.events("tool.requested")) == 2


def test_the_days_budget_counts_every_session_since_midnight(box):
    box.write(".harn/config.yaml", "budget: {day_usd: 1}")
    usage = ("usage", {"model": "m", "cost_usd": 0.6})
    resident = Resident(box)
    assert "stop" not in resident.send(usage, session_id="old", time=int(time.time() - 2 * 86_400) * 1000)
    assert "stop" not in resident.send(usage, session_id="one")
    assert "day_usd" in resident.send(usage, session_id="two")["stop"]
    assert resident.send(pre("c", command="ls"), session_id="three")["rule"] == "budget"
    for _ in range(2):
        resident.send(("usage", {"model": "free"}))
    assert [p["code"] for p in box.payloads("diagnostic")] == ["unpriced_model"]


def test_a_slow_check_holds_up_no_call_and_is_cut_off(box):
    box.write(".harn/config.yaml", "stop: {check: 'sleep 60 & wait', timeout_seconds: 3}")
    resident = Resident(box)
    for hook in (prompt(), post("c", "ok", "write", path="a"), STOP):
        resident.send(hook)
    assert resident.send(pre("d", command="ls"))["decision"] == "allow"
    assert box.processes("agent-hook")
    resident.close()
    assert [e["event_type"] for e in box.events()][-2:] == ["tool.requested", "check.completed"]
    assert box.payloads("check.completed")[0]["outcome"] == "timed_out"
    assert not box.processes("sleep")
