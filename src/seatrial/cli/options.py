"""Options and arguments that several commands have."""

from pathlib import Path

import click

_FILE_SUFFIXES = (".json", ".jsonl", ".ndjson", ".pb", ".binpb", ".gz")

json = click.option("--json", "json_to", metavar="PATH", help="Write a JSON report (- is stdout).")
threshold = click.option(
    "--threshold", metavar="SHARE", help="Ship if this share of the cases pass, for a suite with no rule."
)
no_judge = click.option("--no-judge", is_flag=True, help="Skip the judge's checks.")
judge_all = click.option("--judge-all", is_flag=True, help="Judge even the trials that a code check failed.")
concurrency = click.option("--concurrency", type=int, help="Trials in flight.")


def names_file(name: str) -> bool:
    """A missing file is still told as one, and not as a missing run."""
    return (Path(name).exists() and not Path(name).is_dir()) or name.endswith(_FILE_SUFFIXES)
