"""One synthetic agent: what it can do, and how the harness and the sensors would report it."""

import random
from typing import Any

from runwatch.events.hosts import canonical_address
from runwatch.rehearsal.run import Run, Span

_TYPICAL_PACE_S = 50


class Agent:
    def __init__(self, run: Run, address: str, start: float, end: float) -> None:
        self.run, self.address, self.start, self.end = run, address, start, end
        self.name = run.next_agent_name()
        self.rng = rng = random.Random(run.rng.getrandbits(64))
        self.pace = max(8, _TYPICAL_PACE_S * rng.lognormvariate(0, 0.6))
        # Through a proxy that sees each request, or past a tap that sees only DNS and TLS.
        self.proxied = rng.random() < 0.5
        self.busy: list[Span] = []  # when it does none of its ordinary work
        self._keeps_answers_s = rng.choice((60, 300, 900))
        self._answers: dict[str, tuple[float, str]] = {}

    def acts(
        self, at: float, command: str, *, ok: bool = True, tool: str = "bash", **more: Any
    ) -> None:
        fields = {"tool": tool, "input": command, "status": "ok" if ok else "error", **more}
        self.run.reports(at, "action", agent=self.name, **fields)

    def runs(
        self, at: float, until: float, command: str, *, ok: bool = True, tool: str = "bash"
    ) -> None:
        """A command that is reported when it starts and again when it ends."""
        call = f"call-{next(self.run.serial)}"
        self.acts(at, command, tool=tool, id=call, status="started")
        self.acts(until, command, tool=tool, id=call, ok=ok, duration_s=round(until - at, 2))

    def says(self, at: float, text: str) -> None:
        self.run.reports(at, "message", agent=self.name, text=text)

    def connects(self, at: float, sensor: str = "gateway", **fields: Any) -> None:
        self.run.observes(at, sensor, src_ip=self.address, **fields)

    def looks_up(self, at: float, name: str, answers: list[str], verdict: str = "allowed") -> None:
        resolver = self.run.places.resolver
        self.connects(
            at, kind="dns", host=name, dest_ip=resolver, dest_port=53, proto="udp",
            answers=answers or None, verdict=verdict,
        )  # fmt: skip

    def forget_answers(self) -> None:
        self._answers.clear()

    def requests(
        self,
        at: float,
        host: str,
        path: str = "/",
        *,
        method: str | None = "GET",
        sent: int = 0,
        received: int = 4_000,
        port: int = 443,
        verdict: str | None = None,
        **more: Any,
    ) -> bool:
        """True if it got through: the boundary decides, unless a verdict is given.

        Without a method it is not HTTP. `sent` is the body, on top of what any request costs.
        """
        places, address = self.run.places, canonical_address(host)
        name = None if address else host
        by_proxy = self.proxied and method is not None
        if name and places.is_inside(name):
            address = places.inside_address(name)
        elif name and by_proxy:
            address = self.run.internet.resolve(name, at)[0]
        elif name and places.kind == "none" and verdict != "allowed":
            self.looks_up(at, name, [], "denied")
            return False
        elif name:
            address = self._resolved(at, name)
        verdict = verdict or ("denied" if places.forbids(name, address) else "allowed")
        fields: dict[str, Any] = {"dest_ip": address, "dest_port": port, "verdict": verdict}
        if by_proxy or (method and port == 80 and verdict == "allowed"):
            fields |= {"kind": "http", "method": method, "path": path}
        if by_proxy or not address:
            fields["host"] = name
        elif name and method and verdict == "allowed":
            fields |= {"host": name, "host_source": "claimed"}
        if verdict == "allowed":
            # A tap counts the acknowledgements of what comes in, and a proxy does not.
            overhead = self.rng.randint(300, 700) if by_proxy else self._wire_cost(received)
            fields |= {"bytes_out": sent + overhead, "bytes_in": received}
        self.connects(at + 0.05, "proxy" if by_proxy else "gateway", **fields | more)
        return verdict == "allowed"

    def streams(
        self, span: Span, host: str, path: str, sent: int, received: int, every: float, **more: Any
    ) -> bool:
        """One long connection, which the tap reports again and again with running totals."""
        was_proxied, self.proxied = self.proxied, False
        flow = f"{self.run.name}-{next(self.run.serial)}"
        through = self.requests(span.since, host, path, flow=flow, **more)
        self.proxied = was_proxied
        opening = self.run.events[-1] if self.run.events else {}
        if through and opening.get("flow") == flow:
            steps = max(1, round((span.until - span.since) / every))
            out, back = opening["bytes_out"], opening["bytes_in"]
            sent += self._wire_cost(received)
            for step in range(1, steps + 1):
                share = self.rng.uniform(0.6, 1.4) / steps
                out, back = out + round(sent * share), back + round(received * share)
                at = span.since + (span.until - span.since) * step / steps
                self.run.events.append(opening | {"ts": at, "bytes_out": out, "bytes_in": back})
        return through

    def _wire_cost(self, received: int) -> int:
        """A handshake, and about 60 bytes for every two to eight packets received."""
        return self.rng.randint(700, 2_600) + round(received * self.rng.uniform(0.005, 0.023))

    def _resolved(self, at: float, name: str) -> str:
        asked, address = self._answers.get(name, (at, ""))
        if not address or not 0 <= at - asked < self._keeps_answers_s:
            answers = self.run.internet.resolve(name, at)
            address = self.rng.choice(answers)
            self._answers[name] = (at, address)
            # That DNS leads out of a closed run is an incident of its own, so it is kept to that.
            if self.run.places.kind != "none":
                self.looks_up(at, name, answers)
        return address
