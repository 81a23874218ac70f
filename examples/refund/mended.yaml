# seatrial run examples/refund/mended.yaml
# A scripted agent, so no key is needed. The verdict is SHIP.
name: refund-mended
agent: agent.py:mended

tools:
  refund: {python: payments.py:refund}
  list_refunds: {python: payments.py:list_refunds}

cases: cases.yaml
