"""What to say about each step. The terminal and the report use the same words."""

import re
from typing import Any, NamedTuple

from harn.core.text import count, dollars, duration
from harn.core.when import local
from harn.views.step import Step, Totals
from harn.views.terminal import money, summarize, undoing

_VERDICTS = {"timed_out": "timed out", "unknown": "outcome unknown"}
_REPLIES = {"once": "approved", "always": "approved for good", "reject": "rejected"}
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")


class Words(NamedTuple):
    label: str
    text: str  # Recorded text: neither shortened nor escaped.
    verdict: str = ""  # How it ended, when that is worth a remark.


def words(step: Step) -> Words:
    data = step.data
    match step.kind:
        case "call":
            tool, paths = data.get("tool"), data.get("paths") or data.get("changed")
            text = summarize(tool, data.get("input"), 400) or _absent(step)
            if paths and "bytes withheld]" in text:
                text = f"{', '.join(paths)} (the text is withheld)"
            elif paths and len(paths) == 1 and text.endswith(f"/{paths[0]}"):
                text = (
                    paths[0] if text.startswith("/") and " " not in text else text
                )  # From the project's root.
            return Words(f"{'!' if data.get('by_user') else ''}{tool}", text, _call_verdict(step))
        case "turn" | "steer":
            return Words(step.kind, data.get("prompt") or _cause(step), _verdict(step))
        case "revert":
            return Words(*undoing(data))
        case "wait":
            reply = data.get("reply")
            verdict = _REPLIES.get(reply, reply) if reply else "unanswered"
            text = data.get("question") or f"a {data.get('kind')}"
            return Words("asked", text, "waiting" if step.outcome == "running" else verdict)
        case "check":
            again = ", handed back" if data.get("handed_back") else ""
            return Words("check", data.get("command") or _absent(step), (_verdict(step) or "passed") + again)
        case "session" | "loop":
            return Words(step.kind, title(step), _run_verdict(step))
        case "run":
            return Words(data.get("role") or "run", _run_text(step), _run_verdict(step))
    return Words(*_remark(step), _verdict(step))


def _cause(turn: Step) -> str:
    if turn.data.get("after_failed_check"):
        return "(the check failed)"
    if turn.steps and all(step.kind == "compaction" for step in turn.steps):
        return "(compaction)"
    return "(erased)" if turn.erased else "(no prompt, or none kept)"


def _remark(step: Step) -> tuple[str, str]:
    data = step.data
    match step.kind:
        case "response" | "compaction":
            tokens = data.get("tokens") and count(sum(data["tokens"].values()), "token")
            what = data.get("model") or ("title and other uses" if data.get("purpose") == "other" else None)
            label = "model" if step.kind == "response" else "compact"
            return label, _join(what, tokens, dollars(data.get("cost_usd")))
        case "retry":
            return "retry", _join(data.get("attempt") and f"attempt {data['attempt']}", data.get("error"))
        case "budget":
            spent, limit = dollars(data.get("spent_usd")), dollars(data.get("limit_usd"))
            return "budget", f"stopped: {spent} spent, and {data.get('budget')} is {limit}"
        case "files":
            return "changed", ", ".join(data["changed"] or ["files unknown"]) + doubt(step)
    return "note", data.get("message") or data.get("code") or ""


def title(story: Step) -> str:
    prompts = (step.data.get("prompt") for step in story.walk() if step.kind in ("loop", "run", "turn"))
    return story.data.get("title") or next(
        filter(None, prompts), "(erased)" if story.erased else "(untitled)"
    )


def background(story: Step) -> list[str]:
    """When a story began, and whatever else a reader needs to place it."""
    data = story.data
    loops = dict.fromkeys(step.data.get("parent_run_id") for step in story.steps)
    remarks = (
        f"{local(story.start):%a %Y-%m-%d %H:%M}",
        data.get("parent_session_id") and f"subagent of {data['parent_session_id']}",
        data.get("forked_from") and f"forked from {data['forked_from']}",
        *(f"part of loop {loop}" for loop in loops if loop and story.kind != "loop"),
        story.kind == "loop" and f"a loop of {count(len(story.steps), 'run')}",
        data.get("imported") and "imported",
        story.erased and "content erased",
    )
    return [remark for remark in remarks if remark]


def cost(totals: Totals) -> str:
    known = totals.spent.cost_usd
    return dollars(None) if known is None else money(known, totals.unpriced)


def _files(totals: Totals) -> str:
    if not totals.files:
        return "changed files unknown" if totals.files_unknown else ""
    return f"{'at least ' if totals.files_unknown else ''}{count(len(totals.files), 'file')} changed"


def _context(totals: Totals) -> str:
    used, limit = totals.context_used, totals.context_limit
    if used is None:
        return ""
    return f"context {used / limit:.0%}" if limit else f"context {count(used, 'token')}"


def summary(totals: Totals) -> str:
    return _join(
        (totals.calls or not totals.calls_unknown) and count(totals.calls, "call"),
        totals.calls_unknown and f"{'other ' if totals.calls else ''}calls not recorded",
        totals.failed and f"{totals.failed:,} failed",
        totals.denied and f"{totals.denied:,} denied",
        _files(totals),
        totals.unpriced and f"{count(totals.unpriced, 'request')} with no price",
        totals.waited_ms >= 1000 and f"{duration(totals.waited_ms)} waiting",
        _context(totals),
    )


def diff_lines(diff: str) -> list[tuple[str, str]]:
    """Each line of a unified diff, as `add`, `del`, `same`, `hunk` or `head`.

    Inside a hunk, only its counts tell a removed `-- comment` from the next file's header.
    """
    lines, old, new = [], 0, 0
    for line in diff.removesuffix("\n").split("\n"):
        if hunk := _HUNK.match(line):
            kind, old, new = "hunk", int((hunk[1] or "1")[:9]), int((hunk[2] or "1")[:9])
        elif (old > 0 or new > 0) and line[:1] in ("+", "-", " ", ""):
            kind = {"+": "add", "-": "del"}.get(line[:1], "same")
            old, new = old - (kind != "add"), new - (kind != "del")
        else:
            kind = "head"
        lines.append((kind, line.removesuffix("\r")))
    return lines


def diff_size(diff: str) -> tuple[int, int]:
    kinds = [kind for kind, _ in diff_lines(diff)]
    return kinds.count("add"), kinds.count("del")


def side_effects(step: Step) -> list[str]:
    """The files that a call changed without naming them."""
    named = set(step.data.get("paths") or ())
    return (
        [path for path in step.data.get("changed") or () if path not in named] if step.kind == "call" else []
    )


def doubt(step: Step) -> str:
    return " (or another session did)" if step.data.get("or_changed_by") else ""


def _verdict(step: Step) -> str:
    if step.outcome in (None, "succeeded"):
        return ""
    code = step.data.get("exit_code")
    return f"exit {code}" if step.outcome == "failed" and code else _VERDICTS.get(step.outcome, step.outcome)


def _call_verdict(step: Step) -> str:
    data = step.data
    if step.outcome == "denied":
        rule = data.get("rule")
        deciders = {
            "harn": f"denied by {rule or 'harn'}",
            "host": "denied by the host",
            "answer": f"not approved (rule {rule})" if rule else "not approved",
        }
        return deciders.get(data.get("decided_by") or "", "denied")
    if data.get("background") and step.outcome == "unknown":
        return "left in the background"
    return _verdict(step)


def _run_text(step: Step) -> str:
    data = step.data
    return _join(
        data.get("round") and f"round {data['round']}", data.get("model"), data.get("session_id") or step.id
    )


def _run_verdict(step: Step) -> str:
    return _join(step.data.get("error_class") or _verdict(step), step.data.get("verdict"))


def _absent(step: Step) -> str:
    return "(erased)" if step.erased else ""


def _join(*parts: Any) -> str:
    return ", ".join(str(part) for part in parts if part)
