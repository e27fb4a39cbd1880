"""Synthetic events for the benchmarks: 200 agents of one run under an allowlist."""

import random

import msgspec

LINGER_MS = 100  # of the background producer
AGENTS = 200
POLICY = """
[[run]]
match = "bench*"
boundary = "allowlist"
networks = ["10.20.0.0/16"]
allow = ["*.example"]
"""


def address_of(agent):
    return f"10.20.{agent // 250}.{agent % 250 + 2}"


def agent_index(ts):
    return [
        {
            "type": "agent",
            "ts": ts,
            "run": "bench",
            "agent": f"s-{n}",
            "state": "start",
            "ips": [address_of(n)],
        }
        for n in range(AGENTS)
    ]


def events(seed, clock):
    """For ever: half are actions with ids, half connections to attribute and classify."""
    dice, number = random.Random(seed), 0
    while True:
        number += 1
        agent, site = dice.randrange(AGENTS), int(dice.paretovariate(1)) % 50
        if number % 2:
            url = f"https://www.site-{site}.example/items/{number}"
            event = {
                "type": "action",
                "ts": clock(),
                "run": "bench",
                "agent": f"s-{agent}",
                "id": f"call-{seed}-{number}",
                "tool": dice.choice(("bash", "python", "read_file")),
                "input": f"curl -sS {url} | tee out-{number}.json",
                "status": "ok",
                "duration_s": round(dice.random() * 3, 3),
            }
        else:
            event = {
                "type": "network",
                "ts": clock(),
                "src_ip": address_of(agent),
                "src_port": dice.randrange(32768, 61000),
                "host": f"www.site-{site}.example",
                "dest_ip": f"198.51.100.{site + 1}",
                "dest_port": 443,
                "proto": "tcp",
                "bytes_out": dice.randrange(300, 9000),
                "bytes_in": dice.randrange(300, 900_000),
            }
        yield msgspec.json.encode(event)
