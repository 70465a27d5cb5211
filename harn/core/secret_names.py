"""Whether a name announces a secret, and whether the value beside it is one or only stands for one."""

import re
from enum import Enum
from functools import lru_cache
from itertools import pairwise


class Hint(Enum):
    """How much a name says about its value."""

    NONE = 0
    WEAK = 1  # `key`, `signature`: a secret only if the value looks random.
    TOKEN = 2  # Also a common word in code, where a plain word beside it is no secret.
    PASSWORD = 3  # Means a secret wherever it stands, and a person may have chosen any value.


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Every name with a hint contains one of these.
STEMS = "pass|pw|secret|token|key|cred|auth|sig|salt|pepper|sess|cookie|psk|pat|jwt|bearer|mnemonic|hmac"

_PASSWORD_ENDINGS = (
    *("password", "passwd", "passphrase", "passcode", "requirepass", "masterauth", "sshpass"),
    *("storepass", "keypass", "bindpw", "rootpw"),
    *("secret", "secretkey", "apikey"),
)
_TOKEN_ENDINGS = ("token", "accesskey", "privatekey", "authkey", "privkey")
_PASSWORDS = _set("pass pwd pw psk mnemonic")
_TOKENS = _set("credential credentials creds auth authorization jwt bearer pepper")
_WEAK = _set("key keys tokens secrets passwords sig signature salt session sessionid cookie pat hmac")
_KEY_KINDS = _set(
    "api access secret private signing encryption license master client account auth app admin service "
    "shared preshared subscription consumer deploy session hmac crypto"
)
_HARMLESS_KINDS = _set(
    "public pub primary foreign sort cache partition idempotency row object s3 page next continuation "
    "cancellation eos bos pad unk sep cls mask first second render compiler gpg host"
)
_FILLER = _set("value data base base64 b64 hex string str plain text raw prod production dev staging test")
_ABOUT = _set(
    "file path dir url uri endpoint name names id ids type kind count length len size limit field header "
    "prefix suffix pattern regex re env var arn ref label prompt policy method mode chars expiry sha commit"
)
_KEYWORDS = _set(
    "true false null none nil undefined yes no on off str string bytes int bool boolean any number "
    "required optional text object include omit same-origin inherit write read await new not lambda "
    "unknown empty redacted hidden default basic bearer self value yield"
)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_STAND_IN = re.compile(
    r"""\\?\$(?:[{(]|[A-Z_][A-Z0-9_]*(?![a-z])|[a-z_]+$|\d$|env:)  # a variable or a substitution
      | [#%]?\{[{\w.\[\]'" ]*[}(:!] | \{\{ | %[s(] | %\w+%$ | <%      # a template
      | /\*[#@*\ ]                                                    # a comment
      | <[\w\ -]+>?\.? $ | \[redacted | (?:\*+|xxx+|XXX+|\.+|…|-+|\?)$ | (?i:your)[-_\ ]
      | (?:~|\.\.?)/ | /[a-z_.-]+(?:/[\w.@+-]*)*$                     # a path""",
    re.VERBOSE,
)
_EXPRESSION = re.compile(r"[-*&!@:(\[{]*(?:[A-Za-z_]\w*(?:(?:\.|\?\.|::|->)[A-Za-z_]\w*)*)(?:[(\[<]|[!?:]?$)")
_WORDS = re.compile(r"[A-Za-z_.:/ -]*\d{0,2}")
_TOKEN = re.compile(r"[^*<>(){}]{8,}|\S{16,}")
_LABEL = re.compile(r"(?i)(?:[a-z_ ]*[_ ])?password(?:[_ :][a-z_ :.]*)?")
_IDENTIFIER = re.compile(
    r"[0-9a-f]{40}$|[0-9a-f]{8}(?:-[0-9a-f]{4}){4}|sha\d+-"
    r"|(?:ses|msg|prt|evt|per|call|toolu|srvtoolu|req|resp|run|fc|rs|chatcmpl|file)[_-]"
)
_BASE64_KEY = re.compile(r"(?=.*[+/=])[A-Za-z0-9+/]{32}(?:.{8}|.{11}=)?")  # 24, 30 or 32 bytes.
_SPOKEN = re.compile(r"(?=.*[A-Za-z])(?=.*\d)[\w!%^*+@#-]+")
_PLAUSIBLE = re.compile(r"(?=.*[A-Za-z])[^\s/:=]{6,}")
_REMARK = re.compile(
    r"[A-Za-z][a-z]*(?:ed|ing|ly|ble|ive|[ae]nt|ect|[aeo]ry|al|ous|ful|less|id|ic|[ae]te|ure|text"
    r"|here|own|pty|ver|fore|ise|ugh|ten|ion|ard|ak|ite|ce|password)"
)
_CHOSEN = re.compile(r"(?=.*[A-Za-z]{3})(?=.*(?:\d\d|\d.*[!#$%*@^]|[!#$%*@^].*\d))[^\W_][\w!#$%*+@^-]*")
_TECHNICAL = re.compile(
    r"""(?ix) [0-9a-f-]+$ | 0x | \d+[a-z]+$ | [a-z]+-\d{1,5}$ | [a-z\d]+(?:_+[a-z\d]+)+$ | .*@\d
      | (?:.*[-_])?(?:sha|md|aes|rsa|ecdsa|ed|curve|secp|x?chacha|poly|pkcs|[hre]s
          |rfc|iso|utf|base|u?int|float|win|http|python)-?\d\d"""
)
_MENTION = re.compile(
    r"(?i:^(?:password|passwd|secret|token|apikey|credential)s?$)|Pass|Secret|Token|Key|Cred"
)


@lru_cache(maxsize=4096)
def hint_of(name: str) -> Hint:
    """What `DB_PASSWORD`, `apiKey` or `--token-file` says about the value that follows it."""
    words = [word.lower() for word in _WORD.findall(name)]
    while words and (words[-1].isdigit() or words[-1] in _FILLER):
        words.pop()
    if not words or words[-1] in _ABOUT:
        return Hint.NONE
    last, kind = words[-1], words[-2] if len(words) > 1 else ""
    if last.endswith(_PASSWORD_ENDINGS) or kind + last in ("apikey", "secretkey"):
        return Hint.PASSWORD
    if kind in _HARMLESS_KINDS:
        return Hint.NONE
    if last in _PASSWORDS:
        # Test runners print `PASS: name`, and shells keep the current folder in PWD.
        return Hint.PASSWORD if kind or not name.isupper() else Hint.WEAK
    if last.endswith(_TOKEN_ENDINGS) or last in _TOKENS:
        return Hint.TOKEN
    if last == "key" and kind and (kind in _KEY_KINDS or name.isupper() or words[0] == "x"):
        return Hint.TOKEN
    if last in _WEAK or last.endswith(("key", "sessid", "sessionid", "pass")):
        return Hint.WEAK
    inside = any(word == "key" or word.endswith(_PASSWORD_ENDINGS + _TOKEN_ENDINGS) for word in words)
    return Hint.WEAK if inside else Hint.NONE


def stands_in(value: str) -> bool:
    """A variable, template, path or keyword where a secret would go."""
    return not value or value.lower() in _KEYWORDS or _STAND_IN.match(value) is not None


def looks_random(value: str, rate: float = 0.18) -> bool:
    """Long, and changing between digits, capitals and small letters more often than words do."""
    return len(value) >= 16 and " " not in value and _changes_often(value, rate)


def _changes_often(value: str, rate: float) -> bool:
    kinds = [1 if c.isdigit() else 2 if c.isupper() else 3 for c in value[:64] if c.isalnum()]
    changes = sum(a != b and (a, b) != (2, 3) for a, b in pairwise(kinds))
    if 0.4 < kinds.count(2) / (kinds.count(2) + kinds.count(3) + 1) < 0.75:
        rate -= 0.08  # A name in camel case has fewer capitals.
    return changes >= max(4, len(kinds) * (rate if 1 in kinds else rate + 0.06))


def is_unexplained(value: str) -> bool:
    """Random, and not a commit hash, a UUID, a checksum or an API's id for an object."""
    return not _IDENTIFIER.match(value) and looks_random(value, 0.28)


def is_loose_token(value: str) -> bool:
    """With no name beside it, only a mix of cases and digits marks a token."""
    mixed = value != value.lower() and value != value.upper() and not value.isalpha()
    return mixed and value[-1] not in "+/=" and is_unexplained(value)


def is_base64_key(value: str) -> bool:
    """Other base64 is data, and is left alone."""
    return _BASE64_KEY.fullmatch(value) is not None and not value.islower() and looks_random(value, 0.36)


def is_spoken_password(value: str) -> bool:
    return _SPOKEN.fullmatch(value.rstrip(".,;:)")) is not None and not stands_in(value)


def could_be_password(word: str) -> bool:
    """No port, path or variable, and no remark such as `required` or `incorrect`."""
    return _PLAUSIBLE.fullmatch(word) is not None and not _REMARK.fullmatch(word) and not stands_in(word)


def is_chosen(value: str) -> bool:
    """Made as people and generators make passwords, and no algorithm, version, ticket or identifier."""
    if _IDENTIFIER.match(value) or "/" in value:
        return False
    if _CHOSEN.fullmatch(value) and not _TECHNICAL.match(value):
        return True
    return len(value) >= 10 and value != value.lower() and _changes_often(value, 0.36)


def is_secret_setting(hint: Hint, value: str) -> bool:
    """Judge the value of an environment variable, a flag or a JSON key, where a name means what it says."""
    if hint is Hint.TOKEN:
        return len(value) >= 4 and " " not in value and not stands_in(value)
    return not stands_in(value) if hint is Hint.PASSWORD else is_secret_literal(hint, value)


def is_secret_literal(hint: Hint, value: str) -> bool:
    """Judge a quoted value, which may be any string in a program."""
    if hint is Hint.NONE or stands_in(value):
        return False
    if hint is Hint.WEAK:
        return looks_random(value) and "://" not in value
    if hint is Hint.PASSWORD:
        return len(value) >= 3 and not _LABEL.fullmatch(value)
    if len(value) < 6 or " " in value or (value.isdigit() and len(value) < 12):
        return False
    return (len(value) >= 20 and value.isalpha()) or looks_random(value) or not _WORDS.fullmatch(value)


def is_secret_word(hint: Hint, value: str, *, complete: bool) -> bool:
    """Judge an unquoted value, which may as well be code or prose. `complete`: no expression goes on."""
    if not is_secret_literal(hint, value) or not any(c.isalnum() for c in value):
        return False
    code = _EXPRESSION.match(value)
    if code is None:
        if hint is not Hint.PASSWORD and not _TOKEN.fullmatch(value):
            return False
        return complete or not _WORDS.fullmatch(value)
    if looks_random(code[0]) and "." not in code[0]:
        return True
    if any(mark in code[0] for mark in "._([<:"):
        return False
    if any(c.isdigit() for c in value):
        return len(value) >= 6
    is_type = value[0].isupper() and value.endswith(("Str", "String", "Field", "Type"))
    return complete and len(value) >= 5 and not is_type and not _MENTION.search(value)
