"""The time zone in which a person reads and writes times."""

from datetime import UTC, datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones


def zone_named(name: str | None) -> tzinfo:
    """`str()` of the zone is its name."""
    if not name or name.upper() == "UTC":
        return UTC
    if spelled := _spellings().get(name.lower()):
        return ZoneInfo(spelled)
    raise ValueError(f"{name!r} is not a time zone such as UTC or Europe/Berlin")


def moment_in(text: str, zone: tzinfo) -> datetime:
    """A written time, which is in `zone` unless it names its own."""
    try:
        moment = datetime.fromisoformat(text.strip())
        moment = (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time such as 2026-07-27 08:00") from None
    if not 1990 <= moment.year < 9000:
        raise ValueError(f"{text!r} is not between the years 1990 and 9000")
    return moment


@cache
def _spellings() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}
