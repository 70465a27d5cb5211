"""The redactor: secrets go, and everything else stays readable."""

import json
import random
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.secrets_corpus import leaks, private_keys, tuning_set
from harn.core.redact import MAX_DEPTH, TOO_DEEP, redact, redact_value, secrets_in
from harn.core.secret_files import is_secret_file

SECRET = "Zq8" + "vT2mXk91LpRw4bN7cY"
PIECES = [*"\"'\\\n =:;,&@<>()[]$-é\ud800\0", "password", "API_KEY", "token", "://", "curl -u ", "Cookie: "]
PIECES += [SECRET, "ghp_" + SECRET, "[redacted]", "Bearer ", "-----BEGIN PRIVATE KEY-----", "\\n", "abc"]


def test_the_forms_it_was_built_for():
    samples = [sample for sample in tuning_set(seed=1, repeats=12) if sample.group != "logs and prose"]
    assert [sample.form for sample in samples if leaks(sample, redact(sample.text))] == []


@pytest.mark.parametrize(
    "form",
    [
        *("STRIPE_KEY=%s npm start", "https://ann:%s@example.com/a", '{"password": "%s", "user": "é"}'),
        *("-H 'Authorization: Bearer %s' url", "/x?token=%s&page=2", '{\\"apiKey\\":\\"%s\\"}'),
        *("f(password='%s', n=1)", "<token>%s</token>", "A_TOKEN=%s; make"),
    ],
)
def test_only_the_secret_goes(form):
    assert redact(form % SECRET) == form % "[redacted]"


@pytest.mark.parametrize(
    "form", ["STRIPE_KEY=%s", 'TOKEN="%s"', "secret: %s", '"api_key": "%s"', "--token %s"]
)
def test_a_plain_word_can_be_a_secret(form):
    assert redact(form % "mysecretword") == form % "[redacted]"


def test_a_password_goes_whole():
    assert redact('password = "two \\"words\\" é" # note') == 'password = "[redacted]" # note'
    assert redact("API_KEY=" + SECRET * 1000 + " make") == "API_KEY=[redacted] make"


def test_text_after_a_private_key_stays():
    for sample in private_keys(random.Random(1), 4):
        assert redact(f"before\n{sample.text}\nand after").startswith("before\n")
        assert redact(f"before\n{sample.text}\nand after").endswith("\nand after")


@pytest.mark.parametrize(
    "text",
    [
        *("commit 6ec88c8f0b1d4e7a9c3f5a2b8d0e1f4c7a9b3d5e", "id: 3f2b8c1e-9d4a-4e7b-8a1c-5f6e7d8c9b0a"),
        *(
            "token = next(it)",
            "password: str",
            "sorted(a, key=lambda x: x)",
            "TOKEN=$TOKEN",
            "if token == x:",
        ),
        *('curl -H "Authorization: Bearer $TOKEN"', "password: ${{ secrets.DB }}", "f(password=password)"),
        *(
            "self.api_key = config.api_key",
            "max_tokens=4096",
            "PWD=/home/ann",
            "PASS: test_login",
            "mkdir -p a",
        ),
        *(
            "--password-file /run/secret",
            'input("Password: ")',
            "git@example.com:a/b.git",
            "password: <yours>",
        ),
        *("http://localhost:3000/a@b", "ses_d28ac2a5ffe1Xq9Zk3LmN0pQrS", "password: Optional[str] = None"),
        *('credentials: "include"', "--- PASS: TestLogin2 (0.1s)", "mysql -p shop", "password: SecretStr"),
        *(
            "token: the next piece of input",
            "def f(a, auth=None):",
            "Token::Ident2(name)",
            "API_KEY=\nNEXT=1",
        ),
        *('"integrity": "sha512-Xq9Zk3LmN0pQrS7tUv1wXy2zAb3cDe4f=="', "password = form.password1"),
        *(
            "Fix the token, see 6ec88c8f0b1d4e7a9c3f5a2b8d0e1f4c7a9b3d5e",
            "toolu_01Xq9Zk3LmN0pQrS7tUv1wXy2zAb3c",
        ),
        *("testHttp2ServerPushWithTls13ReturnsStatus404", "the password is required", "index-Bq9Zk3Lm.js"),
        *("kubectl -n auth logs api-7d9f8b6c5-x2k4p", "git commit -m 'Fix login (PROJ-1234)'"),
        *(
            "The password is incorrect, try again",
            "journalctl -u nginx -p warning",
            "admin / settings / users",
        ),
        *("docker run -u 1000 -p 8080:80 nginx", "sudo -u www mkdir -p cache2024", "login fix in a1b2c3d4e5"),
        *(
            "password hashed with pbkdf2_sha256, see RFC8018",
            "h1:Xq9Zk3LmN0pQrS7tUv1wXy2z/b3cDe4fGh5iJk6lMn8=",
        ),
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.text())
def test_it_is_idempotent_and_gives_valid_text(text):
    once = redact(text)
    assert redact(once.encode().decode()) == once


@pytest.mark.parametrize(
    "unit",
    [
        *("token=", 'password="', "curl ", "://a:", "key", "-----BEGIN PRIVATE KEY-----\n"),
        *("login ", "login", "password\n \n", "secret a1", " -u a -b c", "key 'abcdefgh"),
    ],
)
def test_time_is_linear(unit):
    started = time.thread_time()
    redact(unit * (200_000 // len(unit)))
    assert time.thread_time() - started < 1


def test_a_long_margin_after_a_clue_costs_little():
    started = time.thread_time()
    redact("password login token key\n" + "1" * 2_000_000)
    assert time.thread_time() - started < 1


def test_the_environments_secrets_go_wherever_they_stand():
    known = secrets_in(
        {
            "DB_PASSWORD": "hunter22 x",
            "DATABASE_URL": "postgres://app:falcon77@db/shop",
            "POSTGRES_PASSWORD": "postgres",
            "GOOGLE_APPLICATION_CREDENTIALS": "/Users/ann/key.json",
            "EDITOR": "vim2000x",
        }
    )
    said = {"out": ["hunter22 x, falcon77, postgres, /Users/ann/key.json, vim2000x"]}
    assert redact_value(said, known) == {
        "out": ["[redacted], [redacted], postgres, /Users/ann/key.json, vim2000x"]
    }


def test_values_are_walked():
    value = {
        "password": "x",
        "a": [{"name": "API_KEY", "value": SECRET}],
        f"ghp_{SECRET}": 1,
        "tokens": {"in": 5},
    }
    assert redact_value(value) == {
        "password": "[redacted]",
        "a": [{"name": "API_KEY", "value": "[redacted]"}],
        "[redacted]": 1,
        "tokens": {"in": 5},
    }


def test_deep_nesting_is_cut():
    value = []
    for _ in range(5000):
        value = [value]
    assert json.dumps(redact_value(value)) == "[" * MAX_DEPTH + json.dumps(TOO_DEEP) + "]" * MAX_DEPTH


def test_secret_files():
    secret = (
        ".env a/.env.local prod.env .ssh/id_rsa .ssh/deploy a.PEM .netrc .aws/credentials .npmrc x/auth.json"
    )
    other = (
        ".env.example .env.local.sample .ssh/id_rsa.pub .ssh/config env.py .env/bin/pip src/auth.py id_rsa.py"
    )
    assert [path for path in f"{secret} {other}".split() if is_secret_file(path)] == secret.split()
