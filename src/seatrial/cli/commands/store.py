import click

from seatrial.cli import console
from seatrial.errors import Refusal


@click.group()
def store() -> None:
    """Copy the store to another database, or prune its old runs."""


@store.command()
@click.argument("url")
def copy(url: str) -> None:
    """Copy the store in use into the one at URL, which keeps its own runs. It is safe to repeat."""
    from seatrial.api import upkeep
    from seatrial.reports.lines import line
    from seatrial.values import count

    title, (new, already, differ) = upkeep.copy(url)
    had = f" It already had {len(already):,}." if already else ""
    console.show([line(f"Copied {count(len(new), 'run')} to {title}.{had}")])
    if differ:
        raise Refusal(f"not copied, since the two stores have different outcomes for them: {', '.join(differ)}")


@store.command()
@click.option("--older-than", "days", type=click.IntRange(0, 10**6), metavar="DAYS", help="Keep runs newer than this.")
@click.option("--keep", type=click.IntRange(min=1), metavar="N", help="Keep the latest N runs of each suite.")
@click.option("--delete", is_flag=True, help="Delete them. Without this, they are only listed.")
def prune(days: int | None, keep: int | None, delete: bool) -> None:
    """List old runs, or delete them. Whatever `verify` and `rollback` need is kept."""
    from seatrial.api import upkeep
    from seatrial.reports import history
    from seatrial.reports.lines import line
    from seatrial.values import count

    if days is None and keep is None:
        raise click.UsageError("Say which runs are old, with --older-than DAYS, --keep N or both.")
    title, plan = upkeep.prune(days=days, keep=keep, delete=delete)
    runs = f"{count(len(plan.going), 'run')} from {title}"
    summary = f"Deleted {runs}." if delete else f"--delete would delete {runs}."
    spared = f" Kept for `verify`, `rollback` or a later run: {count(plan.spared, 'old run')}." if plan.spared else ""
    console.show([*(history.table(plan.going) if plan.going else ()), line(summary + spared)])
