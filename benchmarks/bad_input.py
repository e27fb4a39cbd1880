"""How quickly, and in how much memory, is hostile input refused?

python -m benchmarks.bad_input [WORD]    # only the inputs with WORD in their name

One server takes them all, with its data limited to 1.5 GB. The peak is that of the server's own
process while it deals with each, and leaves out a decoding process.
"""

import os
import re
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from tests.support import bombs
from tests.support.bombs import EVENTS, IMPORT, REFUSALS, SPANS, TRACES, swollen
from tests.support.kafka import Cluster
from tests.support.processes import children_of, eventually

TOPIC = "hostile"
# Too slow for the tests.
SLOWER = {
    "30 million records": (EVENTS, lambda: swollen(b"1\n", 60), {}, 413, "500,000 records"),
    "60 MB of open lists": (EVENTS, lambda: swollen(b"[,", 60, b'{"a":'), {}, 200, "limit of 8 MB"),
    "60 MB of blank lines": (EVENTS, lambda: swollen(b"\n", 60), {}, 200, '"accepted":0'),
    "60 MB of objects on a line": (EVENTS, lambda: swollen(b"{}", 60), {}, 200, "limit of 8 MB"),
    "CSV whose quotes never close": (
        EVENTS, lambda: swollen(b'a","b\n', 1, b"ts,run,tool\n", b'"x"y'), {}, 200, "rejected",
    ),
    "a record of 3 million spans": (
        EVENTS, lambda: swollen(b"1,", 6, SPANS, b"1]}]}]}"), {}, 200, "rejected",
    ),
    "traces: 60 MB of brackets": (TRACES, lambda: swollen(b"[", 60), {}, 413, "keys and values"),
    "traces: 30 million spans of protobuf": (
        TRACES, lambda: bombs.empty_spans(60), bombs.PROTOBUF, 413, "keys and values",
    ),
    "import: 30 million spans": (
        IMPORT, lambda: swollen(b"{},", 90, SPANS, b"{}]}]}]}"), {}, 200, "keys and values",
    ),
    "import: a line of 4 GB": (IMPORT, lambda: swollen(b"x", 4_096), {}, 200, "limit of 8 MB"),
    "import: a document of 4 GB": (
        IMPORT, lambda: swollen(b" ", 4_096, SPANS), {}, 200, "limit of 512 MB",
    ),
    "import: 2,000 million bad lines": (
        IMPORT, lambda: swollen(b"1\n", 4_096), {}, 200, '"complete":false',
    ),
}  # fmt: skip


def measured(server, name, work):
    process = Path(f"/proc/{server.process.pid}")
    (process / "clear_refs").write_text("5")
    began, used = time.monotonic(), cpu_of(process)
    outcome = work()
    took = time.monotonic() - began
    peak = int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1])
    cost = f"{took:6.2f} s {cpu_of(process) - used:6.2f} s of CPU {peak / 1024:6.0f} MB"
    print(f"{name:38} {cost}  {outcome}", flush=True)


def cpu_of(process):
    ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def sender(server, path, make, headers, status, reason):
    body = make()

    def send():
        sent = {"Authorization": f"Bearer {server.token}", **headers}
        answer = server.http.post(server.url + path, body, headers=sent)
        is_right = answer.status_code == status and reason in answer.text
        return f"{status}" if is_right else f"UNEXPECTED {answer.status_code} {answer.text[:300]}"

    return send


def main(word=""):
    with tempfile.TemporaryDirectory() as folder, closing(Cluster()) as cluster:
        cluster.create(TOPIC)
        server = bombs.capped_server(Path(folder), *cluster.flags(), "--topic", TOPIC).ready()

        def many():
            send = sender(server, *REFUSALS["4 GB of gzip"])
            with ThreadPoolExecutor(20) as pool:
                return " ".join(sorted(set(pool.map(lambda _: send(), range(20)))))

        def kafka():
            [reader] = children_of(server.process.pid)
            os.kill(reader, signal.SIGSTOP)  # or it would fetch the batch that is to be overwritten
            time.sleep(0.4)
            bombs.plant(cluster, TOPIC, bombs.kafka_batch(bombs.zstd_zeros(4_096), codec=4))
            os.kill(reader, signal.SIGCONT)
            return eventually(lambda: server.rows("SELECT cause FROM gaps"))[0][0]

        works = {name: sender(server, *case) for name, case in (REFUSALS | SLOWER).items()}
        works |= {"20 at once of 4 GB of gzip": many, "Kafka: a batch of 4 GB": kafka}
        try:
            measured(server, "(nothing)", str)
            for name, work in works.items():
                if word in name:
                    measured(server, name, work)
        except OSError:
            sys.exit(f"the server did not answer:\n{server.output()}")
        finally:
            server.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
