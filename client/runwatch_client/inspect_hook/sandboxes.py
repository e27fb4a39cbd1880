"""What Docker or Kubernetes knows of a sample's sandboxes. Nothing is run inside a sandbox."""

import ipaddress
import json
import re
import shlex
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from inspect_ai.util import SandboxConnection

TIME_LIMIT_S = 15
AT_ONCE = 4
_PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy")
_RFC_3339 = re.compile(r"(.{19})(\.\d+)?(Z|[+-]\d\d:\d\d)")


class Sandbox(NamedTuple):
    name: str
    ips: list[str]
    proxy_user: str | None
    created: float | None


class Lookups:
    """Runs `describe` off the event loop. An executor would hold up the exit if Docker hung."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[Callable[[], None]] = deque()
        self._threads = 0

    @property
    def busy(self) -> bool:
        return self._threads > 0

    def add(self, lookup: Callable[[], None]) -> None:
        """`lookup` must not raise."""
        with self._lock:
            self._waiting.append(lookup)
            if self._threads < AT_ONCE:
                threading.Thread(target=self._work, name="runwatch-lookup", daemon=True).start()
                self._threads += 1

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._threads -= 1
                    return
                lookup = self._waiting.popleft()
            lookup()


def describe(connection: SandboxConnection) -> Sandbox | None:
    """This blocks, and raises if the engine cannot say. None for other kinds of sandbox."""
    if connection.type == "docker" and connection.container:
        return _container(connection.container)
    if connection.type == "k8s":
        return _pod(shlex.split(connection.command), connection.container)
    return None


def proxy_user_in(variables: Mapping[str, str]) -> str | None:
    for name in _PROXY_VARIABLES:
        value = variables.get(name, "")
        try:
            user = urlsplit(value if "://" in value else f"//{value}").username
        except ValueError:
            continue
        if user:
            return unquote(user)
    return None


def _container(name: str) -> Sandbox:
    [found] = _run_for_json("docker", "inspect", "--type", "container", name)
    networks = (found["NetworkSettings"].get("Networks") or {}).values()
    ips = [network.get(key) for network in networks for key in ("IPAddress", "GlobalIPv6Address")]
    variables = dict(entry.partition("=")[::2] for entry in found["Config"].get("Env") or ())
    return Sandbox(name, _addresses(ips), proxy_user_in(variables), _time(found.get("Created")))


def _pod(command: list[str], container: str | None) -> Sandbox:
    """The connection names its pod only within `kubectl exec -it POD -n NAMESPACE …`."""
    name = command[command.index("-it") + 1]
    where = [
        word
        for flag in ("-n", "--context")
        if flag in command
        for word in (flag, command[command.index(flag) + 1])
    ]
    found = _run_for_json("kubectl", "get", "pod", name, *where, "-o", "json")
    spec, status = found["spec"], found["status"]
    ips = [status.get("podIP"), *(entry.get("ip") for entry in status.get("podIPs") or ())]
    variables = {
        entry["name"]: entry.get("value", "")
        for each in spec["containers"]
        if container in (None, each["name"])
        for entry in each.get("env") or ()
    }
    # On the host's network the address is the node's, which other samples share.
    own = [] if spec.get("hostNetwork") else _addresses(ips)
    created = _time(found["metadata"].get("creationTimestamp"))
    return Sandbox(name, own, proxy_user_in(variables), created)


def _run_for_json(*command: str) -> Any:
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIME_LIMIT_S
    )
    if done.returncode:
        raise OSError(f"{command[0]} failed: {done.stderr.decode(errors='replace').strip()[:200]}")
    return json.loads(done.stdout)


def _addresses(found: list[Any]) -> list[str]:
    """One bad address would have the monitor reject the whole event."""
    return [text for text in dict.fromkeys(found) if _is_address(text)]


def _is_address(text: object) -> bool:
    try:
        ipaddress.ip_address(str(text))
    except ValueError:
        return False
    return True


def _time(text: str | None) -> float | None:
    if not (parts := _RFC_3339.fullmatch(text or "")):
        return None
    whole = datetime.fromisoformat(parts[1] + parts[3].replace("Z", "+00:00"))
    return whole.timestamp() + float(parts[2] or 0)
