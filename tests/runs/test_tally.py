"""What a run's events add up to."""

import threading

import pytest

from harn import SpawnRequest
from harn import run_events as run
from harn.core.action import Action
from harn.core.result import RunError
from harn.core.usage import Tokens
from harn.runs.watch import Tally, Watch

STARTED = run.StepStarted("ses", "msg", "a/b", priced=True)
ENDED = run.StepEnded("ses", "msg", "a/b", 0.004, Tokens(input=1), last=False, files=("log",))


@pytest.mark.parametrize(("outcome", "exit_code", "changed"), [("failed", None, []), ("failed", 1, ["log"])])
def test_a_step_whose_calls_never_ran_changes_nothing(tmp_path, outcome, exit_code, changed):
    tally, action = Tally(str(tmp_path)), Action(tool="shell", cwd=str(tmp_path), command="true")
    tally.add(STARTED)
    assert (tally.cost_usd, tally.tokens) == (None, None)
    tally.add(run.ToolEnded("ses", "call", action, {}, outcome, exit_code, None))
    tally.add(ENDED)
    assert (tally.files_changed, tally.cost_usd) == (changed, 0.004)


def test_a_limit_that_is_an_attempts_share_says_so(tmp_path):
    request = SpawnRequest("Go", schema={}, attempts=4, max_cost=0.01)
    watch = Watch(request, str(tmp_path), lambda event: None, threading.Event())
    watch.cost_limit = 0.0025
    with pytest.raises(RunError, match=r"\$0.0025 with this attempt's share of \$0.0100 over 4 attempts"):
        watch.see(ENDED)
