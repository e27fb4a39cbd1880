"""Templates that escape and mask all text, and give every time and link in one zone."""

from collections.abc import Callable, Mapping
from datetime import datetime, tzinfo
from functools import lru_cache, partial
from typing import Any

import jinja2

from runwatch import words
from runwatch.dashboard import verdict
from runwatch.dashboard.address import href, zone_in_url
from runwatch.dashboard.assets import FOLDER
from runwatch.dashboard.states import source_state

Mask = Callable[[str], str]


class Templates:
    def __init__(self, mask: Mask, facts: Mapping[str, object]) -> None:
        self._mask, self._facts = mask, facts
        self._environment = lru_cache(maxsize=16)(self._new_environment)

    def macros(self, name: str, zone: tzinfo) -> Any:
        return self._environment(zone).get_template(f"{name}.html.jinja").module

    def render(self, name: str, zone: tzinfo, context: Mapping[str, object]) -> str:
        return self._environment(zone).get_template(f"{name}.html.jinja").render(context).strip()

    def _new_environment(self, zone: tzinfo) -> jinja2.Environment:
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(FOLDER),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )

        def visible(text: object) -> str:
            return words.visible(self._mask(str(text)))

        def shortened(text: str, length: int) -> str:
            # Masked first: a secret that has been cut is no longer recognised.
            return words.shortened(self._mask(text), length)

        def excerpt(text: str | None, about: str | None, length: int = 600) -> str:
            return words.excerpt(self._mask(text or ""), about, length)

        def lines(text: str) -> str:
            split = self._mask(text).replace("\r\n", "\n").expandtabs(4).rstrip().split("\n")
            return "\n".join(map(words.visible, split))

        def local(moment: datetime, pattern: str = "%m-%d %H:%M:%S") -> str:
            return moment.astimezone(zone).strftime(pattern)

        environment.filters.update(
            visible=visible, shortened=shortened, excerpt=excerpt, lines=lines, local=local,
            stamp=partial(words.stamp, zone=zone), holder=partial(verdict.holder, zone=zone),
            size=words.size, ago=words.ago, counted=words.counted, span=words.span,
            number="{:,}".format, by_story=verdict.by_story,
        )  # fmt: skip
        environment.globals.update(
            self._facts,
            zone=str(zone),
            source_state=source_state,
            link=partial(href, tz=zone_in_url(zone)),
        )
        return environment
