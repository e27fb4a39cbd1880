"""Short ways to write what is on the fleet's topic, as JSON that owes nothing to the encoder."""

import json
from itertools import count

SENT = "2026-07-25T17:20:00Z"
_sequence = count(1)


def message(kind, name, /, **fields):
    envelope = {"version": 1, "kind": kind, "monitor": name, "instance": "first", "sent": SENT}
    value = {**envelope, "sequence": next(_sequence), **fields}
    return f"{name}/{kind}".encode(), json.dumps(value).encode()


def heartbeat(name, **fields):
    return message("heartbeat", name, **{"every_s": 5, "url": f"https://{name}.example", **fields})


def alerts(name, *listed):
    usual = {"rule": "boundary-breach", "severity": "critical", "state": "open", "first_ts": SENT}
    full = [{**usual, "id": n, "title": "a breach", **each} for n, each in enumerate(listed, 1)]
    return message("alerts", name, alerts=full)


def runs(name, **fields):
    usual = {"run": f"run-{name}", "state": "running", "boundary": "none", "watched": True}
    return message("runs", name, runs=[{**usual, **fields}], total=1)


def table(cluster, topic, name, more=""):
    where = f'kafka = "{cluster.address}"\n'
    return f'[fleet]\nname = "{name}"\ntopic = "{topic}"\n{where}{more}\n'
