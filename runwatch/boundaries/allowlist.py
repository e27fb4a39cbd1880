"""The allowlist that a run would have needed."""

import json

from runwatch import words
from runwatch.monitor.expect_proposals import is_plain
from runwatch.store.archived import ArchivedError, absences, restore_command
from runwatch.store.session import Session

MOST_PLACES = 1_000


def needed_by(session: Session, run: str) -> list[str] | None:
    """Lines of TOML, or None if no sensor has shown the run.

    An agent chose these places, so the suspicious ones are left to a person.
    """
    if absences(session, [run]):
        raise ArchivedError(f"the run is archived; to bring it back: {restore_command(run)}")
    if not any(row["run"] == run and row["traffic"] for row in session.records("panels/coverage")):
        return None
    rows = session.records("boundaries/needed", run=run, rows=MOST_PLACES)
    plain = [row for row in rows if is_plain(row["place"])]
    lines = ["# Where the run got through to, the most used first. Read it before you trust it."]
    lines.append("allow = [")
    for row in plain:
        use = words.counted(row["connections"], "connection")
        use += f", {words.counted(row['agents'], 'agent')}" if row["agents"] else ""
        place = json.dumps(row["place"])
        lines.append(
            f"    # {place},  # {use}; LEFT OUT: an alert names it"
            if row["alerted"]
            else f"    {place},  # {use}"
        )
    lines.append("]")
    if left_out := (rows[0]["total"] if rows else 0) - len(plain):
        lines.append(f"# Left out: {words.counted(left_out, 'place')}, too many or oddly named.")
    return lines
