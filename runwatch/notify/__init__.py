"""From a summons to a person: one stage to a file, run in turn by `notifier`."""
