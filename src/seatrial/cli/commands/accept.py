import click

from seatrial.cli import console
from seatrial.errors import Refusal


@click.command()
@click.argument("suite", required=False)
@click.argument("name", required=False, metavar="[DRAFT]")
@click.option("--yes", "-y", is_flag=True, help="Save the one draft without asking.")
@click.option("--discard", is_flag=True, help="Delete the one draft instead.")
def accept(suite: str | None, name: str | None, yes: bool, discard: bool) -> None:
    """Show each draft, or the one named, and on your word save it in the suite."""
    from seatrial.cli.drafts import finding, in_full
    from seatrial.curate import labels
    from seatrial.curate.drafting import drafts
    from seatrial.reports.lines import BLANK, line

    loaded = labels.open_suite(suite)
    offered = [drafts.find(loaded, name)] if name else drafts.read(loaded)
    if not offered:
        raise Refusal(f"{loaded.name} has no drafts. `seatrial promote` and `seatrial draft` write them")
    if (yes or discard) and len(offered) > 1:
        raise Refusal(f"drafts are taken one at a time. Name one of: {', '.join(draft.id for draft in offered)}")
    for draft in offered:
        console.show(in_full(draft))
        answer = "d"
        if not discard:
            found = drafts.check(loaded, draft)
            is_refused = found.obstacle and len(offered) == 1  # Accepting it says why.
            console.show(finding(found.results, None if is_refused else found.obstacle))
            answer = "y" if yes or is_refused else _answer(may_save=not found.obstacle)
        if answer == "q":
            break
        if answer == "y":
            drafts.accept(loaded, draft, found)
        elif answer == "d":
            drafts.discard(loaded, draft.id)
        done = {"y": f"is saved in {loaded.path}", "d": "is discarded", "n": "is still a draft"}[answer]
        console.show([line(f"{draft.id} {done}."), BLANK])


def _answer(*, may_save: bool) -> str:
    words = ["yes"] * may_save + ["no", "discard", "quit"]
    try:
        while True:
            typed = console.ask("y to save, " * may_save + "n to leave, d to discard, q to quit").lower()
            if any(typed in (word, word[0]) for word in words):
                return typed[0]
    except EOFError:
        raise Refusal("no answer came, so this draft is not saved. In a script, name it and add --yes") from None
