"""seatrial tells a team whether a change to their AI agent may ship."""

# Agents import this package in production, and must not pay for the runner.
lazy from seatrial.api import arun, run
lazy from seatrial.api.grading import grade
lazy from seatrial.api.shipping import rollback, verify
lazy from seatrial.api.stored import compare
lazy from seatrial.errors import Interrupted, Refusal, ToolError
lazy from seatrial.results import CaseResult, CheckResult, Fail, NotEvaluated, Pass, Run, TrialResult
lazy from seatrial.suite.spec import Case, Suite
lazy from seatrial.transcript import Call, Reply, Transcript, Usage
lazy from seatrial.world.decorator import tool
lazy from seatrial.world.trial import Trial

__all__ = [
    "Call",
    "Case",
    "CaseResult",
    "CheckResult",
    "Fail",
    "Interrupted",
    "NotEvaluated",
    "Pass",
    "Refusal",
    "Reply",
    "Run",
    "Suite",
    "ToolError",
    "Transcript",
    "Trial",
    "TrialResult",
    "Usage",
    "arun",
    "compare",
    "grade",
    "rollback",
    "run",
    "tool",
    "verify",
]
