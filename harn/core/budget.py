"""Money and attempts that several runs draw on, from any number of threads."""

import math
import threading

from harn.core.errors import UsageError
from harn.core.result import Failure, RunError
from harn.core.text import count, dollars


class Budget:
    """Each attempt reserves its share before it starts. Only one that succeeds gets change back."""

    def __init__(self, usd: float | None = None, attempts: int | None = None) -> None:
        if not all(isinstance(n, int | float) and 0 < n < math.inf for n in (usd, attempts) if n is not None):
            raise UsageError("A budget's usd and attempts must be numbers above zero")
        self.usd, self.attempts = usd, attempts
        self.charged_usd = 0.0
        self.attempts_made = 0
        self._lock = threading.Lock()

    def reserve(self, share: float) -> None:
        with self._lock:
            if self.attempts is not None and self.attempts_made >= self.attempts:
                problem = f"The shared budget allows {count(self.attempts, 'attempt')}, and none is left"
            elif self.usd is not None and round(self.charged_usd + share, 10) > self.usd:
                left = dollars(max(self.usd - self.charged_usd, 0))
                problem = f"The shared budget has {left} left, and an attempt needs {dollars(share)}"
            else:
                self.attempts_made += 1
                self.charged_usd = round(self.charged_usd + share, 10)
                return
        raise RunError(Failure("budget", problem, "Give the runs a larger Budget."))

    def settle(self, share: float, cost: float | None, succeeded: bool) -> None:
        """Replace a reserved share by what the attempt is charged."""
        charge = share if cost is None else cost if succeeded else max(cost, share)
        with self._lock:
            self.charged_usd = round(self.charged_usd + charge - share, 10)
