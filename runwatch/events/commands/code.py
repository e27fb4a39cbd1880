"""The requests in Python or JavaScript that is being run.

`ast` reads neither JavaScript nor code that was cut. So strings are set aside, comments dropped,
and assignments and calls read from what is left, in order.
"""

import re
from collections.abc import Iterator

from runwatch.events import limits
from runwatch.events.commands.request import UNKNOWN, Request, Script, Step, method, to
from runwatch.events.commands.shell import unescaped

_STRING_OR_COMMENT = re.compile(
    r"""(?:\b[rbfRBF]{1,2})?(?:\"\"\"((?:[^"\\]++|\\.|"(?!""))*+)(?:\"\"\")?
        |'''((?:[^'\\]++|\\.|'(?!''))*+)(?:''')?
        |"((?:[^"\\\n]++|\\.)*+)"?|'((?:[^'\\\n]++|\\.)*+)'?|`((?:[^`\\]++|\\.)*+)`?)
    |(?m:^)[ \t]*+(?:!|%(?=pip))([^\n]*+)
    |\#[^\n]*+|(?<![\w)\]])(?<![\w)\]][ ])//[^\n]*+|/\*(?:[^*]++|\*(?!/))*+|\0""",
    re.S | re.X,
)
_METHODS = ("get", "post", "put", "patch", "delete", "head", "options")
_SPAWNING = (
    "system", "popen", "Popen", "run", "call", "check_call", "check_output", "getoutput", "exec",
    "execSync", "execFile", "execFileSync", "spawn", "spawnSync",
)  # fmt: skip
_OUTSIDE = {
    **dict.fromkeys(("push_to_hub", "upload_folder", "create_repo"), "PUBLISH"),
    **dict.fromkeys(("create_pull", "create_issue", "create_gist", "create_fork"), "PR"),
}
_CALLS = (
    *_METHODS, *_SPAWNING, *_OUTSIDE, "request", "Request", "urlopen", "urlretrieve", "fetch",
    "axios", "open", "HTTPConnection", "HTTPSConnection", "SMTP", "SMTP_SSL", "sendmail",
    "send_message", "connect", "create_connection", "upload_file", "put_object",
)  # fmt: skip
_STATEMENT = re.compile(
    rf"(?<!\w)(?:(?<!def )(?P<call>{'|'.join(_CALLS)})\("
    r"|(?P<name>\w++)(?:(?:: ?\w++)?[ ]*+=|:(?=[ ]*+\0)|[ ](?:in|of)[ ]*+\[)[ ]*+"
    r"(?=(?P<value>[\0\w][^\n;,)\]}]{0,200})))"
)
_RECEIVER = re.compile(r"(\w*)(?:\(\))?\.\Z")
_BRACKET = re.compile(r"[(\[{,}\])]")
_STRING = re.compile(r"\0(\d+)\x01")
_FIELD = re.compile(r"\$?\{([\w.]{1,64})\}")
_KEYWORD = re.compile(r"((?<!\w)\w++|\0\d+\x01)\s*+[=:]\s*+([^,}\n]*)")
_CLIENTS = ("requests", "httpx", "axios", "got", "superagent")
_ARGUMENT_CHARS = 600
_DEEPEST = 6

TRIGGERS = (
    *_CLIENTS, "urlopen", "urlretrieve", "fetch", "smtplib", "httpconnection", "httpsconnection",
    "socket", "boto3", "huggingface", "github",
)  # fmt: skip


def steps_in(source: str) -> Iterator[Step]:
    return _Program(source).steps()


class _Program:
    def __init__(self, source: str) -> None:
        self._strings: list[str] = []
        self._values: dict[str, str] = {}
        self._server: str | None = None
        self._prepared: str | None = None
        self._outline = _STRING_OR_COMMENT.sub(self._set_aside, source)
        self._mails = "smtplib" in self._outline
        self._sockets = "socket" in self._outline
        self._uploads = "boto3" in self._outline or "huggingface_hub" in self._outline

    def steps(self) -> Iterator[Step]:
        for found in _STATEMENT.finditer(self._outline):
            if not found["call"]:
                if (value := self._text(found["value"])) != UNKNOWN:
                    self._values[found["name"]] = value
                continue
            before = _RECEIVER.search(self._outline[max(found.start() - 24, 0) : found.start()])
            receiver = before[1] if before else None
            if step := self._call(receiver, found["call"], self._arguments(found.end())):
                yield step

    def _set_aside(self, found: re.Match[str]) -> str:
        if not found.lastindex:
            return ""
        self._strings.append(unescaped(found[found.lastindex]))
        mark = f"\0{len(self._strings) - 1}\x01"
        # A notebook's "!command" line.
        return f"system({mark})" if found.lastindex == 6 else mark

    def _arguments(self, start: int) -> list[str]:
        text, depth, begin = self._outline[start : start + _ARGUMENT_CHARS], 0, 0
        found: list[str] = []
        for sign in _BRACKET.finditer(text):
            depth += (sign[0] in "([{") - (sign[0] in ")]}")
            if depth > _DEEPEST:
                return [*found, text[begin : sign.start()].strip()]
            if depth < 0 or (depth == 0 and sign[0] == ","):
                found.append(text[begin : sign.start()].strip())
                begin = sign.end()
                if depth < 0:
                    return found
        return [*found, text[begin:].strip()]

    def _text(self, expression: str) -> str:
        """The value of strings and variables joined by "+", as far as it is known."""
        parts = []
        for term in expression.split("+")[:8]:
            if string := _STRING.match(term := term.strip()):
                text = self._strings[int(string[1])][: limits.PATH_CHARS]
                parts.append(_FIELD.sub(lambda name: self._variable(name[1]), text, count=8))
            else:
                parts.append(self._variable(term))
        return "".join(parts)[: limits.PATH_CHARS]

    def _variable(self, name: str) -> str:
        return self._values.get(name.rpartition(".")[2], UNKNOWN)

    def _call(self, receiver: str | None, name: str, arguments: list[str]) -> Step | None:
        if name in _SPAWNING:
            return self._spawned(arguments)
        named = {
            self._text(key) if key[0] == "\0" else key: value
            for key, value in _KEYWORD.findall(",".join(arguments))
        }
        first = self._text(arguments[0])
        if name in _METHODS:
            return self._by_name(receiver, name.upper(), self._url(arguments[0], named))
        if name in ("request", "open") and first.lower() in _METHODS and len(arguments) > 1:
            url = self._url(arguments[1], named)
            return self._by_name(receiver, first.upper(), url)
        if name in ("request", "Request", "urlopen", "urlretrieve", "fetch", "axios"):
            return self._by_options(name, arguments, named)
        return self._other(name, self._text(named.get("host", arguments[0].lstrip("("))))

    def _url(self, argument: str, named: dict[str, str]) -> str:
        by_name = "url" in named and _KEYWORD.match(argument.lstrip("{ \n"))
        return self._text(named["url"] if by_name else argument)

    def _by_name(self, receiver: str | None, verb: str, url: str) -> Request | None:
        base = self._server or self._values.get("base_url") or self._values.get("baseURL")
        # The same call on an app or a router declares a route.
        if url.startswith("/") and base and receiver not in (None, "app", "router"):
            url = f"http://{base.rpartition('://')[2].rstrip('/')}{url}"
        return to(verb, url) if _is_url(url) or receiver in _CLIENTS else None

    def _by_options(self, name: str, arguments: list[str], named: dict[str, str]) -> Request | None:
        if "Request(" in arguments[0]:
            return None  # that inner call is read separately
        url = self._url(arguments[0], named)
        if name == "Request":
            self._prepared = url
        elif name == "urlopen" and url == UNKNOWN and self._prepared:
            if not _has_body(arguments, named):
                return None
            url = self._prepared
        if not _is_url(url) and (host := named.get("hostname") or named.get("host")):
            url = f"http://{self._text(host)}{self._text(named['path']) if 'path' in named else ''}"
        sends = name in ("Request", "urlopen") and _has_body(arguments, named)
        # Options that are held in a variable were read when it was set.
        held = name == "fetch" and len(arguments) > 1 and arguments[1].isidentifier()
        verb = method(
            self._text(named.get("method", "method" if held else "")), "POST" if sends else "GET"
        )
        return to(verb, url) if _is_url(url) or (verb != "GET" and url[:1] == "$") else None

    def _other(self, name: str, place: str) -> Request | None:
        if name.startswith(("HTTP", "SMTP")) or (name == "connect" and self._mails):
            self._server = place
        elif name in ("sendmail", "send_message") and self._mails:
            return to("MAIL", self._server)
        elif name in ("connect", "create_connection") and self._sockets and place != UNKNOWN:
            return to("GET", place)
        elif name in ("upload_file", "put_object") and self._uploads:
            endpoint = self._values.get("endpoint_url")
            return to("PUSH", endpoint) if endpoint else Request("PUBLISH")
        return Request(_OUTSIDE[name]) if name in _OUTSIDE else None

    def _spawned(self, arguments: list[str]) -> Script:
        lists = [argument for argument in arguments[:2] if argument.startswith("[")]
        if not lists:
            return Script("shell", self._text(arguments[0]))
        program = [] if lists[0] is arguments[0] else arguments[:1]
        words = program + lists[0].strip("[]").split(",")
        return Script.of([self._text(word) for word in words if word.strip()])


def _has_body(arguments: list[str], named: dict[str, str]) -> bool:
    second = arguments[1] if len(arguments) > 1 and not _KEYWORD.match(arguments[1]) else ""
    return named.get("data", second) not in ("", "None")


def _is_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://", "ftp://"))
