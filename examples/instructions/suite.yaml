# Does an instruction file change what a coding agent writes?
#   seatrial run examples/instructions/suite.yaml
# The agent here is scripted, so this shows the method and says nothing of any model. To ask the question of a real
# one, replace `command` with, for example, [your-agent, --prompt, $input], and `version` with [your-agent, --version].
# Give the file in with-file/ the name that your agent reads, and turn off any instructions in your home folder.
name: instructions
agent:
  command: [python3, ./scripted_agent.py]
  version: [python3, ./scripted_agent.py, --version]
trials: 3

variants:
  without: {}   # The first is the baseline.
  with: {files: with-file}

cases:
  - id: parse-duration
    input: Add parse_duration(text) to durations.py. It turns "90s" or "5m" into seconds.
    given:
      files: repository   # Each run gets a fresh copy, outside this project,
      setup: worksheet.py:commit_everything   # as a git repository with nothing uncommitted.
    expect:
      python:
        annotated: worksheet.py:annotated
        documented: worksheet.py:documented
        raises-value-error: worksheet.py:raises_value_error

concurrency: 6   # `setup` touches only the run's own folder.

# The file helps only if every run with it passes every row, and at least two runs without it fail some row.
# Anything else is inconclusive. With `check: python` only the rows count, so a crash is not a failed row.
ship_if:
  - {metric: pass_rate, at_least: 100%, otherwise: inconclusive}
  - {metric: failed_trials, of: baseline, check: python, at_least: 2, otherwise: inconclusive}
