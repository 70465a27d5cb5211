"""A turn's answer and cost, by the server's own record. The stream and the exit code can both mislead."""

from collections.abc import Iterable, Mapping
from itertools import takewhile

from harn.adapters.opencode.driver import Message
from harn.adapters.opencode.failures import failure
from harn.core.result import Failure
from harn.core.usage import Tokens, Total


def answer(
    newest_first: Iterable[Message], before: str | None, reported: Failure | None
) -> tuple[str | None, Failure | None]:
    """Read the messages that came after `before`. `reported` is an error seen on the way, if any."""
    outcome, steps = None, list[Message]()
    for message in takewhile(lambda message: message.id != before, newest_first):
        if message.role == "idle" and outcome is None:
            # Anything newer is from a turn that background work has begun since.
            outcome, steps = message.finish, []
        elif message.role == "assistant" and (steps or message.finish or outcome or message.failure):
            if steps and message.finish != "length":
                break
            steps.append(message)
        elif message.role == "user" and steps:
            break
    last = steps[0] if steps else Message("", "assistant")
    text = "".join(step.text for step in reversed(steps))
    if last.finish == "content-filter":
        return None, last.failure or failure("refusal", "The provider blocked the response")
    if last.failure or outcome == "failed" or not steps:
        return None, last.failure or reported or _incomplete(outcome)
    if last.finish == "tool-calls" or outcome == "interrupted" or not text.strip():
        return None, reported or _incomplete(outcome)
    if last.finish == "length":
        return text, failure("incomplete", "The answer was cut short at the model's output limit")
    return text, None


def spent(before: Mapping[str, Total | None], after: Mapping[str, Total | None]) -> Total | None:
    """The growth in the totals of a session and its subagents."""
    cost, tokens = 0.0, Tokens()
    for session, total in after.items():
        earlier = before.get(session, Total())
        if total is None or earlier is None:
            return None
        cost += total.cost_usd - earlier.cost_usd
        tokens += total.tokens - earlier.tokens
    return Total(max(round(cost, 10), 0), tokens)


def _incomplete(outcome: str | None) -> Failure:
    how = "was interrupted before it gave" if outcome == "interrupted" else "ended without"
    return failure("incomplete", f"The turn {how} an answer")
