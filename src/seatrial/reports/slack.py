"""A run as the message of a Slack-compatible webhook."""

from html import escape
from typing import Any

from seatrial.reports import digest
from seatrial.reports.lines import printable
from seatrial.results import Run
from seatrial.values import clip, count

_MOST_CASES = 5


def message(run: Run) -> dict[str, Any]:
    troubled = digest.troubled(run)
    lines = [
        f"{run.verdict.upper()} {run.title}{digest.caveats(run)}: {digest.reason(run)}",
        *(f"• {case.id}: {'; '.join(digest.causes(case))}" for case in troubled[:_MOST_CASES]),
        *[f"… and {count(len(troubled) - _MOST_CASES, 'more case')}"] * (len(troubled) > _MOST_CASES),
        " · ".join([*digest.rates(run)[:2], *digest.facts(run)]),
        *digest.notices(run),
        *(f"Next: {step}" for step in filter(None, [digest.next_step(run)])),
    ]
    # Slack reads `<`, `>` and `&` as markup. Its look-alikes take a bare `@channel` for a mention, too.
    text = "\n".join(escape(clip(printable(line), 400), quote=False) for line in lines).replace("@", "@\u200b")
    return {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
