"""Start-up is most of what a command costs."""

import subprocess
import sys

from tests.support.events import POLICY, agent, connection
from tests.support.processes import environment, lines

AFTERWARDS = """
import os
from runwatch.cli.startup import load_libraries

load_libraries()
import pandas, pyarrow

print(pyarrow.Table.from_pandas(pandas.DataFrame({"a": [1, None]})).to_pylist())
print(os.environ.get("OPENBLAS_NUM_THREADS"))
"""


def python(*arguments, cwd):
    env = {k: v for k, v in environment({}).items() if k != "OPENBLAS_NUM_THREADS"}
    command = (sys.executable, *arguments)
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=True)


def test_an_import_loads_no_slow_library_that_it_does_not_use(tmp_path):
    (tmp_path / "runwatch.toml").write_text(POLICY)
    (tmp_path / "log").write_bytes(lines([agent(), connection(1, "paste.example")]))
    done = python("-X", "importtime", "-m", "runwatch", "import", "log", cwd=tmp_path)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "duckdb" in loaded
    assert not loaded & {"pandas.core", "kafka", "requests", "streamlit", "plotly"}


def test_the_shortcuts_leave_pandas_working_and_the_environment_as_it_was(tmp_path):
    done = python("-c", AFTERWARDS, cwd=tmp_path)
    assert done.stdout.splitlines() == ["[{'a': 1.0}, {'a': None}]", "None"]
