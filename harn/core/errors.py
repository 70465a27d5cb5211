"""Failures that reach a person as a message and a next step, never as a traceback."""


class HarnError(Exception):
    """What went wrong, and what to do about it."""

    exit_code = 1

    def __init__(self, message: str, fix: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.message}\n{self.fix}" if self.fix else self.message


class UsageError(HarnError):
    """The command line, the configuration or an API argument is wrong."""

    exit_code = 2


class LedgerError(HarnError):
    """The ledger cannot be read or written just now."""


class PayloadError(HarnError):
    """A hook's input cannot be read. The message says why without quoting it."""
