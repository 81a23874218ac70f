"""`run --plan`."""

from seatrial.cli import console
from seatrial.cli.reporting import Reports
from seatrial.errors import Refusal
from seatrial.reports.forecast import data, described
from seatrial.runner.forecast import forecasts
from seatrial.runner.launch import Request
from seatrial.values import encode


def show_plan(request: Request, reports: Reports) -> int:
    if others := [name for name in reports.destinations if name != "json"]:
        raise Refusal(f"--plan gives no verdict for --{others[0]} to report. Drop it, or use --json")
    found = forecasts(request)
    if destination := reports.destinations.get("json"):
        console.write_json(destination, [encode(data(found)), b"\n"])
    console.show(described(found), to_stderr=reports.take_stdout)
    return 0
