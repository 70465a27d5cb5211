"""Files whose name says that all of their content is secret."""

import re

_SECRET_FILE = re.compile(
    r"""(?:^|/)(?:
        \.env(?:[.-][^/]*)? | [^/]+\.env | \.envrc | \.dev\.vars
      | id_(?:rsa|dsa|ecdsa|ed25519)[^/.]* | ssh_host_\w+_key
      | [^/]+\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx)
      | [._]netrc | \.(?:npmrc|pypirc|pgpass|my\.cnf|htpasswd|git-credentials|vault-token|s3cfg|boto)
      | \.?(?:auth|credentials|secrets?|client_secret[^/]*|service[-_]?account[^/]*)\.json
      | (?:credentials|secrets?)\.(?:toml|ya?ml|ini) | \.(?:aws|gem|cargo)/credentials
      | application_default_credentials\.json | \.docker/config\.json | \.kube/config | kubeconfig
      | gh/hosts\.yml | [^/]+\.tfstate(?:\.backup)? | \.gnupg/.+ | etc/shadow
      | \.ssh/(?!config|known_hosts|authorized_keys)[^/.]+
    )$""",
    re.VERBOSE,
)
_PUBLIC_ENDINGS = (".example", ".sample", ".template", ".dist", ".defaults", ".schema", ".pub", ".md", ".ts")


def is_secret_file(path: str) -> bool:
    path = path[-300:].lower()
    return _SECRET_FILE.search(path) is not None and not path.endswith(_PUBLIC_ENDINGS)
