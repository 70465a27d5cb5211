"""Secrets known by their own form or their place. Each pattern is RE2, and its last matched group goes."""

# A word's start, also after a line break that is spelled out inside a JSON string.
START = r"(?:\b|\\[nrt])"
_ARGUMENT = r"""(?:'([^'\n]+)'|\\?"([^"\\\n]+)|([^\s'"\\;|&-][^\s'"\\]*))"""
_STRING = r"""\\?["']([^"'\\\n]+)\\?["']"""
_USER = r"""[\\"']*[^\s:%'"]*"""
_SAME_COMMAND = r"\b(?:[^\n|;&]|\\\n)*?\s"
_KEY_LABEL = r"[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)? ?----"
BREAK = r"(?:\r?\n|(?:\\+r)?\\+n)"
# What a diff, `cat -n`, a comment or a string literal puts around a line.
MARGIN = r"""[ \t\d:|>#"'+-]*(?:→[ \t]*)?"""
_LINE_END = r"""[ "',+\\]*"""

_VENDORS = (
    r"gh[pousr]_[A-Za-z0-9]{20,}",
    r"github_pat_\w{20,}",
    r"gl(?:pat|dt|rt|ptt|cbt|oas)-[\w.-]{20,}",
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",
    r"AIza[\w-]{30,}",
    r"ya29\.[\w.-]{20,}",
    r"GOCSPX-[\w-]{20,}",
    r"(?:xox[abeoprs]|xapp)-[\w-]{10,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{10,}",
    r"sk-(?:ant|proj|or|svcacct|admin)-[\w-]{20,}",
    r"(?:whsec|npm|hf|gsk|r8|sbp|shpat|shpss|shpca|dckr_pat|lin_api|ntn|do[opr]_v1)_[A-Za-z0-9]{24,}[\w-]*",
    r"re_[A-Za-z0-9]{32,}\b",
    r"(?:xai|pplx)-[A-Za-z0-9]{32,}",
    r"pypi-AgE[\w-]{20,}",
    r"SG\.[\w-]{16,}\.[\w-]{16,}",
    r"hv[sbr]\.[\w-]{24,}",
    r"(?:sq0atp-|sq0csp-|PMAK-|NRAK-|tskey-|figd_)[\w-]{20,}",
    r"(?:dapi|pul-|rubygems_|shp[a-z]{2}_|pat[A-Za-z0-9]{14}\.)[0-9a-f]{32,}",
    r"(?:dp\.(?:pt|st|sa|ct)\.|pscale_(?:tkn|pw|oauth)_|nvapi-|gl(?:sa|c)_|sntry[su]_|ATATT3)[\w.=-]{30,}",
    r"AGE-SECRET-KEY-1[A-Z0-9]{20,}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
    r"\d{8,10}:AA[\w-]{30,}",
    r"LS0tLS1CRUdJTi[A-Za-z0-9+/]{40,}=*",  # A PEM block, encoded once more.
)

CERTAIN = (
    rf"{START}({'|'.join(_VENDORS)})",
    # A private key from its first line on. The end may have been cut off.
    rf"BEGIN {_KEY_LABEL}-?((?:(?:{_LINE_END}{BREAK}{MARGIN})+(?:[A-Za-z0-9+/=]{{16,}}|[\w-]+: [\w,. -]+)"
    rf"| ?[A-Za-z0-9+/=]{{16,}})+(?:(?:{_LINE_END}{BREAK}{MARGIN}| )[A-Za-z0-9+/=]+)??)"
    rf"(?:(?:{_LINE_END}{BREAK}{MARGIN}| )?---- ?END|{_LINE_END}(?:{BREAK}|$)|[^A-Za-z0-9+/=])",
    r"Private-Lines: \d+\r?\n((?:[A-Za-z0-9+/=]+\r?\n)+)",
    r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{20,})",
    r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{20,})",
    r"/bot(\d{8,10}:[\w-]{30,})",
)

# A private key from its last line back, when the start was cut off.
KEY_TAIL = (
    rf"((?:[A-Za-z0-9+/=]{{16,}}(?:{_LINE_END}{BREAK}{MARGIN}| ))+(?:[A-Za-z0-9+/=]+"
    rf"(?:{_LINE_END}{BREAK}{MARGIN}| ))*?)-?---- ?END {_KEY_LABEL}"
)

# The place of a secret: whatever is there goes, unless it is a variable or a placeholder.
PLACED = (
    r"""://[^\s/:@'"]*:([^\s/'"]+)@""",
    r"""://[^\s/:@'"]*:((?:\d*[A-Za-z+])[\w+/=-]{14,})@""",  # A token may hold a slash.
    r"[?&](?:key|sig|signature)=([\w%+/=-]{20,})",
    r"""(?i:authorization)[\\"'\]]*\s?[:=,] *[\\"'`]*"""
    r"""(?:(?i:bearer|basic|token|bot|apikey|oauth|key|splunk)|[A-Z]{3,}) +"""
    r"""([^\s'"`\\,;]{4,})""",
    r"""(?i:cookie)[\\"']*: *[\\"']*([\w.-]+=[^\r\n'"\\]+)""",
    rf"""{START}curl{_SAME_COMMAND}(?:-[a-zA-Z]*[uU] ?|--(?:proxy-)?user[ =]){_USER}:([^\s'"\\]+)""",
    rf"""{START}(?:https?|xh) (?:[^\n|;&]* )?(?:-a|--auth)[ =]{_USER}:([^\s'"\\]+)""",
    rf"""{START}(?:smb\w+|rpcclient){_SAME_COMMAND}-U ?{_USER}%([^\s'"\\]+)""",
    rf"{START}htpasswd -\w*b\w* \S+ \S+ {_ARGUMENT}",
    r"""\w:([^\s:'"]+)@(?:tcp|unix)\(""",
    rf"""(?:jdbc:oracle:\w+:|{START}(?:sqlplus|expdp|impdp|sqlldr)(?: -\w+)* )\w+/([^\s@'"\\]+)""",
    r"""(?i:-{1,2}(?:\w+-)*(?:password|token|secret|api-?key))\\?["'], *\\?["']([^-"'\\\n][^"'\\\n]*)""",
    rf"{START}(?i:ConvertTo-SecureString(?: -String| -AsPlainText| -Force)*) {_ARGUMENT}",
    rf"{START}security (?:\w+-keychain{_SAME_COMMAND}-p|add-\w+-password{_SAME_COMMAND}-w"
    rf"|import{_SAME_COMMAND}-P) {_ARGUMENT}",
    r"(?:\+login|wpa_passphrase|net user|mosquitto_passwd -\w*b \S+|mc alias set \S+ \S+) [\w@.\"'-]+ "
    r"""[\\"']*([^\s"'\\/+>|-][^\s"'\\]{5,})""",
    rf"{START}openssl (?:enc|aes\S+){_SAME_COMMAND}-k {_ARGUMENT}",
    rf"{START}snmp\w+{_SAME_COMMAND}-[AX] {_ARGUMENT}",
    r"""\slftp (?:\S+ )*?-u [\\"']*[^\s,]+,([^\s'"\\]+)""",
    rf"""(?:Credentials?|Authentication\w*|[bB]asic_?[aA]uth|WiFi\.begin)\([^,\n()]+, ?{_STRING}""",
    r"""(?:login|[aA]uth ?=? ?)\(\\?["'][^"'\n]+["'], ?\\?["']([^"'\\\n]+)\\?["']\)""",
    rf"""{START}curl{_SAME_COMMAND}(?:-b|--cookie) [\\"']*([\w.-]+=[^\n'"\\]+)""",
    rf"{START}(?:mysql\w*|mariadb[\w-]*|7z[ar]?|(?:un)?rar){_SAME_COMMAND}-p{_ARGUMENT}",
    rf"{START}(?:sshpass|(?:docker|podman|az|oc|registry) login|twine|mongo\w*|cqlsh|cypher-shell)"
    rf"{_SAME_COMMAND}-p ?{_ARGUMENT}",
    rf"{START}redis-cli{_SAME_COMMAND}-a {_ARGUMENT}",
    rf"{START}(?:sqlcmd|bcp|zip|unzip){_SAME_COMMAND}-P ?{_ARGUMENT}",
    rf"{START}ldap[a-z]+{_SAME_COMMAND}-w {_ARGUMENT}",
    rf"{START}rabbitmqctl (?:add_user|change_password) \S+ {_ARGUMENT}",
    r"""\w:([^\s'"|\\]+)[\\"']* ?\| ?(?:sudo )?chpasswd""",
    rf"{START}gh secret set{_SAME_COMMAND}(?:-b|--body)[ =]{_ARGUMENT}",
    rf"""(?:[sS]et_?|with_?|\.)(?i:password|secret|api_?key)\({_STRING}\)""",
    rf"""(?:PDO|getConnection|mysqli(?:_connect)?)\([^,\n]+, ?[^,\n]+, ?{_STRING}""",
    rf"""jwt\.(?:sign|verify|encode|decode)\([^\n;]*?, ?{_STRING}""",
    rf"""(?i:password)[\]\\"']*\)?(?:\)?\.(?:fill|type|send_?[kK]eys)\(){_STRING}""",
    rf"""(?i:password|secret|token|api_?key)[\]\\"')]* *(?:\|\||\?\?| or ) *{_STRING}""",
    r":(?:[56]4\d\d|\*):[\w*-]+:[\w-]+:([^\s:\\]{4,})",  # A line of .pgpass.
    rf"-pass(?:in|out|word)? pass:{_ARGUMENT}",
    r"(?i:identified(?: with \w+)? by|(?:with|encrypted|login) password) '([^'\n]+)'",
    rf"{START}login \S+\s+password ([^\s\\]+)",
    rf"""{START}(?:echo(?: -n)?|printf(?: .?%s.?)?) [\\"']*([^\s'"|\\]+)[\\"']* ?\|"""
    r"""[^\n|;]*(?:--password-stdin|--with-token|sudo -S|passwd --stdin|--passphrase-fd|kinit"""
    r"""|secrets? (?:set|put|create|versions add)|env add)""",
    rf"secrets? (?:set|put|create) \S+ <<< ?{_ARGUMENT}",
    rf"{START}nmcli{_SAME_COMMAND}(?:password|wifi-sec\.psk) {_ARGUMENT}",
)

# The likely place of a secret: what is there goes if it looks random.
LIKELY = (
    rf"{START}(?i:bearer) +([\w.~+/=-]{{16,}})",
    r"://([\w+/=-]{16,}):?@",
    r"://(?:\w*hooks?\.[\w.-]+/|[\w.:/-]+/[\w-]*(?:hooks?|invite|reset|verify|confirm|token|ping)[\w-]*/)"
    r"(?:[\w-]{1,15}/)*([\w+/=-]{20,})",
    rf"{START}vault (?:login|operator unseal) ([\w.+/=-]{{16,}})",
    rf"""require\(\\?["']stripe\\?["']\)\({_STRING}""",
    r"""([\w+/=-]+)["'`]? as (?:the|my|an?|your) (?:\w+ )?(?i:token|key|secret|password)""",
    rf"{START}((?:[a-z]+[_-])?(?:sk|key|secret|token|pat|api|live)[_-][\w-]{{20,}})",
    r"""(?i:password|secret|token|key) +(?:is:? |to |provided: )?[\\"'`]*([\w+/=-]{16,})""",
    r"[?&](?:app_?id|code)=([\w+/=-]{16,})",
    rf"{START}(?:doctl|nuget|vercel|snyk){_SAME_COMMAND}-[tk] ([\w+/=-]{{16,}})",
    r"(?:wss?://[\w.-]+|\.(?:infura\.io|alchemy\.com))/(?:ws/)?v\d/([\w+/-]{20,})",
)

# A password in a sentence or after a bare keyword: it goes unless it is a plain word.
SPOKEN = r"""(?:\b|\\n)(?i:password) (?:is:? |to |\| +)?[\\"'`]*([^\s"'`\\]{6,})"""

# Where a password often stands, and so do other things: it goes unless it is plainly one of those.
PLAUSIBLE = (
    r"""(?i:password)(?: is| to| was)?:? \\?["'`](\w[^\s"'`\\]*)\\?["'`]""",
    rf"""(?:(?i:password is:?|\bpw:?|password +\|)|(?:^|{BREAK}){MARGIN}password) +(\w[\w!#$%*+@^-]{{7,}})"""
    rf"(?:[.,;)]| +\||$|{BREAK})",
    rf"""\s(?:-[uUl]|--user(?:name)?)[ =]?[^\s;|&]+(?: -[\w-]+ [^\s;|&]+)*? -[pP] ?{_ARGUMENT}""",
    rf"""\s-[pP] {_ARGUMENT}[\\"']* -[uU] """,
    r"""(?:\badmin|\broot|\w@[\w-]+\.[\w.-]+) / [\\"'`]*(\w[\w!#$%*+@^-]{7,})(?:[^\w ]| [^/]|$)""",
    rf"""(?:echo -n|printf) [\\"']*(?:[\w.@-]+:)?([^\s'"|\\]+)[\\"']* ?\| ?base64(?:$|{BREAK}|[)"]| -w)""",
)

# A long word with no clue around it: it goes only if nothing but chance explains it.
LOOSE = r"""(?:^|[\s"'`=:,(\[>]|\\[nrt])([\w-]{32,}[+/=]?)"""
# The same for a key in base64. After a colon it is a checksum, as in go.sum.
LOOSE_BASE64 = r"""(?:^|[\s"'`,]|\\[nrt])([\w+/]{32,}=*)"""
