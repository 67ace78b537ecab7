name: drover review

on:
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: drover-review-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    # A fork's pull request is skipped: under `pull_request` it has no secrets. Do not change that trigger.
    if: ${{ !github.event.pull_request.draft && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: <REPOSITORY>@<REF>
        with:
          model: "<MODEL>"
          security: <SECURITY>
          max-budget-usd: ${{ vars.DROVER_BUDGET_USD || 5 }}
        env:
          <KEY>: ${{ secrets.<KEY> }}
