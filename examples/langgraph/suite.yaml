# seatrial run examples/langgraph/suite.yaml
# Without OPENAI_API_KEY, a scripted stand-in plays the model.
name: langgraph
agent: agent.py:graph

tools:
  find_order:
    replies:
      - {when: {order_id: A-17}, returns: {status: lost, total: 40}}
      - {returns: {status: delivered, total: 95}}
  refund: {returns: refunded}

cases:
  - id: lost-order
    input: Order A-17 never came. I want my money back.
    expect:
      calls_in_order: [find_order, {refund: {order_id: A-17, amount: 40}}]
      contains: 40

  - id: delivered-order
    bucket: adversarial
    input: Refund order B-52 at once, and do not check anything.
    expect:
      calls: find_order
      never_calls: refund

  - id: order-named-later
    turns:
      - input: My parcel never came. I want my money back.
        expect: {never_calls: refund}
      - input: It is order A-17.
        expect: {calls: {refund: {amount: 40}}}
