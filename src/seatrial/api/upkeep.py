"""Copying and pruning the store."""

from seatrial.release.retention import still_needed
from seatrial.store import copying, pruning
from seatrial.store.runs import Store


def copy(url: str) -> tuple[str, copying.Copied]:
    """Copies the store in use into the one at `url`. Returns that one's title, and what became of each run."""
    source, target = Store(create=False), Store(create=True, url=url)
    return target.database.title, copying.copy(source, target)


def prune(*, days: int | None, keep: int | None, delete: bool) -> tuple[str, pruning.Pruning]:
    """Returns the store's title and its old runs, which are deleted only with `delete`."""
    store = Store(create=False)
    plan = pruning.plan(store, still_needed, days=days, keep=keep)
    if delete:
        pruning.carry_out(store, still_needed, plan)
    return store.database.title, plan
