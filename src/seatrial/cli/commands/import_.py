from pathlib import Path

import click

from seatrial.cli import console, reporting
from seatrial.errors import Refusal


@click.command("import")
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path))
@click.option("--to", "-o", metavar="PATH", help="The file of cases to write (evals/cases/NAME.yaml; - is stdout).")
@click.option("--force", is_flag=True, help="Replace that file if it is there.")
def import_(files: tuple[Path, ...], to: str | None, force: bool) -> None:
    """Convert promptfoo tests, ADK eval sets or JSON cases into a file of cases.

    Whatever cannot be converted is listed, and its case is marked as skipped.
    """
    from seatrial.curate.importers import convert, saving
    from seatrial.reports.lines import line

    imported = convert(files)
    told = saving.account(imported)
    if not imported.cases:
        console.show(map(line, told[1:]), to_stderr=True)
        raise Refusal("no case was found, so nothing was written")
    if to == console.STDOUT:
        reporting.write(to, [saving.as_yaml(imported).encode()])
    else:
        path = Path(to) if to else saving.default_path(files[0])
        saving.save(imported, path, list(files), replace=force)
        told += [f"Wrote {path}", "Next: list it under `cases` in your suite. `seatrial init` starts one"]
    console.show(map(line, told), to_stderr=to == console.STDOUT)
