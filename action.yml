name: drover review
description: Reviews a pull request with drover, and posts one review with inline comments

inputs:
  model:
    description: PROVIDER/ID. Give the provider's key in `env`
    required: true
  security:
    description: Look for security weaknesses in place of ordinary defects
    default: "false"
  max-budget-usd:
    description: Stop once the review has cost this much
    default: "5"
  fail-on:
    description: Fail the job on a finding of this priority or a more urgent one, P0 to P3
    default: ""
  github-token:
    description: A token that may write to pull requests
    default: ${{ github.token }}

outputs:
  sarif:
    description: The path of the review as SARIF
    value: ${{ steps.review.outputs.sarif }}

runs:
  using: composite
  steps:
    - id: source
      shell: bash
      working-directory: ${{ github.action_path }}
      run: echo "hash=$(find Cargo.toml Cargo.lock crates -type f -exec git hash-object {} + | sort | git hash-object --stdin)" >> "$GITHUB_OUTPUT"
    - id: cache
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/drover
        key: drover-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.hash }}
    # Built in its own folder, so that the pull request's cargo settings play no part, and with none of the job's keys.
    - if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      working-directory: ${{ github.action_path }}
      run: |
        bare() { env -i HOME="$HOME" PATH="$PATH" "$@"; }
        bare rustup toolchain install 1.95.0 --profile minimal
        bare cargo +1.95.0 install --locked --path crates/cli --root "$RUNNER_TEMP/drover"
    # The journal lets a job that is run again go on where it stopped.
    - uses: actions/cache/restore@v4
      with:
        path: ~/.drover/reviews
        key: drover-review-${{ github.run_id }}-${{ github.job }}-${{ inputs.security }}-
    - id: review
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.github-token }}
        NUMBER: ${{ github.event.pull_request.number }}
        MODEL: ${{ inputs.model }}
        SECURITY: ${{ inputs.security }}
        BUDGET: ${{ inputs.max-budget-usd }}
        FAIL_ON: ${{ inputs.fail-on }}
      run: |
        flags=(--pr "$NUMBER" --post --model "$MODEL" --max-budget-usd "$BUDGET" --output-format sarif)
        [ "$SECURITY" != true ] || flags+=(--security)
        [ -z "$FAIL_ON" ] || flags+=(--fail-on "$FAIL_ON")
        echo "sarif=$RUNNER_TEMP/drover-review.sarif" >> "$GITHUB_OUTPUT"
        "$RUNNER_TEMP/drover/bin/drover" review "${flags[@]}" > "$RUNNER_TEMP/drover-review.sarif"
    - if: ${{ !success() }}
      uses: actions/cache/save@v4
      with:
        path: ~/.drover/reviews
        key: drover-review-${{ github.run_id }}-${{ github.job }}-${{ inputs.security }}-${{ github.run_attempt }}
