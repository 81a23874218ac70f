"""Runs a suite's trials.

In the calling process, a `session` plans the trials, hands them to a `pool` of workers (one `link` each),
and saves what comes back. In each `worker`, `trial` calls the agent and grades it. The two sides share
only `protocol` and `board`.
"""
