"""Find the action that caused a connection."""

from datetime import timedelta

from runwatch.store.session import Row, Session

# Most causes are recent, and in a dense run reading hours of actions would delay a notification.
NEAR = timedelta(minutes=20)
FAR = timedelta(hours=7)


def with_causes(session: Session, connections: list[Row]) -> list[Row]:
    """Each of these connections in full, in the same order, with the action that caused it."""
    if not connections:
        return []
    near = _within(NEAR, session, connections)
    if all(row["linked_by"] == "name" or row["run"] is None for row in near):
        return near
    return _within(FAR, session, connections)


def _within(reach: timedelta, session: Session, connections: list[Row]) -> list[Row]:
    opened = [row["opened"] for row in connections]
    return session.records(
        "console/causes",
        connections=[row["connection"] for row in connections],
        since=min(opened),
        until=max(opened),
        earliest=min(opened) - reach,
        latest=max(opened) + reach,
        run=_shared(connections, "run"),
        agent=_shared(connections, "agent"),
    )


def _shared(rows: list[Row], column: str) -> object:
    values = {row.get(column) for row in rows}
    return values.pop() if len(values) == 1 else None
