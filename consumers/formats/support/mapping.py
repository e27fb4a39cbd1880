"""Turn a team's own JSON into events, by a source's `only`, `fields`, `values` and `constants`."""

from collections.abc import Iterable
from typing import Any

from runwatch.consumers.formats import Context, Fields, Outcome, Skipped
from runwatch.events.model import BadRecordError
from runwatch.events.validation import SHAPES
from runwatch.policy.model import SourceSettings

NOT_WANTED = Skipped("a record that does not match the source's `only`")

# A field of theirs with one of these names may mean something else, and would merge events.
_NEVER_BY_NAME = ("id", "sensor", "flow")


def fits(record: Fields, settings: SourceSettings) -> bool:
    """Whether this is the team's record, rather than an envelope that shares a key with it."""
    paths = settings.fields.values()
    return 2 * sum(find(record, path) is not None for path in paths) > len(paths)


def has_any(record: Fields, paths: Iterable[str]) -> bool:
    return any(find(record, path) is not None for path in paths)


def is_wanted(record: Fields, only: Fields) -> bool:
    for path, wanted in only.items():
        choices = wanted if type(wanted) is list else [wanted]
        if _as_toml_key(find(record, path)) not in map(_as_toml_key, choices):
            return False
    return True


def mapped(record: Fields, context: Context) -> Outcome:
    settings = context.settings
    event = dict(settings.constants)
    for name, path in settings.fields.items():
        if (value := find(record, path)) is not None:
            event[name] = value
        else:
            context.absent += (name,)
    for name, translations in settings.values.items():
        if (value := event.get(name, record.get(name))) is not None:
            event[name] = translations.get(_as_toml_key(value), value)
    labels = {name[7:]: event.pop(name) for name in list(event) if name.startswith("labels.")}
    if labels:
        event["labels"] = {**event.get("labels", {}), **labels}
    _copy_matching_fields(record, event, settings)
    shape = SHAPES.get(str(event.get("type")))
    if "ts" not in event and "ts" not in settings.fields:
        event["ts"] = context.time()
    for name in ("type", "ts", *(shape.required if shape else ())):
        if name not in event and name in settings.fields and not (name == "run" and settings.run):
            raise BadRecordError(
                f'"{name}" is mapped from {settings.fields[name]}, which this record lacks; '
                f"its keys are {', '.join(list(record)[:12])[:200]}"
            )
    used = set(settings.fields.values())
    unmapped = _without(record, used | (event.keys() - settings.fields.keys()), "")
    return event | {"unmapped": unmapped} if unmapped else event


def find(value: Any, path: str) -> Any:
    """A dot steps into an object or a list. A key that itself holds dots is found too."""
    if type(value) is dict and path in value:
        return value[path]
    steps = path.split(".")
    for count in range(1, len(steps) + 1):
        head, rest = ".".join(steps[:count]), ".".join(steps[count:])
        if type(value) is list and head.isdecimal() and int(head) < len(value):
            return find(value[int(head)], rest) if rest else value[int(head)]
        if type(value) is dict and head in value and (found := find(value[head], rest)) is not None:
            return found
    return None


def _copy_matching_fields(record: Fields, event: Fields, settings: SourceSettings) -> None:
    """A field that already has runwatch's name, and a value that fits it, needs no mapping."""
    if "type" not in event and "type" not in settings.fields and "type" in record:
        event["type"] = record["type"]
    shape = SHAPES.get(str(event.get("type")))
    unsafe = _NEVER_BY_NAME if settings.fields else ()
    for name, reader in shape.readers.items() if shape else ():
        free = name not in event and name not in settings.fields and name not in unsafe
        if free and record.get(name) is not None and name not in settings.fields.values():
            try:
                reader(record[name])
            except ValueError:
                continue
            event[name] = record[name]


def _without(record: Fields, used: set[str], prefix: str) -> Fields:
    kept = {}
    for key, value in record.items():
        path = prefix + key
        if type(value) is dict and any(each.startswith(f"{path}.") for each in used):
            value = _without(value, used, f"{path}.") or None
        if path not in used and value is not None:
            kept[key] = value
    return kept


def _as_toml_key(value: Any) -> str:
    """TOML's keys are text, so 404 and true are matched as they are written."""
    return str(value).lower() if type(value) is bool else str(value)
