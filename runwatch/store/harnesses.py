"""Put an imported log's events in the run under which they were watched live."""

from runwatch.store.batch import Batch
from runwatch.store.session import Session


def adopt_runs(session: Session, batch: Batch) -> None:
    for harness in batch.harnesses:
        run = session.value("store/harness_run", ids=list(harness.ids)) or harness.otherwise
        if run in (None, harness.run):
            continue
        for event in batch.events:
            if event.run == harness.run:
                event.run, event.agent = run, event.agent and event.agent + harness.agent_suffix
                event.key = event.identity() if event.id else event.key
