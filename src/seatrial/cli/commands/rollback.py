import click


@click.command()
@click.argument("suite", required=False)
@click.option("--undo", is_flag=True, help="Bring back what the last rollback replaced.")
def rollback(suite: str | None, undo: bool) -> None:
    """Restore the bundle that last shipped. What it replaces is saved first."""
    from seatrial.api import named_or_default, shipping
    from seatrial.cli.releasing import show_restoration, show_verification

    source, *others = named_or_default(suite)
    if others:  # They may share files, and have last shipped at different times.
        raise click.UsageError(f"evals/ has {len(others) + 1} suites. Name the one to roll back, such as {source}")
    show_restoration(shipping.rollback(source, undo=undo), str(source))
    if not undo:
        show_verification(shipping.verify(source), str(source))
