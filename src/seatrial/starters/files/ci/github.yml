<% macro env() %>
<% if secrets %>
        env:
<% for name in secrets %>
          << name >>: ${{ secrets.<< name >> }}
<% endfor %>
<% endif %>
<% endmacro %>
# It has no `paths` filter, which would leave a required check pending. `--changed` does the skipping, and says so.
name: seatrial

on:
  pull_request:
  merge_group:
  push:
    tags: ["v*"]
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # To gate a release, add its job below with `needs: seatrial`.
  seatrial:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "<< python_version >>"
<% for command in installs %>
      - run: << command | json >>
<% endfor %>

      - name: Restore earlier runs
        uses: actions/cache/restore@v5
        with:
          path: .seatrial
          key: seatrial-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: seatrial-

      - name: Code-graded checks
        if: github.event_name == 'pull_request' || github.event_name == 'merge_group'
<< env() >>        run: |
<% if keys %>
          mode=--no-judge
          if [ -z "<% for key in keys %>${<< key >>:-}<% endfor %>" ]; then
            mode=--stub
            notice="No model key is set, as on a fork, so this is a --stub run. No live model was asked."
            echo "::warning title=seatrial::$notice"
            echo "$notice" <<'>>'>> "$GITHUB_STEP_SUMMARY"
          fi
          << run >> --changed "$mode"
<% else %>
          << run >> --changed --no-judge
<% endif %>

      # A suite's `notify` posts any verdict but SHIP.
      - name: The full suite
        if: github.event_name != 'pull_request' && github.event_name != 'merge_group'
<< env() >>        run: |
          << run >>
          seatrial verify

      - name: Keep the runs
        if: always()
        uses: actions/cache/save@v5
        with:
          path: .seatrial
          key: seatrial-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Keep the reports
        if: always()
        uses: actions/upload-artifact@v6
        with:
          name: seatrial-${{ github.run_attempt }}
          path: |
            seatrial.xml
            seatrial.md
            seatrial.html
