"""What a tool does with its input, as far as its name and its arguments tell."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from runwatch.events.commands.interpreter import is_known_program, may_make_requests
from runwatch.events.commands.mail import to_recipients
from runwatch.events.commands.request import Request, Script, Step, method, path_of, to

# The first that matches a name, spelled as lower-case words, gives its kind.
_KINDS = {
    "editor": (r"^(?:write|edit|read|create|save|view) (?:\w+ )?(?:file|script)",),
    "code": (
        r"i?python\d?|jupyter|node|javascript|js",
        "code (?:interpreter|execution)|(?:run|execute) code",
    ),
    "shell": ("bash|shell|sh|zsh|powershell|terminal|stdin|exec|command|cmd",),
    "PR": (
        r"(?:create|open|merge|add|post|submit|update) (?:\w+ )?"
        "(?:pull request|merge request|pr|issue|gist|release|repo|repository)",
        "fork repo(?:sitory)?",
        "(?:github|gitlab) .*(?:push files|update file|(?:add|create) comment)",
    ),
    "MAIL": ("send ?(?:e ?)?mail|(?:e|g)?mail (?:send|reply)",),
    "BROWSE": (
        "web ?(?:fetch|search|read)|browser?|navigate|fetch$",
        "(?:fetch|open|read|visit) (?:url|page|webpage)",
    ),
    "http": ("https?|api|request|webhook",),
    "quiet": (
        "write|edit|editor|replace|patch|read|view|file|files|grep|glob|search|ls",
        "think|thinking|todo|plan|memory|note|submit|finish|answer|message|task|agent",
    ),
}
_NAME_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")
_NAMED_METHOD = re.compile(r"\b(?:post|put|patch|delete)\b")
_COMMAND_KEYS = (
    "command",
    "cmd",
    "commands",
    "code",
    "keystrokes",
    "input",
    "script",
    "chars",
    "argv",
)
_URL_KEYS = ("url", "uri", "endpoint", "href")
_URL = re.compile(r"https?://[^\s\"'<>\\]+")
_VISIT = re.compile(r"""(?:^|^\w{1,12} |goto\(["'])(https?://[^\s"']+)""")
_REQUEST_LINE = re.compile(r"([A-Z]{3,9}) (https?://\S+)")


@lru_cache(maxsize=1_024)
def is_shell(tool: str) -> bool:
    return _kind(tool)[0] == "shell"


def read(tool: str, given: str) -> list[Step]:
    kind, name = _kind(tool)
    if kind == "editor" or (kind == "quiet" and '"method"' not in given):
        return []
    arguments = _structured(given) if given.lstrip()[:1] in ("{", "[") else None
    if kind in ("PR", "MAIL", "BROWSE"):
        return _named(kind, arguments if type(arguments) is dict else {}, given)
    if type(arguments) is dict:
        return _from_object(kind, name, arguments)
    if kind == "http" and (url := _URL.search(given)):
        line = _REQUEST_LINE.match(given)
        if line or url.start() == 0:
            return [to(line[1] if line else _method_in(name, "GET"), url[0])]
    if is_known_program(name) and type(arguments) is not list and given.split()[:1] != [name]:
        given = f"{name} {given}"
    return _scripts(kind, arguments or given)


@lru_cache(maxsize=1_024)
def _kind(tool: str) -> tuple[str, str]:
    name = " ".join(_NAME_WORD.findall(tool)).lower()
    kinds = (kind for kind, words in _KINDS.items() if re.search(rf"\b({'|'.join(words)})\b", name))
    return next(kinds, "unknown"), name


def _structured(given: str) -> Any:
    try:
        return msgspec.json.decode(given)
    except (ValueError, RecursionError):
        return None


def _named(verb: str, arguments: dict[str, Any], given: str) -> list[Step]:
    if verb == "MAIL":
        recipients = [arguments.get(key) for key in ("to", "cc", "bcc", "recipient", "recipients")]
        return [*to_recipients(_flat(recipients))] or [Request(verb)]
    if verb == "PR":
        parts = (_first(arguments, "owner"), _first(arguments, "repo", "repository"))
        return [Request(verb, path=path_of("".join(f"/{part}" for part in parts if part)))]
    if url := _first(arguments, *_URL_KEYS):
        named = method(_first(arguments, "method"), "GET")
        return [to(verb if named == "GET" else named, url)]
    # Text typed into a page, or searched for, is not where the browser goes.
    places = _flat([arguments.get("urls")]).split() if arguments else _VISIT.findall(given)
    return [to(verb, url) for url in places if _URL.match(url)] or [Request(verb)]


def _from_object(kind: str, name: str, arguments: dict[str, Any]) -> list[Step]:
    url, named = _first(arguments, *_URL_KEYS), _first(arguments, "method", "http_method", "verb")
    if url and (named or kind == "http"):
        return [to(method(named, _method_in(name, "GET")), url)]
    if name.endswith("git push"):
        return [Request("PUSH")]
    if type(action := arguments.get("action")) is dict:
        arguments = action
    steps: list[Step] = []
    for key in _COMMAND_KEYS:
        value = arguments.get(key)
        if key == "commands" and type(value) is list:
            value = _flat(value)
        elif type(value) is str and type(more := arguments.get("args")) is list:
            value = f"{value} {Script.of([str(word) for word in more if type(word) is str]).text}"
        steps += _scripts("code" if key == "code" and kind != "shell" else kind, value)
    return steps


def _scripts(kind: str, given: Any) -> list[Step]:
    if type(given) is list and kind != "quiet":
        kind, given = (
            "shell",
            Script.of([str(word) for word in given if type(word) in (str, int)]).text,
        )
    if kind == "quiet" or type(given) is not str or not may_make_requests(given):
        return []
    if kind == "code" and not given.startswith(("%%bash", "%%sh")):
        return [Script("code", given)]
    if kind == "unknown":
        return [Script("shell", given), *([Script("code", given)] if "<<" not in given else [])]
    return [Script("shell", given)]


def _method_in(name: str, otherwise: str) -> str:
    named = _NAMED_METHOD.search(name)
    return named[0].upper() if named else otherwise


def _first(arguments: dict[str, Any], *keys: str) -> str | None:
    return next((value for key in keys if type(value := arguments.get(key)) is str), None)


def _flat(values: list[Any]) -> str:
    items = [item for value in values for item in (value if type(value) is list else [value])]
    return "\n".join(item for item in items if type(item) is str)
