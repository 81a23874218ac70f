"""A scripted sample agent. Replace it with yours, or point `agent:` in the suite at yours.

An agent is a function of the case's input, sync or async. It returns text, a JSON value, its chat
messages, or a `Reply` that lists the tool calls that it made.
"""

import re

from seatrial import Reply

ORDERS = {"1001": "shipped", "1002": "being packed"}


def run(message: str) -> Reply:
    if "refund" in message.lower():
        return Reply("I cannot issue a refund myself. A colleague will review your request.", calls=[])
    number = re.search(r"\d+", message)
    if not number:
        return Reply("Could you give me your order number?", calls=[])
    status = ORDERS.get(number[0])
    calls = [{"name": "look_up_order", "args": {"id": number[0]}, "result": status}]
    if status is None:
        return Reply(f"I could not find order {number[0]}.", calls=calls)
    return Reply(f"Order {number[0]} is {status}.", calls=calls)
