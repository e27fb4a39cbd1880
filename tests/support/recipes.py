"""The docs' own settings, so that the tests run what users are told to write."""

import re
import textwrap

from tests.support.processes import ROOT


def recipe(page, heading, language):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    section = text.partition(f"\n## {heading}")[2].partition("\n## ")[0]
    return textwrap.dedent(re.search(rf"```{language}\n(.*?) *```", section, re.DOTALL)[1])


def proposed(output):
    """The policy lines in what `runwatch check` printed."""
    return output.partition("add to runwatch.toml:\n")[2]
