import shlex

import click

from seatrial.cli import console


@click.command()
@click.argument("suite", required=False)
@click.option("--model", metavar="SPEC", help="The model that proposes cases, such as openai:MODEL (none: templates).")
@click.option("--base-url", metavar="URL", help="The model's server, in place of its provider's.")
@click.option("--count", "wanted", type=click.IntRange(1, 50), default=8, show_default=True, help="Cases to ask for.")
@click.option("--prompt", "prompts", multiple=True, metavar="FILE", help="The agent's prompt. May be repeated.")
def draft(suite: str | None, model: str | None, base_url: str | None, wanted: int, prompts: tuple[str, ...]) -> None:
    """Propose cases for what the suite does not cover. They run only once you accept them."""
    from seatrial.curate import labels
    from seatrial.curate.drafting import drafts
    from seatrial.reports.lines import BLANK, Span, line
    from seatrial.suite.documents import display
    from seatrial.values import count

    loaded = labels.open_suite(suite)
    if model:
        from seatrial.curate.drafting.proposals import from_model

        spec = {"model": model, **({"base_url": base_url} if base_url else {})}
        added, dropped = from_model(loaded, spec, wanted, prompts)
    elif base_url or prompts:
        raise click.UsageError("--base-url and --prompt need --model.")
    else:
        from seatrial.curate.drafting.templates import from_templates

        added, dropped = from_templates(loaded), []
    console.show(line(Span(each.id, "strong"), f"  {each.case['why']}") for each in added)
    console.show(line(Span(f"Left out {why}", "faint")) for why in dropped)
    if added:
        saved = f"{count(len(added), 'draft')} added to {display(drafts.path_of(loaded))}."
        console.show([BLANK, line(saved), line(f"Next: {shlex.join(['seatrial', 'accept', str(loaded.path)])}")])
    else:
        console.show([line("The suite and its drafts have every template. --model proposes others.")])
