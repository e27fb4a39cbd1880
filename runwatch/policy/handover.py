"""The [handover] table: when shifts change, and where the handover goes."""

from runwatch.policy.tables import Table


class HandoverSettings(Table, frozen=True, kw_only=True):
    pass
