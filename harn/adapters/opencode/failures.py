"""Sort the errors of both generations of OpenCode into harn's classes."""

import re
from typing import Any

from harn.adapters.opencode.profile import PROFILE
from harn.core.redact import redact
from harn.core.result import ErrorClass, Failure
from harn.core.text import unstyled

# V2's `type`, and V1's `name`.
_BY_KIND: dict[str, ErrorClass] = {
    "provider.auth": "auth",
    "provider.quota": "quota",
    "provider.rate-limit": "rate_limit",
    "provider.invalid-request": "bad_request",
    "provider.content-filter": "refusal",
    "provider.no-route": "no_model",
    "aborted": "incomplete",
    "ProviderAuthError": "auth",
    "ContextOverflowError": "bad_request",
    "ContentFilterError": "refusal",
    "MessageOutputLengthError": "incomplete",
    "MessageAbortedError": "incomplete",
}
_BY_STATUS: dict[int, ErrorClass] = {401: "auth", 403: "auth", 402: "quota", 429: "rate_limit"}
_QUOTA = re.compile(r"quota|billing|credit|usage limit", re.IGNORECASE)
_RATE = re.compile(r"rate.?limit|too many requests|\b429\b", re.IGNORECASE)
_FIXES: dict[ErrorClass, str] = {
    "auth": f"Log in again with: {PROFILE.login_hint}",
    "quota": "Add credit with the provider, or choose another model with --model.",
    "rate_limit": "Try again later, or choose another model with --model.",
    "server": "The provider is failing or out of reach. Try again later.",
    "bad_request": "Check the prompt's size, the attachments and the model's options.",
    "refusal": "Reword the prompt, or choose another model with --model.",
    "no_model": f"See what there is with `opencode models`, or add a provider with: {PROFILE.login_hint}",
    "incomplete": "To go on in the same session, use --resume.",
    "host_error": "OpenCode's own log is in ~/.local/share/opencode/log",
}
_MESSAGE_LIMIT = 2000
_DATABASE_OF_V2 = Failure(
    "host_error",
    "OpenCode 1 cannot open a database that OpenCode 2 created",
    "Give OpenCode 1 a data folder of its own, and log in there: export XDG_DATA_HOME=~/.local/share/v1",
)


def failure(error_class: ErrorClass, message: str) -> Failure:
    if error_class == "host_error" and "Database is not empty and has no session table" in message:
        return _DATABASE_OF_V2
    return Failure(error_class, redact(unstyled(message))[:_MESSAGE_LIMIT], _FIXES.get(error_class))


def classify(error: Any) -> Failure:
    """Read `{type, message, status}` or `{name, data: {message, statusCode}}`."""
    fields = error if isinstance(error, dict) else {"message": error}
    if isinstance(data := fields.get("data"), dict):
        fields = fields | data
    kind = str(fields.get("type") or fields.get("name") or "")
    message = str(fields.get("message") or kind or "OpenCode failed and did not say why")
    status = fields.get("status", fields.get("statusCode"))
    status = status if isinstance(status, int) else None
    if kind in _BY_KIND:
        error_class = _BY_KIND[kind]
    elif status and status >= 400:
        error_class = _BY_STATUS.get(status, "server" if status >= 500 else "bad_request")
        if status == 429 and _QUOTA.search(message):
            error_class = "quota"
    else:
        error_class = "server" if kind.startswith("provider.") or kind == "APIError" else "host_error"
    return failure(error_class, f"{message} (HTTP {status})" if status else message)


def classify_retry(message: str) -> Failure:
    """V1 gives the cause of a retry in the provider's words alone."""
    return failure(
        "quota" if _QUOTA.search(message) else "rate_limit" if _RATE.search(message) else "server", message
    )
