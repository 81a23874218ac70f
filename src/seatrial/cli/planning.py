"""`run --plan`."""

from collections.abc import Sequence
from typing import Any

from seatrial import api
from seatrial.cli import console, reporting
from seatrial.cli.reporting import Reports
from seatrial.errors import Refusal
from seatrial.reports.forecast import data, described
from seatrial.values import encode


def show_plan(suites: Sequence[str], reports: Reports, choices: dict[str, Any]) -> int:
    if others := [name for name in reports.destinations if name != "json"]:
        raise Refusal(f"--plan gives no verdict for --{others[0]} to report. Drop it, or use --json")
    found = api.plan(suites, **choices)
    if destination := reports.destinations.get("json"):
        reporting.write_json(destination, [encode(data(found)), b"\n"])
    console.show(described(found), to_stderr=reports.take_stdout)
    return 0
