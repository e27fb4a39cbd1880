"""Put an imported log's events in the run under which they were watched live."""

from runwatch.store.batch import Batch
from runwatch.store.session import Session


def adopt_runs(session: Session, batch: Batch) -> dict[str, str]:
    """Returns the name that each log's run now has."""
    names = {}
    for harness in batch.harnesses:
        run = session.value("store/harness_run", ids=list(harness.ids)) or harness.otherwise
        names[harness.run] = run = run or harness.run
        for event in batch.events if run != harness.run else ():
            if event.run == harness.run:
                event.run, event.agent = run, event.agent and event.agent + harness.agent_suffix
                event.key = event.identity() if event.id else event.key
    return names
