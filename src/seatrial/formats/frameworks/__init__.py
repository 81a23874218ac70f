"""What agent frameworks return. None of them is imported here."""

from typing import Any

from seatrial.formats.frameworks import langchain, openai_agents, pydantic_ai
from seatrial.transcript import Transcript


def read_result(reply: Any, given: Any) -> Transcript | None:
    """None if the reply is no framework's."""
    return langchain.read(reply, given) or pydantic_ai.read(reply, given) or openai_agents.read(reply, given)
