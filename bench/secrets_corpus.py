"""Made-up secrets where secrets turn up. They are assembled at run time, so none is in the repository."""

import base64
import json
import random
import string
from collections.abc import Callable, Iterator
from typing import NamedTuple

ALNUM = string.ascii_letters + string.digits
HEX = "0123456789abcdef"
URL_SAFE = ALNUM + "-_"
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


# In a form, <P> is a password and <T> a token.
FORMS = {
    "commands": (
        *("fly secrets set SENTRY_AUTH_TOKEN=<T>", "ngrok config add-authtoken <T>", "7z a -p<P> a.7z a"),
        *("doctl auth init -t <T>", "cqlsh -u app -p <P>", "influx write --token '<T>' -b a"),
        *("dotnet nuget push a.nupkg -k <T>", "net use Z: //host/a /user:ann /password:<P>"),
        *("RESTIC_PASSWORD=<P> restic snapshots", "ansible-playbook -e vault_pass=<P> a.yml"),
        *("echo 'ann:<P>' | chpasswd", "gem push a.gem --key <T>", "export CF_API_KEY=<T> && make"),
        *("git config http.extraHeader 'Authorization: Basic <T>'", "rabbitmqctl add_user app <P>"),
        *("heroku config:set MAILGUN_API_KEY=<T> -a shop", "wget --http-password=<P> example.com"),
        *("keytool -list -storepass <P>", "zip -P <P> a.zip a"),
        *("smbclient //host/share -U ann%<P>", "http -a ann:<P> example.com"),
        *("twine upload -u ci -p <P> x", "terraform apply -var 'db_password=<P>'"),
        *("mvn sonar:sonar -Dsonar.token=<T>", "set -x OPENAI_API_KEY <T>"),
        *("gpg --batch --passphrase '<P>' -d a.gpg", "htpasswd -b users ann <P>"),
        "docker build --build-arg NPM_AUTH=<T> .",
        *("STRIPE_KEY=<T> npm start", "export DB_PASSWORD='<P>'", 'export GITHUB_TOKEN="<T>"'),
        *("PGPASSWORD=<P> psql -h db", "docker run -e API_SECRET=<T> app", "tool --password <P> --verbose"),
        *("tool --api-key=<T>", "vault login --token <T>", "curl -su admin:<P> https://example.com"),
        *("mysql -u root -p<P> shop", "sshpass -p '<P>' ssh host", "docker login -u ci -p <P> example.com"),
        *(
            "redis-cli -a <P> ping",
            "aws configure set aws_secret_access_key <T>",
            "java -Ddb.password=<P> App",
        ),
        *("npm config set //example.com/:_authToken <T>", "echo <P> | docker login --password-stdin"),
        *("helm install --set auth.rootPassword=<P> db", "kubectl create secret --from-literal=password=<P>"),
        *("psql -c \"ALTER USER app WITH PASSWORD '<P>'\"", "openssl rsa -passin pass:<P>"),
        *('$env:API_TOKEN = "<T>"', "curl -d 'user=ann&password=<P>' example.com"),
    ),
    "configs": (
        *("smtp_auth_password: '<P>'", "[mail]\nsmtp_pass = <P>", "RELEASE_STORE_PASSWORD=<P>"),
        *("stringData:\n  db-password: <P>", "storage.azure.account_key: <T>", '"refresh_token":"<T>"'),
        *('<property name="password" value="<P>"/>', "license_key: <T>"),
        *("sasl.jaas.config=Plain required username='a' password='<P>';", '"Pwd": "<P>"'),
        *("proxy_set_header X-Api-Key <T>;", "DD_APP_KEY: <T>"),
        *('resource "db" "a" {\n  master_password = "<P>"\n}', "ansible_become_pass: <P>"),
        *("relay_passwd = <P>", "  - MYSQL_ROOT_PASSWORD=<P>"),
        *('psk="<P>"', "github.com:\n    oauth_token: <T>"),
        *('<Resource user="a" password="<P>"/>', "bindpw <P>"),
        *('{"ParameterKey": "DbPassword", "ParameterValue": "<P>"}', "Environment=WEBHOOK_SECRET=<T>"),
        *("<key>APIToken</key>\n<string><T></string>", '"SessionToken": "<T>",'),
        *("db:\n  password: <P>\n  port: 1", "api_key: '<T>'", '{"clientSecret": "<T>", "a": 1}'),
        *('{"password":"<P>"}', '[auth]\ntoken = "<T>"', "[default]\naws_secret_access_key = <T>"),
        *("spring.datasource.password=<P>", "SECRET_KEY_BASE=<T>", "<password><P></password>"),
        *("- name: API_TOKEN\n  value: <T>", "Server=db;User Id=sa;Password=<P>;", "ENV NPM_TOKEN <T>"),
        *("AccountName=a;AccountKey=<T>;Suffix=b", "machine example.com login ann password <P>"),
        *("requirepass <P>", '{"auths": {"r": {"auth": "<T>"}}}', "PrivateKey = <T>", "secret: |\n  <T>"),
        *('<add key="ApiKey" value="<T>" />', "client-key-data: <T>", "DB_PASS=<P>\r\n"),
    ),
    "code": (
        *('val clientSecret = "<T>"', "$db = new PDO($dsn, 'ann', '<P>');", "stripe.api_key = '<T>'"),
        *('client = OpenAI(api_key="<T>")', 'config.setPassword("<P>");', "jwt.sign(user, '<T>')"),
        *(":password => '<P>',", 'const char *token = "<T>";', "INFO login user=ann pass=<P> ok"),
        *('private static final String SIGNING_KEY = "<T>";', "smtp.login('ann', '<P>')"),
        *('req.Header.Set("X-Auth-Token", "<T>")', "requests.get(url, auth=('ann', '<P>'))"),
        *("new Client({ accessToken: `<T>` })", 'config :app, secret_key_base: "<T>"'),
        '#define WIFI_PASSWORD "<P>"',
        *('API_KEY = "<T>"', "connect(user='a', password='<P>')", "const authToken: string = '<T>';"),
        *('os.environ["SERVICE_TOKEN"] = "<T>"', "define('DB_PASSWORD', '<P>');", "'secret' => '<T>',"),
        *('apiKey := "<T>"', 'os.getenv("JWT_SECRET", "<T>")', "Use this token: <T> for staging."),
    ),
    "headers": (
        *("api-key: <T>", "X-Shopify-Access-Token: <T>", "X-Amz-Security-Token: <T>"),
        *("Authorization: OAuth <T>", "headers: { 'x-functions-key': '<T>' }", "DD-API-KEY: <T>"),
        *("Ocp-Apim-Subscription-Key: <T>", "x-goog-api-key: <T>"),
        *("X-Vault-Token: <T>", "Authorization: SSWS <T>"),
        *("[('authorization', 'Bearer <T>')]", "X-CSRFToken: <T>"),
        *("Authorization: Bearer <T>", "curl -H 'authorization: Basic <T>'", "X-Api-Key: <T>"),
        *('{"Authorization": "token <T>"}', "PRIVATE-TOKEN: <T>", "Cookie: theme=dark; sid=<T>"),
        *("< Set-Cookie: session=<T>; HttpOnly", "Proxy-Authorization: <T>", "curl -b 'id=<T>' example.com"),
    ),
    "URLs": (
        *("smtp://ann%40example.com:<P>@mail:587", "https://x-access-token:<T>@example.com/a.git"),
        *("https://example.com/api/run?code=<T>", "wss://example.com/v3/<T>"),
        *("sqlserver://db;user=sa;pwd=<P>", "https://example.com/feed?private_token=<T>"),
        *("mongodb+srv://app:<P>@cluster.example.com/db", "amqps://app:<P>@mq/vhost"),
        *("https://example.com/cb#id_token=<T>&state=1", "app:<P>@tcp(db:3306)/shop"),
        "https://example.com/oauth?client_secret=<T>",
        *("postgres://app:<P>@db:5432/shop", "redis://:<P>@cache", "git clone https://ann:<P>@example.com/r"),
        *("https://example.com/?access_token=<T>&page=2", "https://example.com/a?sv=1&sig=<T>"),
        *("https://example.com/maps?key=<T>", "jdbc:mysql://db/shop?user=a&password=<P>"),
        "https://example.com/o?X-Amz-Signature=<T>",
    ),
    "little clue": (
        *("password <P>", "| password | <P> |"),
        "db:5432:shop:app:<P>",
        "user,password\nann,<P>",
        "The admin password is <P>",
        "nmcli dev wifi connect home password <P>",
        "gh secret set DEPLOY --body <T>",
        'let secret = String::from("<T>");',
        "https://example.com/weather?appid=<T>",
    ),
}
# A prefix, the alphabet of the rest, and its length.
VENDORS = (
    *(("gho_", ALNUM, 36), ("xoxp-", ALNUM + "-", 60), ("pul-", HEX, 40), ("dp.pt.", ALNUM, 43)),
    *(("rubygems_", HEX, 48), ("nvapi-", URL_SAFE, 64), ("pscale_tkn_", URL_SAFE, 43), ("re_", ALNUM, 33)),
    *(("ATATT3x", URL_SAFE, 180), ("glsa_", ALNUM, 41)),
    *(("ghs_", ALNUM, 36), ("rk_test_", ALNUM, 24), ("shpat_", HEX, 32), ("sq0atp-", URL_SAFE, 22)),
    *(("key-", HEX, 32), ("PMAK-", HEX, 58), ("tskey-auth-", ALNUM, 40), ("figd_", URL_SAFE, 40)),
    *(("NRAK-", string.ascii_uppercase + string.digits, 27), ("secret_", ALNUM, 43)),
    *(("ghp_", ALNUM, 36), ("github_pat_", ALNUM + "_", 82), ("glpat-", URL_SAFE, 20), ("npm_", ALNUM, 36)),
    *(("AKIA", string.ascii_uppercase + "234567", 16), ("AIza", URL_SAFE, 35), ("xoxb-", ALNUM + "-", 50)),
    *(
        ("sk_live_", ALNUM, 24),
        ("sk-ant-api03-", URL_SAFE, 95),
        ("sk-proj-", URL_SAFE, 64),
        ("sk-", ALNUM, 48),
    ),
    *(("hf_", string.ascii_letters, 34), ("whsec_", ALNUM, 32), ("dop_v1_", HEX, 64), ("hvs.", URL_SAFE, 90)),
    ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.", URL_SAFE, 43),
)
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
