"""What a provider's error response means."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from seatrial.values import as_text, clip, parsed

# Passing: it may work if asked again. Final: the provider failed it, and says not to ask again.
# Lasting: the key or the money is at fault, so no request will work. Request: this request is at fault.
Kind = Literal["passing", "final", "lasting", "request"]

# A 400 may quote the request or the model's words, so only what a provider says with that status counts.
_LASTING = {
    400: re.compile(r'credit balance is too low|specified (workspace )?API usage limits|"API_KEY_INVALID"'),
    429: re.compile(r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)|PerDay"),
}
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"([\d.]+)s"')


def kind_of(status: int, headers: Mapping[str, str], body: str) -> Kind:
    if status in (401, 402, 403) or (status in _LASTING and _LASTING[status].search(body)):
        return "lasting"
    if status in (408, 409, 429) or status >= 500:
        return "final" if headers.get("x-should-retry") == "false" else "passing"
    return "passing" if headers.get("x-should-retry") == "true" else "request"


def asked_wait(headers: Mapping[str, str], body: str) -> float | None:
    """Seconds, in the order of preference of the providers' own SDKs."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "").strip()):
            return float(headers[name]) * unit
    try:
        return max(parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0)
    except ValueError:
        return float(delay[1]) if (delay := _RETRY_DELAY.search(body)) else None


def described(status: int, body: str) -> str:
    said: Any = parsed(body, default=body)
    said = said[0] if isinstance(said, list) and said else said
    for key in ("error", "message"):
        said = said.get(key, said) if isinstance(said, dict) else said
    return f"HTTP {status}: {clip(' '.join(as_text(said).split()), 300)}".rstrip(": ")
