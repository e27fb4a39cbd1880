"""How the model monitor is doing, for the Live page, `runwatch status` and the metrics."""

from dataclasses import dataclass

from runwatch import words


@dataclass(frozen=True)
class ReviewStatus:
    """The counts cover the last day."""

    model: str
    steps: int
    unread: int
    delay_s: float  # how long the oldest step that is still to be read has waited
    tokens: int
    cost: float | None
    is_over_budget: bool
    error: str | None

    @property
    def summary(self) -> str:
        read = self.steps - self.unread
        parts = (
            f"read {100 * read // self.steps}% of {self.steps:,} steps"
            if self.steps
            else "no steps yet",
            f"{words.span(self.delay_s)} behind" if self.delay_s else "",
            "failing" if self.error else "out of tokens" if self.is_over_budget else "",
            f"{self.tokens:,} tokens" if self.cost is None else f"cost {self.cost:,.2f}",
        )
        return " · ".join(filter(None, parts))
