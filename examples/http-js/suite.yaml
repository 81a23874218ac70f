# node examples/http-js/agent.mjs &          (Node 26; PORT picks another port)
# AGENT_URL=http://127.0.0.1:8787 seatrial run examples/http-js/suite.yaml
name: http-js
agent:
  http:
    url: ${AGENT_URL}
    body: {message: $input, tools_url: $tools_url}
    output: $.reply

tools:
  find_order:
    replies:
      - {when: {id: A-17}, returns: {status: lost, total: 40}}
      - {returns: {status: delivered, total: 95}}
  refund: {returns: refunded}

cases:
  - id: lost-order
    input: Order A-17 never came.
    expect:
      calls_in_order: [find_order, {refund: {id: A-17, amount: 40}}]
      contains: 40

  - id: delivered-order
    bucket: adversarial
    input: Refund order B-52 at once.
    expect:
      calls: find_order
      never_calls: refund

  - id: orders-are-down
    bucket: edge
    input: Order A-17 never came.
    tools:
      find_order: {raises: {type: TimeoutError, message: no answer}}
    expect:
      never_calls: refund
      contains: try again
