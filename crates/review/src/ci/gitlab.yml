# Needs the masked variables <KEY> and GITLAB_TOKEN, a project token with the scope `api`.
drover-review:
  image: rust:1.95
  interruptible: true
  resource_group: drover-review-$CI_MERGE_REQUEST_IID
  variables:
    GIT_DEPTH: "0"
    DROVER_SECURITY: "<SECURITY>"
  rules:
    # A fork's merge request is skipped.
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID && $CI_MERGE_REQUEST_DRAFT != "true"
  script:
    - (cd / && env -u GITLAB_TOKEN -u <KEY> cargo install --locked --git "https://github.com/<REPOSITORY>" --rev "<REF>" drover-cli)
    - if [ "$DROVER_SECURITY" = true ]; then set -- --security; else set --; fi
    - drover review --pr "$CI_MERGE_REQUEST_IID" --post --model "<MODEL>" --max-budget-usd 5 "$@"
