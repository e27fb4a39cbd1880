"""Start-up is most of what a command costs."""

import subprocess
import sys

import pytest

from tests.support.events import POLICY, agent, connection
from tests.support.processes import environment, lines


@pytest.mark.slow
def test_an_import_loads_no_slow_library_that_it_does_not_use(tmp_path):
    (tmp_path / "runwatch.toml").write_text(POLICY)
    (tmp_path / "log").write_bytes(lines([agent(), connection(1, "paste.example")]))
    command = sys.executable, "-X", "importtime", "-m", "runwatch", "import", "log"
    done = subprocess.run(
        command, cwd=tmp_path, env=environment({}), capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "duckdb" in loaded
    assert not loaded & {"kafka", "requests", "streamlit", "plotly", "playwright", "starlette"}
