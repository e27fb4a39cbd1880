"""The base class and the value types of the tables in runwatch.toml."""

import re
from typing import Annotated

from msgspec import Meta, Struct

Text = Annotated[str, Meta(min_length=1)]

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_PART = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|min|s|m|h|d) ?")


class Duration:
    def __init__(self, text: str) -> None:
        self.text = text.strip().lower()
        parts = _PART.findall(self.text)
        self.seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
        if _PART.sub("", self.text) or not 0 < self.seconds < 1e9:
            raise ValueError(f'{text!r} is not a duration such as "90s", "5m" or "24h"')


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass
