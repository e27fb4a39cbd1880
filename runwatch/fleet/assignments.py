"""Find the partitions that two monitors take, and those that none does."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from runwatch import words
from runwatch.fleet.messages import Share

MOST_NAMED = 8


@dataclass
class _Topic:
    """Sets of partitions are the bits of a number, so that a huge topic costs little."""

    existing: int = 0
    taken: dict[str, int] = field(default_factory=dict)
    unfiltered: int = 0


def share_problems(
    shares: Mapping[str, Collection[Share]], down: Collection[str]
) -> Iterator[tuple[str, str, str]]:
    """A key, a title and a detail. A monitor that is down has its own alert, so leaves no gap."""
    topics: dict[tuple[str, str], _Topic] = {}
    for name, listed in sorted(shares.items()):
        for share in listed:
            topic = topics.setdefault((share.cluster, share.topic), _Topic())
            whole = (1 << share.size) - 1
            taken = sum(1 << number for number in set(share.partitions)) or whole
            topic.taken[name] = topic.taken.get(name, 0) | taken
            if name not in down:
                topic.existing |= whole
                topic.unfiltered |= 0 if share.filtered else taken
    for (cluster, name), topic in sorted(topics.items()):
        claimed = once = twice = 0
        for monitor, taken in topic.taken.items():
            claimed |= taken
            if monitor not in down:
                once, twice = once | taken, twice | (once & taken)
        if unread := topic.existing & ~claimed:
            title = f"no monitor takes {_partitions(unread)} of topic {name}"
            yield f"unread {cluster} {name}", title, "Whatever is sent there is not watched."
        if twice := twice & topic.unfiltered:
            takers = [m for m, taken in topic.taken.items() if taken & twice and m not in down]
            title = f"more than one monitor takes {_partitions(twice)} of topic {name}"
            named = words.some(takers, MOST_NAMED)
            detail = f"Its events may raise each alert twice. They are taken by {named}."
            yield f"shared {cluster} {name}", title, detail


def _partitions(bits: int) -> str:
    total, first = bits.bit_count(), []
    for _ in range(min(total, MOST_NAMED)):
        first.append(str((bits & -bits).bit_length() - 1))
        bits &= bits - 1
    return f"partition{'s' if total > 1 else ''} {words.some(first, MOST_NAMED, total)}"
