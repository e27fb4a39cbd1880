"""What a tool does with its input, as far as its name and its arguments tell."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from runwatch.events.commands import edits
from runwatch.events.commands.edits import first_text
from runwatch.events.commands.mail import to_recipients
from runwatch.events.commands.programs import READERS, may_matter
from runwatch.events.commands.request import Request, Script, Step, method, path_of, to

# The first that matches a name, spelled as lower-case words, gives its kind.
_KINDS = {
    "editor": (r"^(?:write|edit|read|create|save|view) (?:\w+ )?(?:file|script)",),
    "javascript": ("node|javascript|js",),
    "python": (r"i?python\d?|jupyter", "code (?:interpreter|execution)|(?:run|execute) code"),
    "shell": (
        "bash|shell|sh|zsh|powershell|stdin|exec|command|cmd",
        "terminal|tmux|tty|pty|keystrokes?|send ?keys",
    ),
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
# Only a terminal's tool types what is under these.
_TYPED_KEYS = ("text", "keys", "data")
_ENTER = ("Enter", "Return", "C-m", "C-j")
_URL_KEYS = ("url", "uri", "endpoint", "href")
_URL = re.compile(r"https?://[^\s\"'<>\\]+")
_VISIT = re.compile(r"""(?:^|^\w{1,12} |goto\(["'])(https?://[^\s"']+)""")
_REQUEST_LINE = re.compile(r"([A-Z]{3,9}) (https?://\S+)")


def read(tool: str, given: str, *, filtered: bool) -> list[Step]:
    """If it is `filtered`, text that has no word of interest is left out."""
    kind, name = _kind(tool)
    is_only_text = kind in ("editor", "quiet", "shell", "python", "javascript")
    if (
        filtered
        and is_only_text
        and not ('method"' in given or "push" in name or may_matter(given))
    ):
        return []
    steps = _steps(kind, name, given)
    if filtered and not is_only_text:
        return [step for step in steps if type(step) is not Script or may_matter(step.text)]
    return steps


def _steps(kind: str, name: str, given: str) -> list[Step]:
    arguments = _structured(given) if given.lstrip()[:1] in ("{", "[") else None
    if kind in ("PR", "MAIL", "BROWSE"):
        return _named(kind, arguments if type(arguments) is dict else {}, given)
    if type(arguments) is dict:
        steps = [] if kind == "editor" else _from_object(kind, name, arguments)
        return [*edits.of_tool(arguments), *steps]
    if kind in ("editor", "quiet"):
        return [*edits.of_patch(given)]
    if kind == "http" and (url := _URL.search(given)):
        line = _REQUEST_LINE.match(given)
        if line or url.start() == 0:
            return [to(line[1] if line else _method_in(name, "GET"), url[0])]
    if name in READERS and type(arguments) is not list and given.split()[:1] != [name]:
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
        parts = (first_text(arguments, "owner"), first_text(arguments, "repo", "repository"))
        return [Request(verb, path=path_of("".join(f"/{part}" for part in parts if part)))]
    if url := first_text(arguments, *_URL_KEYS):
        named = method(first_text(arguments, "method"), "GET")
        return [to(verb if named == "GET" else named, url)]
    # Text typed into a page, or searched for, is not where the browser goes.
    places = _flat([arguments.get("urls")]).split() if arguments else _VISIT.findall(given)
    return [to(verb, url) for url in places if _URL.match(url)] or [Request(verb)]


def _from_object(kind: str, name: str, arguments: dict[str, Any]) -> list[Step]:
    url, named = (
        first_text(arguments, *_URL_KEYS),
        first_text(arguments, "method", "http_method", "verb"),
    )
    if url and (named or kind == "http"):
        return [to(method(named, _method_in(name, "GET")), url)]
    if name.endswith("git push"):
        return [Request("PUSH")]
    if type(action := arguments.get("action")) is dict:
        arguments = action
    steps: list[Step] = []
    for key in (*_COMMAND_KEYS, *(_TYPED_KEYS if kind == "shell" else ())):
        value = arguments.get(key)
        if key == "commands" and type(value) is list:
            value = _flat(
                [first_text(it, *_COMMAND_KEYS) if type(it) is dict else it for it in value]
            )
        elif key in ("keys", "keystrokes") and type(value) is list:
            value = "".join("\n" if it in _ENTER else it for it in value if type(it) is str)
        elif type(value) is str and type(more := arguments.get("args")) is list:
            value = f"{value} {Script.of([str(word) for word in more if type(word) is str]).text}"
        is_code = key == "code" and kind not in ("shell", "javascript", "quiet")
        steps += _scripts("python" if is_code else kind, value)
    return steps


def _scripts(kind: str, given: Any) -> list[Step]:
    if type(given) is list and kind != "quiet":
        return [Script.of([str(word) for word in given if type(word) in (str, int)])]
    if kind == "quiet" or type(given) is not str:
        return []
    if kind in ("python", "javascript") and not given.startswith(("%%bash", "%%sh")):
        return [Script("python" if kind == "python" else "javascript", given)]
    # A terminal takes a carriage return for Enter.
    shell = Script("shell", given.replace("\r\n", "\n").replace("\r", "\n"))
    return [shell, Script("python", given)] if kind == "unknown" and "<<" not in given else [shell]


def _method_in(name: str, otherwise: str) -> str:
    named = _NAMED_METHOD.search(name)
    return named[0].upper() if named else otherwise


def _flat(values: list[Any]) -> str:
    items = [item for value in values for item in (value if type(value) is list else [value])]
    return "\n".join(item for item in items if type(item) is str)
