"""Forms written after the redactor was tuned. Tuning on them would spoil the figure: write new ones first."""

import random
from collections.abc import Iterator

from bench.secrets_corpus import ALNUM, HEX, URL_SAFE, Sample, bare, filled

FORMS = {
    "commands": (
        *("fly secrets set SENTRY_AUTH_TOKEN=<T>", "ngrok config add-authtoken <T>", "7z a -p<P> a.7z a"),
        *("doctl auth init -t <T>", "cqlsh -u app -p <P>", "influx write --token '<T>' -b a"),
        *("dotnet nuget push a.nupkg -k <T>", "net use Z: //host/a /user:ann /password:<P>"),
        *("RESTIC_PASSWORD=<P> restic snapshots", "ansible-playbook -e vault_pass=<P> a.yml"),
        *("echo 'ann:<P>' | chpasswd", "gem push a.gem --key <T>", "export CF_API_KEY=<T> && make"),
        *("git config http.extraHeader 'Authorization: Basic <T>'", "rabbitmqctl add_user app <P>"),
    ),
    "configs": (
        *("smtp_auth_password: '<P>'", "[mail]\nsmtp_pass = <P>", "RELEASE_STORE_PASSWORD=<P>"),
        *("stringData:\n  db-password: <P>", "storage.azure.account_key: <T>", '"refresh_token":"<T>"'),
        *('<property name="password" value="<P>"/>', "password <P>", "license_key: <T>"),
        *("sasl.jaas.config=Plain required username='a' password='<P>';", '"Pwd": "<P>"'),
        *("| password | <P> |", "proxy_set_header X-Api-Key <T>;", "DD_APP_KEY: <T>"),
    ),
    "code": (
        *('val clientSecret = "<T>"', "$db = new PDO($dsn, 'ann', '<P>');", "stripe.api_key = '<T>'"),
        *('client = OpenAI(api_key="<T>")', 'config.setPassword("<P>");', "jwt.sign(user, '<T>')"),
        *(":password => '<P>',", 'const char *token = "<T>";', "INFO login user=ann pass=<P> ok"),
    ),
    "headers": (
        *("api-key: <T>", "X-Shopify-Access-Token: <T>", "X-Amz-Security-Token: <T>"),
        *("Authorization: OAuth <T>", "headers: { 'x-functions-key': '<T>' }", "DD-API-KEY: <T>"),
    ),
    "URLs": (
        *("smtp://ann%40example.com:<P>@mail:587", "https://x-access-token:<T>@example.com/a.git"),
        *("https://example.com/api/run?code=<T>", "wss://example.com/v3/<T>"),
        *("sqlserver://db;user=sa;pwd=<P>", "https://example.com/feed?private_token=<T>"),
    ),
}
VENDORS = (
    *(("gho_", ALNUM, 36), ("xoxp-", ALNUM + "-", 60), ("pul-", HEX, 40), ("dp.pt.", ALNUM, 43)),
    *(("rubygems_", HEX, 48), ("nvapi-", URL_SAFE, 64), ("pscale_tkn_", URL_SAFE, 43), ("re_", ALNUM, 33)),
    *(("ATATT3x", URL_SAFE, 180), ("glsa_", ALNUM, 41)),
)


def held_out_set(seed: int, repeats: int) -> Iterator[Sample]:
    rng = random.Random(seed)
    for group, forms in FORMS.items():
        yield from filled(group, forms, rng, repeats)
    yield from bare("vendor tokens", VENDORS, rng, repeats)
