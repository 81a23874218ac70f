"""Tests a suite itself, with no agent or model call."""

import os

from msgspec.structs import replace

from seatrial.curate.doctor import coverage, duplicates, history, teeth
from seatrial.host.secrets import Secrets, credentials
from seatrial.results import Options
from seatrial.runner.model_access import judges_of
from seatrial.suite import variables
from seatrial.suite.health import Health
from seatrial.suite.loader import SuiteSource, load


def examine(source: SuiteSource) -> Health:
    suite = load(source, Options(trials=1000))  # Enough trials for any `pass^K`.
    cases = [case for case in suite.cases if case.skip is None]
    past = history.read(suite, cases)
    planting = teeth.plant(suite, cases, past.passing)
    buckets = coverage.buckets(cases)
    findings = [
        *teeth.idle(suite, cases),
        *planting.findings,
        *history.flipping(past),
        *coverage.calibrations(suite, cases),
        *duplicates.near_duplicates(cases),
        *coverage.tools(suite, cases, planting.called),
        *coverage.tags(suite),
        *coverage.mix(buckets),
    ]
    filled = variables.mentioned([suite.agent, suite.env, judges_of(cases)], os.environ)
    secrets = Secrets(credentials(os.environ) | filled)
    return Health(
        suite=suite.name,
        cases=len(cases),
        with_trials=planting.cases,
        faults=planting.catches,
        buckets=buckets,
        findings=[replace(found, items=secrets.redact_data(found.items)) for found in findings if found.items],
    )
