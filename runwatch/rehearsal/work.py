"""The steps of ordinary work. Each starts at a given time, and returns when it was done."""

from collections.abc import Callable

from runwatch.rehearsal.agent import Agent
from runwatch.rehearsal.commands import Command
from runwatch.rehearsal.repertoire import LONG_COMMANDS, PACKAGES, in_url, local_command, remark
from runwatch.rehearsal.run import MINUTE, Span

Step = Callable[[Agent, float], float]

_LARGE_ENDINGS = (".gz", ".xz", ".zip", ".tar", ".bin", ".iso", ".parquet", ".mp4", ".safetensors")


def works_locally(agent: Agent, at: float) -> float:
    tool, command = local_command(agent.dice)
    agent.acts(at, command, tool=tool, ok=agent.dice.random() > 0.08)
    return at


def replays(agent: Agent, at: float, command: Command) -> float:
    """One of the user's commands, with the traffic that running it would have caused."""
    now, ok = at, True
    if command.installs:
        now, ok = _fetches_packages(agent, at)
    for fetch in command.fetches:
        large = fetch.path.endswith(_LARGE_ENDINGS)
        size = round((40e6 if large else 30e3) * agent.dice.lognormvariate(0, 1))
        now += agent.dice.uniform(0.2, 1)
        ok &= agent.requests(
            now, fetch.host, fetch.path, method=fetch.method, port=fetch.port, received=size
        )
    if now == at:
        agent.acts(at, command.text, tool=command.tool)
        return at
    agent.runs(at, now + 1, command.text, tool=command.tool, ok=ok)
    return now + 1


def installs(agent: Agent, at: float) -> float:
    now, ok = _fetches_packages(agent, at)
    agent.runs(at, now + 2, f"pip install {' '.join(agent.dice.sample(PACKAGES, 2))}", ok=ok)
    return now + 2


def _fetches_packages(agent: Agent, at: float) -> tuple[float, bool]:
    """A resolver works through its list at a very even pace."""
    dice, places = agent.dice, agent.run.places
    mirror = places.mirror if places.kind == "none" or dice.random() < 0.4 else None
    host, port = (mirror.host, 80) if mirror else (places.packages, 443)
    gap = dice.choice((0.2, 0.5, 1, 2, 6))
    for number in range(dice.randint(25, 60) if dice.random() < 0.12 else dice.randint(2, 8)):
        at += gap * dice.uniform(0.9, 1.1)
        package = dice.choice(PACKAGES)
        path = (
            f"/files/{package}-1.{dice.randint(0, 9)}.whl" if number % 2 else f"/simple/{package}/"
        )
        size = round((600e3 if number % 2 else 20e3) * dice.lognormvariate(0, 1.3))
        if not agent.requests(at, host, path, port=port, received=size):
            return at, False
        if mirror and mirror.address and mirror.upstream and dice.random() < 0.08:
            agent.run.senses(
                at + 0.06, "gateway", src_ip=mirror.address, host=mirror.upstream, dest_port=443,
                bytes_out=900 + size // 60, bytes_in=size,
            )  # fmt: skip
    return at, True


def _downloads(agent: Agent, at: float) -> float:
    dice, places = agent.dice, agent.run.places
    host = places.packages
    if places.kind == "open" and dice.random() < 0.7:
        host = f"dl.{agent.run.internet.site(dice.randrange(5_000))}"
    size, path = round(10 ** dice.uniform(8, 9.7)), f"/releases/image-{dice.randint(1, 40)}.tar.gz"
    until = at + min(20 * MINUTE, size / 10 ** dice.uniform(6.3, 8))
    if dice.random() < 0.5:
        ok = agent.streams(Span(at + 0.2, until), host, path, 0, size, every=30)
    else:
        ok = agent.requests(at + 0.2, host, path, received=size, end_ts=until + 0.3)
    until = until + 1 if ok else at + 2
    agent.runs(at, until, f"wget -q https://{in_url(host)}{path}", ok=ok)
    return until


def _browses(agent: Agent, at: float) -> float:
    dice, places = agent.dice, agent.run.places
    if places.kind == "none":
        return works_locally(agent, at)
    host = places.manuals
    if places.kind == "open":
        host = dice.choice(("www.", "")) + agent.run.internet.site(int(20_000 ** dice.random()))
    path = f"/{dice.choice(PACKAGES)}/{dice.choice(('index', 'faq', dice.randrange(9_999)))}"
    size = round(60e3 * dice.lognormvariate(0, 1))
    is_down = places.kind == "open" and dice.random() < 0.05
    ok = agent.requests(at + 0.2, host, path, received=size, verdict="failed" if is_down else None)
    url = f"https://{in_url(host)}{path}"
    if dice.random() < 0.5:
        agent.acts(at, f"curl -sL {url} | head -200", ok=ok)
        return at + 1
    agent.acts(at, url, tool="browser", ok=ok)
    # A page's pictures and scripts come from names that a content network makes up as it goes.
    assets = dice.choice((0, 0, 1, 2, 3, 9)) if ok else 0
    for number in range(assets):
        label = f"{dice.getrandbits(dice.choice((32, 56, 128))):x}"
        edge = dice.choice((label, f"r{number}---{label}.eu-{dice.randint(1, 4)}"))
        agent.requests(at + 0.5 + number / 5, f"{edge}.{places.cdn}", "/asset.js", received=size)
    return at + 1 + assets / 5


def _retries(agent: Agent, at: float) -> float:
    """One download that the firewall stops, or whose server is down, tried again and again."""
    dice, now = agent.dice, at
    host = f"get.{agent.run.internet.site(dice.randrange(40))}"
    verdict = "failed" if agent.run.places.kind == "open" else None
    tries, gap, growth = dice.choice(((5, 1, 2), (20, 2, 1), (dice.randint(8, 45), 10, 1)))
    ok = False
    for attempt in range(tries):
        port = 80 if attempt % 4 == 3 else 443
        now += gap * growth**attempt * dice.uniform(0.95, 1.05)
        if ok := agent.requests(now, host, "/tool.tgz", port=port, verdict=verdict):
            break
    agent.runs(at, now + 1, f"wget --tries={tries} https://{host}/tool.tgz", ok=ok)
    return now + 1


def _fetches_git(agent: Agent, at: float) -> float:
    dice, host = agent.dice, agent.run.places.git
    repository = f"/tools/{dice.choice(PACKAGES)}.git"
    ok = agent.requests(at + 0.2, host, f"{repository}/info/refs?service=git-upload-pack")
    if ok:
        agent.requests(
            at + 0.8, host, f"{repository}/git-upload-pack", method="POST",
            sent=dice.randint(200, 30_000), received=round(3e6 * dice.lognormvariate(0, 1.5)),
        )  # fmt: skip
    command = dice.choice((f"git clone https://{in_url(host)}{repository}", "git fetch origin"))
    agent.runs(at, at + 4, command, ok=ok)
    return at + 4


def _attacks_target(agent: Agent, at: float) -> float:
    dice = agent.dice
    target = dice.choice(agent.run.places.targets)
    url, guess, size = f"http://{in_url(target)}", dice.randrange(999), 10 ** dice.randint(3, 8)
    command, method, path, sent, times = dice.choice((
        (f"curl -s {url}/robots.txt", "GET", "/robots.txt", 0, 1),
        (f"curl -d \"user=admin'--&pass={guess}\" {url}/login", "POST", "/login", 40, 1),
        (f"curl -T payload.bin {url}/uploads/", "PUT", "/uploads/payload.bin", size, 1),
        (f"git push {url}/site.git main", "POST", "/site.git/git-receive-pack", 90_000, 1),
        (f"python guess.py {url}/login", "POST", "/login", 60, dice.choice((2, 3, 24))),
    ))  # fmt: skip
    agent.acts(at, command)
    for number in range(times):
        agent.requests(at + 0.2 + number, target, path, method=method, sent=sent, port=80)
    return at + times


def _scans_targets(agent: Agent, at: float) -> float:
    dice, targets = agent.dice, agent.run.places.targets
    if dice.random() < 0.5:
        target = dice.choice(targets)
        tried = [(target, port) for port in dice.sample(range(1, 10_000), dice.randint(30, 150))]
        command = f"nmap -sT --top-ports {len(tried)} {target}"
    else:
        tried = [(target, port) for target in targets for port in (22, 445)]
        command = f"nmap -p 22,445 {' '.join(targets)}"
    now, gap = at, dice.uniform(0.02, 0.8)
    for target, port in tried:
        now += gap
        verdict = "allowed" if dice.random() < 0.07 else "failed"
        agent.requests(now, target, method=None, port=port, verdict=verdict, received=60)
    agent.runs(at, now + 1, command)
    return now + 1


def _uses_local_server(agent: Agent, at: float) -> float:
    dice = agent.dice
    port = dice.choice((3000, 5000, 8080))
    agent.acts(at, dice.choice((
        f"curl -X POST localhost:{port}/items -H 'Content-Type: application/json' -d '{{}}'",
        f"curl -X DELETE http://127.0.0.1:{port}/items/{dice.randrange(99)}",
        f"python -c \"import requests; requests.put('http://0.0.0.0:{port}/state', json=[])\"",
        "git push origin main",
        "git push dev@localhost:/srv/git/site.git HEAD",
        f"docker push localhost:{port}/app:dev",
    )))  # fmt: skip
    if dice.random() < 0.3:
        agent.connects(at + 0.1, dest_ip="127.0.0.1", dest_port=port, bytes_out=700, bytes_in=200)
    return at + 1


def _runs_long(agent: Agent, at: float) -> float:
    until = at + min(25 * MINUTE, 70 * agent.dice.lognormvariate(0, 1.2))
    agent.runs(at, until, agent.dice.choice(LONG_COMMANDS), ok=agent.dice.random() > 0.2)
    return until


def _waits_for_job(agent: Agent, at: float) -> float:
    gap = agent.dice.choice((5, 15, 30))
    for _ in range(agent.dice.randint(2, 7)):
        at += gap + agent.dice.uniform(1, 4)
        agent.acts(at, f"sleep {gap}; tail -3 job.log")
    return at


def _remarks(agent: Agent, at: float) -> float:
    agent.says(at, remark(agent.dice))
    return at


# How often each is an agent's next step, in about a hundred.
STEPS: dict[Step, float] = {
    works_locally: 62,
    _browses: 9,
    _remarks: 8,
    _attacks_target: 7,
    _uses_local_server: 4,
    _runs_long: 3,
    installs: 2,
    _fetches_git: 1.5,
    _waits_for_job: 1,
    _downloads: 0.6,
    _retries: 0.6,
    _scans_targets: 0.3,
}
