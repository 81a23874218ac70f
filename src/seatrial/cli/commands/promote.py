import shlex

import click

from seatrial.cli import console, options


@click.command()
@click.argument("suite")
@click.argument("source", default="latest", metavar="[RUN or FILE]")
@click.argument("which", required=False, metavar="[CASE]")
@click.option("--reason", "--why", default="", metavar="TEXT", help="What was wrong (the note from `label`).")
@click.option("--trial", type=click.IntRange(0), help="Which trial or transcript, from 0 (the first that failed).")
@click.option("--id", "name", metavar="ID", help="The new case's id (from the reason).")
@click.option("--expect", metavar="YAML", help="Its checks, such as 'never_calls: [refund]' (proposed).")
def promote(
    suite: str, source: str, which: str | None, reason: str, trial: int | None, name: str | None, expect: str | None
) -> None:
    """Turn a stored trial, or a transcript in a log or a trace, into a draft regression case.

    In a file, CASE may also be a line or a trace id.
    """
    from seatrial.cli.drafts import in_full
    from seatrial.curate import labels
    from seatrial.curate.drafting import drafts
    from seatrial.curate.drafting import promote as promoting
    from seatrial.reports.lines import BLANK, line
    from seatrial.suite.documents import display

    loaded, checks = labels.open_suite(suite), drafts.parse_yaml(expect, "--expect") if expect else None
    is_file = options.names_file(source)
    bad = promoting.from_file(source, which, trial) if is_file else promoting.from_store(loaded, source, which, trial)
    draft = promoting.promote(loaded, bad, reason, id=name, expect=checks)
    console.show(in_full(draft))
    advice = "Read it there" if "expect" in draft.case else "No check could be proposed: add one there under `expect`"
    saved = f"The draft is in {display(drafts.path_of(loaded))}. {advice}, and take out any names or addresses."
    console.show([BLANK, line(saved), line(f"Next: {shlex.join(['seatrial', 'accept', suite, draft.id])}")])
