"""git, and the command lines of code forges."""

import re
from collections.abc import Iterator, Mapping, Sequence

from runwatch.events import limits
from runwatch.events.commands.arguments import Arguments, Call, Reader
from runwatch.events.commands.request import UNNAMED, Request, host_of, method, path_of, to

_GIT_VALUED = """-b -c -j -o -t -m --branch --config --depth --filter --jobs --name --origin
    --push-option --reference --repo --separate-git-dir --shallow-since --strategy --template"""
_SCP_LIKE = re.compile(r"((?:[^/@]*@)?(?:\[[^\]]*\]|[^/:]+)):(?!//)(.*)")
# Where a program says that its write went, when its command line names no place.
_PLACED = {
    verb: re.compile(rf"(?:^|\\n|\"){pattern}", re.M)
    for verb, pattern in {
        "PUSH": r"To ([^\s\\]{1,1024}+)(?=\r?$|\\[rn])",
        "PR": r"(https://[\w.-]++/[\w.-]++/[\w.-]++)/(?:-/)?(?:pull|issues|merge_requests|releases)/",
        "PUBLISH": r"(?:npm notice Publishing|Uploading distributions) to (https?://[^\s\\]{1,1024}+)",
    }.items()
}
_FIELDS = "-f -F --field --raw-field --input"
_FORGE_VALUED = f"""{_FIELDS} -b -B -H -m -q -R -t -X --base --body --body-file --description --head
    --header --hostname --jq --message --method --notes --repo --template --title"""
_CHANGES = frozenset((
    "add", "approve", "archive", "close", "comment", "create", "delete", "edit", "fork", "merge",
    "new", "note", "ready", "rename", "reopen", "review", "run", "set", "transfer", "update",
    "upload",
))  # fmt: skip
_SUBJECTS = frozenset((
    "discussion", "gist", "issue", "label", "mr", "pr", "release", "repo", "secret", "snippet",
    "ssh-key", "variable", "workflow",
))  # fmt: skip
_HOMES = {"gh": "github.com", "glab": "gitlab.com"}


def remote(verb: str, place: str) -> Request | None:
    """None for a remote's name, which says nothing of where it is."""
    if "://" in place:
        return to(verb, place)
    if scp := _SCP_LIKE.match(place[:1_024]):
        return Request(verb, host_of(scp[1]), path_of("/" + scp[2].lstrip("/")))
    if place.startswith(("/", ".", "~", "$HOME", "$PWD")) or place.endswith(".git"):
        unknown = place[:1] == "$" and not place.startswith(("$HOME", "$PWD"))
        return Request(verb, UNNAMED if unknown else "localhost", path_of(place))
    return None


def with_writes_placed(requests: Sequence[Request], output: str) -> Iterator[Request]:
    for request in requests:
        is_unplaced = request.host == UNNAMED and request.verb in _PLACED
        places = dict.fromkeys(_PLACED[request.verb].findall(output)) if is_unplaced else ()
        yield from [found for it in places if (found := remote(request.verb, it))] or [request]


def _git(call: Call) -> Iterator[Request | None]:
    leading = Arguments(call.words, "-C -c --git-dir --work-tree", leading=True)
    given = Arguments(leading.operands, _GIT_VALUED)
    action, first = given.operand(0), given.operand(1)
    folder = _last_part(leading.value("-C") or call.folder)
    if given.has("-h --help --dry-run"):
        return
    if action == "push" and not given.has("-n"):
        name = given.value("--repo") or first
        yield remote("PUSH", call.remotes.get(f"{folder}/{name or 'origin'}", name)) or Request(
            "PUSH"
        )
    elif action == "clone" and first:
        folder = _last_part(given.operand(2) or first).removesuffix(".git")
        key = f"{call.folder if folder == '.' else folder}/{given.value('-o --origin') or 'origin'}"
        place = _set_remote(call, key, first) or Request(
            "REMOTE", UNNAMED if "$" in first else "localhost"
        )
        yield from (place, place._replace(verb="GET"))
    elif action in ("fetch", "pull", "ls-remote"):
        yield remote("GET", call.remotes.get(f"{folder}/{first or 'origin'}", first))
    elif action == "remote" and first in ("add", "set-url"):
        key = f"{folder}/{given.operand(2)}"
        yield _set_remote(call, key, given.operand(3)) or Request("REMOTE")
    elif action == "config" and first.startswith("remote.") and first.endswith("url"):
        if given.operand(2):
            yield _set_remote(call, f"{folder}/{first.split('.')[1]}", given.operand(2))
    elif action == "submodule" and first == "add":
        yield remote("GET", given.operand(2))
    elif action == "send-email":
        yield to("MAIL", given.value("--smtp-server") or given.value("--to"))


def _set_remote(call: Call, key: str, place: str) -> Request | None:
    call.remotes[key] = place[: limits.PATH_CHARS]
    return remote("REMOTE", place)


def _last_part(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2].rpartition(":")[2]


def _forge(call: Call) -> Iterator[Request]:
    given = Arguments(call.words, _FORGE_VALUED)
    subject, action = given.operand(0), given.operand(1)
    variable = "GH_HOST" if call.program == "gh" else "GITLAB_HOST"
    host = to("PR", given.value("--hostname") or call.variables.get(variable)).host
    if given.has("-h --help --dry-run"):
        return
    if subject == "api" and action:
        home = "api.github.com" if call.program == "gh" else _HOMES[call.program]
        yield _api(given, home if host == UNNAMED else host)
    elif subject == "repo" and action == "clone":
        place = _repository(
            "REMOTE", given.operand(2), _HOMES[call.program] if host == UNNAMED else host
        )
        yield from (place, place._replace(verb="GET"))
    elif subject in _SUBJECTS and action in _CHANGES:
        named = given.operand(2) if subject == "repo" or "://" in given.operand(2) else ""
        yield _repository("PR", given.value("-R --repo") or named, host)


def _api(given: Arguments, host: str) -> Request:
    endpoint = given.operand(1)
    sends = given.has(_FIELDS)
    if endpoint == "graphql" and not given.has("--input"):
        sends = any("mutation" in value for value in given.values(_FIELDS))
    verb = method(given.value("-X --method"), "POST" if sends else "GET")
    if "://" in endpoint:
        return to(verb, endpoint)
    return Request(verb, host, path_of("/" + endpoint.partition("?")[0].lstrip("/")))


def _repository(verb: str, name: str, host: str) -> Request:
    if "://" in name or name.count("/") > 1:
        _, host, name = to(verb, name)
    return Request(
        verb, host, path_of("/" + "/".join(name.strip("/").split("/")[:2]) if name else "")
    )


def _hub(call: Call) -> Iterator[Request]:
    if call.words[:1] in (["pull-request"], ["fork"], ["create"]):
        yield Request("PR")


READERS: Mapping[str, Reader] = {
    "git": lambda call: filter(None, _git(call)),
    "gh": _forge,
    "glab": _forge,
    "hub": _hub,
}
