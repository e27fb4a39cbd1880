from contextlib import ExitStack, closing

import pytest

from tests.fleet.messages import table
from tests.support.browser import now
from tests.support.commands import runwatch_here
from tests.support.events import POLICY, action, agent, connection
from tests.support.processes import INGEST, Server, eventually
from tests.support.receivers import Webhook


@pytest.mark.long
def test_two_monitors_share_a_topic_and_a_third_sees_a_breach_and_a_death(cluster, tmp_path):
    events, topic = cluster.new_topic(2), cluster.new_topic(3)

    def start(name, more):
        (folder := tmp_path / name).mkdir()
        fleet = table(cluster, topic, name, f'heartbeat_every = "500ms"\n{more}')
        (folder / "runwatch.toml").write_text(f'[notify]\nurls = ["{hook.url(name)}"]\n{fleet}')
        server = Server(folder)
        stack.callback(server.kill)
        return server

    def taking(partition):
        where = table(cluster, topic, "").partition("kafka =")[2]
        source = f'name = "events"\ntopics = ["{events}"]\npartitions = [{partition}]\n'
        return f"[[source]]\n{source}kafka ={where}{POLICY}"

    def fleet():
        return top.request("GET", "/api/v1/fleet").json()

    with ExitStack() as stack:
        hook = stack.enter_context(closing(Webhook()))
        a, b = start("a", taking(0)), start("b", taking(1))
        top = start("top", 'overview = true\nsilent_after = "6s"')
        for partition, run in enumerate(("cyber-a", "cyber-b")):
            work = agent(run=run), action(run=run), connection(host="git.example.org")
            cluster.send(events, now(*work), partition)
        for server in (a, b, top):
            server.ready()
        eventually(lambda: len(fleet()["runs"]) == 2 and fleet()["verdict"]["word"] == "ALL CLEAR")
        assert {r["run"]: r["monitor"] for r in fleet()["runs"]} == {"cyber-a": "a", "cyber-b": "b"}
        shares = {it["name"]: it["shares"] for it in fleet()["monitors"]}
        assert [(it["partitions"], it["size"]) for it in shares["b"]] == [([1], 2)]
        assert shares["a"][0]["cluster"] == shares["b"][0]["cluster"] != cluster.address

        cluster.send(events, now(connection(host="paste.example")), 0)
        b.kill()
        breach = eventually(lambda: [it for it in fleet()["alerts"] if it["run"] == "cyber-a"])[0]
        assert (breach["monitor"], breach["url"]) == ("a", f"{a.url}/?alert={breach['id']}")
        eventually(lambda: any("monitor b has died" in page for page in hook.notifications("top")))
        eventually(lambda: any("paste" in page for page in hook.notifications("a")))
        assert not any("paste" in page for page in hook.notifications("top"))
        assert any("unwatched: cyber-b" in page for page in hook.notifications("top"))
        assert runwatch_here("status", cwd=top.folder).stdout.startswith("the fleet: CRITICAL")

        a.stop()
        expected = {"a": "stopped", "b": "dead", "top": "up"}
        eventually(lambda: {it["name"]: it["state"] for it in fleet()["monitors"]} == expected)
        assert fleet()["verdict"]["tone"] == "critical"
        assert top.request("GET", "/api/v1/fleet", INGEST).status_code == 403
