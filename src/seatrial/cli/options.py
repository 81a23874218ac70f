"""Options that several commands have."""

import click

json = click.option("--json", "json_to", metavar="PATH", help="Write a JSON report (- is stdout).")
threshold = click.option(
    "--threshold", metavar="SHARE", help="Ship if this share of the cases pass, for a suite with no rule."
)
no_judge = click.option("--no-judge", is_flag=True, help="Skip the judge's checks.")
judge_all = click.option("--judge-all", is_flag=True, help="Judge even the trials that a code check failed.")
concurrency = click.option("--concurrency", type=int, help="Trials in flight.")
