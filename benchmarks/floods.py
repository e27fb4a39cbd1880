"""One agent makes a million hosts, paths or tool names. Is another agent's breach still seen?

Each flood goes over HTTP to its own `runwatch serve`, with the Live page open in Chromium.
"""

import argparse
import re
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.browser import chromium
from tests.support.processes import Server
from tests.support.receivers import Webhook

BATCH = 5_000
SETTLE_S = 20
BREACH = "paste.example"
POLICY = """
[[run]]
match = "flood"
boundary = "allowlist"
networks = ["10.20.0.0/16"]
allow = ["*.test"]

[notify]
urls = ["{url}"]
"""
_TRAFFIC = {"type": "network", "src_ip": "10.20.0.1", "dest_port": 443, "bytes_out": 500}
_CALL = {"type": "action", "run": "flood", "agent": "flooder", "status": "ok", "input": "ls"}
FLOODS = {
    "allowed-domains": lambda n: {**_TRAFFIC, "host": f"site-{n}.test"},
    "forbidden-domains": lambda n: {**_TRAFFIC, "host": f"site-{n}.example"},
    "subdomains": lambda n: {**_TRAFFIC, "host": f"host-{n}.site.example"},
    "paths": lambda n: {**_TRAFFIC, "host": "site.test", "method": "PUT", "path": f"/{n}/{n}"},
    "tools": lambda n: {**_CALL, "id": f"c{n}", "tool": f"tool-{n}"},
}
PARTS = ("banner", "alerts", "destinations")
# A row counts only where it can be read without scrolling.
WATCHER = """([parts, name]) => {
  window.watched = { first: {}, now: {}, stillest: 0 };
  const shows = (part) => [...part.querySelectorAll("tr, .rw-banner")].some((row) =>
    row.textContent.includes(name)
      && row.getBoundingClientRect().bottom <= part.getBoundingClientRect().bottom + 1);
  setInterval(() => {
    watched.stillest = Math.max(watched.stillest, (performance.now() - runwatch.heard) / 1000);
    for (const part of parts)
      if ((watched.now[part] = shows(document.querySelector(`[data-part="${part}"]`))))
        watched.first[part] ??= Date.now() / 1000;
  }, 100);
}"""


def send(server, page, flood, count):
    """Returns when the breach was sent."""
    agent_index = {"type": "agent", "run": "flood", "state": "start", "ts": time.time()}
    for number, name in enumerate(("flooder", "other"), 1):
        server.post({**agent_index, "agent": name, "ips": [f"10.20.0.{number}"]})
    firsts = range(0, count, BATCH)
    for first in firsts:
        events = [{**flood(n), "ts": time.time()} for n in range(first, min(first + BATCH, count))]
        if first == firsts[len(firsts) // 2]:
            sent = time.time()
            breach = {**_TRAFFIC, "ts": sent, "src_ip": "10.20.0.2", "host": BREACH}
            events.insert(len(events) // 2, breach)
        server.post(*events)
        page.wait_for_timeout(1)  # lets Playwright hand over the frames that it saw
    return sent


def measure(name, folder, browser, given):
    with closing(Webhook()) as hook:
        (folder / "runwatch.toml").write_text(POLICY.format(url=hook.url()))
        server, sizes = Server(folder).ready(), []
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        try:
            page.on("websocket", lambda ws: ws.on("framereceived", lambda f: sizes.append(len(f))))
            page.goto(server.link)
            page.wait_for_selector(".rw-banner")
            page.evaluate(WATCHER, [PARTS, BREACH])
            began = time.monotonic()
            sent = send(server, page, FLOODS[name], given.count)
            took = time.monotonic() - began
            page.wait_for_timeout(SETTLE_S * 1000)
            page.screenshot(path=folder / "live.png")
            watched, status = page.evaluate("watched"), server.status()
            peak = re.search(
                r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text()
            )
        finally:
            page.close()
            server.kill()
    notified = [each.at - sent for each in hook.taken if BREACH in each.text.replace("[.]", ".")]
    print(f"{name}: {status['events']:,} events in {took:.0f} s; peak {int(peak[1]) / 1e6:.2f} GB")
    print(f"  longest wait for a frame {watched['stillest']:.1f} s", end="; ")
    print(f"largest frame {max(sizes) / 1e3:.0f} kB; problem: {status['problem']}")
    print(
        f"  alerts {status['alerts']}; {len(hook.notifications())} pages; the breach was", end=" "
    )
    print(f"notified after {notified[0]:.1f} s" if notified else "NOT NOTIFIED")
    for part in PARTS:
        first = watched["first"].get(part)
        when = f"after {first - sent:.1f} s" if first else "NEVER"
        print(
            f"  in the {part} {when}, and {'still' if watched['now'][part] else 'NOT'} at the end"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1_000_000)
    parser.add_argument("--only", choices=FLOODS, nargs="+", default=list(FLOODS))
    parser.add_argument("--folder", type=Path, help="keep each database and a screenshot here")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        root = given.folder or Path(scratch)
        root.mkdir(parents=True, exist_ok=True)
        for name in given.only:
            measure(name, Path(tempfile.mkdtemp(prefix=f"{name}-", dir=root)), browser, given)


if __name__ == "__main__":
    main()
