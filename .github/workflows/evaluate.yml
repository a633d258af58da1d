# Runs a pull request's code, so it has hosted runners, a read-only token and no secrets.
name: Evaluate a submission

on:
  pull_request:
    paths: ["submissions/**"]

permissions:
  contents: read

concurrency:
  group: evaluate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    outputs:
      jobs: ${{ steps.matrix.outputs.jobs }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: ./.github/actions/install
      - id: matrix
        run: |
          jobs=$(bench submission matrix --changed-since HEAD^1 --output "$RUNNER_TEMP/out")
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"
      - if: failure()
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: results-plan
          path: ${{ runner.temp }}/out
          overwrite: true

  evaluate:
    needs: plan
    if: needs.plan.outputs.jobs != '[]'
    runs-on: ubuntu-24.04
    timeout-minutes: 355
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.jobs) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - run: |
          BENCH_ACCEPT_TERMS=$(sed 's/#.*//' .github/accepted-terms.txt) \
            bench submission evaluate --model "$MODEL" --revision "$REVISION" --tasks "$TASKS" --output "$RUNNER_TEMP/out"
        timeout-minutes: 340 # before the job's own limit, so that what is finished is still uploaded
        env:
          MODEL: ${{ matrix.model }}
          REVISION: ${{ matrix.revision }}
          TASKS: ${{ matrix.tasks }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: results-${{ strategy.job-index }}
          path: ${{ runner.temp }}/out
          overwrite: true
