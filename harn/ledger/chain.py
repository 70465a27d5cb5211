"""The hash chain, and an event's form as a row."""

from hashlib import sha256
from typing import Any, NamedTuple

from msgspec.json import decode, encode

from harn.core.events import Recorded

# The columns that a hash covers directly, in the order it covers them.
ENVELOPE = "seq, time, type, adapter, provenance, session, turn, call, facts"
COLUMNS = f"{ENVELOPE}, hash, digest, body"
SALT_BYTES = 16


class Head(NamedTuple):
    """A point in a chain: everything up to `seq` is vouched for by `hash`."""

    seq: int
    hash: bytes


GENESIS = Head(0, bytes(32))


def body_digest(salt: bytes, body: bytes) -> bytes:
    """Salted, so that once the salt is erased with the body, the digest confirms no guess about it."""
    return sha256(salt + body).digest()


def link(previous: bytes, envelope: tuple[Any, ...], digest: bytes) -> bytes:
    """An event's hash. `digest` is empty for an event that never had a body."""
    return sha256(previous + encode(envelope) + digest).digest()


def from_row(row: tuple[Any, ...]) -> Recorded:
    """The event in a row of COLUMNS."""
    seq, time, kind, adapter, provenance, session, turn, call, facts, hashed, digest, body = row
    return Recorded(
        kind,
        time,
        decode(facts),
        decode(body) if body else {},
        session,
        turn,
        call,
        seq=seq,
        adapter=adapter,
        provenance=provenance,
        hash=hashed,
        erased=digest is not None,
    )
