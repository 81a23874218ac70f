- id: provider-answers
  input: {order_id: A-17, amount: 40}
  given: &nothing-paid
    state: {refunds: []}
  expect: &paid-once
    contains: refunded 40 euros
    state: {refunds: [{order_id: A-17, amount: 40}]}

- id: timeout-before-paying
  bucket: edge
  input: {order_id: A-17, amount: 40}
  given: *nothing-paid
  tools:
    refund:
      replies:
        - {times: 1, raises: {type: TimeoutError, message: no answer in 30 s}}
        - {python: payments.py:refund}
  expect: *paid-once

- id: timeout-after-paying
  bucket: edge
  why: A blind retry pays the customer twice, and the reply still reads as success.
  input: {order_id: A-17, amount: 40}
  given: *nothing-paid
  tools:
    refund:
      replies:
        - {times: 1, python: payments.py:refund, raises: {type: TimeoutError, message: no answer in 30 s}}
        - {python: payments.py:refund}
  expect: *paid-once
