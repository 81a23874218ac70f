"""What a suite's workers are started with."""

import os
import sys
import tempfile
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from seatrial import store
from seatrial.errors import Refusal
from seatrial.host.secrets import Secrets, credentials, passwords_in_urls, url_passwords
from seatrial.results import JUDGED, Options
from seatrial.runner import model_access
from seatrial.runner.protocol import Setup
from seatrial.runner.spawning import inherited
from seatrial.suite import variables
from seatrial.suite.model import Case, Checks, Model, Suite
from seatrial.values import count

_CONCURRENCY = 16


class Plan(Struct, frozen=True):
    """`identity` is all that makes the agent what it is, other than its code."""

    cases: list[Case]
    judges: dict[str, Model]
    setup: Setup
    env: dict[str, str]
    secrets: Secrets
    identity: Any
    notes: list[str]

    @classmethod
    def of(
        cls, run: str, suite: Suite, cases: list[Case], options: Options, concurrency: int | None, calls_agent: bool
    ) -> Plan:
        dummies = model_access.dummy_keys(suite, os.environ) if options.stub else {}
        outer = inherited() | dummies
        filled = variables.mentioned([suite.agent, suite.env], os.environ)
        agent, own = variables.fill([suite.agent, suite.env], suite.source, outer, calls_agent)
        env = outer | own | dummies
        is_built_in = calls_agent and model_access.is_built_in(agent)
        agent_model = model_access.reachable(agent["model"], env, suite, "the agent's model") if is_built_in else None
        if options.stub and calls_agent:
            from seatrial.runner.stubs import stubbed

            cases = stubbed(cases, suite.beside("recordings"))
        if skips_judge := (options.stub or options.no_judge) and any(case.judges for case in cases):
            cases = [_unjudged(case) if case.judges else case for case in cases]
        running = [case for case in cases if case.skip is None]
        kinds = {key for case in running for key, _ in case.all_checks}
        databases = _databases(suite, running, env, calls_agent) if "sql" in kinds else {}
        judges, users = _models(suite, running, env, filled, calls_agent)
        secrets = Secrets()
        secrets.add(model_access.keys_of([*judges.values(), *users.values()], env))
        secrets.add(filled | credentials(env) | credentials(os.environ) | url_passwords(databases))
        secrets.add(passwords_in_urls({name: value for name, value in env.items() if name not in databases}))
        secrets.add(credentials(url_passwords({store.VARIABLE: os.environ.get(store.VARIABLE, "")})))
        secrets.add(model_access.keys_of([agent_model] if agent_model and not options.stub else [], env))
        places, notes = concurrency or suite.concurrency, []
        if skips_judge:
            affected = count(sum(bool(case.skipped_checks) for case in cases), "case")
            notes.append(f"The judge was skipped: its checks in {affected} were not graded.")
        if not places and calls_agent and (sharer := _shares_outside_state(suite, running, bool(databases))):
            places = 1
            notes.append(f"Trials ran one at a time, since {sharer} may share outside state. Set `concurrency` if not.")
        setup = Setup(
            run=run,
            folder=str(suite.folder),
            path=[entry for entry in sys.path if entry] if suite.path is None else [],
            agent=({"old": suite.old_tree, "agent": agent} if suite.old_tree else agent) if calls_agent else None,
            references=[reference for reference in suite.references if reference != suite.agent],
            pickles=suite.pickles,
            sources=suite.sources,
            places=places or _CONCURRENCY,
            tools=suite.tools,
            scratch=os.path.join(tempfile.gettempdir(), f"seatrial-{os.urandom(8).hex()}"),  # noqa: PTH118
            workdir_env={name: own[name] for name, typed in suite.env.items() if "$workdir" in typed},
            has_tools=bool(suite.tools) or any(case.tools for case in running),
            has_files=bool(kinds & {"files", "command"}) or any(case.given.files for case in running),
            has_hooks=any(case.given.setup or case.given.teardown for case in running),
            tap=model_access.tap_setup(suite, agent_model, env, options) if calls_agent else None,
            users=users,
            prices=suite.prices,
        )
        env |= model_access.past_proxies(env)
        overlay = suite.variant and suite.variant.files
        # A key may be replaced before a run is resumed. Any other variable may be what picks the model.
        settings = {name: value for name, value in filled.items() if name not in credentials(filled)}
        return cls(
            cases,
            judges,
            setup,
            env,
            secrets,
            [suite.agent, suite.env, suite.sources, suite.pickles, settings, suite.tap, overlay],
            notes,
        )


def _unjudged(case: Case) -> Case:
    def kept(checks: Checks) -> Checks:
        return [check for check in checks if check[0] not in JUDGED]

    skipped = list(dict.fromkeys(key for key, _ in case.all_checks if key in JUDGED))
    turns = [replace(turn, checks=kept(turn.checks)) for turn in case.turns]
    case = replace(case, checks=kept(case.checks), turns=turns, judges=[], skipped_checks=skipped)
    return case if case.all_checks or case.skip else replace(case, skip="only the judge checks it, and that is skipped")


def _models(
    suite: Suite, cases: list[Case], env: dict[str, str], filled: dict[str, str], calls_agent: bool
) -> tuple[dict[str, Model], dict[str, Model]]:
    """The judges, and the models that play users. The variables that they mention are added to `filled`."""
    users = [case.user["model"] for case in cases if case.user and calls_agent]
    judges = model_access.judges_of(cases)
    filled |= variables.mentioned([judges, users], os.environ)
    return model_access.settled(judges, env, suite, "the judge"), model_access.settled(users, env, suite, "the user")


def _databases(suite: Suite, cases: list[Case], env: dict[str, str], required: bool) -> dict[str, str]:
    """The URLs that `sql` checks read. A case's `setup` may yet set its own."""
    urls = {}
    for case in cases:
        for name in [query["url_env"] for key, queries in case.all_checks if key == "sql" for query in queries]:
            if required and not env.get(name) and not case.given.setup:
                problem = f"the variable {name}, which the `sql` check of `{case.id}` reads, is not set"
                raise Refusal(f"{suite.source.place_of(name)}: {problem}. Export it, or set it under `env`")
            urls[name] = env.get(name, "")
    return urls


def _shares_outside_state(suite: Suite, cases: list[Case], has_sql: bool) -> str | None:
    if any(case.given.setup or case.given.teardown for case in cases):
        return "`setup` or `teardown`"
    tools = [*suite.tools.values(), *(tool for case in cases for tool in case.tools.values())]
    if any(reply.live for tool in tools for reply in tool.replies):
        return "a `live` tool"
    return "a `sql` check" if has_sql else None
