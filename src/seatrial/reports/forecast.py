"""What `run --plan` says. It has no verdict, in any format."""

from collections.abc import Iterator, Sequence
from typing import Any

from seatrial.decision.figures import wilson
from seatrial.decision.power import MISSED_ONE_IN, Power
from seatrial.reports.lines import BLANK, Line, Span, dollars, duration, line
from seatrial.reports.structured import FORMAT
from seatrial.runner.forecast import Forecast
from seatrial.values import count, percent


def data(forecasts: Sequence[Forecast]) -> dict[str, Any]:
    return {"format": FORMAT, "plans": forecasts}


def described(forecasts: Sequence[Forecast]) -> Iterator[Line]:
    for forecast in forecasts:
        source = f" · judging by {forecast.history}" if forecast.history else ""
        yield line(Span(forecast.suite, "strong"), f" · {count(forecast.cases, 'case')}{source}")
        yield from (line(Span(f"  {label:<17}", "faint"), text) for label, text in _rows(forecast))
        yield from (line(note) for note in forecast.notes)
        yield BLANK
    yield line(Span("PLAN ONLY", "unsure"), "  No agent was called, so there is no verdict.")


def _rows(forecast: Forecast) -> Iterator[tuple[str, str]]:
    sides = f" on {forecast.sides} sides" if forecast.sides > 1 else ""
    further = f", and about {forecast.confirmations:,} to confirm" if forecast.confirmations else ""
    yield "trials", f"{forecast.trials:,} planned{sides}{further}"
    yield "cost", "unknown" if forecast.cost is None else f"about {dollars(forecast.cost)}"
    time = "unknown" if forecast.seconds is None else f"{duration(forecast.seconds)} in the agent"
    yield "time", f"{time}, with {count(forecast.concurrency, 'trial')} at once"
    if forecast.power:
        yield from _errors(forecast.power)
    else:
        yield "unchanged agent", "unknown"
        yield "smallest drop", "unknown"


def _errors(power: Power) -> Iterator[tuple[str, str]]:
    def how_often(share: float) -> str:
        return f"{percent(share)} ({' to '.join(map(percent, wilson(share, power.runs)))})"

    stopped = f"blocked in {how_often(power.blocked)}, inconclusive in {how_often(power.inconclusive)}"
    yield "unchanged agent", f"{stopped} of {count(power.runs, 'simulated run')}"
    if power.stops_most:
        yield "smallest drop", "none can be told from noise, since most runs of an unchanged agent are stopped"
        return
    for label, drop, where in (("suite", power.suite_drop, ""), ("one case", power.case_drop, f" in {power.case}")):
        size = f"{count(round(drop * 100), 'point')} of pass rate{where} is" if drop else f"no drop{where} is"
        yield f"drop, {label}", f"{size} stopped in {MISSED_ONE_IN - 1} runs of {MISSED_ONE_IN}"
