"""Gives each wanted thing a candidate of its own. `options[i]` lists the candidates that fit wanted `i`."""

from collections.abc import Sequence

Options = Sequence[Sequence[int]]


def unpaired(options: Options) -> list[int]:
    """The wanted things that a maximum matching leaves without a candidate."""
    owners: dict[int, int] = {}
    return [wanted for wanted in range(len(options)) if not _make_room(wanted, options, owners)]


def first_out_of_order(options: Options, steps: Sequence[int]) -> int | None:
    """The first wanted thing that cannot be paired in order, where candidates of one step have no order.

    Each step takes as long a stretch of the wanted list as it can. That is never worse than taking
    less, since it only shortens what the later steps have to supply.
    """
    wanted = 0
    for step in sorted({steps[candidate] for fitting in options for candidate in fitting}):
        within = [[candidate for candidate in fitting if steps[candidate] == step] for fitting in options]
        owners: dict[int, int] = {}
        while wanted < len(options) and _make_room(wanted, within, owners):
            wanted += 1
    return wanted if wanted < len(options) else None


def _make_room(wanted: int, options: Options, owners: dict[int, int]) -> bool:
    """Finds `wanted` a candidate, moving earlier owners along an augmenting path if need be."""
    came_from: dict[int, int | None] = {}
    queue: list[tuple[int, int | None]] = [(wanted, None)]
    for seeker, held in queue:
        for candidate in options[seeker]:
            if candidate in came_from:
                continue
            came_from[candidate] = held
            if candidate in owners:
                queue.append((owners[candidate], candidate))
                continue
            while (previous := came_from[candidate]) is not None:
                owners[candidate] = owners[previous]
                candidate = previous
            owners[candidate] = wanted
            return True
    return False
