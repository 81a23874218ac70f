"""Posts a message to a suite's webhook. Its URL is a secret, so nothing that is said here quotes it."""

import os
from typing import Any

import aiohttp

from seatrial.host.http import Client
from seatrial.host.usercode import block_on
from seatrial.suite import variables
from seatrial.suite.model import Suite

_SECONDS = 10


def post(suite: Suite, message: dict[str, Any]) -> str:
    """Says what came of it, which never changes the verdict."""
    if unset := [name for name in variables.named(suite.notify) if not os.environ.get(name, "").strip()]:
        return f"`notify` was skipped: {unset[0]} is empty or not set, as on a fork."
    url = variables.fill(suite.notify, suite.source, os.environ).strip()
    if not url.lower().startswith(("http://", "https://")):
        return "`notify` failed: its `url` must start with http:// or https://."
    try:
        status = block_on(_send(url, message))
    except TimeoutError:
        return f"`notify` failed: the webhook did not answer within {_SECONDS} s."
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return f"`notify` failed: the webhook could not be reached ({type(error).__name__})."
    return "`notify` posted this verdict." if status < 300 else f"`notify` failed: the webhook answered {status}."


async def _send(url: str, message: dict[str, Any]) -> int:
    client, timeout = Client(), aiohttp.ClientTimeout(total=_SECONDS)
    try:
        async with client.session.post(url, json=message, timeout=timeout, allow_redirects=False) as response:
            return response.status
    finally:
        await client.close()
