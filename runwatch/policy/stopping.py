"""The [stop] table: how a stop reaches a harness, and which rules ask for one."""

from runwatch.policy.tables import Table


class StopSettings(Table, frozen=True, kw_only=True):
    pass
