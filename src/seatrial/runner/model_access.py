"""What a run needs in order to reach models: their keys, and for the tap, where to forward."""

from collections.abc import Iterable, Mapping
from typing import Any

from seatrial.errors import Invalid, Refusal
from seatrial.results import JUDGED, Options
from seatrial.runner.protocol import TapSetup
from seatrial.suite import providers, variables
from seatrial.suite.model import Case, Model, Suite
from seatrial.suite.models import resolve
from seatrial.values import digest, texts

_DUMMY_KEY = "stub"

# Not every key: a `live` tool still needs its own.
_OTHER_HOSTS = "AZURE_OPENAI CEREBRAS CO COHERE DEEPSEEK FIREWORKS MISTRAL OPENROUTER PERPLEXITY TOGETHER XAI"
_OTHER_KEYS = ("ANTHROPIC_AUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", *(f"{h}_API_KEY" for h in _OTHER_HOSTS.split()))


def is_built_in(agent: Any) -> bool:
    return isinstance(agent, dict) and "model" in agent


def dummy_keys(suite: Suite, env: Mapping[str, str]) -> dict[str, str]:
    """So that an agent which gets past the tap in a stub run is refused, and spends nothing."""
    names = [name for provider in providers.PROVIDERS.values() for name in provider.key_variables]
    names += [name for name in _OTHER_KEYS if name in env]
    if is_built_in(suite.agent) and "api_key_env" in suite.agent["model"]:
        names.append(suite.agent["model"]["api_key_env"])
    return dict.fromkeys(names, _DUMMY_KEY)


def reachable(written: Mapping[str, Any], env: Mapping[str, str], suite: Suite, role: str) -> Model:
    """The model with its address settled, before the tap changes the variables that say where it is."""
    place = suite.source.place_of(written["model"])
    try:
        model = resolve(written)
    except Invalid as invalid:
        raise Refusal(f"{place}: {invalid.message}") from None
    if (names := providers.key_variables(model)) and not providers.api_key(model, env):
        raise Refusal(f"{place}: {role} {model} needs an API key, and {names[0]} is not set. Export it")
    if not (url := providers.base_url(model, env)).startswith(("http://", "https://")):
        raise Refusal(f"{place}: `base_url` must start with http:// or https://")
    return Model(model.name, model.provider, url, model.api_key_env, model.params)


def judges_of(cases: Iterable[Case]) -> list[dict[str, Any]]:
    """Each judge that is asked anything, as written."""
    asked = ((case, key, value) for case in cases if case.judges for key, value in case.all_checks if key in JUDGED)
    panels = ((key == "rubric" and value.get("judge")) or case.judges for case, key, value in asked)
    return list({digest(judge): judge for panel in panels for judge in panel}.values())


def settled(written: Iterable[dict[str, Any]], env: Mapping[str, str], suite: Suite, role: str) -> dict[str, Model]:
    """Each model by the digest of how it is written."""
    unique = {digest(model): model for model in written}
    return {key: reachable(variables.fill(model, suite.source, env), env, suite, role) for key, model in unique.items()}


def keys_of(models: list[Model], env: Mapping[str, str]) -> dict[str, str]:
    return {name: env[name] for model in models for name in providers.key_variables(model) if name in env}


def tap_setup(suite: Suite, agent_model: Model | None, env: Mapping[str, str], options: Options) -> TapSetup | None:
    if not (suite.tap or options.stub or options.record):
        return None
    http = suite.agent.get("http") if isinstance(suite.agent, dict) else None
    if options.stub and http and "$tap_url" not in texts(http):
        problem = "--stub cannot keep this agent from its live model, since the request has no `$tap_url`"
        raise Refusal(f"{suite.source.place(['agent'])}: {problem}. Add that to `body`, and have the agent use it")
    tapped = {name: providers.PROVIDERS[name] for name in providers.TAPPED}
    upstreams = {name: provider.base_url(env) for name, provider in tapped.items()}
    if agent_model:
        upstreams[agent_model.route] = providers.base_url(agent_model, env)
    return TapSetup(
        upstreams=upstreams,
        variables={variable: name for name, provider in tapped.items() for variable in provider.url_variables},
        stubs=str(suite.beside("recordings")) if options.stub else None,
        record=options.record,
    )


def past_proxies(env: Mapping[str, str]) -> dict[str, str]:
    """A proxy cannot reach our loopback servers, so the agent's client must be told to go direct."""
    if not any(name.lower() in ("http_proxy", "all_proxy") for name in env):
        return {}
    listed = env.get("no_proxy") or env.get("NO_PROXY") or ""
    return {} if listed == "*" else dict.fromkeys(("no_proxy", "NO_PROXY"), f"{listed},127.0.0.1".lstrip(","))
