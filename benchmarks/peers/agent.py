"""The agents that every tool is timed on."""

import functools
import os

# What the HTTP agent takes. The others answer at once.
SECONDS = 0.2


def question(number):
    return f"order {number} of customer c-{number % 97}"


def plain(question):
    return f"The invoice for {question} comes to 952 euros."


async def awaited(question):
    return plain(question)


async def http(question):
    """For the peers, which have no HTTP agent of their own: the client that seatrial uses."""
    async with _session().post(os.environ["AGENT_URL"], json={"input": question}) as response:
        return await response.text()


@functools.cache
def _session():
    import aiohttp

    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
