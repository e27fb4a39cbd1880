"""The table of formats in docs/formats.md."""

from runwatch.policy.formats import built_in_formats


def formats_table() -> str:
    formats = [entry.load() for entry in built_in_formats()]
    rows = (f"| `{each.name}` | {each.reads} | {each.cannot_see} |" for each in formats)
    return "\n".join(["| Format | Reads | Limits |", "|---|---|---|", *rows])
