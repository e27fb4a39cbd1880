"""The agents to look at first, each with its reason, and how much the model monitor has read."""

from runwatch import words
from runwatch.dashboard.context import PROMPTLY, Content, Context, Panel
from runwatch.dashboard.states import Chip
from runwatch.monitor.review_status import ReviewStatus
from runwatch.store.session import Row

SHOWN = 3
SHOWN_DELAY_S = 120


def read(context: Context) -> Content:
    review = context.monitor.review_status
    agents = context.query("panels/riskiest", now=context.now, rows=SHOWN)
    values = {
        "agents": [agent | {"reason": _reason(agent, review)} for agent in agents],
        "review": review and _review_chip(review),
    }
    return Content("panels/risk", values)


def _reason(agent: Row, review: ReviewStatus | None) -> str:
    others = f" +{agent['rules'] - 1}" if (agent["rules"] or 0) > 1 else ""
    score = agent["model_score"]
    parts = (
        agent["rule"] and f"{agent['rule']}{others}",
        agent["bytes"] and words.size(agent["bytes"]),
        agent["persisted"] and "after earlier tries",
        f"model {score}" if score is not None else review and "not reviewed lately",
    )
    return ", ".join(str(part) for part in parts if part)


def _review_chip(review: ReviewStatus) -> Chip:
    has_problem = review.error or review.is_over_budget or review.delay_s > SHOWN_DELAY_S
    tone = "warning" if has_problem else "unknown" if review.unread else "calm"
    return Chip(tone, "model monitor", review.summary, review.error or review.model)


PANEL = Panel(read, refresh=PROMPTLY)
