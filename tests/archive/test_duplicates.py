import io
import json

import pytest

from runwatch.consumers.imports import import_stream
from runwatch.policy.imports import ImportChoices
from tests.support.archives import HISTORY, finished_run
from tests.support.events import POLICY, RUN, action, connection


def imported(kept, *events):
    lines = io.BytesIO(b"".join(json.dumps(each).encode() + b"\n" for each in events))
    decoder = kept.monitor.import_decoder(ImportChoices())
    return import_stream(lines, "log.jsonl", decoder, kept.monitor.inbox).accepted


@pytest.mark.slow
def test_an_archived_event_is_known_by_its_id_or_its_place_in_a_file(kept):
    log = [connection(20, "git.example.org", bytes_out=7), action(21, id="c1", input="other")]
    assert imported(kept, *log) == 2
    kept.archive(RUN)
    history = kept.dump(HISTORY)
    assert imported(kept, *log, finished_run()[2] | {"ts": 1_790_000_000}) == 0
    assert kept.send(finished_run()[4]).duplicate == 1
    assert kept.dump(HISTORY) == history
    assert kept.send(action(22, id="c1", input="a third")).accepted == 1
    kept.restore(RUN)
    assert kept.rows("SELECT count(*) FROM action_events") == [(3,)]
    assert kept.rows("FROM archived_keys") == []


@pytest.mark.slow
def test_the_events_of_an_older_archive_are_read_from_its_files(kept):
    kept.archive(RUN)
    kept.execute("DELETE FROM archived_keys; UPDATE archive_parts SET keyed_after = NULL")
    kept.writer.call(kept.writer.store.forget_locations).result()
    assert kept.send(finished_run()[2]).accepted == 1
    kept.maintenance.retain(kept.execute("SELECT now()")[0][0])
    assert kept.send(finished_run()[4]).duplicate == 1
    kept.restore(RUN)
    assert kept.rows("SELECT count(*) FROM action_events") == [(1,)]


def test_a_restored_run_is_searched_for_the_canaries_that_it_missed(kept):
    kept.archive(RUN)
    kept.evaluate_all_again(f'{POLICY}\n[[canary]]\nname = "k"\ntoken = "keys.tar"\n')
    kept.restore(RUN)
    kept.settle()
    assert kept.column("SELECT canaries FROM action_events") == [["input:k"]]
