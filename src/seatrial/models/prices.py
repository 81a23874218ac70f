"""What tokens cost, from the suite's `prices` or the table that genai-prices ships. Nothing is fetched."""

from collections.abc import Iterable, Mapping

import genai_prices

from seatrial.transcript import Usage
from seatrial.values import exact

Prices = Mapping[str, Mapping[str, float]]


def cost(usage: Usage, names: Iterable[str | None], provider: str | None, own: Prices) -> float | None:
    """None where the usage or the price is unknown. `names` are the model's, the most exact first."""
    sent, received = usage.input_tokens, usage.output_tokens
    if sent is None or received is None:
        return None
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    models = [name for name in names if name]
    spellings = (spelling for name in models for spelling in (f"{provider}:{name}", name))
    if price := next((own[name] for name in spellings if name in own), None):
        fresh = max(sent - read - written, 0)
        amounts = {"input": fresh, "output": received, "cache_read": read, "cache_write": written}
        return float(sum(exact(price.get(kind, price["input"])) * tokens for kind, tokens in amounts.items()) / 10**6)
    if provider == "ollama":
        return None  # What a host charges for a model of the same name is not its price.
    counted = genai_prices.Usage(
        input_tokens=sent, output_tokens=received, cache_read_tokens=read or None, cache_write_tokens=written or None
    )
    # A gateway may serve another provider's model in this one's format, so the name alone is tried next.
    for provider_id in dict.fromkeys(["google" if provider == "gemini" else provider, None]):
        for name in models:
            try:
                return float(genai_prices.calc_price(counted, name, provider_id=provider_id).total_price)
            except LookupError, ValueError:
                continue
    return None
