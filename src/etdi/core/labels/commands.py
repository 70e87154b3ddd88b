"""Tells what a shell command, a script for a page or a database statement can reach. No I/O.

No rule can know what a program does. So a command or a script is harmless only in a few plain forms. A statement is the
reverse: it stays in its database unless it has one of the usual forms that reach out.
"""

import re

_LONGEST_PLAIN = 2000
_SEPARATOR = re.compile(r"&&|\|\||[|;]")
# No expansion, redirection or escape, and no path such as `//host/share`.
_PLAIN = re.compile(r"""(?:[\w .~*=:,+'"-]|/(?!/))+""", re.ASCII)
_LOCAL_PROGRAM = re.compile(r"(?:cd|ls|pwd|cat|head|tail|wc|grep|echo|diff|which|stat|du|df)(?: |$)")
_LOCAL_REQUEST = re.compile(r"curl(?: -[fiIsSv]+)* http://(?:localhost|127\.0\.0\.1)(?::\d+)?(?:/[\w.-]+)*/?", re.ASCII)
# A test runner or a linter, with files and a few options that send nothing. The group is the program.
_CHECKER = re.compile(
    r"((?:uv run |python3? -m )?(?:pytest|unittest|ruff|mypy)|(?:npx )?(?:jest|vitest|eslint|tsc|playwright test)"
    r"|(?:npm|pnpm|yarn|cargo|go) test)"
    r"(?: +(?:-[kqsvx]+|--(?:quiet|verbose|lf|tb=\w+|fix|check|strict|noEmit|run)|['\"]?[\w./~*][^ ]*))*+"
)
# A URL of another machine, or a program whose job is to reach one.
_NETWORK = re.compile(
    r"(?i)://(?!(?:[\w:.%-]{0,200}@)?(?:localhost|127\.0\.0\.1)(?::\d+)?(?:[/\s\"']|$))|/dev/(?:tcp|udp)"
    r"|\b(?:ssh|scp|sftp|rsync|nc|ncat|socat|telnet|ftp|gh|glab|git +(?:clone|pull|fetch)|wget|iwr|invoke-webrequest)\b"
    rf"|\b(?!{_LOCAL_REQUEST.pattern}(?: 2>&1)? *(?:[|;&]|$))curl\b"
)

_QUERY = "querySelector|querySelectorAll|getElementById|getAttribute|getBoundingClientRect|getEntriesByType|trim"
_STRING = r"""'[^'\\\n]*'|"[^"\\\n]*\""""
_READS_PAGE = re.compile(
    rf"(?:\(\w*\) *=> *)?\w+(?:\??\.(?:(?:{_QUERY})\((?:{_STRING})?\)|\w+)|\[\d+\])*+;?",
    re.ASCII,
)

_LITERAL = r"'(?:[^']|'')*+'"
# These three hold an address only as data, or read a local file. `_REACHING` is what can leave the database.
_PLAIN_INSERT = re.compile(
    rf"(?i)\s*insert\s+into\s+[\w.\"]+\s*(?:\([\w\s,\"]*\)\s*)?values\s*(?:{_LITERAL}|[\d\s,.()-]|null|true|false)*+;?\s*"
)
_COMPARED = re.compile(rf"(?i)(?:=|\bi?like\b)\s*{_LITERAL}")
_LOCAL_SOURCE = re.compile(r"(?i)\b(?:read_\w+|\w{1,40}_scan|glob)\s*\(\s*'[\w ./~*-]+\.\w+'\s*[,)]")
_REACHING = re.compile(
    r"(?i)\b(?:read_(?:csv|json|ndjson|parquet|text|blob|xlsx|avro|duckdb)\w*|sniff_csv|glob|query|query_table"
    r"|(?:parquet|postgres|mysql|sqlite|iceberg|delta)_\w+|https?(?:_(?:get|post|put))?|dblink\w*|url|s3|remote"
    r"|openrowset)[\"`]?\s*\(|(?:^|;|\*/)[ \t]*+(?:attach|copy|install|load|export|import)\b",
    re.MULTILINE,
)


def local_runs(command: str) -> list[str] | None:
    """Return the test runners and linters that a command starts, if it otherwise only looks at this machine.

    Returns None for any other command.
    """
    if len(command) > _LONGEST_PLAIN or uses_network(command):
        return None
    found = []
    for step in map(str.strip, _SEPARATOR.split(command.replace(" 2>&1", ""))):
        if _LOCAL_REQUEST.fullmatch(step):
            continue
        if not _PLAIN.fullmatch(step):
            return None
        if checker := _CHECKER.fullmatch(step):
            found.append(checker[1])
        elif not _LOCAL_PROGRAM.match(step):
            return None
    return found


def uses_network(command: str) -> bool:
    """Whether a command or a program's text plainly names another machine, so that its output may come from there."""
    return _NETWORK.search(command) is not None


def only_reads_page(script: str) -> bool:
    """Whether a script is one chain of properties and queries, as `() => document.querySelector('h1').id` is."""
    return _READS_PAGE.fullmatch(script.strip()) is not None


def statement_reaches_out(statement: str) -> bool:
    """Whether a database statement may read from, or write to, another machine."""
    if _PLAIN_INSERT.fullmatch(statement):
        return False
    rest = _LOCAL_SOURCE.sub(" ", statement)
    return "://" in _COMPARED.sub(" ", rest) or _REACHING.search(rest) is not None
