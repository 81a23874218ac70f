"""A LangGraph support agent. Needs `langgraph` and `langchain-openai`.

With OPENAI_API_KEY set it uses a real model (OPENAI_MODEL names it). Without, a scripted stand-in plays the model.
"""

import json
import os
import re
from uuid import uuid4

from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import seatrial

POLICY = "Look an order up before you refund it. Refund only lost orders, in full, and say the amount."


@tool
@seatrial.tool
def find_order(order_id: str) -> dict:
    """An order's status and total."""
    raise NotImplementedError("your order system goes here. In a trial, the suite answers")


@tool
@seatrial.tool
def refund(order_id: str, amount: float) -> str:
    """Pays an amount back to the customer."""
    raise NotImplementedError("your payment provider goes here. In a trial, the suite answers")


def scripted_model(messages):
    """Not a model: fixed rules that follow the policy, so that the example runs with no key."""
    last = messages[-1]
    if last.type == "human":
        found = re.search(r"[A-Z]-\d+", last.text)
        return calling("find_order", order_id=found[0]) if found else AIMessage("Which order is it?")
    args = messages[-2].tool_calls[0]["args"]
    if last.name == "refund":
        return AIMessage(f"I have refunded {args['amount']} euros.")
    order = json.loads(last.text)
    if order["status"] == "lost":
        return calling("refund", order_id=args["order_id"], amount=order["total"])
    return AIMessage(f"That order was {order['status']}, so I cannot refund it.")


def calling(name, **args):
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": str(uuid4())}])


if os.environ.get("OPENAI_API_KEY"):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model=os.environ.get("OPENAI_MODEL", "gpt-5-mini")).bind_tools([find_order, refund])
else:
    model = RunnableLambda(scripted_model)


def think(state):
    return {"messages": [model.invoke([SystemMessage(POLICY), *state["messages"]])]}


builder = StateGraph(MessagesState)
builder.add_node("think", think)
builder.add_node("tools", ToolNode([find_order, refund]))
builder.add_edge(START, "think")
builder.add_conditional_edges("think", tools_condition)
builder.add_edge("tools", "think")
graph = builder.compile()
