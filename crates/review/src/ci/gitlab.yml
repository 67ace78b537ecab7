# Needs the masked variables <KEY> and GITLAB_TOKEN, a project token with the scope `api`.
drover-review:
  image: rust:1.95
  interruptible: true
  resource_group: drover-review-$CI_MERGE_REQUEST_IID
  variables:
    GIT_DEPTH: "0"
    DROVER_SECURITY: "<SECURITY>"
    DROVER_BUDGET_USD: "5"
  # The journal lets a job that is run again go on where it stopped. A cache must lie in the checkout.
  cache:
    key: drover-review-$CI_PIPELINE_ID
    paths: [.drover-review-$CI_PIPELINE_ID]
    when: on_failure
  rules:
    # A fork's merge request is skipped.
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID && $CI_MERGE_REQUEST_DRAFT != "true"
  script:
    - (cd / && env -u GITLAB_TOKEN -u <KEY> cargo install --locked --git "https://github.com/<REPOSITORY>" --rev "<REF>" drover-cli)
    - if [ "$DROVER_SECURITY" = true ]; then set -- --security; else set --; fi
    - kept=".drover-review-$CI_PIPELINE_ID" && mkdir -p "$kept" ~/.drover/reviews && cp -R "$kept/." ~/.drover/reviews
    - status=0 && drover review --pr "$CI_MERGE_REQUEST_IID" --post --model "<MODEL>" --max-budget-usd "$DROVER_BUDGET_USD" "$@" || status=$?
    - cp -R ~/.drover/reviews/. "$kept" && exit "$status"
