"""The names that a source's `format` may have. They are found without importing any format."""

import pkgutil
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

GROUP = "runwatch.formats"
AUTO = "auto"
_FOLDER = Path(__file__).parents[1] / "consumers" / "formats"


def built_in_formats() -> list[EntryPoint]:
    """One for each module in `consumers/formats`. An underscore in its name becomes a dash."""
    modules = (each.name for each in pkgutil.iter_modules([str(_FOLDER)]) if not each.ispkg)
    return [
        EntryPoint(name.replace("_", "-"), f"runwatch.consumers.formats.{name}:FORMAT", GROUP)
        for name in modules
    ]


@cache
def plugin_formats() -> list[EntryPoint]:
    return list(entry_points(group=GROUP))


def format_names() -> list[str]:
    return [AUTO, *sorted({each.name for each in (*built_in_formats(), *plugin_formats())})]
