import gc
import os
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from runwatch.store.session import ARROW_ADVICE
from tests.support.browser import chromium, chromium_path
from tests.support.kafka import SKIPPED, started
from tests.support.monitors import LiveMonitor, Timeline
from tests.support.processes import Server
from tests.support.receivers import Webhook
from tests.support.relay import RelayedCluster

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--installed", action="append", help="for tests/installed.py: an environment")


def pytest_generate_tests(metafunc):
    if "installed" in metafunc.fixturenames:
        metafunc.parametrize("installed", [Path(it) for it in metafunc.config.option.installed])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"serve", "cluster", "page"} & set(item.fixturenames):
            item.add_marker("slow")


def pytest_configure(config):
    # pytest sets aside the filters that modules install.
    config.addinivalue_line("filterwarnings", f"ignore:{ARROW_ADVICE}")
    # Or each full collection would walk every imported library, hundreds of times in all.
    gc.set_threshold(50_000, 10, 10)


def pytest_terminal_summary(terminalreporter):
    reasons = [str(report.longrepr[2]) for report in terminalreporter.stats.get("skipped", ())]
    if left_out := [reason for reason in reasons if SKIPPED in reason]:
        cause = left_out[0].partition(f"{SKIPPED}: ")[2]
        terminalreporter.line(f"{len(left_out)} tests of Kafka were left out. {cause}", yellow=True)


def pytest_sessionfinish(session):
    """CI installs all that the tests need, so there a skip is a failure."""
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("RUNWATCH_NO_SKIPS"):
        print(f"\n{len(skipped)} tests were skipped, and RUNWATCH_NO_SKIPS is set")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture
def timeline(tmp_path):
    with closing(Timeline(tmp_path / "timeline.duckdb")) as made:
        yield made


@pytest.fixture
def live(tmp_path):
    with closing(LiveMonitor(tmp_path)) as made:
        yield made


@pytest.fixture(scope="session")
def cluster():
    """One broker for all of a worker's tests, each of which makes topics of its own."""
    with closing(started(RelayedCluster)) as made:
        yield made


@pytest.fixture
def relayed(cluster, monkeypatch):
    """That broker, at an address which `down` cuts off."""
    monkeypatch.setattr(cluster, "address", cluster.relay_address)
    yield cluster
    cluster.up()


@pytest.fixture
def hook():
    with closing(Webhook()) as made:
        yield made


@pytest.fixture
def page():
    if not chromium_path():
        pytest.skip("no Chromium on PATH: install it, or set RUNWATCH_CHROMIUM")
    with chromium() as browser:
        yield browser.new_page(viewport={"width": 1920, "height": 1080}, color_scheme="dark")


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(*arguments, **more):
        servers.append(Server(tmp_path, *arguments, **more))
        return servers[-1].ready()

    yield start
    for server in servers:
        server.kill()
