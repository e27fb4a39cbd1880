"""The settings under which one file is imported."""

from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from runwatch.events.times import parse_time
from runwatch.policy.loader import PolicyError
from runwatch.policy.model import DateOrder, Policy, SourceSettings
from runwatch.policy.sources import IMPORT_SOURCE, source_problems


class ImportChoices(Struct, kw_only=True, omit_defaults=True):
    """The options of `runwatch import`, and the parameters of its route."""

    source: str | None = None
    format: str = "auto"
    run: str | None = None
    logformat: str | None = None
    timezone: str | None = None
    year: Annotated[int, Meta(ge=1990, le=9999)] | None = None
    date_order: DateOrder | None = None
    at: str | None = None  # when the file was written
    path: str | None = None

    def written(self) -> int | None:
        try:
            return parse_time(self.at) if self.at else None
        except ValueError as error:
            raise PolicyError(f"--at {error}") from None


def import_settings(policy: Policy, choices: ImportChoices) -> SourceSettings:
    """The settings of the named source, or of one that matches the path, plus the options."""
    named = {source.name: source for source in policy.sources}
    if choices.source and choices.source not in named:
        known = ", ".join(named) or "none"
        raise PolicyError(f"the policy has no source {choices.source!r}; it has {known}")
    following = (s for s in policy.sources if s.path and fnmatchcase(choices.path or "", s.path))
    base = (
        named.get(choices.source or "")
        or next(following, None)
        or named.get(IMPORT_SOURCE, SourceSettings(name=IMPORT_SOURCE))
    )
    any_logformat = next((source.logformat for source in policy.sources if source.logformat), None)
    settings = replace(
        base,
        name=IMPORT_SOURCE,
        kafka=None,
        path=None,
        format=base.format if choices.format == "auto" else choices.format,
        run=choices.run or base.run,
        logformat=choices.logformat or base.logformat or any_logformat,
        timezone=choices.timezone or base.timezone,
        year=choices.year or base.year,
        date_order=choices.date_order or base.date_order,
    )
    if problems := list(source_problems(settings)):
        raise PolicyError("; ".join(problems))
    return settings
