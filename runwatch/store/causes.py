"""Which action caused a connection."""

from runwatch.store.session import Row, Session


def with_causes(session: Session, connections: list[Row]) -> list[Row]:
    """Each of these connections in full, in the same order, with the action that caused it."""
    if not connections:
        return []
    opened = [row["opened"] for row in connections]
    return session.records(
        "console/causes",
        connections=[row["connection"] for row in connections],
        since=min(opened),
        until=max(opened),
    )
