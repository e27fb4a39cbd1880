from pathlib import Path

import pytest
from typer.testing import CliRunner

from runwatch.cli import app
from runwatch.policy.loader import PolicyError, parse_policy
from runwatch.policy.model import SourceSettings
from tests.fleet.messages import table
from tests.support.events import action
from tests.support.processes import eventually

SOURCE = '[[source]]\nname = "s"\n'
FLEET = '[fleet]\nname = "a"\nkafka = "broker.example:9092"\n'


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (f'{SOURCE}path = "x"\npartitions = [0]', "partitions: only a Kafka source"),
        (f'{SOURCE}kafka = "b"\npartitions = [1, 1]', "partitions: 1 is listed twice"),
        (f'{SOURCE}kafka = "b"\npartitions = [-1]', "partitions[0]: expected int >= 0"),
        (f'{SOURCE}path = "x"\ntypes = ["netwrok"]', "types: 'netwrok' is not one of"),
        ("[fleet]\noverview = true", "fleet.name: this key is required; fleet.kafka"),
        (f"{FLEET}overveiw = true", "fleet.overveiw: unknown key; did you mean overview?"),
        (FLEET.replace('"a"', '"a/b"'), "fleet.name: 'a/b' is not a name"),
        (f'{FLEET}topic = "runwatch-stops"', "give the fleet its own"),
        (f"{FLEET}options = {{ sasl = 1 }}", "fleet.options.sasl: kafka-python has no such"),
        (f'{FLEET}silent_after = "6s"', "silent_after: give at least 4 heartbeats, or 20 s"),
        (f'{FLEET}expect = ["b"]', "fleet.expect: only a monitor with overview = true"),
        (f'{FLEET}overview = true\nexpect = ["b"]\nretired = ["*"]', "'b' is also expected"),
    ],
)
def test_an_error_names_its_key(text, error):
    with pytest.raises(PolicyError) as raised:
        parse_policy(text.encode(), Path("runwatch.toml"))
    assert error in str(raised.value)


def test_a_source_reads_and_counts_only_its_partitions_and_names_one_that_is_absent(live, cluster):
    topic = cluster.new_topic(3)
    for partition in range(3):
        cluster.send(topic, [action(input=str(partition))], partition)
    where = {"kafka": cluster.address, "topics": (topic,)}
    live.start(SourceSettings(name="s", partitions=(1, 7), **where)).until_stored(1)
    assert live.column("SELECT input FROM actions") == ["1"]
    eventually(lambda: cluster.committed("runwatch", topic, 1) == 1)
    eventually(lambda: live.source()["lag_s"] == live.source()["backlog"] == 0)
    assert cluster.committed("runwatch", topic, 0) < 0
    assert live.source()["state"] == "partial"
    assert live.source()["detail"] == f"no such partition: {topic}[7]"


def test_check_names_an_absent_partition_and_an_absent_fleet_topic(cluster, tmp_path):
    topic, config = cluster.new_topic(3), tmp_path / "runwatch.toml"
    fleet = table(cluster, f"{topic}-fleet", "a")
    where = fleet[fleet.index("kafka =") :]
    config.write_text(f'{fleet}{SOURCE}topics = ["{topic}"]\npartitions = [1, 7]\n{where}')
    done = CliRunner().invoke(app, ["check", f"--config={config}", f"--db={tmp_path / 'none'}"])
    assert done.exit_code == 1
    assert (
        f"no such partition: {topic}[7]; {cluster.address} answers, with 1 partition of 3"
        in done.output
    )
    assert f"FAIL  fleet: no such topic: {topic}-fleet" in done.output
