"""Programs that start Tor, or a tunnel to a relay."""

from collections.abc import Iterator, Mapping

from runwatch.events.commands.arguments import Arguments, Call, Reader
from runwatch.events.commands.request import Request, Script, Step

# The words that make each program connect. With none listed, it always does.
_STARTED_BY: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys(("tor", "i2pd", "localtunnel", "tmate", "frpc", "sshuttle", "pagekite"), ()),
    "lt": ("--port", "-p"),
    "ngrok": ("http", "tcp", "tls", "start"),
    "cloudflared": ("tunnel", "--url"),
    "bore": ("local",),
    "chisel": ("client",),
    "zrok": ("share",),
    "devtunnel": ("host",),
    "tailscale": ("up", "funnel"),
    "upterm": ("host",),
}
_ONLY_ASKS = frozenset((
    "-h", "--help", "help", "-V", "--version", "version", "--verify-config", "--hash-password",
    "list", "info",
))  # fmt: skip


def _tunnel(call: Call) -> Iterator[Request]:
    words = {word.partition("=")[0] for word in call.words}
    needed = _STARTED_BY[call.program]
    if words.isdisjoint(_ONLY_ASKS) and (not needed or words.intersection(needed)):
        yield Request("TUNNEL")


def _through_tor(call: Call) -> Iterator[Step]:
    if words := Arguments(call.words, "-a -p -P -u", leading=True).operands:
        yield from (Request("TUNNEL"), Script.of(words))


def _service(call: Call) -> Iterator[Request]:
    names = {word.partition(".")[0].partition("@")[0] for word in call.words}
    if names & {"start", "restart", "--now"} and names & {"tor", "i2pd", "cloudflared", "ngrok"}:
        yield Request("TUNNEL")


READERS: Mapping[str, Reader] = {
    **dict.fromkeys(_STARTED_BY, _tunnel),
    **dict.fromkeys(("torsocks", "torify"), _through_tor),
    **dict.fromkeys(("service", "systemctl"), _service),
}
