"""The tables in docs/rules.md, which `make docs` writes from the rules' own TOML files."""

from runwatch.alerts.rules import Rule, load_rules


def rules_table() -> str:
    rows = [f"| `{r.name}` | {r.summary} | {r.cannot_see} |" for r in _by_name()]
    return "\n".join(["| Rule | When it fires | What it cannot see |", "|---|---|---|", *rows])


def thresholds_list() -> str:
    return "\n".join(
        f"- `{rule.name}`: {', '.join(f'`{name}`' for name in rule.thresholds)}"
        for rule in _by_name()
        if rule.thresholds
    )


def _by_name() -> list[Rule]:
    return sorted(load_rules(), key=lambda rule: rule.name)
