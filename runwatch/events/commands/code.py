"""What the calls in Python or JavaScript ask of the network, the shell and the files."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from runwatch.events import limits
from runwatch.events.commands import behaviours
from runwatch.events.commands.calls import Call, Program, Value, text_of
from runwatch.events.commands.request import UNKNOWN, Request, Script, Step, method, to
from runwatch.events.commands.scans import connection

_METHODS = ("get", "post", "put", "patch", "delete", "head", "options")
_WITH_OPTIONS = ("request", "Request", "urlopen", "urlretrieve", "fetch", "axios")
_SPAWNING = (
    "system", "popen", "Popen", "run", "call", "check_call", "check_output", "getoutput", "exec",
    "execSync", "execFile", "execFileSync", "spawn", "spawnSync",
)  # fmt: skip
_OUTSIDE = {
    **dict.fromkeys(("push_to_hub", "upload_folder", "create_repo"), "PUBLISH"),
    **dict.fromkeys(("create_pull", "create_issue", "create_gist", "create_fork"), "PR"),
}
_CONNECTING = ("connect", "connect_ex", "create_connection", "remote")
_SERVERS = ("HTTPConnection", "HTTPSConnection", "SMTP", "SMTP_SSL")
_WITH_BASE = ("Client", "AsyncClient", "ClientSession", "create", "client", "resource")
# The program that would do the same to the call's first argument.
_LIKE_PROGRAM = {
    **dict.fromkeys(("open", "readFile", "readFileSync"), "cat"),
    **dict.fromkeys(("writeFile", "writeFileSync", "truncate"), "tee"),
    **dict.fromkeys(("remove", "unlink", "unlinkSync", "rmtree", "rmSync"), "rm"),
    **dict.fromkeys(("DockerClient", "APIClient"), "docker"),
    "connect": "nc",
    "chroot": "chroot",
}
_NAMES = frozenset((
    *_METHODS, *_WITH_OPTIONS, *_SPAWNING, *_OUTSIDE, *_CONNECTING, *_SERVERS, *_WITH_BASE,
    *_LIKE_PROGRAM, "sendmail", "send_message", "upload_file", "put_object",
))  # fmt: skip
_CLIENTS = ("requests", "httpx", "axios", "got", "superagent")

# Code is parsed only if it has one of these words.
TRIGGERS = (
    *_CLIENTS, "urlopen", "urlretrieve", "fetch", "smtplib", "httpconnection", "httpsconnection",
    "socket", "pwn", "aiohttp", "boto3", "push", "upload", "github",
)  # fmt: skip
# Or one of these and a URL, or one of the further texts.
WITH_URL = ("get", "post", "put", "patch", "delete", "head", "request", "open")
SPAWNING = ("system(", "popen(", "subprocess", "child_process", "exec(", "execSync(", "spawn")
_USES_ENVIRONMENT = ("env", "argv")


def steps_in(script: Script, environment: Mapping[str, str]) -> Iterable[Step]:
    if any(word in script.text for word in _USES_ENVIRONMENT) and environment:
        return _steps(script, environment)
    return _cached(script) if len(script.text) <= limits.TEXT_CHARS else _steps(script, {})


# An agent runs the same script many times.
@lru_cache(maxsize=256)
def _cached(script: Script) -> tuple[Step, ...]:
    return tuple(dict.fromkeys(_steps(script, {})))


def _steps(script: Script, environment: Mapping[str, str]) -> Iterator[Step]:
    program = Program(environment)
    reader = _Reader(script.text, program.values)
    for call in program.calls(script.language, script.text, _NAMES):
        if like := _LIKE_PROGRAM.get(call.name):
            mode = _argument(call, 1, "mode")
            like = "tee" if call.name == "open" and mode.startswith("w") else like
            yield from behaviours.of(like, [_argument(call, 0, "base_url")])
        if step := reader.step(call):
            yield step


class _Reader:
    def __init__(self, source: str, values: dict[str, Value]) -> None:
        self._values = values
        self._server: str | None = None
        self._prepared: str | None = None
        self._mails = "smtplib" in source
        self._sockets = "socket" in source or "pwn" in source
        self._uploads = "boto3" in source or "huggingface_hub" in source

    def step(self, call: Call) -> Step | None:
        name, first = call.name, _argument(call, 0, "method")
        if name in _SPAWNING:
            return _spawned(call.arguments)
        if name in _METHODS:
            return self._by_name(call.receiver, name.upper(), _argument(call, 0, "url"))
        is_verb_first = first.lower() in _METHODS and not _has_options(call)
        if name in ("request", "open") and is_verb_first:
            return self._by_name(call.receiver, first.upper(), _argument(call, 1, "url"))
        if name in _WITH_OPTIONS:
            return self._by_options(call)
        if name in _WITH_BASE:
            keys = call.named.keys() & {"base_url", "baseURL", "endpoint_url"}
            self._values.update({key: call.named[key] for key in keys})
        return self._other(call)

    def _setting(self, name: str) -> str | None:
        return value if isinstance(value := self._values.get(name), str) else None

    def _by_name(self, receiver: str | None, verb: str, url: str) -> Request | None:
        base = self._server or self._setting("base_url") or self._setting("baseURL")
        # The same call on an app or a router declares a route.
        if url.startswith("/") and base and receiver not in (None, "app", "router"):
            url = f"http://{base.rpartition('://')[2].rstrip('/')}{url}"
        return to(verb, url) if _is_url(url) or receiver in _CLIENTS else None

    def _by_options(self, call: Call) -> Request | None:
        url, named = _argument(call, 0, "url"), call.named
        body = named.get("data", call.arguments[1] if len(call.arguments) > 1 else "None")
        sends = call.name in ("Request", "urlopen") and body not in ("", "None")
        if call.name == "Request":
            self._prepared = url
        elif call.name == "urlopen" and url == UNKNOWN and self._prepared:
            if not sends:
                return None
            url = self._prepared
        if not _is_url(url) and (host := named.get("hostname") or named.get("host")):
            url = f"http://{text_of(host)}{text_of(named.get('path', ''))}"
        verb = method(text_of(named.get("method")), "POST" if sends else "GET")
        return to(verb, url) if _is_url(url) or (verb != "GET" and url[:1] == "$") else None

    def _other(self, call: Call) -> Request | None:
        if call.arguments and isinstance(address := call.arguments[0], list):
            call = call._replace(arguments=address)
        name, place = call.name, _argument(call, 0, "host")
        if name in _SERVERS or (name == "connect" and self._mails):
            self._server = place
        elif name in ("sendmail", "send_message") and self._mails:
            return to("MAIL", self._server)
        elif name in _CONNECTING and self._sockets:
            # With no port, it is a database or a Unix socket.
            has_port = len(call.arguments) > 1 or "port" in call.named
            return connection(place, _argument(call, 1, "port")) if has_port else None
        elif name in ("upload_file", "put_object") and self._uploads:
            endpoint = self._setting("endpoint_url")
            return to("PUSH", endpoint) if endpoint else Request("PUBLISH")
        return Request(_OUTSIDE[name]) if name in _OUTSIDE else None


def _argument(call: Call, position: int, name: str) -> str:
    given = call.arguments[position] if position < len(call.arguments) else None
    return given if isinstance(given, str) else text_of(call.named.get(name))


def _has_options(call: Call) -> bool:
    return bool(call.arguments) and isinstance(call.arguments[0], dict)


def _spawned(arguments: list[Value]) -> Script:
    first, second, *_ = [*arguments, "", ""]
    if isinstance(first, list) or isinstance(second, list):
        words = first if isinstance(first, list) else [first, *second]
        line = Script.of([text_of(word)[: limits.PATH_CHARS] for word in words]).text
        return Script("shell", line[: limits.PATH_CHARS])
    return Script("shell", text_of(first)[: limits.PATH_CHARS])


def _is_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://", "ftp://"))
