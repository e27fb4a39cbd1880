from contextlib import closing

import pytest

from tests.support.monitors import Timeline


@pytest.fixture
def timeline(tmp_path):
    with closing(Timeline(tmp_path / "timeline.duckdb", thorough=True)) as made:
        yield made
