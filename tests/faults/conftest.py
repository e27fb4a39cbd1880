from contextlib import closing

import pytest

from tests.support.streams import Streams, paging_policy


@pytest.fixture
def streams(tmp_path, cluster):
    with closing(Streams(tmp_path, cluster)) as made:
        yield made


@pytest.fixture
def paged(live, hook):
    """A monitor, yet to be started, that pages `hook` and pings it."""
    live.config.write_text(paging_policy(hook))
    return live
