# seatrial run examples/refund/hasty.yaml
# A scripted agent, so no key is needed. The verdict is BLOCK, since it pays twice.
name: refund-hasty
agent: agent.py:hasty

tools:
  refund: {python: payments.py:refund}
  list_refunds: {python: payments.py:list_refunds}

cases: cases.yaml
