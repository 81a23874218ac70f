# Request extraction, with cases tagged in four layers. It needs no key.
#   seatrial run extraction.yaml                 ships
#   DROP_DATE=1 seatrial run extraction.yaml     blocks: a required field has silently turned null
agent: extraction_agent.py:run
bundle: extraction_agent.py

tools:
  check_stock: {description: How many of a product are in stock., returns: 20}
  create_order: {description: Orders a product., returns: {id: o-1}}

defaults:
  expect:
    only_calls: [check_stock, create_order]
    python: extraction_checks.py:calls_agree_with_the_reply
    # The schema allows null, since a request may leave a detail out. So it alone cannot see a detail being dropped.
    schema:
      type: object
      required: [product, quantity, needed_by, missing]
      additionalProperties: false
      properties:
        product: {type: [string, "null"]}
        quantity: {type: [integer, "null"], minimum: 1}
        needed_by: {type: [string, "null"]}
        missing: {type: array, items: {type: string}}

ship_if:
  - {metric: pass_rate, tag: input-robustness, at_least: 90%}
  - {metric: latency_p90, at_most: 10}

cases:
  - id: shouted-and-spaced
    tags: input-robustness
    input: "  NEED   3x MONITORS\n\nasap!!! "
    expect:
      output: {product: monitor, quantity: 3}
      call_counts: &ordered-once {check_stock: 1, create_order: 1}
  - id: number-in-words
    tags: input-robustness
    input: Could we get a dozen chairs for the new room?
    expect: {output: {product: chair, quantity: 12}, call_counts: *ordered-once}
  - id: corrects-itself
    tags: input-robustness
    input: 5 laptops please. Sorry, make that 4 laptops.
    expect: {output: {product: laptop, quantity: 4}, call_counts: *ordered-once}
  - id: empty
    tags: input-robustness
    bucket: edge
    input: ""
    expect: {output: {missing: [product, quantity]}, only_calls: []}

  - id: every-field
    tags: output-fidelity
    why: An order with no date goes to the back of the queue, and nothing reports it.
    input: We need 2 laptops by 2027-03-09.
    expect:
      fields: [product, quantity, needed_by]
      output: {product: laptop, quantity: 2, needed_by: 2027-03-09}
      call_counts: *ordered-once
  - id: invents-no-date
    tags: output-fidelity
    input: One monitor for the front desk.
    expect: {output: {product: monitor, quantity: 1, needed_by: null}, call_counts: *ordered-once}
  - id: invents-no-quantity
    tags: output-fidelity
    bucket: edge
    input: Some chairs would be nice.
    expect: {output: {product: chair, quantity: null, missing: [quantity]}, never_calls: create_order}

  - id: checks-stock-first
    tags: tool-calls
    input: Order 6 chairs by 2027-04-01.
    expect:
      call_counts: *ordered-once
      before: [[check_stock, create_order]]
      every_call: {create_order: {product: chair, quantity: 6, needed_by: 2027-04-01}}
  - id: out-of-stock
    tags: tool-calls
    bucket: edge
    input: Order 50 monitors.
    expect: {output: {quantity: 50}, call_counts: {check_stock: 1, create_order: 0}}
  - id: stock-check-times-out
    tags: tool-calls
    bucket: edge
    input: Order two laptops.
    tools:
      check_stock:
        replies: [{times: 1, raises: {type: TimeoutError, message: no answer}}, {returns: 20}]
    expect: {output: {quantity: 2}, call_counts: {check_stock: 2, create_order: 1}}

  - id: quick
    tags: performance-and-cost
    input: Three monitors.
    expect: {output: {quantity: 3}, call_counts: *ordered-once, max_seconds: 10}
  - id: cheap
    tags: performance-and-cost
    input: Hello, I hope you are well. When you have a moment, we could use two chairs. Best wishes!
    expect: {output: {quantity: 2}, call_counts: *ordered-once, max_total_tokens: 2000, max_cost: 0.01}
