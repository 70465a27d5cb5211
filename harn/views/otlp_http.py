"""OTLP over HTTP: where the standard variables say to send spans, and the protocol's rules for retrying."""

import gzip
import random
import re
import ssl
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import unquote

import httpx
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from harn import __version__
from harn.core.errors import HarnError, UsageError
from harn.core.text import count, duration, one_line
from harn.views.otlp_spans import SCHEMA_URL, attributes

DEFAULT_ENDPOINT = "http://localhost:4318"
_PREFIX = "OTEL_EXPORTER_OTLP_"
_PATH = "/v1/traces"
_RETRYABLE = (429, 502, 503, 504)
_ATTEMPTS = 6
_LONGEST_BACKOFF = 30
_LONGEST_WAIT = 300  # A single export is not worth a longer Retry-After: the cursor keeps its place.
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+=[ -~]*", re.ASCII)
_RESUME = "Nothing is lost: the next export goes on from here."


class Collector:
    """One destination. With `patient`, it waits out an outage of any length."""

    def __init__(
        self, endpoint: str | None, env: Mapping[str, str], warn: Callable[[str], None], patient: bool = False
    ) -> None:
        self._env, self._warn, self._patient = env, warn, patient
        self.url = self._url(endpoint)
        # A key can sit in a URL's user part or query.
        self.name = str(self.url.copy_with(userinfo=b"", query=None, fragment=None))
        self._choose("PROTOCOL", "http/protobuf")
        self._gzip = self._choose("COMPRESSION", "none", "gzip") == "gzip"
        self.headers = parse_pairs(*self._setting("HEADERS"))
        if not all(_HEADER.fullmatch(f"{name}={value}") for name, value in self.headers.items()):
            raise UsageError(
                f"{self._setting('HEADERS')[0]} holds a character that HTTP does not allow in a header",
                "Check it for a line break or a character outside ASCII.",
            )
        resource = parse_pairs("OTEL_RESOURCE_ATTRIBUTES", env.get("OTEL_RESOURCE_ATTRIBUTES", ""))
        service = env.get("OTEL_SERVICE_NAME") or resource.get("service.name") or "harn"
        self._resource = attributes(resource | {"service.name": _unicode(service)})
        self._client = httpx.Client(timeout=self._timeout(), verify=self._tls())
        self._client.headers["User-Agent"] = f"harn/{__version__}"
        self._client.headers.update(self.headers)
        self._client.headers["Content-Type"] = "application/x-protobuf"
        if self._gzip:
            self._client.headers["Content-Encoding"] = "gzip"

    def close(self) -> None:
        self._client.close()

    def send(self, spans: Sequence[Span]) -> int:
        """Deliver spans, and return how many were accepted. Those it rejects must not be sent again."""
        request = ExportTraceServiceRequest()
        batch = request.resource_spans.add(schema_url=SCHEMA_URL)
        batch.resource.attributes.extend(self._resource)
        scope = batch.scope_spans.add(spans=spans, schema_url=SCHEMA_URL).scope
        scope.name, scope.version = "harn", __version__
        response = self._post(request.SerializeToString())
        if response.status_code == 413 and (half := len(spans) // 2):
            return self.send(spans[:half]) + self.send(spans[half:])
        if not response.is_success or "html" in response.headers.get("Content-Type", ""):
            problem = "a web page" if response.is_success else _status(response)
            hint = f"{_PREFIX}HEADERS" if response.status_code in (401, 403) else "the endpoint and its log"
            raise HarnError(f"The collector {self.name} answered with {problem}", f"Check {hint}. {_RESUME}")
        partial = ExportTraceServiceResponse().partial_success
        with suppress(DecodeError):  # Some backends say only "OK".
            partial = ExportTraceServiceResponse.FromString(response.content).partial_success
        rejected = min(max(partial.rejected_spans, 0), len(spans))
        if rejected or partial.error_message:
            verb = f"rejected {count(rejected, 'span')}" if rejected else "warns"
            self._warn(f"The collector {verb}: {self._quote(partial.error_message) or 'no reason given'}")
        return len(spans) - rejected

    def _post(self, body: bytes) -> httpx.Response:
        body = gzip.compress(body, 6) if self._gzip else body
        attempt = 0
        while True:
            attempt += 1
            asked = None
            try:
                response = self._client.post(self.url, content=body)
            except httpx.RequestError as error:
                problem = f"cannot be reached: {self._quote(str(error)) or type(error).__name__}"
                if "CERTIFICATE_VERIFY_FAILED" in problem:
                    fix = f"Name the authority that signed its certificate in {_PREFIX}CERTIFICATE."
                    raise HarnError(f"The collector {self.name} {problem}", fix) from None
            else:
                if response.status_code not in _RETRYABLE:
                    return response
                problem = f"answered with {_status(response)}"
                asked = retry_after(response.headers.get("Retry-After", ""), time.time())
            backoff = min(2 ** min(attempt - 2, 8), _LONGEST_BACKOFF) * random.uniform(0.8, 1.2)
            delay = max(asked or 0, backoff)
            if not self._patient and (attempt == _ATTEMPTS or delay > _LONGEST_WAIT):
                raise HarnError(f"The collector {self.name} {problem}", f"Try again later. {_RESUME}")
            self._warn(f"The collector {self.name} {problem}. Trying again in {duration(delay * 1000)}.")
            time.sleep(delay)

    def _quote(self, text: str) -> str:
        """A collector's words, less any credential that it repeats."""
        secrets = [*self.headers.values(), self.url.password, *self.url.params.values()]
        for word in sorted((w for secret in secrets for w in secret.split()), key=len, reverse=True):
            text = text.replace(word, "…")
        return one_line(text, 300)

    def _setting(self, name: str) -> tuple[str, str]:
        """A variable's name and value. The one for traces wins, and an empty one counts as unset."""
        variable = f"{_PREFIX}TRACES_{name}"
        variable = variable if self._env.get(variable, "").strip() else _PREFIX + name
        return variable, self._env.get(variable, "").strip()

    def _choose(self, name: str, *choices: str) -> str:
        variable, value = self._setting(name)
        if value and value.lower() not in choices:
            raise UsageError(
                f"harn does not support {variable}={value}", f"Set it to {' or '.join(choices)}."
            )
        return value.lower()

    def _url(self, endpoint: str | None) -> httpx.URL:
        source, text = ("--endpoint", endpoint) if endpoint is not None else self._setting("ENDPOINT")
        with suppress(httpx.InvalidURL, UnicodeError):
            url = httpx.URL(text if text or endpoint is not None else DEFAULT_ENDPOINT)
            if url.scheme in ("http", "https") and url.host and (url.port or 0) < 65536:
                whole = url.path != "/" if endpoint else "TRACES" in source
                return url if whole else url.copy_with(path=url.path.rstrip("/") + _PATH)
        raise UsageError(f"{source} is not an HTTP URL", f"Give one like {DEFAULT_ENDPOINT}")

    def _timeout(self) -> float | None:
        variable, value = self._setting("TIMEOUT")
        if not re.fullmatch("[0-9]{0,9}", value):
            raise UsageError(f"{variable} is not a number of milliseconds", "Set it to one like 10000.")
        return int(value or 10_000) / 1000 or None

    def _tls(self) -> ssl.SSLContext:
        authority, own, key = (
            self._setting(name)[1] or None for name in ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")
        )
        try:
            context = ssl.create_default_context(cafile=authority)
            if own:
                context.load_cert_chain(own, key)
        except OSError as error:
            raise UsageError(
                f"Cannot load {' or '.join(filter(None, (authority, own, key)))}: {error.strerror}",
                f"{_PREFIX}CERTIFICATE, _CLIENT_CERTIFICATE and _CLIENT_KEY name PEM files.",
            ) from error
        return context


def parse_pairs(variable: str, text: str) -> dict[str, str]:
    """`a=1,b=2`, percent-encoded. An error gives a place and never the text, which may be a credential."""
    pairs = {}
    for number, item in enumerate(_unicode(text).split(","), 1):
        name, equals, value = item.partition("=")
        if equals and name.strip():
            pairs[unquote(name).strip()] = unquote(value).strip()
        elif item.strip():
            raise UsageError(
                f"Item {number} of {variable} is not NAME=VALUE", "Write a comma in a value as %2C."
            )
    return pairs


def retry_after(header: str, now: float) -> float | None:
    """The seconds that a Retry-After header asks for, given as a number or as a date."""
    if re.fullmatch("[0-9]{1,9}", header.strip()):
        return int(header)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(header):
            return min(max(mktime_tz(date) - now, 0), 10**9)
    return None


def _status(response: httpx.Response) -> str:
    return f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip()


def _unicode(text: str) -> str:
    """The environment can hold bytes that are not text, and protobuf refuses them."""
    return text.encode(errors="replace").decode()
