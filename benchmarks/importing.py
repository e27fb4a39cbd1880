"""How fast `runwatch import` stores a file, and whether its memory follows the file's size."""

import argparse
import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import load

RUNWATCH = Path(sys.executable).with_name("runwatch")
START = 1_785_000_000
RECORDS_EACH_SECOND = 100


def clock():
    ticks = itertools.count()
    return lambda: round(START + next(ticks) / RECORDS_EACH_SECOND, 6)


def native():
    return load.events(1, clock())


def zeek():
    """As Zeek logs web traffic: a lookup and its conn row, then an ssl or http row and its own."""
    dice, now = random.Random(1), clock()
    while True:
        client, site = load.address_of(dice.randrange(load.AGENTS)), int(dice.paretovariate(1)) % 50
        name, server = f"www.site-{site}.example", f"198.51.100.{site + 1}"
        rows = []
        if dice.random() < 0.3:
            ends = _ends(dice, client, "10.20.255.53", 53)
            lookup = {"proto": "udp", "trans_id": dice.randrange(65_536), "query": name}
            lookup |= {"qtype_name": "A", "rcode": 0, "rcode_name": "NOERROR", "answers": [server]}
            rows += [ends | lookup, ends | _conn(dice, "udp", "dns")]
        if dice.random() < 0.85:
            ends = _ends(dice, client, server, 443)
            said = {"version": "TLSv13", "cipher": "TLS_AES_128_GCM_SHA256", "server_name": name}
            rows += [ends | said | {"established": True}, ends | _conn(dice, "tcp", "ssl")]
        else:
            ends = _ends(dice, client, server, 80)
            said = {"trans_depth": 1, "method": "GET", "host": name, "status_code": 200}
            said["uri"] = f"/items/{dice.randrange(10**6)}"
            rows += [ends | said, ends | _conn(dice, "tcp", "http")]
        for row in rows:
            yield json.dumps({"ts": now(), **row}, separators=(",", ":")).encode()


def _ends(dice, client, server, port):
    uid, src_port = f"C{dice.getrandbits(68):017x}", dice.randrange(32_768, 61_000)
    ends = {"id.orig_h": client, "id.orig_p": src_port, "id.resp_h": server, "id.resp_p": port}
    return {"uid": uid, **ends}


def _conn(dice, proto, service):
    sent, received = dice.randrange(300, 9_000), dice.randrange(300, 900_000)
    return {
        "proto": proto, "service": service, "duration": round(dice.random() * 3, 6),
        "orig_bytes": sent, "resp_bytes": received, "conn_state": "SF", "missed_bytes": 0,
        "history": "ShADadFf", "orig_pkts": 12, "orig_ip_bytes": sent + 632, "resp_pkts": 14,
        "resp_ip_bytes": received + 736,
    }  # fmt: skip


def resident_bytes(pid):
    """Of a process and its children."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        tasks = Path(f"/proc/{pid}/task").glob("*/children")
        children = [child for task in tasks for child in task.read_text().split()]
    except OSError:
        return 0
    return pages * 4096 + sum(map(resident_bytes, children))


def machine_pace():
    """Seconds for a fixed loop. A shared machine's speed drifts, and the rates with it."""
    began, seen = time.monotonic(), {}
    for number in range(4_000_000):
        seen[number & 1023] = str(number)
    return time.monotonic() - began


def write(path, lines, count):
    with path.open("wb") as file:
        file.writelines(line + b"\n" for line in itertools.islice(lines, count))


def measure(lines, count):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "runwatch.toml").write_text(load.POLICY)
        roster = (json.dumps(event).encode() for event in load.roster(START))
        write(folder / "roster.jsonl", roster, load.AGENTS)
        write(folder / "log.jsonl", lines, count)
        began, peak = time.monotonic(), 0
        command = [RUNWATCH, "import", "--json", "roster.jsonl", "log.jsonl"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
            while process.poll() is None:
                peak = max(peak, resident_bytes(process.pid))
                time.sleep(0.1)
            seconds, receipt = time.monotonic() - began, json.load(process.stdout)
        assert receipt["accepted"] == count + load.AGENTS, receipt
        return seconds, peak, (folder / "log.jsonl").stat().st_size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[500_000, 5_000_000])
    parser.add_argument("--only", choices=["zeek", "native"])
    arguments = parser.parse_args()
    for lines, count in itertools.product((zeek, native), arguments.records):
        if arguments.only in (None, lines.__name__):
            seconds, peak, size = measure(lines(), count)
            print(
                f"{lines.__name__}: {count:,} records ({size / 1e6:,.0f} MB) in {seconds:.1f} s, "
                f"{count / seconds:,.0f}/s, peak memory {peak / 1e6:,.0f} MB; "
                f"reference loop {machine_pace():.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
