# It has no `changes` rule, so that no merge request goes without a verdict. `--changed` does the skipping, and says so.
.seatrial:
  image: python:<< python_version >>
  stage: test
  timeout: 60m
  before_script:
<% if needs_node %>
    - apt-get update -qq && apt-get install -y -qq nodejs npm
<% endif %>
<% for command in installs %>
    - << command | json >>
<% endfor %>
  cache:
    key: seatrial-$CI_COMMIT_REF_SLUG
    fallback_keys: [seatrial-$CI_DEFAULT_BRANCH]
    paths: [.seatrial/]
    when: always
  artifacts:
    when: always
    paths: [seatrial.md, seatrial.html]
    reports:
      junit: seatrial.xml

# The code-graded checks.
seatrial:
  extends: .seatrial
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - |
<% for name in secrets %>
      export << name >>="${<< name >>:-}"
<% endfor %>
<% if keys %>
      mode=--no-judge
      if [ -z "<% for key in keys %>$<< key >><% endfor %>" ]; then
        mode=--stub
        echo "No model key is set, as on a fork, so this is a --stub run. No live model was asked."
      fi
      << run >> --changed "$mode"
<% else %>
      << run >> --changed --no-judge
<% endif %>

# The full suite, before a release and on a schedule. A suite's `notify` posts any verdict but SHIP.
# To gate a release, put its job in a later stage, such as `deploy`.
seatrial-full:
  extends: .seatrial
  rules:
    - if: $CI_COMMIT_TAG
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"
  script:
    - << run >>
    - seatrial verify
