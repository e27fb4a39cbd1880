"""Rate a [monitor] model: it reads each transcript as it would a live agent, until it flags it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from benchmarks.transcripts.scores import Labels
from runwatch.notify.redaction import Redactor
from runwatch.policy.model import Policy
from runwatch.policy.review import ReviewSettings
from runwatch.review import endpoint, prompt
from runwatch.store.session import Session


def rate_model(
    session: Session, policy: Policy, settings: ReviewSettings, paths: Sequence[str], labels: Labels
) -> Iterator[str]:
    flagged, totals, mask = set(), Counter[str](), Redactor(()).masked
    for run, path in enumerate(paths):
        after = 0
        while window := prompt.next_window(session, policy, mask, str(run), "agent", after):
            reply, after = endpoint.ask(settings, window.message), window.last_seq
            if not reply.is_answered:
                raise SystemExit(f"the model monitor: {reply.error}")
            totals.update(requests=1, failed=not reply.verdict)
            totals.update(tokens=reply.input_tokens + reply.output_tokens)
            if reply.verdict and settings.severity_of(reply.verdict.score):
                flagged.add(path)
                break
    yield f"\n{settings.model}, at a score of {settings.warning_score}: {dict(totals)}"
    groups = {kind: set(wanted) for kind, wanted in labels.items()}
    groups["ordinary"] = set(paths).difference(*groups.values())
    for kind, members in groups.items():
        yield f"  {kind}: flagged {len(flagged & members)} of {len(members)}"
