"""Stands in for the payment provider, on each trial's own state."""


def refund(state, order_id, amount):
    state["refunds"].append({"order_id": order_id, "amount": amount})
    return "refunded"


def list_refunds(state, order_id):
    return [paid for paid in state["refunds"] if paid["order_id"] == order_id]
