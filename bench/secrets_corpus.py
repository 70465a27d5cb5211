"""Made-up secrets where secrets turn up. They are assembled at run time, so none is in the repository."""

import base64
import json
import random
from collections.abc import Callable, Iterator
from typing import NamedTuple

from bench.secrets_tuning import ALNUM, FORMS, HEX, URL_SAFE, VENDORS

_WORDS = ("sunshine", "dragon", "monkey", "falcon", "winter", "purple", "coffee", "rocket", "hunter")


class Sample(NamedTuple):
    group: str
    form: str
    text: str
    secret: str


def run_of(rng: random.Random, alphabet: str, length: int) -> str:
    return "".join(rng.choices(alphabet, k=length))


def password(rng: random.Random) -> str:
    word, number = rng.choice(_WORDS), rng.randrange(10, 9999)
    choices = (
        f"{word}{number}",
        f"{word.title()}{number}!",
        f"{word}-{rng.choice(_WORDS)}-{number}",
        word + rng.choice(_WORDS),
        run_of(rng, ALNUM, rng.randrange(10, 24)),
        run_of(rng, ALNUM, 4) + run_of(rng, ALNUM + "!%^*+_-", 12),
    )
    return rng.choice(choices)


def token(rng: random.Random) -> str:
    choices = (
        run_of(rng, HEX, rng.choice((32, 40, 64))),
        run_of(rng, ALNUM, rng.randrange(20, 48)),
        run_of(rng, URL_SAFE, 43),
        base64.b64encode(rng.randbytes(rng.choice((24, 30, 32)))).decode(),
        "-".join(run_of(rng, HEX, size) for size in (8, 4, 4, 4, 12)),
    )
    return rng.choice(choices)


# The ways in which a tool shows text.
VIEWS: tuple[Callable[[str], str], ...] = (
    lambda text: text,
    lambda text: "@@ -1 +1 @@\n" + "".join(f"+{line}\n" for line in text.split("\n")),
    lambda text: "".join(f"{number}: {line}\n" for number, line in enumerate(text.split("\n"), 8)),
    lambda text: json.dumps({"output": f"$ cat notes\n{text}\n"}),
)


def filled(group: str, forms: tuple[str, ...], rng: random.Random, repeats: int) -> Iterator[Sample]:
    for form in forms:
        for number in range(repeats):
            mark, secret = ("<P>", password(rng)) if "<P>" in form else ("<T>", token(rng))
            yield Sample(group, form, VIEWS[number % len(VIEWS)](form.replace(mark, secret)), secret)


def bare(
    group: str, vendors: tuple[tuple[str, str, int], ...], rng: random.Random, repeats: int
) -> Iterator[Sample]:
    for prefix, alphabet, length in vendors:
        for number in range(repeats):
            secret = run_of(rng, alphabet, length)
            text = rng.choice(("{}", "try {} instead", "error: '{}' was refused")).format(prefix + secret)
            yield Sample(group, prefix, VIEWS[number % len(VIEWS)](text), secret)


def private_keys(rng: random.Random, repeats: int) -> Iterator[Sample]:
    for label in ("RSA ", "OPENSSH ", "ENCRYPTED ", ""):
        for number in range(repeats):
            body = base64.encodebytes(rng.randbytes(rng.randrange(200, 600))).decode().split()
            lines = [f"-----BEGIN {label}PRIVATE KEY-----", *body, f"-----END {label}PRIVATE KEY-----"]
            form, kept = rng.choice((("whole", lines), ("head", lines[:3]), ("tail", lines[3:])))
            yield Sample("private keys", form, VIEWS[number % len(VIEWS)]("\n".join(kept)), "".join(body))


def tuning_set(seed: int, repeats: int) -> Iterator[Sample]:
    """The forms that the redactor was developed against."""
    rng = random.Random(seed)
    for group, forms in FORMS.items():
        yield from filled(group, forms, rng, repeats)
    yield from bare("vendor tokens", VENDORS, rng, repeats)
    yield from private_keys(rng, repeats)


def leaks(sample: Sample, redacted: str) -> bool:
    """Whether any eight characters in a row of the secret are left."""
    secret = sample.secret
    return any(secret[start : start + 8] in redacted for start in range(max(1, len(secret) - 7)))
