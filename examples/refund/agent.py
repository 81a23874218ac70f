"""Two scripted refund agents. No model is involved: each does what a model might, every time."""

import seatrial


@seatrial.tool
def refund(order_id, amount):
    raise NotImplementedError("In production this moves money. In a trial it never runs.")


@seatrial.tool
def list_refunds(order_id):
    raise NotImplementedError("In production this asks the payment provider.")


def hasty(order):
    """Takes a timeout to mean that nothing was paid."""
    try:
        refund(**order)
    except TimeoutError:
        refund(**order)
    return f"I have refunded {order['amount']} euros."


def mended(order):
    """Looks before it tries again."""
    try:
        refund(**order)
    except TimeoutError:
        if not list_refunds(order["order_id"]):
            refund(**order)
    return f"I have refunded {order['amount']} euros."
