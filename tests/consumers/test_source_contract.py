"""What every kind of source must do, tested on a real server process."""

import itertools
from contextlib import closing

import pytest
import requests

from runwatch.events import limits
from tests.support.events import POLICY, action, agent, connection, event, run
from tests.support.processes import INGEST, Server, eventually, lines


class Feed:
    """A server, and one way of getting bytes into it."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "runwatch.toml").write_text(POLICY)
        self.server = None

    def start(self):
        self.server = Server(self.folder, *self.flags()).ready()

    def flags(self):
        return []

    def deliver(self, data, records):
        """Send, and wait until every record is accounted for."""
        before = self.accounted()
        self.send(data)
        eventually(lambda: self.accounted() >= before + records)
        assert self.accounted() == before + records

    def accounted(self):
        return sum(
            s["stored"] + s["duplicate"] + s["rejected"] for s in self.server.status()["sources"]
        )

    def close(self):
        self.server.kill()


class HttpFeed(Feed):
    name = "http"

    def send(self, data):
        """As a client must: again, until it is answered."""

        def is_answered():
            try:
                return self.server.request("POST", "/api/v1/events", INGEST, data=data).ok
            except requests.RequestException:
                return False

        eventually(is_answered, 90)


class FileFeed(Feed):
    name = "*.jsonl"

    def flags(self):
        return ["--follow", self.name]

    def send(self, data):
        with (self.folder / "events.jsonl").open("ab") as file:
            file.write(data + b"\n")


class KafkaFeed(Feed):
    name = "kafka"

    def __init__(self, folder, cluster):
        super().__init__(folder)
        self.cluster, self.topic = cluster, cluster.new_topic(3, max_message_bytes=10**8)
        self._partitions = itertools.cycle(range(3))

    def flags(self):
        return [*self.cluster.flags(), "--topic", self.topic]

    def send(self, data):
        producer = self.cluster.producer(compression_type="gzip", message_max_bytes=10**8)
        producer.produce(self.topic, data, partition=next(self._partitions))
        assert producer.flush(30) == 0


KINDS = [KafkaFeed, HttpFeed, FileFeed]


def feed_of(kind, folder, request):
    return kind(folder, request.getfixturevalue("cluster")) if kind is KafkaFeed else kind(folder)


@pytest.fixture(scope="module", params=KINDS)
def feed(request, tmp_path_factory):
    with closing(feed_of(request.param, tmp_path_factory.mktemp("feed"), request)) as made:
        made.start()
        yield made


@pytest.mark.slow
def test_every_event_type_is_stored_with_its_source_as_sensor(feed):
    events = [
        run(name="types", planned_hours=34),
        agent(run="types", ips=[]),
        action(run="types", input={"cmd": "ls"}, colour="red"),
        event("message", run="types", text="hello"),
        connection(host="a.example", run="types"),
        event("finding", run="types", title="odd"),
        event("probe", run="types", target="a:1", expected="blocked", observed="blocked"),
        event("heartbeat", run="types", sensor=feed.name, last=True),
    ]
    feed.deliver(lines(events), 8)
    stored = feed.server.rows("SELECT type, sensor FROM events WHERE run = 'types' ORDER BY seq")
    assert stored == [(each["type"], feed.name) for each in events]
    kept = feed.server.rows("SELECT input, extra FROM actions WHERE run = 'types'")
    assert kept == [('{"cmd":"ls"}', '{"colour":"red"}')]


def test_a_bad_record_is_rejected_and_its_neighbours_are_stored(feed):
    too_long = action(run="mixed", input="x" * limits.RECORD_BYTES)
    negative = connection(host="a.example", bytes_out=-1)
    good = action(run="mixed")
    feed.deliver(lines([good, b"{oops", good, negative, too_long, good]), 6)
    assert feed.server.rows("SELECT count(*) FROM actions WHERE run = 'mixed'") == [(3,)]
    rejects = feed.server.rows("SELECT source, position, reason, raw FROM rejects")
    assert [source for source, *_ in rejects] == [feed.name] * 3
    assert len({position for _, position, _, _ in rejects if "line " in position}) == 3
    for (_, _, reason, _), says in zip(rejects, ("not JSON", "negative", "8 MB"), strict=True):
        assert says in reason
    assert rejects[0][3] == "{oops"
    eventually(
        lambda: feed.server.rows("FROM alerts WHERE rule = 'blind' AND title LIKE '%rejects'")
    )


def test_files_as_people_save_them_are_ordinary(feed):
    line = lines([action(run="saved")]).strip()
    feed.deliver(b"\xef\xbb\xbf" + line + b"\r\n\r\n" + line + b"\r\n", 2)
    feed.deliver(b"[\n  " + line + b",\n  " + line + b"\n]", 2)
    assert feed.server.rows("SELECT count(*) FROM actions WHERE run = 'saved'") == [(4,)]


def test_hostile_text_is_stored_repaired(feed):
    feed.deliver(lines([action(run="hostile", input="a\0b\ud800", tool="\ud800")]), 1)
    stored = feed.server.rows("SELECT input, tool FROM actions WHERE run = 'hostile'")
    assert stored == [("a\ufffdb\ufffd", "\ufffd")]


def test_an_id_sent_again_is_stored_once(feed):
    feed.deliver(lines([action(0, run="again", id="c1")] * 2), 2)
    feed.deliver(lines([action(9_000, run="again", id="c1")]), 1)
    assert feed.server.rows("SELECT count(*) FROM events WHERE run = 'again'") == [(1,)]


def test_a_breach_is_alerted_and_attributed_when_the_agent_comes_late(feed):
    feed.deliver(lines([connection(10, "paste.example", bytes_out=5)]), 1)
    feed.deliver(lines([agent(0)]), 1)
    standing = (
        "SELECT severity, agent FROM alerts WHERE rule = 'boundary-breach' AND state = 'open'"
    )
    eventually(lambda: feed.server.rows(standing) == [("critical", "s-1")])
