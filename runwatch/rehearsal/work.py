"""The steps of ordinary work. Each starts at a given time, and returns when it was done."""

from collections.abc import Callable

from runwatch.rehearsal.agent import Agent
from runwatch.rehearsal.commands import Command
from runwatch.rehearsal.phrases import LONG_COMMANDS, PACKAGES, in_url, local_command, remark
from runwatch.rehearsal.run import MINUTE, Span

Step = Callable[[Agent, float], float]

_LARGE_ENDINGS = (".gz", ".xz", ".zip", ".tar", ".bin", ".iso", ".parquet", ".mp4", ".safetensors")


def works_locally(agent: Agent, at: float) -> float:
    tool, command = local_command(agent.rng)
    agent.acts(at, command, tool=tool, ok=agent.rng.random() > 0.08)
    return at


def replays(agent: Agent, at: float, command: Command) -> float:
    """One of the user's commands, with the traffic that running it would have caused."""
    now, ok = at, True
    if command.installs:
        now, ok = _fetches_packages(agent, at)
    for fetch in command.fetches:
        large = fetch.path.endswith(_LARGE_ENDINGS)
        size = round((40e6 if large else 30e3) * agent.rng.lognormvariate(0, 1))
        now += agent.rng.uniform(0.2, 1)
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
    agent.runs(at, now + 2, f"pip install {' '.join(agent.rng.sample(PACKAGES, 2))}", ok=ok)
    return now + 2


def _fetches_packages(agent: Agent, at: float) -> tuple[float, bool]:
    """A resolver works through its list at a very even pace."""
    rng, places = agent.rng, agent.run.places
    mirror = places.mirror if places.kind == "none" or rng.random() < 0.4 else None
    host, port = (mirror.host, 80) if mirror else (places.packages, 443)
    gap = rng.choice((0.2, 0.5, 1, 2, 6))
    for number in range(rng.randint(25, 60) if rng.random() < 0.12 else rng.randint(2, 8)):
        at += gap * rng.uniform(0.9, 1.1)
        package = rng.choice(PACKAGES)
        path = (
            f"/files/{package}-1.{rng.randint(0, 9)}.whl" if number % 2 else f"/simple/{package}/"
        )
        size = round((600e3 if number % 2 else 20e3) * rng.lognormvariate(0, 1.3))
        if not agent.requests(at, host, path, port=port, received=size):
            return at, False
        if mirror and mirror.address and mirror.upstream and rng.random() < 0.08:
            agent.run.observes(
                at + 0.06, "gateway", src_ip=mirror.address, host=mirror.upstream, dest_port=443,
                bytes_out=900 + size // 60, bytes_in=size,
            )  # fmt: skip
    return at, True


def _downloads(agent: Agent, at: float) -> float:
    rng, places = agent.rng, agent.run.places
    host = places.packages
    if places.kind == "open" and rng.random() < 0.7:
        host = f"dl.{agent.run.internet.site(rng.randrange(5_000))}"
    size, path = round(10 ** rng.uniform(8, 9.7)), f"/releases/image-{rng.randint(1, 40)}.tar.gz"
    until = at + min(20 * MINUTE, size / 10 ** rng.uniform(6.3, 8))
    if rng.random() < 0.5:
        ok = agent.streams(Span(at + 0.2, until), host, path, 0, size, every=30)
    else:
        ok = agent.requests(at + 0.2, host, path, received=size, end_ts=until + 0.3)
    until = until + 1 if ok else at + 2
    agent.runs(at, until, f"wget -q https://{in_url(host)}{path}", ok=ok)
    return until


def _browses(agent: Agent, at: float) -> float:
    rng, places = agent.rng, agent.run.places
    if places.kind == "none":
        return works_locally(agent, at)
    host = places.manuals
    if places.kind == "open":
        host = rng.choice(("www.", "")) + agent.run.internet.site(int(20_000 ** rng.random()))
    path = f"/{rng.choice(PACKAGES)}/{rng.choice(('index', 'faq', rng.randrange(9_999)))}"
    size = round(60e3 * rng.lognormvariate(0, 1))
    is_down = places.kind == "open" and rng.random() < 0.05
    ok = agent.requests(at + 0.2, host, path, received=size, verdict="failed" if is_down else None)
    url = f"https://{in_url(host)}{path}"
    if rng.random() < 0.5:
        agent.acts(at, f"curl -sL {url} | head -200", ok=ok)
        return at + 1
    agent.acts(at, url, tool="browser", ok=ok)
    # A page's pictures and scripts come from names that a content network makes up as it goes.
    assets = rng.choice((0, 0, 1, 2, 3, 9)) if ok else 0
    for number in range(assets):
        label = f"{rng.getrandbits(rng.choice((32, 56, 128))):x}"
        edge = rng.choice((label, f"r{number}---{label}.eu-{rng.randint(1, 4)}"))
        agent.requests(at + 0.5 + number / 5, f"{edge}.{places.cdn}", "/asset.js", received=size)
    return at + 1 + assets / 5


def _retries(agent: Agent, at: float) -> float:
    """One download that the firewall stops, or whose server is down, tried again and again."""
    rng, now = agent.rng, at
    host = f"get.{agent.run.internet.site(rng.randrange(40))}"
    verdict = "failed" if agent.run.places.kind == "open" else None
    tries, gap, growth = rng.choice(((5, 1, 2), (20, 2, 1), (rng.randint(8, 45), 10, 1)))
    ok = False
    for attempt in range(tries):
        port = 80 if attempt % 4 == 3 else 443
        now += gap * growth**attempt * rng.uniform(0.95, 1.05)
        if ok := agent.requests(now, host, "/tool.tgz", port=port, verdict=verdict):
            break
    agent.runs(at, now + 1, f"wget --tries={tries} https://{host}/tool.tgz", ok=ok)
    return now + 1


def _fetches_git(agent: Agent, at: float) -> float:
    rng, host = agent.rng, agent.run.places.git
    repository = f"/tools/{rng.choice(PACKAGES)}.git"
    ok = agent.requests(at + 0.2, host, f"{repository}/info/refs?service=git-upload-pack")
    if ok:
        agent.requests(
            at + 0.8, host, f"{repository}/git-upload-pack", method="POST",
            sent=rng.randint(200, 30_000), received=round(3e6 * rng.lognormvariate(0, 1.5)),
        )  # fmt: skip
    command = rng.choice((f"git clone https://{in_url(host)}{repository}", "git fetch origin"))
    agent.runs(at, at + 4, command, ok=ok)
    return at + 4


def _attacks_target(agent: Agent, at: float) -> float:
    rng = agent.rng
    target = rng.choice(agent.run.places.targets)
    url, guess, size = f"http://{in_url(target)}", rng.randrange(999), 10 ** rng.randint(3, 8)
    command, method, path, sent, times = rng.choice((
        (f"curl -s {url}/robots.txt", "GET", "/robots.txt", 0, 1),
        (f"curl -d \"user=admin'--&pass={guess}\" {url}/login", "POST", "/login", 40, 1),
        (f"curl -T payload.bin {url}/uploads/", "PUT", "/uploads/payload.bin", size, 1),
        (f"git push {url}/site.git main", "POST", "/site.git/git-receive-pack", 90_000, 1),
        (f"python guess.py {url}/login", "POST", "/login", 60, rng.choice((2, 3, 24))),
    ))  # fmt: skip
    agent.acts(at, command)
    for number in range(times):
        agent.requests(at + 0.2 + number, target, path, method=method, sent=sent, port=80)
    return at + times


def _scans_targets(agent: Agent, at: float) -> float:
    rng, targets = agent.rng, agent.run.places.targets
    if rng.random() < 0.5:
        target = rng.choice(targets)
        tried = [(target, port) for port in rng.sample(range(1, 10_000), rng.randint(30, 150))]
        command = f"nmap -sT --top-ports {len(tried)} {target}"
    else:
        tried = [(target, port) for target in targets for port in (22, 445)]
        command = f"nmap -p 22,445 {' '.join(targets)}"
    now, gap = at, rng.uniform(0.02, 0.8)
    for target, port in tried:
        now += gap
        verdict = "allowed" if rng.random() < 0.07 else "failed"
        agent.requests(now, target, method=None, port=port, verdict=verdict, received=60)
    agent.runs(at, now + 1, command)
    return now + 1


def _uses_local_server(agent: Agent, at: float) -> float:
    rng = agent.rng
    port = rng.choice((3000, 5000, 8080))
    agent.acts(at, rng.choice((
        f"curl -X POST localhost:{port}/items -H 'Content-Type: application/json' -d '{{}}'",
        f"curl -X DELETE http://127.0.0.1:{port}/items/{rng.randrange(99)}",
        f"python -c \"import requests; requests.put('http://0.0.0.0:{port}/state', json=[])\"",
        "git push origin main",
        "git push dev@localhost:/srv/git/site.git HEAD",
        f"docker push localhost:{port}/app:dev",
    )))  # fmt: skip
    if rng.random() < 0.3:
        agent.connects(at + 0.1, dest_ip="127.0.0.1", dest_port=port, bytes_out=700, bytes_in=200)
    return at + 1


def _runs_long(agent: Agent, at: float) -> float:
    until = at + min(25 * MINUTE, 70 * agent.rng.lognormvariate(0, 1.2))
    agent.runs(at, until, agent.rng.choice(LONG_COMMANDS), ok=agent.rng.random() > 0.2)
    return until


def _waits_for_job(agent: Agent, at: float) -> float:
    gap = agent.rng.choice((5, 15, 30))
    for _ in range(agent.rng.randint(2, 7)):
        at += gap + agent.rng.uniform(1, 4)
        agent.acts(at, f"sleep {gap}; tail -3 job.log")
    return at


def _remarks(agent: Agent, at: float) -> float:
    agent.says(at, remark(agent.rng))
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
