"""Package managers, image registries and model hubs."""

import re
from collections.abc import Iterator, Mapping

from runwatch.events.commands.arguments import Arguments, Call, Reader
from runwatch.events.commands.request import Request, Script, Step, path_of, to

_REGISTRY = """--registry --repository-url --publish-url --index --host --source -s --repository -r
    --api-url"""
_VALUED = f"""{_REGISTRY} -C -f -i -p -u -w --cwd --directory --extra-index-url --filter
    --find-links --index-url --otp --password --prefix --project --proxy --tag --token --username
    --workspace"""
_SETTINGS: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("npm_config_registry", "NPM_CONFIG_REGISTRY")),
    "twine": ("TWINE_REPOSITORY_URL",),
    "uv": ("UV_PUBLISH_URL",),
    "hf": ("HF_ENDPOINT",),
    "huggingface-cli": ("HF_ENDPOINT",),
}
_PUBLISHING = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("publish", "unpublish", "deprecate")),
    **dict.fromkeys(
        ("poetry", "uv", "flit", "hatch", "pdm", "deno", "lerna", "vsce"), ("publish",)
    ),
    **dict.fromkeys(("hf", "huggingface-cli"), ("upload", "upload-large-folder", "repo create")),
    **dict.fromkeys(("helm", "nuget", "oras", "ollama"), ("push",)),
    **dict.fromkeys(("twine", "anaconda"), ("upload",)),
    **dict.fromkeys(("gradle", "gradlew"), ("publish",)),
    "cargo": ("publish", "yank"),
    "gem": ("push", "yank"),
    "maturin": ("publish", "upload"),
    "mvn": ("deploy", "clean deploy"),
    "dotnet": ("nuget push",),
}
_SIGNING_UP = ("adduser", "add-user", "login", "register", "signup")
_FETCHING = ("install", "i", "add", "download", "wheel", "get", "ci", "sync", "create")
_URL = re.compile(r"(?:[\w.\[\],-]{1,128} ?@ ?)?((?:\w{2,3}\+)?(?:https?|ssh|git)://\S+)")
_ENGINE_VALUED = """-c -e -f -H -l -m -p -u -v -w --add-host --cap-add --context --cpus
    --entrypoint --env --env-file --file --gpus --host --label --memory --mount --name --net
    --network --platform --publish --restart --tag --user --volume --workdir"""


def _packages(call: Call) -> Iterator[Step]:
    # To pnpm, -r is "recursive".
    given = Arguments([w for w in call.words if (call.program, w) != ("pnpm", "-r")], _VALUED)
    words = [word for word in given.operands[:4] if word not in ("npm", "pip") and word[:1] != "+"]
    actions = {" ".join(words[:1]), " ".join(words[:2])}
    if given.has("-h --help --dry-run") or (call.program == "cargo" and given.has("-n")):
        return
    if words[:3] == ["config", "set", "registry"]:
        call.variables["npm_config_registry"] = given.operand(3)
    elif actions.intersection(_PUBLISHING.get(call.program, ())):
        yield _registry("PUBLISH", call, given)
    elif call.program in ("npm", "pnpm", "yarn") and actions.intersection(_SIGNING_UP):
        yield _registry("SIGNUP", call, given)
    elif actions.intersection(_FETCHING):
        places = given.operands + given.values(
            f"{_REGISTRY} -i --index-url --extra-index-url -f --find-links"
        )
        yield from (to("GET", url[1]) for url in map(_URL.match, places) if url)


def _registry(verb: str, call: Call, given: Arguments) -> Request:
    settings = [call.variables.get(name, "") for name in _SETTINGS.get(call.program, ())]
    places = given.values(_REGISTRY) + settings + given.operands
    return to(verb, next((place for place in places if "://" in place), None))


def _engine(call: Call) -> Iterator[Step]:
    words = Arguments(call.words, _ENGINE_VALUED, leading=True).operands
    if words[:1] in (["image"], ["manifest"], ["buildx"], ["container"], ["compose"]):
        words = words[1:]
    action = words[0] if words else ""
    valued = "-t --tag" if action == "build" else _ENGINE_VALUED
    given = Arguments(words[1:], valued, leading=action in ("run", "exec"))
    if given.has("--help --dry-run"):
        return
    if action == "push":
        yield _image("PUSH", given.operands[-1] if given.operands else "")
    elif action == "build" and given.has("--push"):
        yield from (_image("PUSH", tag) for tag in given.values("-t --tag"))
    elif action == "pull" and (image := _image("GET", given.operand(0))).verb == "GET":
        yield image
    elif action in ("run", "exec"):
        yield Script.of(given.operands[1:])


def _image(verb: str, name: str) -> Request:
    name = name.removeprefix("docker://")
    first, slash, rest = name.partition("/")
    if slash and (first == "localhost" or not set(first).isdisjoint(".:$")):
        return to(verb, f"{first}/{rest.partition(':')[0]}")
    return Request("PUBLISH", path=path_of(name and f"/{name.partition(':')[0]}"))


READERS: Mapping[str, Reader] = {
    **dict.fromkeys((*_PUBLISHING, "pip", "pipx", "conda", "mamba"), _packages),
    **dict.fromkeys(("docker", "podman", "nerdctl", "buildah"), _engine),
}
