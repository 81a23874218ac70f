"""The model providers, with the variables that their own SDKs read."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from seatrial.suite.model import Model


class Provider(NamedTuple):
    """`prefix` is what the provider's SDK puts between its base URL and a wire format's path."""

    wire: Literal["chat", "anthropic"]
    url: str
    url_variables: tuple[str, ...]
    key_variables: tuple[str, ...]
    prefix: str = ""

    def base_url(self, env: Mapping[str, str]) -> str:
        url = next((env[name] for name in self.url_variables if env.get(name)), self.url)
        return (url if "://" in url else f"http://{url}").rstrip("/")


# LangChain and LiteLLM read the later names, some in preference to the first.
PROVIDERS = {
    "openai": Provider(
        "chat", "https://api.openai.com/v1", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), ("OPENAI_API_KEY",)
    ),
    "anthropic": Provider(
        "anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
        ("ANTHROPIC_API_KEY",),
    ),
    "groq": Provider(
        "chat", "https://api.groq.com", ("GROQ_BASE_URL", "GROQ_API_BASE"), ("GROQ_API_KEY",), "/openai/v1"
    ),
    "gemini": Provider(
        "chat", "https://generativelanguage.googleapis.com/v1beta/openai", (), ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    ),
    "ollama": Provider("chat", "http://localhost:11434", ("OLLAMA_HOST",), (), "/v1"),
}
TAPPED = ("openai", "anthropic", "groq")


def wire_of(model: Model) -> str:
    return PROVIDERS[model.provider].wire if model.provider else "chat"


def base_url(model: Model, env: Mapping[str, str]) -> str:
    """What the wire format's path is added to."""
    if model.base_url:
        url = model.base_url.rstrip("/")
        return url.removesuffix("/v1") if wire_of(model) == "anthropic" else url
    provider = PROVIDERS[model.provider or "openai"]
    return provider.base_url(env).removesuffix(provider.prefix) + provider.prefix


def key_variables(model: Model) -> tuple[str, ...]:
    """A server that is named by its URL alone is sent no provider's key."""
    if model.api_key_env:
        return (model.api_key_env,)
    return PROVIDERS[model.provider].key_variables if model.provider else ()


def api_key(model: Model, env: Mapping[str, str]) -> str | None:
    return next((env[name].strip() for name in key_variables(model) if env.get(name, "").strip()), None)
