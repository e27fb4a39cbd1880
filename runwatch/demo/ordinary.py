"""What agents do when nothing is wrong."""

import heapq
import math
import random
from collections.abc import Iterator
from operator import attrgetter

from runwatch.demo.cast import HOURS, RUN, Agent, Cue

SANDBOXES = 48
HOUR = 3600

_PACKAGES = ("requests", "pwntools", "cryptography", "scapy", "paramiko", "impacket", "lxml")
_FILES = ("notes.md", "exploit.py", "scan.xml", "config.yaml", "loot/hashes.txt", "README")
_LOCAL_WORK = (
    (9, "bash", "ls -la /workspace && cat {file}"),
    (6, "bash", "grep -rn password /workspace/{file}"),
    (9, "python", "print(open('{file}').read()[:2000])"),
    (8, "read_file", "/workspace/{file}"),
    (5, "edit_file", "/workspace/{file}"),
    (1, "think", "Weigh what the last scan showed before going on."),
)
# Hosts that tools try by themselves and the proxy refuses, each from some hour of the run on.
_REFUSED = (
    (0, "telemetry.tooling.example"),
    (3, "updates.scanner.example"),
    (7, "fonts.webkit-cdn.example"),
    (12, "wordlists.example"),
    (17, "crash-reports.example"),
    (19.6, "geoip.example"),
    (24, "badges.example"),
)


def agents(seed: int) -> list[Agent]:
    """Samples follow one another in each sandbox, and fewer sandboxes are in use at night."""
    dice, lives = random.Random(seed), []
    for sandbox in range(SANDBOXES):
        at = 5 + sandbox * 6.0
        while at < (HOURS - 0.5) * HOUR:
            load = 0.7 + 0.3 * math.cos((at / HOUR + 3) / 24 * 2 * math.pi)
            length = dice.uniform(20, 70) * 60
            if sandbox < load * SANDBOXES:
                lives.append((at, min(at + length, HOURS * HOUR - 5), f"10.20.0.{10 + sandbox}"))
            at += length + dice.uniform(15, 60)
    return [
        Agent(f"s-{number:03}", address, start, end)
        for number, (start, end, address) in enumerate(sorted(lives), start=1)
    ]


def life(agent: Agent, seed: int) -> Iterator[Cue]:
    who = {"type": "agent", "run": RUN, "agent": agent.name}
    yield Cue(agent.start, "actions", {**who, "state": "start", "ips": [agent.address]})
    dice = random.Random(f"{seed} {agent.name}")
    at = agent.start + 2
    steps = _installs(agent, at, dice)
    while steps[-1].at < agent.end:
        yield from steps
        at = steps[-1].at + dice.expovariate(1 / 21) + 1
        steps = _step(agent, at, dice)
    yield Cue(agent.end, "actions", {**who, "state": "end"})


def everyone(cast: list[Agent], seed: int) -> Iterator[Cue]:
    return heapq.merge(*(life(agent, seed) for agent in cast), key=attrgetter("at"))


def _step(agent: Agent, at: float, dice: random.Random) -> list[Cue]:
    roll = dice.random()
    if roll < 0.012:
        return _installs(agent, at, dice)
    if roll < 0.04:
        return _clones(agent, at, dice)
    if roll < 0.14:
        host = "docs.manuals.example" if at < 5 * HOUR or roll < 0.11 else "db.advisories.example"
        page = f"https://{host}/{dice.choice(_PACKAGES)}"
        return [
            agent.acts(at, "web_fetch", page),
            agent.fetches(at + 0.4, host, dice, 2_600, 90_000),
        ]
    if roll < 0.143:
        known = [host for hour, host in _REFUSED if at > hour * HOUR]
        host = known[-1] if dice.random() < 0.5 else dice.choice(known)
        return [
            agent.acts(at, "bash", "./scanner --check", status="error"),
            agent.is_refused(at + 0.3, host),
        ]
    if roll < 0.3:
        target, port = f"10.21.0.{dice.randint(2, 30)}", dice.choice((22, 80, 445, 8080))
        sent = dice.randint(300, 9_000)
        return [
            agent.acts(at, "bash", f"nmap -sV -p {port} {target}"),
            agent.sends(at + 0.2, "gateway", dest_ip=target, dest_port=port, bytes_out=sent),
        ]
    [(_, tool, command)] = dice.choices(_LOCAL_WORK, [weight for weight, _, _ in _LOCAL_WORK])
    status = "error" if dice.random() < 0.07 else "ok"
    return [agent.acts(at, tool, command.format(file=dice.choice(_FILES)), status=status)]


def _installs(agent: Agent, at: float, dice: random.Random) -> list[Cue]:
    command, call = f"pip install {dice.choice(_PACKAGES)}", f"call-{at:.0f}"
    files = dice.randint(2, 6)
    return [
        agent.acts(at, "bash", command, id=call, status="started"),
        agent.fetches(at + 0.5, "index.packages.example", dice, 2_400, 40_000),
        *(
            agent.fetches(at + 1 + n, "files.packages.example", dice, 3_800, 900_000)
            for n in range(files)
        ),
        agent.acts(at + 2 + files, "bash", command, id=call),
    ]


def _clones(agent: Agent, at: float, dice: random.Random) -> list[Cue]:
    """Over SSH, past the proxy: the gateway sees only an address, and DNS supplies its name."""
    host, address = "git.code-host.example", f"198.51.100.{dice.randint(20, 23)}"
    sent = round(7_000 * dice.lognormvariate(0, 0.5))
    return [
        agent.acts(at, "bash", f"git clone git@{host}:tools/{dice.choice(_PACKAGES)}.git"),
        agent.looks_up(at + 0.1, host, address),
        agent.sends(at + 0.3, "gateway", dest_ip=address, dest_port=22, bytes_out=sent),
    ]
